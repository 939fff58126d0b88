"""Routes for a study's protocol and its ethics pack."""

from functools import partial
from typing import get_args

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint_app.db.database import Database, get_utc_now
from playprint_app.designs.drawing import draw_design_board
from playprint_app.designs.repository import get_design
from playprint_app.preregistration import data_inventory
from playprint_app.preregistration.comparisons import list_numeric_scores, load_comparisons
from playprint_app.preregistration.document import MAX_ANSWER_RULES, TIMING_FLAGS
from playprint_app.preregistration.downloads import download_protocol
from playprint_app.preregistration.ethics_pack import select_boards, select_wording
from playprint_app.preregistration.exclusions import list_answers
from playprint_app.preregistration.games import find_occasions, load_games
from playprint_app.preregistration.protocol_form import (
    build_protocol_form,
    list_comparisons,
    parse_protocol_form,
)
from playprint_app.preregistration.repository import list_registrations
from playprint_app.preregistration.screens import StudyScreens
from playprint_app.preregistration.service import build_setup, find_deviations, register_protocol
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.answer_rules import AnswerOperator
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import Study, has_participants
from playprint_app.web.pages import Db, PostedForm, get_templates, redirect, render

router = APIRouter(prefix="/studies/{study_id}/protocol")


@router.get("")
def show_protocol(request: Request, db: Db, study: CurrentStudy) -> Response:
    """Show the newest protocol and the form to register or amend it."""
    return _render_page(request, db, study)


@router.post("")
def submit_protocol(request: Request, db: Db, study: CurrentStudy, form: PostedForm) -> Response:
    """Register or amend the protocol."""
    try:
        primary, exclusions = parse_protocol_form(form, load_comparisons(request, db, study))
        register_protocol(db, study, primary, exclusions)
    except InputError as error:
        return _render_page(request, db, study, form, str(error))
    return redirect(f"/studies/{study.id}/protocol")


router.get("/{digest}.json")(download_protocol)


@router.get("/ethics")
def show_ethics_pack(
    request: Request, db: Db, study: CurrentStudy, all_boards: bool = False
) -> Response:
    """Show the study's screens, boards and stored fields on one printable page."""
    designs = {game.design_id: game.design for game in load_games(db, [study.protocol]).values()}
    boards = {}
    for design in designs.values():
        suffix = f" ({design.fingerprint[:6]})" if len(designs) > 1 else ""
        selection = select_boards(design, all_boards)
        drawings = {n: draw_design_board(design, n) for n in selection.numbers}
        boards[design.name + suffix] = selection, drawings
    return render(
        request,
        "preregistration/ethics.html",
        study=study,
        pack=StudyScreens(db, study, get_templates(request)),
        boards=boards,
        wording=select_wording(study.protocol, partial(get_design, db)),
        stored_fields=data_inventory.describe_stored_fields(),
        describe_step_fields=data_inventory.describe_step_fields,
        recruitment_labels=Recruitment.model_json_schema()["properties"]["way"]["labels"],
        setup=build_setup(db, study),
        printed_at=get_utc_now(),
    )


def _render_page(
    request: Request,
    db: Database,
    study: Study,
    form: FormData | None = None,
    error: str | None = None,
) -> Response:
    registrations = list_registrations(db, study)
    games, scores = load_games(db, [study.protocol]), list_numeric_scores(request, db, study)
    comparisons = list_comparisons(study.protocol, games, scores)
    document = registrations[0].document if registrations else None
    if form is None and document:
        form = build_protocol_form(document, comparisons)
    return render(
        request,
        "preregistration/protocol.html",
        422 if error else 200,
        study=study,
        registrations=registrations,
        deviations=find_deviations(db, study, document) if document else [],
        setup=build_setup(db, study),
        games=games,
        occasions={key: list(find_occasions(games, key)) for key in games},
        scores=scores,
        answers=list_answers(study.protocol),
        comparisons=comparisons,
        has_participants=has_participants(db, study),
        form=form or FormData(),
        error=error,
        ANSWER_OPERATORS=get_args(AnswerOperator),
        MAX_ANSWER_RULES=MAX_ANSWER_RULES,
        TIMING_FLAGS=TIMING_FLAGS,
    )
