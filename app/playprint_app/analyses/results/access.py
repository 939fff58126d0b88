"""The dependency that loads an analysis of an authorized study."""

from typing import Annotated

from fastapi import Depends, HTTPException

from playprint_app.analyses.results import service
from playprint_app.jobs.repository import JobRecord
from playprint_app.studies.access import CurrentStudy
from playprint_app.web.pages import Db


def load_results_job(db: Db, study: CurrentStudy, job_id: str) -> JobRecord:
    """Return the analysis `job_id` of `study`, or raise a 404 error."""
    for job in service.list_results_jobs(db, study):
        if job.id == job_id:
            return job
    raise HTTPException(404, "This study has no such analysis.")


ResultsJob = Annotated[JobRecord, Depends(load_results_job)]
