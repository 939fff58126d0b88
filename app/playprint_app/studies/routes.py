"""The list of studies, and the actions on a whole study."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher, load_row
from playprint_app.db.database import generate_token
from playprint_app.designs.repository import get_design
from playprint_app.designs.tables import designs
from playprint_app.studies import conditions, repository, service
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.embedding import starter
from playprint_app.studies.participation.enrolment import Applicant, enrol_applicant
from playprint_app.studies.protocol import create_default_protocol
from playprint_app.studies.queries import StudyState
from playprint_app.studies.recruitment import Recruitment
from playprint_app.web.forms import read_text_fields, reject_stale_rename, validate_values
from playprint_app.web.pages import Db, PostedForm, redirect, render

router = APIRouter(prefix="/studies")


@router.get("")
def list_studies(request: Request, db: Db, user: Researcher, design: str = "") -> Response:
    """Shows the researcher's studies and the form for a new one."""
    return render(
        request,
        "studies/list.html",
        studies=repository.list_studies(db, user),
        designs=repository.get_design_names(db, user),
        kinds=repository.get_protocol_type(db).step_kinds,
        selected_design=design,
    )


@router.post("")
def create_study(
    db: Db,
    user: Researcher,
    design: Annotated[str, Form()],
    name: Annotated[str, Form(max_length=120)] = "",
    survey_url: Annotated[str, Form()] = "",
    share_scores: Annotated[bool, Form()] = False,
) -> Response:
    """Creates a study with the default steps for a design, or those to embed at `survey_url`."""
    row = load_row(db, user, designs, design)
    protocol_type = repository.get_protocol_type(db)
    protocol = create_default_protocol(protocol_type, row.id, get_design(db, row.id))
    recruitment, page = Recruitment(), ""
    if survey_url.strip():
        recruitment, page = starter.create_recruitment(survey_url, share_scores), "/recruit"
        protocol = starter.reduce_protocol(protocol)
    study_id = service.create_study(db, user, name.strip() or row.name, protocol, recruitment)
    return redirect(f"/studies/{study_id}{page}")


@router.post("/{study_id}/state")
def set_state(
    request: Request, db: Db, study: CurrentStudy, state: Annotated[StudyState, Form()]
) -> Response:
    """Opens, pauses or closes the study. Active participants can finish in every state."""
    service.update_study(db, study, state=state)
    request.app.state.session_cache.invalidate()
    return redirect(f"/studies/{study.id}/{'recruit' if state == 'open' else 'monitor'}")


@router.post("/{study_id}/stop")
def stop_participants(request: Request, db: Db, study: CurrentStudy) -> Response:
    """Stops the active participants of a closed study."""
    if study.state != "closed":
        raise InputError("The study has been opened again, so nobody was stopped.")
    service.update_study(db, study, state="closed", stop_active=True)
    request.app.state.session_cache.invalidate()
    return redirect(f"/studies/{study.id}/monitor")


@router.post("/{study_id}/conditions/rename")
def rename_condition(db: Db, study: CurrentStudy, form: PostedForm) -> Response:
    """Renames a condition, for enrolled participants too."""
    rename = validate_values(conditions.ConditionRename, read_text_fields(form))
    with db.write() as connection:
        conditions.rename_condition(connection, study.id, rename)
    return redirect(f"/studies/{study.id}/settings?saved")


@router.post("/{study_id}/rename")
def rename_study(
    db: Db, study: CurrentStudy, form: PostedForm, name: Annotated[str, Form(max_length=120)]
) -> Response:
    """Renames the study."""
    reject_stale_rename(form, study.name)
    service.update_study(db, study, name=name.strip())
    return redirect(f"/studies/{study.id}")


@router.post("/{study_id}/preview")
def start_preview(
    db: Db, study: CurrentStudy, condition: Annotated[str | None, Form()] = None
) -> Response:
    """Enrols a preview participant and redirects to the first step."""
    row = enrol_applicant(db, study, Applicant(generate_token(), "preview", condition=condition))
    return redirect(f"/part/{row.token}")


@router.post("/{study_id}/clone")
def clone_study(db: Db, user: Researcher, study: CurrentStudy) -> Response:
    """Copies the study as a draft."""
    return redirect(f"/studies/{service.clone_study(db, user, study)}")


@router.post("/{study_id}/delete")
def delete_study(db: Db, user: Researcher, study: CurrentStudy) -> Response:
    """Deletes the researcher's own study, if it has no real participants."""
    if study.owner_id != user.id:
        raise HTTPException(403, "Only its owner can delete a study.")
    service.delete_study(db, study)
    return redirect("/studies")
