"""The dependency that loads an authorized analysis."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request

from playprint_app.analyses.kinds import get_analysis_names
from playprint_app.jobs.access import VisibleJob
from playprint_app.jobs.repository import JobRecord


def _load_analysis(request: Request, job: VisibleJob) -> JobRecord:
    if job.kind not in get_analysis_names(request.app.state.job_types):
        raise HTTPException(404, "This job is not an analysis.")
    return job


AnalysisJob = Annotated[JobRecord, Depends(_load_analysis)]
