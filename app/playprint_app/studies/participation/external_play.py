"""Participants whose games another program draws, such as PsychoPy or a game engine."""

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.db.database import Database
from playprint_app.play.move_service import TimedSubmission
from playprint_app.play.state import Play
from playprint_app.studies.participation import enrolment
from playprint_app.studies.participation.step_runner import (
    Participant,
    load_participant,
    submit_step,
)
from playprint_app.studies.queries import match_sessions
from playprint_app.studies.repository import Study
from playprint_app.studies.sessions.service import resume_session, start_session
from playprint_app.studies.tables import participants


class SessionNotDueError(Exception):
    """A later session cannot start now."""


def start_participant(
    db: Database, study: Study, applicant: enrolment.Applicant, session: int
) -> int:
    """Starts or resumes a `session` of `applicant`, and returns the participant's number.

    Raises:
        EnrolmentRejectedError: If the study does not accept the participant.
        SessionNotDueError: If `session` is a later one that is not due.
    """
    if session == 1:
        row = enrolment.enrol_applicant(db, study, applicant)
        enrolment.reactivate_participant(db, study, row.id)
        return row.number
    with db.engine.connect() as connection:
        first = enrolment.find_applicant(connection, study, applicant)
    if first is None or (later := start_session(db, study, first, session)) is None:
        raise SessionNotDueError
    if later.status == "expired":
        resume_session(db, study, later)
    return later.number


def load_sessions(db: Database, study: Study, number: int) -> list[Participant]:
    """Returns the started sessions of the participant `number` in order; none if unknown."""
    query = sa.select(participants.c.token).filter_by(study_id=study.id)
    query = query.where(match_sessions([number]), participants.c.kind != "bot")
    rows = db.fetch_rows(query.order_by(participants.c.session))
    sessions = filter(None, (load_participant(db, row.token) for row in rows))
    return [session for session in sessions if session.row.number == number]


def find_game(sessions: list[Participant], step_name: str) -> tuple[Participant, Play]:
    """Returns the session with the game step `step_name`, and its play.

    Raises:
        InputError: If the participant has no such game.
    """
    for session in sessions:
        for step in session.steps:
            if step.name == step_name and step.game and (play := session.get_play(step)):
                return session, play
    raise InputError(f"the participant has no game step named {step_name!r}", ("step",))


def leave_finished_game(session: Participant) -> None:
    """Moves on to the next step, if the current one is a game without further moves."""
    if session.step and (play := session.get_play(session.step)) and play.position is None:
        timed = TimedSubmission(sequence=session.create_context().sequence)
        submit_step(session, session.row.position, timed, {})
