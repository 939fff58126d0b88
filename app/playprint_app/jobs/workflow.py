"""The durable workflow that runs every job. DBOS dispatches it and resumes it after a crash."""

from collections.abc import Mapping
from typing import NoReturn

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer

from playprint_app.db.database import Database
from playprint_app.jobs.heartbeat import HeartbeatMonitor
from playprint_app.jobs.kinds import JobKind, Queue
from playprint_app.jobs.runner import JobRunner
from playprint_app.jobs.service import APPLICATION_NAME, WORKFLOW_NAME, WORKFLOW_VERSION

QUEUE_CONCURRENCY: dict[Queue, int] = {"long": 2, "short": 2, "background": 1}


def run_jobs(db: Database, worker_id: str, job_types: Mapping[str, JobKind]) -> NoReturn:
    """Run queued jobs of `job_types` as `worker_id`, on threads of this process, until it exits."""
    runner, monitor = JobRunner(db, job_types), HeartbeatMonitor(db, worker_id)
    DBOS(
        config=DBOSConfig(
            name=APPLICATION_NAME,
            system_database_url=db.url,
            sys_db_pool_size=8,
            application_version=WORKFLOW_VERSION,
            executor_id=worker_id,
            serializer=DBOSPortableJSONSerializer(),
            run_migrations=False,
            log_level="WARNING",
        )
    )

    @DBOS.step(name="advance", retries_allowed=True, max_attempts=10_000, max_interval_seconds=10)
    def advance(job_id: str) -> bool:
        return runner.advance(job_id, DBOS.workflow_id)

    # The runner counts crashes itself: only consecutive ones without progress fail a job.
    @DBOS.workflow(name=WORKFLOW_NAME, max_recovery_attempts=None)
    def run_job(job_id: str) -> None:
        with monitor.track_workflow(DBOS.workflow_id):
            while advance(job_id):
                pass

    DBOS.launch()
    for queue, concurrency in QUEUE_CONCURRENCY.items():
        # Each researcher has a partition, and a free slot goes to a random partition.
        DBOS.register_queue(
            queue,
            worker_concurrency=concurrency,
            partition_worker_concurrency=concurrency,
            polling_interval_sec=0.5,
        )
    monitor.run_forever()
