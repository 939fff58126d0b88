"""API routes that analyse uploaded tables."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from pydantic import BaseModel, ValidationError

from playprint.acba.request import Request as ExplainOptions
from playprint.core.errors import InputError
from playprint.population.reading import read_sample
from playprint_app.accounts.access import Researcher
from playprint_app.analyses.access import AnalysisJob
from playprint_app.analyses.choices import service as choices
from playprint_app.analyses.explanation import start_explanation
from playprint_app.analyses.heuristics import start_heuristics
from playprint_app.analyses.kinds import delete_analysis_job
from playprint_app.analyses.uploads import MAX_TABLE_MB, get_upload_title
from playprint_app.api.jobs import JobInfo, fetch_job
from playprint_app.designs.access import load_design_record
from playprint_app.designs.repository import get_design
from playprint_app.jobs.access import load_job
from playprint_app.web.pages import Db

MAX_BODY_BYTES = MAX_TABLE_MB * 10**6

JsonText = Annotated[str, Form()]

router = APIRouter(prefix="/analyses")


@router.post("/choices", status_code=202, max_body_size=MAX_BODY_BYTES)
def analyse_choices(
    db: Db, user: Researcher, file: UploadFile, settings: JsonText = "{}"
) -> JobInfo:
    """Import a choice table and start its analysis. `settings` is JSON; columns are guessed."""
    parsed = _parse_settings(choices.ChoiceSettings, settings)
    draft_id = choices.create_draft(db, user.id, get_upload_title(file), file.file.read())
    try:
        job_id = choices.start_choice_analysis(db, user.id, load_job(db, user, draft_id), parsed)
    except InputError:
        delete_analysis_job(db, draft_id)
        raise
    return fetch_job(db, user, job_id)


@router.post("/explain", status_code=202, max_body_size=MAX_BODY_BYTES)
def explain_table(db: Db, user: Researcher, file: UploadFile, settings: JsonText = "{}") -> JobInfo:
    """Start explaining an offers table. `settings` is JSON with the fields of `Request`."""
    request, title = _parse_settings(ExplainOptions, settings), get_upload_title(file)
    return fetch_job(db, user, start_explanation(db, user.id, title, file.file.read(), request))


@router.post("/moves", status_code=202, max_body_size=MAX_BODY_BYTES)
def explain_moves(
    db: Db,
    user: Researcher,
    file: UploadFile,
    design: Annotated[str, Form()],
    group: Annotated[str, Form()] = "",
) -> JobInfo:
    """Start the search for simple rules in a moves table, by the column `group` if given."""
    played = get_design(db, load_design_record(db, user, design).id)
    sample = read_sample(played, file.file.read(), condition=group or None)
    return fetch_job(db, user, start_heuristics(db, user.id, get_upload_title(file), sample))


@router.delete("/{job_id}", status_code=204)
def delete_analysis(db: Db, job: AnalysisJob) -> None:
    """Erase an analysis of an uploaded table, or an explanation, with its files."""
    delete_analysis_job(db, job.id)


def _parse_settings[Model: BaseModel](model: type[Model], text: str) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        cause = InputError.from_details(error.errors())
        raise InputError(cause.message, ("settings", *cause.path)) from None
