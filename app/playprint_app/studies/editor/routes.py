"""The editor's pages: checklist, settings, wording and recruitment."""

from functools import partial
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Form, Request, Response

from playprint.core.errors import InputError
from playprint.spreadsheets import stream_csv
from playprint_app.designs.repository import get_design
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.classroom import join_codes
from playprint_app.studies.editor import service
from playprint_app.studies.editor.forms import Editor
from playprint_app.studies.messages import StudyTexts
from playprint_app.studies.participation import links
from playprint_app.studies.protocol import GeneralSettings
from playprint_app.studies.queries import match_participants
from playprint_app.studies.scores import list_shared_scores
from playprint_app.studies.service import update_study
from playprint_app.studies.tables import participants
from playprint_app.web.pages import Db, build_download_headers, redirect, render

MAX_LISTED_LINKS = 10

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/checklist")
def show_checklist(request: Request, study: CurrentStudy) -> Response:
    """Shows what keeps the study from opening, and asks about its warnings."""
    return render(request, "studies/checklist.html", study=study)


@router.api_route("/settings", methods=["GET", "POST"])
def edit_settings(db: Db, study: CurrentStudy, editor: Editor) -> Response:
    """Shows or saves the general settings. Steps follow a renamed condition."""
    protocol = study.protocol

    def save(settings: GeneralSettings) -> None:
        new_names = service.find_renamed_conditions(protocol.conditions, settings.conditions)
        is_assigned = match_participants(study.id) & participants.c.condition.in_(new_names)
        if name := db.fetch_scalar(sa.select(participants.c.condition).where(is_assigned)):
            raise InputError(
                f"Conditions: people have taken part in {name}, and a new name would split their "
                "group in the data. Use Rename a condition instead."
            )
        editor.revise(**dict(settings), steps=service.rename_conditions(protocol, new_names))

    settings = GeneralSettings(**protocol.model_dump(include=set(GeneralSettings.model_fields)))
    estimate = protocol.estimate_minutes(partial(get_design, db))
    return editor.handle_form("settings", settings, save, blank_values={"minutes": estimate})


@router.api_route("/wording", methods=["GET", "POST"])
def edit_wording(editor: Editor) -> Response:
    """Shows or saves the messages. An empty message is reset to its default."""

    def save(texts: StudyTexts) -> None:
        editor.revise(texts=type(texts)(**{name: text for name, text in texts if text}))

    texts = editor.study.protocol.texts
    return editor.handle_form("wording", texts, save, sources=texts.get_source_type()())


@router.api_route("/recruit", methods=["GET", "POST"])
def edit_recruitment(request: Request, db: Db, study: CurrentStudy, editor: Editor) -> Response:
    """Shows or saves the recruitment settings."""
    kept = {"later_exits": study.recruitment.later_exits}  # the Sessions tab edits them
    return editor.handle_form(
        "recruit",
        study.recruitment,
        lambda settings: update_study(db, study, recruitment=settings.model_copy(update=kept)),
        link=links.build_public_url(request.base_url, study),
        join_code=join_codes.get_code(db, study),
        personal_links=links.list_links(db, study, MAX_LISTED_LINKS),
        score_names=list_shared_scores(db, study.protocol),
        link_count=links.count_links(db, study),
        build_link_url=partial(links.build_url, request.base_url),
    )


@router.get("/qr.svg")
def get_qr_code(request: Request, study: CurrentStudy) -> Response:
    """Returns the QR code of the study's link."""
    svg = links.render_qr_code(links.build_url(request.base_url, study.token))
    return Response(svg, media_type="image/svg+xml")


@router.post("/links")
def add_links(
    db: Db,
    study: CurrentStudy,
    labels: Annotated[str, Form()] = "",
    count: Annotated[int, Form()] = 0,
) -> Response:
    """Creates personal links."""
    lines = map(str.strip, labels.splitlines())
    links.add_links(db, study, list(filter(None, lines)), count)
    return redirect(f"/studies/{study.id}/recruit")


@router.get("/links.csv")
def download_links(request: Request, db: Db, study: CurrentStudy) -> Response:
    """Returns all personal links as CSV."""
    build_url = partial(links.build_url, request.base_url)
    rows = [(link.label, build_url(link.token)) for link in links.list_links(db, study)]
    content = "".join(stream_csv(["label", "link"], rows))
    return Response(content, 200, build_download_headers(f"{study.name} links.csv"), "text/csv")
