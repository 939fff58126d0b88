"""A child process for CPU-bound work, which would otherwise compete with requests for the GIL."""

import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Lock
from typing import Concatenate

# Below the parent in priority, and above a worker.
NICENESS = 4

log = logging.getLogger(__name__)


class ForkedProcess[State]:
    """Calls functions in a child process, one at a time. The child exits with its parent.

    A fork starts at once and shares the parent's libraries, but is safe only on Linux and before
    the parent has started a thread or opened a database.

    Args:
        create_state: Called once, on first use, in the process that runs the functions.
    """

    def __init__(self, create_state: Callable[[], State]) -> None:
        self._create_state, self._state = create_state, list[State]()
        self._connection: Connection | None = None
        self._lock = Lock()

    def start(self) -> None:
        """Fork on Linux. Until then, and if the child dies, functions run in this process."""
        if sys.platform == "linux":
            self._connection, child_end = multiprocessing.Pipe()
            context = multiprocessing.get_context("fork")
            context.Process(target=self._serve_calls, args=(child_end,), daemon=True).start()
            child_end.close()

    def call[**Arguments, Result](
        self,
        function: Callable[Concatenate[State, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Return `function(state, *arguments, **options)`. All but the state must be picklable."""
        with self._lock:
            if self._connection:
                try:
                    self._connection.send((function, arguments, options))
                    results: list[Result] = self._connection.recv()
                except EOFError, OSError:
                    log.error("The forked process has stopped, so this one now does its work")
                    self._connection, results = None, []
                if results:
                    return results[0]
            # This also repeats a call that failed in the child, to raise its exception here.
            self._state = self._state or [self._create_state()]
            return function(self._state[0], *arguments, **options)

    def _serve_calls(self, connection: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is handled by the parent
        os.nice(NICENESS)
        assert self._connection is not None
        self._connection.close()  # so that `recv` fails once the parent has exited
        self._connection = None
        with suppress(EOFError, OSError):
            while True:
                function, arguments, options = connection.recv()
                results = []
                with suppress(Exception):
                    results.append(self.call(function, *arguments, **options))
                connection.send(results)
