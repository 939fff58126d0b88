"""Routes that upload a choice table, confirm its columns and show its results."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response, UploadFile

from playprint.core.errors import InputError
from playprint.spreadsheets import InputTable
from playprint.tables.choices import columns
from playprint_app.accounts.access import Researcher
from playprint_app.analyses.choices import service
from playprint_app.analyses.findings_view import load_findings_view
from playprint_app.analyses.next_study import add_next_study_routes
from playprint_app.analyses.uploads import MAX_TABLE_MB, get_upload_title
from playprint_app.db.database import Database
from playprint_app.jobs.access import VisibleJob
from playprint_app.jobs.files import get_file_sizes, read_file
from playprint_app.jobs.repository import JobRecord
from playprint_app.web.forms import read_list
from playprint_app.web.pages import Db, PostedForm, redirect, render

PREVIEW_ROW_COUNT = 4
_CODE_FIELDS = ("accept", "reject", "missed")

router = APIRouter(prefix="/analyses/choices")


def _load_job(job: VisibleJob) -> JobRecord:
    if job.kind != service.CHOICE_ANALYSIS.name:
        raise HTTPException(404, "This job is not the analysis of a choice table.")
    return job


ChoiceJob = Annotated[JobRecord, Depends(_load_job)]


@router.get("")
def show_upload_form(request: Request, _user: Researcher) -> Response:
    """Show the form to upload a choice table."""
    return _render_upload_form(request)


@router.post("", max_body_size=MAX_TABLE_MB * 10**6)
def submit_table(request: Request, db: Db, user: Researcher, file: UploadFile) -> Response:
    """Store the uploaded table as a draft."""
    title = get_upload_title(file)
    try:
        job_id = service.create_draft(db, user.id, title, file.file.read())
    except InputError as error:
        return _render_upload_form(request, error)
    return redirect(f"/analyses/choices/{job_id}/columns")


@router.get("/{job_id}")
def show_results(request: Request, db: Db, job: ChoiceJob) -> Response:
    """Show the progress or the results of an analysis."""
    if job.status == service.DRAFT_STATUS:
        return redirect(f"/analyses/choices/{job.id}/columns")
    results = load_findings_view(partial(read_file, db, job.id), get_file_sizes(db, job.id))
    notes = (read_file(db, job.id, service.NOTES_FILE) or b"").decode().splitlines()
    return render(request, "analyses/choices/results.html", job=job, results=results, notes=notes)


@router.get("/{job_id}/columns")
def show_columns(request: Request, db: Db, job: ChoiceJob) -> Response:
    """Show the columns to confirm: the guessed ones, or those that the analysis used."""
    return _render_columns(request, db, job)


@router.post("/{job_id}/columns")
def submit_columns(
    request: Request, db: Db, user: Researcher, job: ChoiceJob, form: PostedForm
) -> Response:
    """Queue an analysis of the table with the posted columns."""
    settings = service.ChoiceSettings(
        format=columns.ChoiceFormat(
            columns={role: str(form.get(role, "")) for role in columns.ROLES},
            **{name: tuple(read_list(form, name)) for name in _CODE_FIELDS},
        ),
        condition=str(form.get("condition", "")),
        time=str(form.get("time", "")),
        covariates=tuple(map(str, form.getlist("covariates"))),
        is_adjusted="adjust" in form,
    )
    try:
        job_id = service.start_choice_analysis(db, user.id, job, settings)
    except InputError as error:
        return _render_columns(request, db, job, settings, error)
    return redirect(f"/analyses/choices/{job_id}")


add_next_study_routes(router, _load_job, service.find_imported_design)


def _render_upload_form(request: Request, error: InputError | None = None) -> Response:
    page = "analyses/choices/upload.html"
    return render(request, page, 422 if error else 200, error=error, MAX_TABLE_MB=MAX_TABLE_MB)


def _render_columns(
    request: Request,
    db: Database,
    job: JobRecord,
    settings: service.ChoiceSettings | None = None,
    error: InputError | None = None,
) -> Response:
    table = columns.open_choice_table(service.read_input(db, job.id, job.params), {})
    if settings is None and "settings" in job.params:
        settings = service.ChoiceSettings.model_validate(job.params["settings"])
    settings = settings or _guess_settings(table)
    constant = _list_constant_columns(table, settings.format.columns.get("participant"))
    return render(
        request,
        "analyses/choices/columns.html",
        422 if error else 200,
        job=job,
        table=table,
        preview=[table.get_row(index) for index in range(min(len(table), PREVIEW_ROW_COUNT))],
        settings=settings,
        constant_columns=constant,
        numeric_columns=list(filter(table.is_numeric, constant)),
        error=error,
        roles=columns,
    )


def _guess_settings(table: InputTable) -> service.ChoiceSettings:
    guessed = columns.guess_columns(table, {})
    constant = _list_constant_columns(table, guessed.get("participant"))
    condition = next((name for name in ("condition", "group") if name in constant), "")
    return service.ChoiceSettings(format=columns.ChoiceFormat(columns=guessed), condition=condition)


def _list_constant_columns(table: InputTable, id_column: str | None) -> list[str]:
    """Return the columns that differ between participants but not within one; all without ids."""
    if not id_column or id_column not in table:
        return table.columns
    return [
        name
        for name in table.columns
        if name != id_column and table.is_determined_by(name, id_column)
    ]
