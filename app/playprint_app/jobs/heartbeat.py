"""Worker heartbeats, and recovery of the jobs of workers that have stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple, NoReturn

import sqlalchemy as sa

from playprint_app.db.database import (
    OUTAGE_ERRORS,
    Database,
    get_utc_now,
    insert_if_new,
    log_outage,
)
from playprint_app.jobs.repository import IS_ACTIVE
from playprint_app.jobs.service import enqueue_job, get_dbos_client
from playprint_app.jobs.tables import jobs, workers

HEARTBEAT_SECONDS = 3
TIMEOUT_SECONDS = 20
WORKER_ROW_LIFETIME = timedelta(days=1)


class _Observation(NamedTuple):
    """The last heartbeat seen for a workflow, and the monotonic time at which it changed."""

    heartbeat: object
    changed_at: float


class HeartbeatMonitor:
    """Sends one worker's heartbeat and requeues orphaned jobs.

    Requeueing the job of a worker that was only slow is safe: each checkpoint is saved once.

    Args:
        db: The database.
        worker_id: The id of this worker.
        timeout: The seconds without a new heartbeat after which a workflow counts as dead.
    """

    def __init__(self, db: Database, worker_id: str, timeout: float = TIMEOUT_SECONDS) -> None:
        self.db, self.worker_id, self.timeout = db, worker_id, timeout
        self._running_ids: set[str | None] = set()
        self._observations: dict[str, _Observation] = {}

    @contextmanager
    def track_workflow(self, workflow_id: str | None) -> Iterator[None]:
        """Mark `workflow_id` as running in this process for the duration of the block."""
        self._running_ids.add(workflow_id)
        try:
            yield
        finally:
            self._running_ids.discard(workflow_id)

    def run_forever(self) -> NoReturn:
        """Send a heartbeat and requeue orphaned jobs every `HEARTBEAT_SECONDS`."""
        while True:
            try:
                self.send_heartbeat()
                self.requeue_orphaned_jobs()
            except OUTAGE_ERRORS as error:
                log_outage(error)
                self._observations = {}  # other workers could not send heartbeats either
            time.sleep(HEARTBEAT_SECONDS)

    def send_heartbeat(self) -> None:
        """Record the current time for this worker, and delete expired worker rows."""
        with self.db.write() as connection:
            now = get_utc_now()
            is_stale = workers.c.seen_at < now - WORKER_ROW_LIFETIME
            connection.execute(workers.delete().where(is_stale | (workers.c.id == self.worker_id)))
            values = {"id": self.worker_id, "seen_at": now}
            connection.execute(insert_if_new(connection, workers), values)

    def requeue_orphaned_jobs(self) -> None:
        """Requeue each active job whose workflow has ended, is missing or has timed out."""
        dbos = get_dbos_client(self.db.engine)
        # Read jobs first: a workflow commits with its job, so each one named is then listed.
        columns = jobs.c["id", "owner_id", "queue", "workflow_id"]
        active_jobs = self.db.fetch_rows(sa.select(*columns).where(IS_ACTIVE))
        workflows = dbos.list_workflows(load_input=False, load_output=False)
        worker_ids = {
            flow.workflow_id: flow.executor_id for flow in workflows if flow.status == "PENDING"
        }
        live_ids = {flow.workflow_id for flow in workflows if flow.status == "ENQUEUED"}
        live_ids |= self._find_live_workflows(worker_ids)
        for job in active_jobs:
            if job.workflow_id not in live_ids:
                with self.db.write() as connection:
                    enqueue_job(connection, job)
        # `jobs` keeps the history. The DBOS tables would grow by one row per second.
        if dead_ids := [flow.workflow_id for flow in workflows if flow.workflow_id not in live_ids]:
            dbos.delete_workflows(dead_ids[:500])

    def _find_live_workflows(self, worker_ids: dict[str, str | None]) -> set[str]:
        """Return the workflow ids in `worker_ids` whose worker's heartbeat has not timed out.

        The timeout uses only this machine's clock, because the clocks of machines can differ.
        """
        now = time.monotonic()
        heartbeats = {row.id: row.seen_at for row in self.db.fetch_rows(sa.select(workers))}
        observations = {}
        for workflow_id, worker_id in worker_ids.items():
            heartbeat = heartbeats.get(worker_id)
            if worker_id == self.worker_id:  # a full disk can end a workflow without recording it
                heartbeat = now if workflow_id in self._running_ids else None
            last = self._observations.get(workflow_id)
            if last is None or last.heartbeat != heartbeat:
                last = _Observation(heartbeat, now)
            observations[workflow_id] = last
        self._observations = observations
        return {key for key, last in observations.items() if now - last.changed_at <= self.timeout}


def count_live_workers(db: Database) -> int:
    """Return the number of workers with a heartbeat in the last `TIMEOUT_SECONDS`."""
    is_recent = workers.c.seen_at > get_utc_now() - timedelta(seconds=TIMEOUT_SECONDS)
    return int(db.fetch_scalar(sa.select(sa.func.count()).where(is_recent)))
