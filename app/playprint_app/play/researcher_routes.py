"""The pages for researchers: playtests, the share link, the list of plays and replays."""

from dataclasses import replace
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Form, Query, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher, load_row
from playprint_app.designs.access import VisibleDesign
from playprint_app.designs.repository import get_design, get_named_design
from playprint_app.play import repository
from playprint_app.play.controls import list_controls
from playprint_app.play.messages import PlayTexts
from playprint_app.play.play_view import build_play_view
from playprint_app.play.posterior_view import build_posterior_view
from playprint_app.play.repository import PlayId
from playprint_app.play.tables import plays
from playprint_app.web.pages import Db, redirect, render

MAX_LISTED_PLAYS = 100

router = APIRouter()


@router.post("/designs/{design_id}/playtest")
def start_playtest(db: Db, user: Researcher, record: VisibleDesign) -> Response:
    """Start a playtest of a design."""
    return redirect(f"/play/{repository.start_play(db, record.id, user.id, 'playtest')}")


@router.get("/designs/{design_id}/plays")
def list_plays(request: Request, db: Db, user: Researcher, record: VisibleDesign) -> Response:
    """Show the share link and the user's most recent plays of a design."""
    collected = repository.match_collected_plays(record.id, user.id)
    return render(
        request,
        "play/list.html",
        record=record,
        design=get_design(db, record.id),
        link=repository.find_share_link(db, design_id=record.id, owner_id=user.id),
        count=db.fetch_scalar(sa.select(sa.func.count()).select_from(plays).where(collected)),
        plays=repository.list_plays(db, collected, plays.c.id.desc(), MAX_LISTED_PLAYS),
    )


@router.post("/designs/{design_id}/plays/delete")
def delete_plays(
    db: Db,
    user: Researcher,
    record: VisibleDesign,
    play: Annotated[list[PlayId] | None, Form(max_length=MAX_LISTED_PLAYS)] = None,
) -> Response:
    """Delete the selected playtests and share link plays."""
    if not play:
        raise InputError("Nothing was deleted. Tick the plays to delete first.")
    repository.delete_plays(db, record.id, user.id, play)
    return redirect(f"/designs/{record.id}/plays")


@router.post("/designs/{design_id}/share")
def update_share_link(
    db: Db, user: Researcher, record: VisibleDesign, is_open: Annotated[bool, Form()]
) -> Response:
    """Open or close the share link."""
    repository.set_share_link(db, record.id, user.id, is_open)
    return redirect(f"/designs/{record.id}/plays")


@router.get("/plays/{play_id}")
def show_replay(
    request: Request,
    db: Db,
    user: Researcher,
    play_id: PlayId,
    moves: int = 0,
    back: Annotated[str | None, Query(pattern=r"^/\w[\w/?=]*$")] = None,
) -> Response:
    """Show a play and both posteriors after the first `moves` moves."""
    play = repository.load_play(db, load_row(db, user, plays, play_id).token)
    assert play is not None
    moves = min(max(moves, 0), len(play.steps))
    prefix = replace(play, steps=play.steps[:moves])
    texts = PlayTexts(your_move="", finished="The end")
    view = build_play_view(prefix, "", texts)
    controls = list_controls(view.position.drawing, view.position.node, texts)
    next_actions = [step.action for step in play.steps[moves : moves + 1]]
    return render(
        request,
        "play/replay.html",
        play=play,
        name=get_named_design(db, play.design_id).name,
        moves=moves,
        restart_back_url=f"/plays/{play_id}?moves={moves}",
        back=back or f"/designs/{play.design_id}/plays",
        play_view=view,
        next_control=next((c for c in controls if c.action in next_actions), None),
        posterior_view=build_posterior_view(db, prefix),
    )
