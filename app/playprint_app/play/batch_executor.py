"""A worker thread that processes queued tasks in batches.

Passing the GIL between threads is slow, so the results of a batch are delivered in one callback.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock


class BatchExecutor[Task, Result]:
    """Runs tasks on one thread. A batch starts at once, without waiting for further tasks.

    A batch holds tasks of one group, and the groups take turns.

    Args:
        thread_name: The prefix of the thread's name.
        process: Consumes one or more tasks from an iterator, and returns a result or an exception
            for each, in order. If it raises an exception, all of them fail with it.
    """

    def __init__(
        self, thread_name: str, process: Callable[[Iterator[Task]], Sequence[Result | Exception]]
    ) -> None:
        self._process = process
        self._queues: dict[Hashable, deque[tuple[Task, asyncio.Future[Result]]]] = {}
        self._batch: list[asyncio.Future[Result]] = []
        self._executor = ThreadPoolExecutor(1, thread_name)
        self._is_scheduled = False
        self._lock = Lock()

    @property
    def unfinished_count(self) -> int:
        """The number of tasks that are queued or running."""
        with self._lock:
            return len(self._batch) + sum(map(len, self._queues.values()))

    def submit(self, task: Task, group: Hashable = None) -> asyncio.Future[Result]:
        """Enqueue `task` in `group`. It runs even if its future is cancelled."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        with self._lock:
            self._queues.setdefault(group, deque()).append((task, future))
            if not self._is_scheduled:
                self._is_scheduled = True
                self._executor.submit(self._drain_queues)
        return future

    def close(self) -> None:
        """Finish the queued tasks and stop the thread."""
        self._executor.shutdown()

    def _drain_queues(self) -> None:
        self._is_scheduled = False
        while self._queues:
            results: Sequence[Result | Exception]
            try:
                results = self._process(self._pop_batch())
            except Exception as error:
                results = [error] * len(self._batch)
            pairs, self._batch = list(zip(self._batch, results, strict=True)), []
            for loop in {future.get_loop() for future, _ in pairs}:
                loop_pairs = [pair for pair in pairs if pair[0].get_loop() is loop]
                with suppress(RuntimeError):  # the event loop is closed
                    loop.call_soon_threadsafe(_resolve_futures, loop_pairs)

    def _pop_batch(self) -> Iterator[Task]:
        with self._lock:
            group = next(iter(self._queues))
            queue = self._queues[group] = self._queues.pop(group)  # now the last in turn
        while queue:
            with self._lock:
                task, future = queue.popleft()
                self._batch.append(future)
                if not queue:
                    del self._queues[group]
            yield task


def _resolve_futures[T](pairs: list[tuple[asyncio.Future[T], T | Exception]]) -> None:
    for future, result in pairs:
        if future.cancelled():
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
