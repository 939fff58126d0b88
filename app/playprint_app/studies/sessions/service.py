"""Starts and resumes later sessions."""

import random
from typing import NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database, generate_token, get_utc_now
from playprint_app.studies.participation import identities
from playprint_app.studies.participation.plays import insert_plays, prepare_plays
from playprint_app.studies.participation.repository import ParticipantRow, read_participant
from playprint_app.studies.queries import lock_study, match_sessions
from playprint_app.studies.repository import Study, build_study, get_version
from playprint_app.studies.sessions.repository import read_schedules, select_sessions
from playprint_app.studies.sessions.schedule import LaterSession, Schedule
from playprint_app.studies.steps.base import get_games
from playprint_app.studies.tables import participants, studies

# The wording key of the notice for each status in which a session cannot start.
_NOTICES = {
    "waiting": "session_early",
    "missed": "session_missed",
    "stopped": "closed",
    "ineligible": "session_ineligible",
}


class SessionLink(NamedTuple):
    """The values of the recruiter's link that starts a later session, as `participants` columns."""

    recruiter_id: str | None
    parameters: dict[str, str] | None
    ticket: str | None
    is_id_only: bool = False


def get_rejection_notice(study: Study, schedule: Schedule, number: int) -> str | None:
    """Returns the wording key of why the unstarted session `number` cannot start now, or None."""
    if schedule.first.status == "withdrawn":
        return "withdrawn"
    if (session := schedule.later.get(number)) is None:
        return "session_ineligible"
    if schedule.first.kind != "participant":
        return None  # a recruiter's preview of a later session skips the earlier ones
    if (
        session.status == "due"
        and study.recruitment.select_session(number).get_configuration_error()
    ):
        return "not_open"
    return _NOTICES.get(session.status)


def start_session(
    db: Database, study: Study, first: ParticipantRow, number: int, link: SessionLink | None = None
) -> ParticipantRow | None:
    """Starts a later session with the version, condition and seed of the first. It takes no slot.

    Args:
        db: The database.
        study: The study.
        first: The row of the participant's first session.
        number: The session to start.
        link: The recruiter's link. Without one, the first session's id and ticket are used.

    Returns:
        The new row, or the existing one if the session has been started. None if
        `get_rejection_notice` has a reason.
    """
    protocol = get_version(db, first.version_id).protocol
    sessions = protocol.split_sessions(first.condition)
    games = get_games(sessions[number - 1]) if 1 < number <= len(sessions) else []
    plays = prepare_plays(db, study, first.kind, first.seed, games)
    with db.write() as connection:
        study, schedule = _lock_schedule(db, connection, study, first.id)
        if (session := schedule.later.get(number)) and session.row:
            return session.row
        if session is None or get_rejection_notice(study, schedule, number):
            return None
        row = _insert_session(db, connection, schedule.first, session, link)
        insert_plays(connection, protocol, row, plays)
    return row


def resume_session(db: Database, study: Study, row: ParticipantRow) -> None:
    """Reactivates the expired later session `row`, if it is still pending in `study`."""
    with db.write() as connection:
        session = _lock_schedule(db, connection, study, row.number)[1].later.get(row.session)
        if session and session.is_pending:
            update = participants.update().filter_by(id=row.id, status="expired")
            connection.execute(update.values(status="active", seen_at=get_utc_now()))


def _lock_schedule(
    db: Database, connection: sa.Connection, study: Study, number: int
) -> tuple[Study, Schedule]:
    """Locks `study`, and rereads it and the schedule of the participant `number`."""
    lock_study(connection, study.id)
    study = build_study(db, connection.execute(sa.select(studies).filter_by(id=study.id)).one())
    rows = connection.execute(select_sessions(study, match_sessions([number]))).all()
    return study, read_schedules(db, study, rows)[number]


def _insert_session(
    db: Database,
    connection: sa.Connection,
    first: ParticipantRow,
    session: LaterSession,
    link: SessionLink | None,
) -> ParticipantRow:
    protocol, now = get_version(db, first.version_id).protocol, get_utc_now()
    rng = random.Random(first._replace(session=session.number).session_seed)
    identity = f"session {session.number} {first.token}"
    inherited = ("study_id", "version_id", "kind", "seed", "condition", "is_test", "form_offset")
    values = {
        **{name: getattr(first, name) for name in inherited},
        **(link or SessionLink(first.recruiter_id, None, first.ticket))._asdict(),
        "session": session.number,
        "first_session_id": first.id,
        "closes_at": session.closes_at if first.kind == "participant" else None,
        "token": generate_token(),
        "identity": identities.create_identity_hash(
            connection, first.study_id, first.kind, identity
        ),
        "status": "active",
        "step_order": protocol.sample_step_order(first.condition or "", rng, session.number),
        "position": 0,
        "started_at": now,
        "seen_at": now,
    }
    insert = participants.insert().returning(participants)
    return read_participant(connection.execute(insert, values).one())
