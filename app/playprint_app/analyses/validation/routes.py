"""Routes that create a validation study, and those of its Validation tab."""

from fastapi import APIRouter, HTTPException, Request, Response

from playprint.core.errors import InputError
from playprint.population.estimates import MIN_CORRELATION_SIZE
from playprint.population.validation_results import ValidationResult
from playprint.population.validation_text import describe_validation
from playprint_app.accounts.access import Researcher
from playprint_app.analyses.validation import service, template
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.jobs.downloads import build_archive_response
from playprint_app.jobs.files import read_file
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.editor.parallel_forms import start_forms_job
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study, has_participants
from playprint_app.web.forms import parse_form
from playprint_app.web.pages import Db, PostedForm, redirect, render

_LABELS = {"game": "Game", "gambles": "Gambles", "days": "Days until the retest"}

router = APIRouter(prefix="/studies")


@router.post("/validation")
def create_validation_study(db: Db, user: Researcher, form: PostedForm) -> Response:
    """Create a draft of the validation study, and start giving its game parallel forms."""
    request = parse_form(template.ValidationRequest, form, _LABELS)
    study_id = template.create_validation_study(db, user, request)
    if get_design(db, request.game).forms > 1:
        return redirect(f"/studies/{study_id}")
    return redirect(f"/jobs/{start_forms_job(db, user, study_id, request.game)}")


@router.get("/{study_id}/validation")
def show_validation(request: Request, db: Db, study: CurrentStudy, kind: SelectedKind) -> Response:
    """Show the newest validation of the selected kind of participant."""
    return _render_page(request, db, study, kind)


@router.post("/{study_id}/validation")
def submit_validation(
    request: Request, db: Db, study: CurrentStudy, kind: SelectedKind
) -> Response:
    """Queue the validation of the current data."""
    try:
        if tasks := template.find_validation_tasks(db, study.protocol):
            service.start_validation(db, study, kind, tasks)
    except InputError as error:
        return _render_page(request, db, study, kind, error)
    return redirect(service.build_validation_url(study.id, kind))


@router.get("/{study_id}/validation.zip")
def download_validation(db: Db, study: CurrentStudy, kind: SelectedKind) -> Response:
    """Download the files of the newest validation."""
    job = service.find_latest_job(db, study, kind)
    if job is None or job.status != "done":
        raise HTTPException(404, "This study has no finished validation.")
    return build_archive_response(db, job.id, f"{job.title} validation")


def _render_page(
    request: Request,
    db: Database,
    study: Study,
    kind: ParticipantKind,
    error: InputError | None = None,
) -> Response:
    job = service.find_latest_job(db, study, kind)
    content, sample = (
        read_file(db, job.id, name) if job else None
        for name in (service.RESULT_FILE, service.SAMPLE_FILE)
    )
    result = ValidationResult.model_validate_json(content) if content else None
    return render(
        request,
        "results/validation.html",
        422 if error else 200,
        study=study,
        simulated=kind == "bot",
        has_bots=has_participants(db, study, "bot"),
        tasks=template.find_validation_tasks(db, study.protocol),
        job=job,
        result=result,
        sentences=list(describe_validation(result).values()) if result else [],
        sample=(sample or b"").decode(),
        error=error,
        MIN_CORRELATION_SIZE=MIN_CORRELATION_SIZE,
    )
