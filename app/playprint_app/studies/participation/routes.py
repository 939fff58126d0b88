"""The participants' pages. The token in the URL is the only credential."""

import sys
from dataclasses import replace
from operator import itemgetter
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from starlette.routing import Route

from playprint_app.play.ending_view import build_ending_view
from playprint_app.play.move_service import MoveSubmission, TimedSubmission
from playprint_app.play.posterior_view import build_posterior_view
from playprint_app.studies.embedding.frames import prepare_frame
from playprint_app.studies.erasure import withdraw_participant
from playprint_app.studies.media.responses import build_media_response
from playprint_app.studies.participation import enrolment, step_runner
from playprint_app.studies.participation.feedback import FeedbackRenderer
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.participation.session_cache import GameSession, SessionCache
from playprint_app.studies.participation.step_runner import (
    Participant,
    ParticipantErasedError,
    get_step_values,
)
from playprint_app.studies.payment.claims import describe_bonus
from playprint_app.studies.repository import Study, find_study
from playprint_app.studies.sessions.invitations import Invitation, build_invitation
from playprint_app.studies.sessions.repository import load_own_schedule
from playprint_app.studies.sessions.schedule import Schedule
from playprint_app.studies.sessions.service import (
    get_rejection_notice,
    resume_session,
    start_session,
)
from playprint_app.studies.sessions.terms import get_session_minutes
from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.context import AnswerError, Form, StepContext
from playprint_app.studies.tables import studies
from playprint_app.web.forms import read_text_fields, validate_values
from playprint_app.web.pages import Db, PostedForm, get_templates, redirect, render

router = APIRouter(prefix="/part/{token}")


def _get_participant(db: Db, token: str) -> Participant:
    if participant := step_runner.load_participant(db, token):
        return participant
    raise HTTPException(404, "There is no such page. Check that the link is complete.")


CurrentParticipant = Annotated[Participant, Depends(_get_participant)]


async def post_move(request: Request) -> Response:
    """Applies a move. As the busiest route, it bypasses FastAPI's dependency resolution."""
    token, position = request.path_params["token"], request.path_params["position"]
    fields = dict(parse_qsl((await request.body()).decode("latin-1")))
    submission = validate_values(MoveSubmission, fields)
    sessions: SessionCache = request.app.state.session_cache
    session = await sessions.apply_move(token, position, submission)
    if session is None or "x-fragment" not in request.headers:
        return redirect(f"/part/{token}")
    step, context, _ = session
    if not context.shows_estimates:
        return _render_fragment(request, step, context)
    renderer: FeedbackRenderer = request.app.state.feedback_renderer
    move_count, feedback = await renderer.render(session, can_defer=True)
    if move_count < len(session.play.steps):
        url = f"{context.url}/feedback/{len(session.play.steps)}"
        template = get_templates(request).get_template("play/_deferred_feedback.html")
        feedback += template.render(feedback_url=url, delay_ms=renderer.delay_ms)
    board = _render_fragment(request, step, replace(context, shows_estimates=False))
    return HTMLResponse(bytes(board.body) + feedback.encode())


async def get_feedback(request: Request) -> Response:
    """Returns the feedback that a move's response deferred, or that of a later move."""
    token, position, move_count = itemgetter("token", "position", "move_count")(request.path_params)
    sessions: SessionCache = request.app.state.session_cache
    session = await sessions.get_session(token, position, range(move_count, sys.maxsize))
    if session is None or not session.context.shows_estimates:
        raise HTTPException(404, "There is no such feedback.")
    renderer: FeedbackRenderer = request.app.state.feedback_renderer
    return HTMLResponse((await renderer.render(session, can_defer=False)).html)


PLAY_ROUTES = (
    Route("/part/{token}/{position:int}/move", post_move, methods=["POST"]),
    Route("/part/{token}/{position:int}/feedback/{move_count:int}", get_feedback),
)


@router.get("")
def show_current_page(request: Request, participant: CurrentParticipant) -> Response:
    """Shows the current step, or the outcome if there is none."""
    try:
        if participant.step:
            # submit.js follows a redirect before it navigates, and does not show that response.
            if "x-fragment" not in request.headers:
                step_runner.start_timer(participant)
            return _render_step(request, participant, participant.step)
        return _render_outcome(request, participant)
    except ParticipantErasedError:
        return redirect(participant.url)


@router.get("/{position:int}")
@router.get("/{position:int}/move")
def redirect_to_current_page(participant: CurrentParticipant) -> Response:
    """Handles a form's URL, which a browser without JavaScript shows after an invalid answer."""
    return redirect(participant.url)


@router.api_route("/media/{name}", methods=["GET", "HEAD"])
def download_media(request: Request, participant: CurrentParticipant, name: str) -> Response:
    """Serves a media file of the participant's study."""
    return build_media_response(request, participant.db, participant.row.study_id, name)


@router.post("")
def resume_study(request: Request, db: Db, participant: CurrentParticipant) -> Response:
    """Reactivates an expired participant if a slot is free or their session's window is open."""
    study = find_study(db, studies.c.id == participant.row.study_id)
    try:
        if study and participant.row.session > 1:
            resume_session(db, study, participant.row)
        elif study:
            enrolment.reactivate_participant(db, study, participant.row.id)
    except enrolment.EnrolmentRejectedError as error:
        return _render_notice(request, participant, error.reason)
    return redirect(participant.url)


@router.get("/next")
def show_next_session(request: Request, db: Db, participant: CurrentParticipant) -> Response:
    """The return link. It shows when the next session opens, or leads to the one under way."""
    row = participant.row
    study, schedule = load_own_schedule(db, row)
    remaining = [session for session in schedule.later.values() if session.number > row.session]
    if not remaining or row.is_id_only or row.status not in ("completed", "expired"):
        return redirect(participant.url)
    session = schedule.find_pending(row.session - 1) or remaining[-1]
    if session.status == "ineligible":
        started = (earlier.row for earlier in reversed(remaining) if earlier.row)
        return redirect(f"/part/{next(started, row).token}")
    if session.row:
        return redirect(f"/part/{session.row.token}")
    invitation = build_invitation(request.base_url, study, schedule, session, row)
    notice = get_rejection_notice(study, schedule, session.number)
    minutes = get_session_minutes(db, participant.version.protocol, row.condition, session.number)
    values = {"invitation": invitation, "notice": notice, "minutes": minutes}
    return _render_page(request, participant, "session", **values)


@router.post("/next")
def start_next_session(request: Request, db: Db, participant: CurrentParticipant) -> Response:
    """Starts the next session if it is due, unless it must be started at the recruiter."""
    study, schedule = load_own_schedule(db, participant.row)
    invitation = _find_invitation(request, study, schedule, participant.row)
    if invitation and invitation.return_link and not invitation.marketplace:
        start_session(db, study, schedule.first, invitation.session.number)
    return redirect(f"{participant.url}/next")


def _find_invitation(
    request: Request, study: Study, schedule: Schedule, row: ParticipantRow
) -> Invitation | None:
    session = schedule.find_pending(row.session)
    return session and build_invitation(request.base_url, study, schedule, session, row)


@router.get("/withdraw")
def show_withdrawal_form(request: Request, participant: CurrentParticipant) -> Response:
    """Asks the participant to confirm a withdrawal."""
    if participant.row.status == "withdrawn":
        return redirect(participant.url)
    return _render_page(request, participant, "withdraw")


@router.post("/withdraw")
def confirm_withdrawal(request: Request, db: Db, participant: CurrentParticipant) -> Response:
    """Erases all of the participant's sessions, or only this one if `is_id_only` is set."""
    row = participant.row
    row_id = row.id if row.is_id_only else row.number
    withdraw_participant(db, row_id, request.app.state.withdrawal_handlers)
    request.app.state.session_cache.invalidate()
    return redirect(participant.url)


@router.post("/{position:int}")
def submit_answer(
    request: Request, participant: CurrentParticipant, position: int, posted: PostedForm
) -> Response:
    """Submits the form of the step at `position`."""
    form = {name: value for name, value in posted.items() if isinstance(value, str)}
    timed = validate_values(TimedSubmission, read_text_fields(form))
    try:
        return _submit_step(request, participant, position, timed, form)
    except ParticipantErasedError:
        return redirect(participant.url)


def _submit_step(
    request: Request, participant: Participant, position: int, timed: TimedSubmission, form: Form
) -> Response:
    try:
        step_runner.submit_step(participant, position, timed, form)
    except AnswerError as error:
        assert participant.step is not None
        values = {"form": form, "errors": error.messages, "status": 422}
        return _render_step(request, participant, participant.step, **values)
    if "x-fragment" in request.headers:
        participant = _get_participant(participant.db, participant.row.token)
        if participant.step and participant.row.position == position:
            return _render_fragment(request, participant.step, participant.create_context())
    return redirect(participant.url)


def _render_fragment(request: Request, step: Step, context: StepContext) -> Response:
    return render(request, step.template, **get_step_values(step, context))


def _render_step(
    request: Request, participant: Participant, step: Step, **overrides: Any
) -> Response:
    context, row = participant.create_context(), participant.row
    if step.game:
        sessions: SessionCache = request.app.state.session_cache
        sessions.store_session(row.token, row.position, GameSession(step, context, row.version_id))
    return _render_page(request, participant, "step", **get_step_values(step, context) | overrides)


def _render_outcome(request: Request, participant: Participant) -> Response:
    row, protocol = participant.row, participant.version.protocol
    values: dict[str, Any] = {}
    if protocol.session_count > 1:
        study, schedule = load_own_schedule(participant.db, row)
        values["invitation"] = _find_invitation(request, study, schedule, row)
        values["has_other_sessions"] = row.is_id_only and schedule.first.status != "withdrawn"
        if row.status == "expired" and (session := schedule.later.get(row.session)):
            if session.is_pending:
                return _render_page(request, participant, "notice", notice="expired")
            notice = "session_missed" if row.is_past_window else "closed"
            return _render_notice(request, participant, notice, **values)
    if row.status == "expired":
        if participant.study_state == "open":
            return _render_page(request, participant, "notice", notice="expired")
        is_closed = participant.study_state == "closed"
        return _render_notice(request, participant, "closed" if is_closed else "not_open")
    values["lines"] = describe_bonus(participant.db, row, participant.version.terms)
    if row.status == "completed":
        moves = step_runner.list_payable_moves(participant, participant.entries)
        number = row.bonus_draw["number"] if row.bonus_draw else None
        values["ending"] = build_ending_view(moves, number, protocol.texts, protocol.presentation)
    # Estimates that are due at the end would change play in a later session.
    if row.status == "completed" and protocol.feedback != "never" and not values.get("invitation"):
        plays = filter(None, map(participant.get_play, participant.shown_steps))
        values["posterior_views"] = [
            build_posterior_view(participant.db, play, protocol.texts) for play in plays
        ]
    return _render_notice(request, participant, row.status, **values)


def _render_notice(
    request: Request, participant: Participant, notice: str, **values: Any
) -> Response:
    exit = participant.get_exit()
    if (invitation := values.get("invitation")) and invitation.return_link:
        exit = exit._replace(redirect=False)  # they must see the link to save it
    return _render_page(request, participant, "notice", notice=notice, exit=exit, **values)


def _render_page(request: Request, participant: Participant, page: str, **values: Any) -> Response:
    protocol = participant.version.protocol
    values |= {"participant": participant, "protocol": protocol, "texts": protocol.texts}
    values["frame"] = prepare_frame(request, participant.recruitment, values)
    return render(request, f"studies/participation/{page}.html", **values)
