"""Runs `playprint serve` in a subprocess."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path


def wait_until(condition, timeout=180):
    """Poll `condition` for up to `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition still false after timeout={timeout} s"
        time.sleep(0.1)
    return value


@dataclass
class Server:
    process: subprocess.Popen | BaseProcess
    url: str
    output: str
    directory: Path

    @property
    def join_url(self):
        return re.search(r"http\S+/join/\S+", self.output)[0]

    def find_worker_pid(self):
        listing = subprocess.check_output(["ps", "-Aww", "-o", "ppid=,pid=,args="], text=True)
        match = re.search(rf"^\s*{self.process.pid}\s+(\d+) .*spawn_main", listing, re.MULTILINE)
        return match and int(match[1])


def wait_for_server(process, has_exited, directory, first_start):
    """Return the `Server` of `process`, once `serve.log` in `directory` shows that it is ready."""
    log = directory / "serve.log"
    ready_pattern = r"/join/\S+\n" if first_start else r"running at \S+\n"
    wait_until(lambda: re.search(ready_pattern, log.read_text()) or has_exited())
    output = log.read_text()
    assert not has_exited(), output
    return Server(process, re.search(r"running at (\S+)", output)[1], output, directory)


@contextmanager
def run_server(directory, *, first_start=True, **environment):
    """Serve from a new interpreter. `forked_commands.fork_server` starts much faster."""
    log = directory / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-c", "import playprint_app.cli as c; c.main()", "serve", "--port=0"],
            cwd=directory,
            env=os.environ | environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield wait_for_server(process, lambda: process.poll() is not None, directory, first_start)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())  # pytest shows it if the test failed
