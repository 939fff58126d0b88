"""Start, enqueue and cancel jobs from any process. Only workers run them."""

from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from playprint.core.errors import InputError
from playprint_app.db.database import Row, generate_id
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import (
    IS_ACTIVE,
    JobRecord,
    has_subject,
    select_jobs,
    update_active_job,
)
from playprint_app.jobs.tables import ACTIVE_STATUSES, jobs

APPLICATION_NAME = "playprint"
WORKFLOW_NAME = "run_job"
# DBOS resumes only workflows of the running version, so this stays fixed across releases.
WORKFLOW_VERSION = "1"
MAX_ACTIVE_JOBS = 200


@lru_cache(maxsize=4)
def get_dbos_client(engine: sa.Engine) -> DBOSClient:
    """Return the cached DBOS client for `engine`."""
    return DBOSClient(
        system_database_engine=engine,
        serializer=DBOSPortableJSONSerializer(),
        application_name=APPLICATION_NAME,
        lazy=True,
    )


def start_job(
    connection: sa.Connection,
    kind: JobKind,
    owner_id: int | None,
    title: str,
    params: Json,
    subject: str | None = None,
    job_id: str | None = None,
) -> str:
    """Create and enqueue a job in the caller's transaction.

    Args:
        connection: A write transaction.
        kind: The job type.
        owner_id: The owner's user id, or None for a library job, which uses the background queue.
        title: The title shown to researchers.
        params: The JSON passed to `kind.build_task`.
        subject: The id of the design or study that the job belongs to.
        job_id: The id to use. By default one is generated.

    Returns:
        The job's id.

    Raises:
        InputError: If the owner already has `MAX_ACTIVE_JOBS` active jobs.
    """
    active_count = sa.select(sa.func.count()).where(jobs.c.owner_id == owner_id, IS_ACTIVE)
    if connection.execute(active_count).scalar_one() >= MAX_ACTIVE_JOBS:
        raise InputError(
            f"You have {MAX_ACTIVE_JOBS} unfinished jobs. Cancel some, or wait for them to end."
        )
    job_id = job_id or generate_id()
    _insert_job(connection, kind, owner_id, id=job_id, title=title, params=params, subject=subject)
    return job_id


def _insert_job(
    connection: sa.Connection, kind: JobKind, owner_id: int | None, **values: Any
) -> None:
    queue = "background" if owner_id is None else kind.queue
    values.setdefault("id", generate_id())
    insert = jobs.insert().values(owner_id=owner_id, kind=kind.name, queue=queue, **values)
    enqueue_job(connection, connection.execute(insert.returning(*jobs.c[JobRecord._fields])).one())


def enqueue_job(connection: sa.Connection, job: JobRecord | Row) -> None:
    """Assign `job` to a new workflow at the end of its owner's queue, superseding any earlier one.

    If several processes call this with the same row, only the first call has an effect. `job` needs
    only `id`, `owner_id`, `queue` and `workflow_id`.
    """
    workflow_id = generate_id()
    update = update_active_job(job.id).where(jobs.c.workflow_id == job.workflow_id)
    if connection.execute(update.values(status="queued", workflow_id=workflow_id)).rowcount:
        options = EnqueueOptions(
            workflow_name=WORKFLOW_NAME,
            workflow_id=workflow_id,
            app_version=WORKFLOW_VERSION,
            queue_name=job.queue,
            queue_partition_key=str(job.owner_id),
        )
        if job.queue == "background":  # without a priority, one transaction's jobs are unordered
            queue_length = sa.select(sa.func.count()).where(jobs.c.queue == job.queue, IS_ACTIVE)
            options["priority"] = connection.scalar(queue_length) or 1
        get_dbos_client(connection.engine).enqueue_in_transaction(connection, options, job.id)


def ensure_job(
    connection: sa.Connection,
    kind: JobKind,
    owner_id: int | None,
    title: str,
    params: Json,
    subject: str,
) -> None:
    """Like `start_job`, but do nothing if the owner's latest job on `subject` is active or done.

    `MAX_ACTIVE_JOBS` does not apply, because a finished search must be able to save its design.
    """
    query = select_jobs(has_subject(kind.name, subject, owner_id))
    job = connection.execute(query.limit(1)).first()
    if job is None or job.status not in (*ACTIVE_STATUSES, "done"):
        _insert_job(connection, kind, owner_id, title=title, params=params, subject=subject)


def cancel_job(connection: sa.Connection, job_id: str) -> None:
    """Mark the job `job_id` cancelled. Its worker stops at the next checkpoint without saving."""
    connection.execute(update_active_job(job_id).values(status="cancelled", checkpoint=None))
