"""API routes for jobs and their files."""

from datetime import datetime

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel

from playprint.designs.requests import DesignRequest
from playprint_app.accounts.access import Researcher, load_row
from playprint_app.designs.search_job import start_search_job
from playprint_app.designs.service import DesignChanges
from playprint_app.jobs import downloads
from playprint_app.jobs.access import CancellableJob, VisibleJob
from playprint_app.jobs.files import get_file_sizes
from playprint_app.jobs.service import cancel_job
from playprint_app.jobs.tables import jobs
from playprint_app.web.forms import validate_values
from playprint_app.web.pages import Db

router = APIRouter(prefix="/jobs")


class JobInfo(BaseModel):
    """A job. `result_url` is the page of its result; for a design it is also its API path."""

    id: str
    kind: str
    title: str
    status: str
    progress: float
    error: str | None
    result_url: str | None
    created_at: datetime


@router.get("")
def list_jobs(db: Db, user: Researcher) -> list[JobInfo]:
    """List your jobs, oldest first."""
    query = sa.select(*jobs.c[tuple(JobInfo.model_fields)]).where(jobs.c.owner_id == user.id)
    return db.fetch_records(query.order_by(jobs.c.created_at), JobInfo)


@router.post("", status_code=202)
def start_search(db: Db, user: Researcher, request: DesignRequest) -> JobInfo:
    """Start a search for a design. Omitted fields take their values from the preset."""
    validate_values(DesignChanges, {"name": request.name})
    return fetch_job(db, user, start_search_job(db, user.id, request))


@router.get("/{job_id}")
def fetch_job(db: Db, user: Researcher, job_id: str) -> JobInfo:
    """Get the status and progress of a job."""
    return JobInfo(**load_row(db, user, jobs, job_id)._asdict())


@router.post("/{job_id}/cancel")
def request_job_cancellation(db: Db, user: Researcher, job: CancellableJob) -> JobInfo:
    """Cancel a job."""
    with db.write() as connection:
        cancel_job(connection, job.id)
    return fetch_job(db, user, job.id)


@router.get("/{job_id}/files")
def list_files(db: Db, job: VisibleJob) -> dict[str, int]:
    """Get the size in bytes of each of a job's files, by name."""
    return get_file_sizes(db, job.id)


router.get("/{job_id}/files.zip")(downloads.download_archive)
router.get("/{job_id}/files/{name}")(downloads.download_file)
