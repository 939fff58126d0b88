"""The pages for players. The token in the URL is the only credential; no cookie is set."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from playprint_app.accounts.access import has_access
from playprint_app.accounts.throttle import limit_starts
from playprint_app.db.database import Database, generate_token
from playprint_app.designs.repository import get_named_design
from playprint_app.designs.tables import designs
from playprint_app.play import repository
from playprint_app.play.ending_view import draw_example_ending
from playprint_app.play.messages import PlayTexts
from playprint_app.play.move_service import MoveSubmission, submit_move
from playprint_app.play.play_view import build_play_view
from playprint_app.play.posterior_view import build_posterior_view
from playprint_app.play.state import Play
from playprint_app.web.pages import Db, redirect, render

TEXTS = PlayTexts()

router = APIRouter()


def _load_open_play(db: Db, token: str) -> Play:
    play = repository.load_play(db, token)
    # These pages show estimates, which a study may have to hide from its participants.
    if play is None or play.kind not in repository.OPEN_PLAY_KINDS:
        raise HTTPException(404, "There is no such game. Check that the link is complete.")
    return play


def _load_open_link(request: Request, db: Db, token: str) -> repository.ShareLink:
    link = repository.find_share_link(db, token=token, is_open=True)
    if link and has_access(request, db, link.owner_id, designs, link.design_id):
        return link
    raise HTTPException(404, "This link is not open. Ask whoever sent it to you.")


OpenPlay = Annotated[Play, Depends(_load_open_play)]
OpenLink = Annotated[repository.ShareLink, Depends(_load_open_link)]


@router.api_route("/share/{token}", methods=["GET", "HEAD"])
def show_welcome(
    request: Request, db: Db, link: OpenLink, shared_computer: bool = False
) -> Response:
    """Show the rules. Chat apps fetch links for previews, so only a POST starts a play."""
    return render(
        request,
        "play/welcome.html",
        design=get_named_design(db, link.design_id),
        texts=TEXTS,
        ticket=generate_token(),
        storage_key=None if shared_computer else request.url.path,
    )


@router.post("/share/{token}", dependencies=[Depends(limit_starts)])
def start_shared_play(
    db: Db, link: OpenLink, ticket: Annotated[str, Form(max_length=99)] = ""
) -> Response:
    """Start a play from a share link, or resume the one that `ticket` started."""
    token = repository.start_shared_play(db, link, ticket or generate_token())
    return redirect(f"/play/{token}")


@router.get("/play/{token}")
def show_play(request: Request, db: Db, play: OpenPlay) -> Response:
    """Show the current board and the posterior."""
    return _render_play(
        request, db, play, "play/play.html", name=get_named_design(db, play.design_id).name
    )


@router.post("/play/{token}")
async def post_move(
    request: Request, db: Db, play: OpenPlay, submission: Annotated[MoveSubmission, Form()]
) -> Response:
    """Submit a move. Return the updated fragments to `submit.js`, or else redirect."""
    play = await submit_move(request.app.state.move_log, play, submission) or play
    if "x-fragment" not in request.headers:
        return redirect(f"/play/{play.token}")
    return await run_in_threadpool(_render_play, request, db, play, "play/_update.html")


def _render_play(
    request: Request, db: Database, play: Play, template: str, **values: Any
) -> Response:
    view = build_play_view(play, f"/play/{play.token}", TEXTS)
    values |= {"play": play, "play_view": view, "posterior_view": build_posterior_view(db, play)}
    values["ending"] = draw_example_ending(play, TEXTS)
    if play.kind == "playtest":
        values["restart_back_url"] = view.move_url
    return render(request, template, **values)
