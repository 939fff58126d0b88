"""Runs `playprint serve` behind a real nginx."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest
from tests.app.forked_commands import fork_server
from tests.test_docs import read_code_blocks


@contextmanager
def run_server_behind_nginx(directory):
    """Serve under /lab, with the nginx configuration of docs/deployment.md."""
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if nginx is None:
        pytest.skip("nginx is not installed")
    (location,) = read_code_blocks("deployment.md", "nginx")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        public_url = f"http://{address}/lab"
        with fork_server(directory, PLAYPRINT_PUBLIC_URL=public_url) as server:
            # `user` lets root's workers into `directory`. nginx ignores it for other users.
            modules = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
            (directory / "nginx.conf").write_text(
                f"""daemon off; user root; pid nginx.pid; events {{}}
                http {{
                    access_log off;
                    {" ".join(f"{module}_temp_path {module};" for module in modules)}
                    server {{
                        listen {address};
                        {location.replace("http://127.0.0.1:8000", server.url)}
                    }}
                }}"""
            )
            # nginx inherits the listener, so no other process can take its port meanwhile.
            with subprocess.Popen(
                [nginx, "-p", directory, "-c", "nginx.conf", "-e", "stderr"],
                env={"NGINX": f"{listener.fileno()};"},
                pass_fds=[listener.fileno()],
            ) as proxy:
                try:
                    yield replace(server, url=public_url)
                finally:
                    proxy.terminate()
