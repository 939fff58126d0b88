"""API routes with which another program draws a study's games."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from playprint.inference.estimates import Summary
from playprint.inference.exact import posterior
from playprint_app.api.play_schemas import MoveOutcome, NewMove, NewParticipant, ParticipantState
from playprint_app.play.move_service import submit_move
from playprint_app.play.state import Play
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.monitoring.access import MAX_PARTICIPANT_ID
from playprint_app.studies.participation import external_play
from playprint_app.studies.participation.enrolment import Applicant, EnrolmentRejectedError
from playprint_app.studies.participation.step_runner import Participant, ParticipantErasedError
from playprint_app.studies.repository import Study
from playprint_app.web.pages import Db

REJECTIONS = {
    "not_open": "The study is not open. Open it, or set is_preview.",
    "closed": "The study is closed.",
    "full": "The study is full.",
    "unknown_condition": "The study has no such condition.",
}
WITHDRAWN_MESSAGE = "The participant has withdrawn."

router = APIRouter(prefix="/studies/{study_id}/participants")


def _load_sessions(db: Db, study: CurrentStudy, number: int) -> list[Participant]:
    is_valid = 0 < number <= MAX_PARTICIPANT_ID
    if is_valid and (sessions := external_play.load_sessions(db, study, number)):
        return sessions
    raise HTTPException(404, "The study has no such participant.")


Sessions = Annotated[list[Participant], Depends(_load_sessions)]


@contextmanager
def _report_conflicts() -> Iterator[None]:
    try:
        yield
    except EnrolmentRejectedError as error:
        status = 422 if error.reason == "unknown_condition" else 409
        raise HTTPException(status, REJECTIONS[error.reason]) from None
    except external_play.SessionNotDueError:
        raise HTTPException(409, "This session is not due for this participant.") from None
    except ParticipantErasedError:
        raise HTTPException(409, WITHDRAWN_MESSAGE) from None


@router.post("")
@_report_conflicts()
def start_participant(
    request: Request, db: Db, study: CurrentStudy, new: NewParticipant
) -> ParticipantState:
    """Start a participant, or resume the one with this `id`."""
    applicant = Applicant(
        f"id {new.id}",  # as for a recruiter's link, so that nobody is enrolled by both
        "preview" if new.is_preview else "participant",
        new.id,
        condition=new.condition,
        has_link_condition=new.condition is not None,
    )
    number = external_play.start_participant(db, study, applicant, new.session)
    return _advance_participant(request, study, _load_sessions(db, study, number)[-1])


@router.get("/{number}")
@_report_conflicts()
def fetch_participant(request: Request, sessions: Sessions) -> ParticipantState:
    """Get a participant's current step, with the board and the options if it is a game."""
    return ParticipantState.from_session(sessions[-1], request.base_url)


@router.post("/{number}/moves")
async def send_move(
    request: Request, study: CurrentStudy, sessions: Sessions, move: NewMove
) -> MoveOutcome:
    """Store a move. Sending it again gives the same outcome, so a request can be retried."""
    session, play = await run_in_threadpool(_find_game, sessions, move.step)
    is_new = move.sequence == len(play.steps) + 1
    if is_new and not (session.step and session.step.name == move.step):
        state = f"at the step {session.step.name}" if session.step else session.row.status
        raise HTTPException(409, f"The participant is {state}.")
    stored = await submit_move(request.app.state.move_log, play, move)
    if stored is None:
        raise HTTPException(409, WITHDRAWN_MESSAGE)
    if not 1 <= move.sequence <= len(stored.steps):
        cause = f"The next sequence is {len(stored.steps) + 1}" if stored.position else "It is over"
        raise HTTPException(409, f"This game has no move {move.sequence}. {cause}.")
    record = stored.steps[move.sequence - 1]
    if record.action != move.action:
        raise HTTPException(409, f"Move {move.sequence} is already stored as {record.action}.")

    board = stored.design.boards[record.board - 1]
    return MoveOutcome(
        location=board.get_location_columns((record.end_row, record.end_col)),
        payoff=None if session.version.protocol.hide_outcomes else record.payoff,
        participant=await run_in_threadpool(_advance_participant, request, study, sessions[-1]),
    )


@router.get("/{number}/posterior")
def fetch_posterior(sessions: Sessions, step: str) -> Summary:
    """Get the exact posterior after a participant's moves so far in the game `step`."""
    play = _find_game(sessions, step)[1]
    return posterior(play.design, play.moves).summary()


@_report_conflicts()
def _advance_participant(request: Request, study: Study, session: Participant) -> ParticipantState:
    external_play.leave_finished_game(session)
    return fetch_participant(request, _load_sessions(session.db, study, session.row.number))


@_report_conflicts()
def _find_game(sessions: list[Participant], step_name: str) -> tuple[Participant, Play]:
    if sessions[0].row.status == "withdrawn":
        raise ParticipantErasedError
    return external_play.find_game(sessions, step_name)
