"""Tests of the server and its worker, running as subprocesses."""

import os
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
from tests.app.forked_commands import fork_command, fork_server
from tests.app.helpers import (
    PASSWORD,
    PATH,
    TINY_SEARCH,
    import_design,
    play_moves,
    read_rows,
    start_playtest,
)
from tests.app.servers import run_server, wait_until

from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs

ACCOUNT = {"email": "lab@example.org", "password": PASSWORD}


def sign_up_first_user(server):
    client = httpx2.Client(base_url=server.url, follow_redirects=True, timeout=60, trust_env=False)
    assert client.post(server.join_url, data=ACCOUNT).url.path == "/"
    return client


@pytest.mark.parametrize(
    ("db", "is_supervised"), [("sqlite", True), ("postgresql", False)], indirect=["db"]
)
def test_jobs_survive_killed_worker_and_can_be_cancelled(db, tmp_path, is_supervised):
    environment = {"PLAYPRINT_DATABASE_URL": db.url, "PLAYPRINT_WORKER": str(is_supervised)}
    with fork_server(tmp_path, with_worker=False, **environment) as server, ExitStack() as stack:
        client = sign_up_first_user(server)

        def start_standalone_worker():
            return stack.enter_context(fork_command(tmp_path, "worker", **environment))

        worker = None if is_supervised else start_standalone_worker()

        def fetch_job(job_id):
            return db.fetch_row(jobs.select().where(jobs.c.id == job_id))

        def start_search(**form):
            return client.post("/designs/new", data=form).url.path.split("/")[-1]

        long_id = start_search(preset="paper", effort="thorough")
        wait_until(lambda: fetch_job(long_id).checkpoints >= 2)
        if is_supervised:
            os.kill(server.find_worker_pid(), signal.SIGKILL)
        else:
            worker.kill()
            worker.join()
            start_standalone_worker()
        at_kill = fetch_job(long_id)

        def has_resumed():
            job = fetch_job(long_id)
            assert job.progress >= at_kill.progress
            return job.checkpoints >= at_kill.checkpoints + 2  # one may be the killed worker's

        wait_until(has_resumed)
        client.post(f"/jobs/{long_id}/cancel")
        at_cancel = fetch_job(long_id)
        assert (at_cancel.status, at_cancel.progress > at_kill.progress) == ("cancelled", True)

        short_id = start_search(name="Later", **TINY_SEARCH)
        wait_until(lambda: fetch_job(short_id).status not in ("queued", "running"))
        assert [saved.name for saved in read_rows(db, designs) if saved.owner_id] == ["Later"]
        assert fetch_job(long_id).progress == at_cancel.progress


def test_wheel_serves_from_any_directory_on_loopback_without_access_log(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    with (tmp_path / "site/playprint_app/static/app.css").open("a") as stylesheet:
        stylesheet.write("/* from the wheel */")

    with run_server(tmp_path, PYTHONPATH=str(tmp_path / "site")) as server:
        assert server.url.startswith("http://127.0.0.1:")
        client = sign_up_first_user(server)
        assert "from the wheel" in client.get("/static/app.css").text
        url = start_playtest(client, import_design(client, PATH))
        assert "You got −3." in play_moves(client, url, ["right"]).text
        worker = wait_until(server.find_worker_pid)
        server.process.kill()
        state = ["ps", "-o", "stat=", "-p", str(worker)]
        wait_until(lambda: subprocess.run(state, capture_output=True).stdout[:1] in (b"", b"Z"))
    assert url not in (tmp_path / "serve.log").read_text()

    with fork_server(tmp_path, first_start=False, with_worker=False) as server:
        page = httpx2.get(server.url + url, timeout=60, trust_env=False)
        assert "You are on row 1, column 2." in page.text
