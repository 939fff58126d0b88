"""Routes that start, list, show and delete analyses."""

from collections import defaultdict
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Request, Response, UploadFile
from starlette.datastructures import FormData

from playprint.acba.request import Request as Options
from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher, is_visible_to
from playprint_app.analyses.access import AnalysisJob
from playprint_app.analyses.choices.service import CHOICE_ANALYSIS
from playprint_app.analyses.explanation import (
    CONSTANTS_HINT,
    EXPLANATION,
    LABELS,
    find_outdated_ids,
    rerun_explanation,
    start_explanation,
)
from playprint_app.analyses.kinds import (
    REPORT_FILE,
    SUMMARY_FILE,
    delete_analysis_job,
    get_analysis_names,
)
from playprint_app.analyses.reproduction import start_reproduction
from playprint_app.analyses.uploads import MAX_TABLE_MB, get_upload_title
from playprint_app.jobs.access import MAX_LISTED_JOBS
from playprint_app.jobs.files import get_file_sizes, read_file
from playprint_app.jobs.repository import list_jobs
from playprint_app.jobs.tables import jobs
from playprint_app.web.confirmation import Confirmed
from playprint_app.web.forms import parse_form
from playprint_app.web.pages import Db, PostedForm, get_templates, redirect, render

# Replaces the site's Content-Security-Policy. Reports have inline styles and images only.
REPORT_POLICY = (
    "default-src 'none'; script-src 'none'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)

router = APIRouter(prefix="/analyses")


@router.get("")
def list_analyses(request: Request, db: Db, user: Researcher) -> Response:
    """List the analyses that the researcher can see."""
    is_analysis = jobs.c.kind.in_(get_analysis_names(request.app.state.job_types))
    analyses = list_jobs(db, is_visible_to(user, jobs), is_analysis, limit=MAX_LISTED_JOBS)
    page = "analyses/_list.html" if "hx-request" in request.headers else "analyses/list.html"
    return render(request, page, jobs=analyses)


@router.get("/explain")
def show_explanation_form(request: Request, _user: Researcher) -> Response:
    """Show the form to upload a table for explanation."""
    return _render_explanation_form(request, FormData())


@router.post("/explain", max_body_size=MAX_TABLE_MB * 10**6)
def submit_explanation(
    request: Request, db: Db, user: Researcher, form: PostedForm, file: UploadFile
) -> Response:
    """Queue an explanation of the uploaded table."""
    try:
        options, table = parse_form(Options, form, LABELS), file.file.read()
        job_id = start_explanation(db, user.id, get_upload_title(file), table, options)
    except InputError as error:
        return _render_explanation_form(request, form, error)
    return redirect(f"/jobs/{job_id}")


def _render_explanation_form(
    request: Request, form: FormData, error: InputError | None = None
) -> Response:
    values = {
        "LABELS": LABELS,
        "OPTIONS": Options.model_fields,
        "CONSTANTS_HINT": CONSTANTS_HINT,
        "MAX_TABLE_MB": MAX_TABLE_MB,
    }
    status = 422 if error else 200
    return render(request, "analyses/explain.html", status, form=form, error=error, **values)


@router.get("/reproduce")
def show_reproduction_form(request: Request, _user: Researcher) -> Response:
    """Show the form to reproduce the paper."""
    return render(request, "analyses/reproduce.html")


@router.post("/reproduce")
def submit_reproduction(
    db: Db,
    user: Researcher,
    quick: Annotated[bool, Form()] = True,
    seed: Annotated[int, Form(ge=0, le=999_999)] = 0,
) -> Response:
    """Queue a reproduction of the paper."""
    with db.write() as connection:
        job_id = start_reproduction(connection, user.id, quick, seed)
    return redirect(f"/jobs/{job_id}")


@router.get("/{job_id}")
def show_analysis(request: Request, db: Db, job: AnalysisJob) -> Response:
    """Show an analysis's summary and files."""
    if job.kind == CHOICE_ANALYSIS.name:
        return redirect(f"/analyses/choices/{job.id}")
    sizes = get_file_sizes(db, job.id)
    summary = (read_file(db, job.id, SUMMARY_FILE) or b"").decode().splitlines()
    files: dict[str, dict[str, int]] = defaultdict(dict)
    # Human-readable files come before JSON files.
    for name in sorted(sizes.keys() - {SUMMARY_FILE}, key=lambda n: (n.endswith(".json"), n)):
        files[PurePosixPath(name).stem][name] = sizes[name]
    values = {"files": files, "summary": summary, "has_report": REPORT_FILE in sizes}
    is_outdated = bool(find_outdated_ids(db, [job.id]))
    page = "analyses/analysis.html"
    return render(request, page, 200, job=job, is_outdated=is_outdated, **values)


@router.post("/{job_id}/rerun")
def rerun_analysis(db: Db, user: Researcher, job: AnalysisJob) -> Response:
    """Run an explanation again on its stored table."""
    if job.owner_id != user.id:
        raise HTTPException(403, "Only its owner can run this analysis again.")
    if job.kind != EXPLANATION.name:
        raise InputError("Only an explanation can be run again.")
    return redirect(f"/jobs/{rerun_explanation(db, job)}")


@router.get("/{job_id}/view/report")
def show_report(request: Request, db: Db, job: AnalysisJob) -> Response:
    """Show the stored report, with a link back to its analysis."""
    content = read_file(db, job.id, REPORT_FILE)
    if not content:
        raise HTTPException(404, "This analysis has no such report.")
    frame: Any = get_templates(request).get_template("analyses/_frame.html").module
    page = content.decode().replace("</head>", f"{frame.head()}</head>", 1)
    header = frame.header(job, bool(find_outdated_ids(db, [job.id])))
    page = page.replace("<body>", f"<body>{header}", 1)
    return Response(page, 200, {"Content-Security-Policy": REPORT_POLICY}, "text/html")


@router.post("/{job_id}/delete")
def delete_analysis(db: Db, job: AnalysisJob, _: Confirmed) -> Response:
    """Delete an analysis and its files."""
    delete_analysis_job(db, job.id)
    return redirect("/analyses")
