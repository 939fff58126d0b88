"""The job list, the progress page and file downloads."""

from fastapi import APIRouter, Request, Response

from playprint_app.accounts.access import Researcher, has_access, is_visible_to
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database
from playprint_app.jobs import downloads
from playprint_app.jobs.access import MAX_LISTED_JOBS, CancellableJob, VisibleJob
from playprint_app.jobs.repository import IS_ACTIVE, JobRecord, select_jobs
from playprint_app.jobs.service import cancel_job
from playprint_app.jobs.tables import jobs
from playprint_app.web.pages import Db, redirect, render

router = APIRouter(prefix="/jobs")


@router.get("")
def show_jobs(request: Request, db: Db, user: Researcher) -> Response:
    """List the user's jobs, active ones first, and then the library's active jobs."""
    query = select_jobs(is_visible_to(user, jobs), jobs.c.owner_id.is_not(None) | IS_ACTIVE)
    order = (jobs.c.owner_id.is_(None), IS_ACTIVE.desc(), jobs.c.created_at.desc())
    query = query.order_by(None).order_by(*order).limit(MAX_LISTED_JOBS)
    page = "jobs/_list.html" if "hx-request" in request.headers else "jobs/list.html"
    return render(request, page, jobs=db.fetch_records(query, JobRecord))


@router.get("/{job_id}")
def show_job(request: Request, db: Db, user: Researcher, job: VisibleJob) -> Response:
    """Show a job's progress, or redirect a polling request once the job has ended."""
    if "hx-request" not in request.headers:
        return render(
            request, "jobs/job.html", job=job, origin=_find_origin(request, db, user, job)
        )
    if not job.is_active:
        return Response(headers={"HX-Redirect": job.result_url or f"/jobs/{job.id}"})
    return render(request, "jobs/_live.html", job=job)


def _find_origin(request: Request, db: Database, user: User, job: JobRecord) -> tuple[str, str]:
    """Return the URL and the name of the design or study of `job`, or else of the job list."""
    subject_id = (job.subject or "").partition(" ")[0]  # a comparison lists several designs
    for kind in request.app.state.shareables.values():
        if has_access(request, db, user.id, kind.table, subject_id):
            return f"/{kind.section}/{subject_id}", f"the {kind.noun}"
    return "/jobs", "jobs"


@router.post("/{job_id}/cancel")
def request_cancellation(db: Db, job: CancellableJob) -> Response:
    """Cancel a job."""
    with db.write() as connection:
        cancel_job(connection, job.id)
    return redirect(f"/jobs/{job.id}")


router.get("/{job_id}/files.zip")(downloads.download_archive)
router.get("/{job_id}/files/{name}")(downloads.download_file)
