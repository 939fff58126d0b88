"""The job record, and queries on the `jobs` table."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.jobs.tables import ACTIVE_STATUSES, jobs

type Condition = sa.ColumnElement[bool]

IS_ACTIVE = jobs.c.status.in_(ACTIVE_STATUSES)


class JobRecord(NamedTuple):
    """A row of `jobs` without its checkpoint. The table describes the columns."""

    id: str
    owner_id: int | None
    kind: str
    queue: str
    title: str
    subject: str | None
    params: dict[str, Any]
    status: str
    workflow_id: str | None
    progress: float
    seconds: float
    view: dict[str, Any] | None
    checkpoints: int
    attempts: int
    error: str | None
    result_url: str | None
    created_at: datetime
    updated_at: datetime

    @property
    def is_active(self) -> bool:
        """Whether the job is queued or running."""
        return self.status in ACTIVE_STATUSES


def has_subject(kind_name: str, subject: str, owner_id: int | None) -> Condition:
    """Return the SQL condition that a job has this kind, `subject` and owner."""
    return (jobs.c.kind == kind_name) & (jobs.c.subject == subject) & (jobs.c.owner_id == owner_id)


def select_jobs(*conditions: Condition) -> sa.Select[*tuple[Any, ...]]:
    """Return a query for the `JobRecord` columns of the jobs that match, newest first."""
    query = sa.select(*jobs.c[JobRecord._fields]).where(*conditions)
    return query.order_by(jobs.c.created_at.desc())


def list_jobs(db: Database, *conditions: Condition, limit: int | None = None) -> list[JobRecord]:
    """Return at most `limit` jobs that match all `conditions`, newest first."""
    return db.fetch_records(select_jobs(*conditions).limit(limit), JobRecord)


def find_job(db: Database, condition: Condition) -> JobRecord | None:
    """Return the newest job that matches `condition`, or None."""
    return db.fetch_record(select_jobs(condition).limit(1), JobRecord)


def update_active_job(job_id: str) -> sa.Update:
    """Return an UPDATE statement for the job `job_id` that matches no row once it has ended."""
    return jobs.update().where(jobs.c.id == job_id, IS_ACTIVE)
