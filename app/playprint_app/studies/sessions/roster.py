"""The list of participants' later sessions, for the Sessions tab, its download and the API."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from playprint_app.studies.repository import Study
from playprint_app.studies.sessions.invitations import build_invitation
from playprint_app.studies.sessions.schedule import Schedule


class RosterEntry(BaseModel):
    """One later session of someone who completed the first.

    `status` is waiting, due, missed, stopped or ineligible until the session is started.
    `return_link` is their secret link. It is null if the session is over for them, or must be
    started at the recruiter.
    """

    participant: int
    recruiter_id: str | None
    condition: str | None
    session: int
    status: str
    opens_at: datetime | None
    closes_at: datetime | None
    is_pending: bool
    return_link: str | None


def build_roster(
    base_url: object, study: Study, schedules: Iterable[Schedule]
) -> list[RosterEntry]:
    """Returns an entry for each later session of each finisher in `schedules`, in that order."""
    entries = []
    for schedule in schedules:
        first = schedule.first
        for session in schedule.later.values() if first.status == "completed" else ():
            link = build_invitation(base_url, study, schedule, session, first).return_link
            entries.append(
                RosterEntry(
                    participant=first.id,
                    recruiter_id=first.recruiter_id,
                    condition=first.condition or None,
                    session=session.number,
                    status=session.status,
                    opens_at=session.opens_at,
                    closes_at=session.closes_at,
                    is_pending=session.is_pending,
                    return_link=link if link and session.is_pending else None,
                )
            )
    return entries
