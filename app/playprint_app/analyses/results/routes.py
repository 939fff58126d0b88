"""Routes for a study's Results tab."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from playprint.core.errors import InputError
from playprint.population.samples import MIN_CONDITION_SIZE
from playprint_app.analyses.findings_view import load_findings_view
from playprint_app.analyses.heuristics import start_heuristics
from playprint_app.analyses.kinds import delete_analysis_job
from playprint_app.analyses.next_study import add_next_study_routes
from playprint_app.analyses.results import comparison, service
from playprint_app.analyses.results.access import ResultsJob, load_results_job
from playprint_app.analyses.results.attrition import (
    describe_later_sessions,
    omits_flagged,
    summarize_attrition,
)
from playprint_app.analyses.results.covariates import CovariateUpload
from playprint_app.analyses.results.registered_result import find_registered_result
from playprint_app.analyses.results.settings import (
    ResultsSettings,
    get_default_settings,
    load_options,
    parse_settings,
)
from playprint_app.analyses.results.snapshot import ResultsScope
from playprint_app.analyses.uploads import ID_COLUMNS, MAX_TABLE_MB
from playprint_app.db.database import Database
from playprint_app.jobs.downloads import build_archive_response, build_file_response
from playprint_app.jobs.files import get_file_sizes, read_file
from playprint_app.jobs.repository import JobRecord, list_jobs
from playprint_app.preregistration.document import ProtocolDocument
from playprint_app.preregistration.repository import list_registrations
from playprint_app.preregistration.service import find_deviations
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study, has_participants
from playprint_app.web.confirmation import Confirmed
from playprint_app.web.forms import read_list
from playprint_app.web.pages import Db, PostedForm, redirect, render

router = APIRouter(prefix="/studies/{study_id}/results")


@router.get("")
def show_latest(request: Request, db: Db, study: CurrentStudy, kind: SelectedKind) -> Response:
    """Show the newest analysis of the selected kind of participant."""
    latest = next(iter(service.list_results_jobs(db, study, kind)), None)
    return _render_page(request, db, study, kind, latest)


@router.post("", max_body_size=MAX_TABLE_MB * 10**6)
def submit_analysis(
    request: Request, db: Db, study: CurrentStudy, kind: SelectedKind, form: PostedForm
) -> Response:
    """Queue an analysis with the posted settings and covariates."""
    try:
        job_id = service.start_results(db, study, kind, parse_settings(form), _read_upload(form))
    except InputError as error:
        return _render_page(request, db, study, kind, None, form, error)
    return redirect(f"/studies/{study.id}/results/{job_id}")


@router.get("/{job_id}")
def show_results(request: Request, db: Db, study: CurrentStudy, job: ResultsJob) -> Response:
    """Show one analysis."""
    return _render_page(request, db, study, job.params["kind"], job)


@router.post("/{job_id}/rerun")
def rerun_analysis(db: Db, study: CurrentStudy, job: ResultsJob) -> Response:
    """Run an analysis again on its stored snapshot."""
    return redirect(f"/studies/{study.id}/results/{service.rerun_results(db, study, job)}")


@router.post("/{job_id}/models")
def compare_models(db: Db, study: CurrentStudy, job: ResultsJob) -> Response:
    """Queue the comparison of player models on the sample of a finished analysis."""
    if job.status == "done":
        comparison.start_comparison(db, job)
    return redirect(f"/studies/{study.id}/results/{job.id}#models")


@router.post("/{job_id}/rules")
def find_rules(db: Db, study: CurrentStudy, job: ResultsJob) -> Response:
    """Queue the search for simple rules in the sample of a finished analysis."""
    if job.status != "done":
        return redirect(f"/studies/{study.id}/results/{job.id}")
    sample = comparison.load_primary_sample(db, job.id)
    return redirect(f"/jobs/{start_heuristics(db, job.owner_id, job.title, sample, job)}")


@router.get("/{job_id}/files.zip")
def download_archive(db: Db, job: ResultsJob) -> Response:
    """Download all files of an analysis as a ZIP archive."""
    return build_archive_response(db, job.id, f"{job.title} results")


@router.get("/{job_id}/files/{name}")
def download_file(db: Db, job: ResultsJob, name: str) -> Response:
    """Download one file of an analysis."""
    return build_file_response(db, job.id, name, "simulated-" * (job.params["kind"] == "bot"))


@router.post("/{job_id}/delete")
def delete_analysis(db: Db, study: CurrentStudy, job: ResultsJob, _: Confirmed) -> Response:
    """Delete an analysis and its files."""
    for dependent in list_jobs(db, comparison.match_comparisons(job)):
        delete_analysis_job(db, dependent.id)
    delete_analysis_job(db, job.id)
    query = "?simulated=true" * (job.params["kind"] == "bot")
    return redirect(f"/studies/{study.id}/results{query}")


add_next_study_routes(router, load_results_job, service.find_analysed_design)


def _read_upload(form: FormData) -> CovariateUpload | None:
    file, id_column = form.get("table"), str(form.get("id_column", ID_COLUMNS[0]))
    if not isinstance(file, UploadFile) or not file.filename:
        return None
    if id_column not in ID_COLUMNS:
        message = f"The covariate table names people by {' or '.join(ID_COLUMNS)}."
        raise InputError(message, ("table",), label="")
    return CovariateUpload(file.file.read(), id_column, read_list(form, "columns"))


def _render_page(
    request: Request,
    db: Database,
    study: Study,
    kind: ParticipantKind,
    job: JobRecord | None,
    posted: FormData | None = None,
    error: InputError | None = None,
) -> Response:
    options, registrations = load_options(db, study, kind), list_registrations(db, study)
    document = registrations[0].document if registrations else None
    can_analyse = any(len(players) >= MIN_CONDITION_SIZE for players in options.players.values())
    scope = service.read_scope(db, job.id) if job else None
    results = _load_results(db, study, job, scope, document) if job and scope else None
    form = posted or FormData()
    source_id = job.id if job else str(form.get("covariates_from", ""))
    uploaded = service.load_uploaded_covariates(db, study, kind, source_id)
    if can_analyse and not posted:
        settings = scope.choices if scope else get_default_settings(options, document)
        form = _build_form(settings.model_copy(update={"kept_covariates": tuple(uploaded)}))
    return render(
        request,
        "results/page.html",
        422 if error else 200,
        study=study,
        simulated=kind == "bot",
        has_bots=has_participants(db, study, "bot"),
        job=job,
        all_jobs=service.list_results_jobs(db, study, kind),
        covariates_from=source_id,
        uploaded=uploaded,
        results=results,
        registrations=registrations,
        deviations=find_deviations(db, study, document) if document else [],
        options=options,
        can_analyse=can_analyse,
        form=form,
        error=error,
        MIN_CONDITION_SIZE=MIN_CONDITION_SIZE,
        ID_COLUMNS=ID_COLUMNS,
    )


def _load_results(
    db: Database,
    study: Study,
    job: JobRecord,
    scope: ResultsScope,
    document: ProtocolDocument | None,
) -> dict[str, Any] | None:
    """Return the template values of `job`, or None if it is unfinished or has been erased."""
    view = load_findings_view(partial(read_file, db, job.id), get_file_sizes(db, job.id))
    if view is None:
        return None
    findings = view["findings"]
    return view | {
        "primary": findings.unflagged if omits_flagged(findings, scope) else findings.everyone,
        "scope": scope,
        "comparison": comparison.load_comparison(db, job),
        "registered": document and find_registered_result(document, findings, scope),
        "attrition": summarize_attrition(findings, scope),
        "later_sessions": describe_later_sessions(scope),
        "changes": service.describe_changes(db, study, job, scope),
    }


def _build_form(settings: ResultsSettings) -> FormData:
    """Omit `rule_applied`, because the rule must be checked again against newer participants."""
    values = settings.model_dump(exclude_defaults=True, exclude={"rule_applied"})
    values["left_out"] = ", ".join(map(str, settings.left_out))
    lists = {name: v if isinstance(v, tuple) else (v,) for name, v in values.items()}
    return FormData([(name, str(item)) for name, items in lists.items() for item in items])
