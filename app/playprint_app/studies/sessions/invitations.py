"""How a participant reaches a later session: by their return link, or through the recruiter."""

import re
from typing import NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.studies.participation.enrolment import Applicant, find_applicant
from playprint_app.studies.participation.links import build_url
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.queries import PARTICIPANT_NUMBER, match_participants
from playprint_app.studies.repository import Study
from playprint_app.studies.sessions.repository import load_schedules
from playprint_app.studies.sessions.schedule import LaterSession, Schedule
from playprint_app.studies.tables import participants

_PAGE_TOKEN = re.compile(r"/part/([\w-]+)", re.ASCII)


class Invitation(NamedTuple):
    """What a participant is shown about a later session.

    Attributes:
        session: The session.
        session_count: The number of sessions in the participant's condition.
        return_link: The URL that identifies them on any device, if they need to save it. It also
            starts the session, unless `marketplace` is set.
        marketplace: The name of the recruiter, if the session must be a submission there.
        stored_link: With a `marketplace`, the `localStorage` key and the return link to store.
    """

    session: LaterSession
    session_count: int
    return_link: str
    marketplace: str
    stored_link: tuple[str, str] | None = None


def build_invitation(
    base_url: object, study: Study, schedule: Schedule, session: LaterSession, row: ParticipantRow
) -> Invitation:
    """Returns the invitation to `session`, whose return link has the token of the session `row`."""
    recruiter = study.recruitment.recruiter
    recruiter_name = recruiter.marketplace[0] if recruiter and recruiter.marketplace else ""
    has_secret = study.recruitment.has_secret(schedule.first.parameters or ())
    marketplace = recruiter_name if has_secret and row.kind == "participant" else ""
    session_count, link = len(schedule.later) + 1, f"{base_url}part/{row.token}/next"
    if row.is_id_only:
        return Invitation(session, session_count, "", recruiter_name)
    if not marketplace:
        return Invitation(session, session_count, link, "")
    is_needed = any(later.uses_earlier_answers for later in schedule.later.values())
    stored_link = get_return_link_key(study, row.recruiter_id), link
    return Invitation(session, session_count, link if is_needed else "", marketplace, stored_link)


def get_return_link_key(study: Study, recruiter_id: str | None) -> str:
    """Returns the `localStorage` key of the return link of `recruiter_id` in `study`."""
    return f"/study/{study.token} {recruiter_id} return link"


def build_session_url(base_url: object, study: Study, number: int) -> str | None:
    """Returns the URL to give the recruiter for session `number`, or None without a recruiter."""
    recruiter = study.recruitment.recruiter
    url = f"{build_url(base_url, study.token)}/session/{number}"
    return url + recruiter.link_query if recruiter else None


def find_by_return_link(db: Database, study: Study, link: str) -> Schedule | None:
    """Returns the schedule of the real participant of `study` whose page `link` leads to."""
    match = _PAGE_TOKEN.search(link)
    if match is None:
        return None
    return _find_schedule(
        db, study, (participants.c.token == match[1]) & ~participants.c.is_id_only
    )


def find_by_applicant(
    db: Database, study: Study, applicant: Applicant, number: int
) -> Schedule | None:
    """Finds the participant who opens the recruiter's link of session `number`.

    An id in a link without a secret can be guessed, so it also needs the ticket of their browser.
    A secret is new for each listing and cannot be checked, so a match by id is not authenticated.
    """
    is_started = (participants.c.session == number) & (
        participants.c.recruiter_id == applicant.recruiter_id
    )
    if schedule := _find_schedule(
        db, study, is_started & (participants.c.ticket == applicant.ticket)
    ):
        return schedule
    with db.engine.connect() as connection:
        first = find_applicant(connection, study, applicant)
    has_secret = study.recruitment.has_secret(applicant.parameters or ())
    if first and (has_secret or first.ticket == applicant.ticket):
        return load_schedules(db, study, [first.id]).get(first.id)
    return None


def _find_schedule(db: Database, study: Study, where: sa.ColumnElement[bool]) -> Schedule | None:
    is_match = match_participants(study.id, with_tests=True, with_later_sessions=True)
    number = db.fetch_scalar(sa.select(PARTICIPANT_NUMBER).where(is_match, where))
    return load_schedules(db, study, [number]).get(number) if number else None
