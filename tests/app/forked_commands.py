"""Runs `playprint` commands in processes forked from one that has already imported the app.

A new interpreter spends ten seconds on imports and templates before it serves a page.
"""

import multiprocessing
import os
import sys
from contextlib import ExitStack, contextmanager

from tests.app.servers import wait_for_server

from playprint_app.cli import main


def execute_command(directory, arguments, environment, log):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    sys.argv = ["playprint", *map(str, arguments)]
    main()


@contextmanager
def fork_command(directory, name, *arguments, **environment):
    """Yield the process of `playprint NAME`, which logs to `NAME.log`, and kill it afterwards."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "tests.app.preloaded_app"], on_error="fail")
    log = directory / f"{name}.log"
    log.write_text("")
    process = context.Process(
        target=execute_command, args=(directory, [name, *arguments], os.environ | environment, log)
    )
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()
        print(log.read_text())  # pytest shows it if the test failed


def run_forked_command(directory, *arguments):
    with fork_command(directory, *arguments) as process:
        process.join()
        assert process.exitcode == 0


@contextmanager
def fork_server(directory, *, first_start=True, with_worker=True, **environment):
    """Run `playprint serve` and, if `with_worker`, `playprint worker` beside it."""
    environment = {"PLAYPRINT_WORKER": "false"} | environment
    with ExitStack() as stack:
        process = stack.enter_context(fork_command(directory, "serve", "--port=0", **environment))
        server = wait_for_server(process, lambda: not process.is_alive(), directory, first_start)
        if with_worker:
            stack.enter_context(fork_command(directory, "worker", **environment))
        yield server
