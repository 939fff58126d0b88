"""Request dependencies that load and authorize a job, and the length of job lists."""

from typing import Annotated

from fastapi import Depends, HTTPException

from playprint_app.accounts.access import Researcher, load_row
from playprint_app.jobs.repository import JobRecord
from playprint_app.jobs.tables import jobs
from playprint_app.web.pages import Db

MAX_LISTED_JOBS = 200


def load_job(db: Db, user: Researcher, job_id: str) -> JobRecord:
    """Return the job `job_id`, or raise a 404 error unless `user` may read it."""
    return JobRecord(**load_row(db, user, jobs, job_id)._asdict())


VisibleJob = Annotated[JobRecord, Depends(load_job)]


def _require_cancellable(job: VisibleJob) -> JobRecord:
    if job.owner_id is None:
        raise HTTPException(404, "The library's jobs cannot be cancelled.")
    return job


CancellableJob = Annotated[JobRecord, Depends(_require_cancellable)]
