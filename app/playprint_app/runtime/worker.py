"""The worker process, and the supervisor thread that restarts it under `playprint serve`."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from playprint_app.composition import FEATURES, Features, collect_withdrawal_handlers, run_worker
from playprint_app.db.database import Database, generate_id
from playprint_app.runtime.allocator import start_heap_trimming
from playprint_app.runtime.settings import Settings
lazy from playprint_app.db.migrations import open_database
lazy from playprint_app.retention.maintenance import start_maintenance

NICENESS = 10

log = logging.getLogger(__name__)


@contextmanager
def reserve_worker_id(data_dir: Path) -> Iterator[str]:
    """Lock the first free worker slot in `data_dir` and yield its persistent id.

    A worker resumes the unfinished jobs of its id, so the id must be both stable and unique.
    """
    for slot in count(1):
        lock = FileLock(data_dir / f"worker-{slot}.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            continue
        break
    try:
        file = data_dir / f"worker-{slot}.id"
        if not file.exists() or not file.read_text():
            file.write_text(generate_id())
        yield file.read_text()
    finally:
        lock.release()


@contextmanager
def supervise_worker(settings: Settings) -> Iterator[None]:
    """Run a worker process with `settings` during the block, restarting it whenever it exits."""
    stop_event, context = threading.Event(), multiprocessing.get_context("spawn")

    def restart_until_stopped(worker_id: str) -> None:
        while not stop_event.is_set():
            process = context.Process(target=_run_child_worker, args=(settings, worker_id))
            process.start()
            while process.is_alive() and not stop_event.wait(0.2):
                pass
            if not stop_event.is_set():
                log.warning("The worker stopped (exit code %s); restarting it", process.exitcode)
            process.kill()  # jobs resume from their checkpoints
            process.join()
            stop_event.wait(1)

    with reserve_worker_id(settings.data_dir) as worker_id:
        supervisor = threading.Thread(target=restart_until_stopped, args=(worker_id,), daemon=True)
        supervisor.start()
        try:
            yield
        finally:
            stop_event.set()
            supervisor.join()


def run_standalone_worker(settings: Settings, features: Features = FEATURES) -> None:
    """Run the jobs of `features` in this process, as `playprint worker` does.

    SIGINT and SIGTERM exit immediately, because jobs resume from their checkpoints.
    """
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: os._exit(0))
    _lower_priority()
    db = open_database(settings)
    start_maintenance(db, settings.data_dir, collect_withdrawal_handlers(features))
    with reserve_worker_id(settings.data_dir) as worker_id:
        print(f"Worker {worker_id} is running", flush=True)
        _run_jobs(db, worker_id, features)


def _run_child_worker(settings: Settings, worker_id: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is handled by the parent
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _lower_priority()
    _run_jobs(Database(settings.effective_database_url), worker_id)


def _lower_priority() -> None:
    """Give request handling priority on the CPU. Call this before PyTorch is imported."""
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # idle threads would otherwise spin


def _run_jobs(db: Database, worker_id: str, features: Features = FEATURES) -> None:
    start_heap_trimming()
    try:
        run_worker(db, worker_id, features)
    except Exception:
        log.exception("The worker failed")
        os._exit(1)  # its threads would keep it alive, and nothing would restart it


def _exit_with_parent() -> None:
    """Exit with the parent, or an orphan would run the same jobs as the next server's worker."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
