"""Derives the window and the status of each later session from a participant's rows."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from playprint_app.db.database import get_utc_now
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.protocol import Protocol

# A started session has the status of its row. These are the statuses of the others.
UNSTARTED_LABELS = {
    "waiting": "Not open yet",
    "due": "Due",
    "missed": "Missed",
    "stopped": "Stopped",
    "ineligible": "Not eligible",
}
_TERMINAL_STATUSES = ("no_consent", "failed_check", "withdrawn")


class LaterSession(NamedTuple):
    """One participant's later session.

    Attributes:
        number: The session's number, from 2.
        status: A key of `UNSTARTED_LABELS`, or the status of `row`.
        opens_at: The start of the window; None until the first session is completed.
        closes_at: The end of the window; None until then too.
        row: The session's row, if it has been started.
        is_pending: Whether the participant can still start or continue it, now or in future.
        uses_earlier_answers: Whether its display rules reveal answers of earlier sessions, so
            that a recruiter id alone cannot start it.
    """

    number: int
    status: str
    opens_at: datetime | None
    closes_at: datetime | None
    row: ParticipantRow | None
    is_pending: bool
    uses_earlier_answers: bool


class Schedule(NamedTuple):
    """The row of a participant's `first` session, and all later sessions of their condition."""

    first: ParticipantRow
    later: dict[int, LaterSession]

    def find_pending(self, after: int = 1) -> LaterSession | None:
        """Returns the next session to start or continue whose number is above `after`, or None."""
        return next((s for s in self.later.values() if s.is_pending and s.number > after), None)


class SessionPlan(NamedTuple):
    """What a protocol says about the later session `number`, for everyone in a condition."""

    number: int
    opens_after: timedelta
    open_for: timedelta
    uses_earlier_answers: bool


def list_session_plans(protocol: Protocol, condition: str | None) -> list[SessionPlan]:
    """Returns the later sessions of `condition` in order."""
    return [
        SessionPlan(
            number,
            timedelta(days=step.opens_after_days),
            timedelta(days=step.open_for_days),
            protocol.uses_earlier_answers(condition, number),
        )
        for number, step in protocol.get_session_steps(condition).items()
    ]


def build_schedule(
    plans: Sequence[SessionPlan], rows: Sequence[ParticipantRow], is_stopped: bool
) -> Schedule:
    """Computes a participant's schedule at the current time.

    Sessions are taken in order, but a missed or abandoned one does not block the next. Previews
    and bots ignore the windows.

    Args:
        plans: The later sessions of the participant's version and condition.
        rows: The rows of their sessions in order, with the status `expired` if they are idle.
        is_stopped: Whether the study has stopped its participants.

    Returns:
        The schedule. It has no later sessions after a withdrawal.
    """
    first, now, later = rows[0], get_utc_now(), dict[int, LaterSession]()
    if first.status == "withdrawn":
        return Schedule(first, later)
    started, is_real = {row.session: row for row in rows}, first.kind == "participant"
    anchor = first.ended_at if first.status == "completed" else None
    is_eligible, is_blocked = anchor is not None, False
    for number, opens_after, open_for, uses_answers in plans:
        opens_at = anchor and anchor + opens_after
        closes_at = opens_at and opens_at + open_for
        is_early = is_real and opens_at is not None and now < opens_at
        is_late = is_real and closes_at is not None and now >= closes_at
        if row := started.get(number):
            status = row.status
        elif not is_eligible:
            status = "ineligible"
        elif is_late or number < max(started):
            status = "missed"
        elif is_real and is_stopped:
            status = "stopped"
        else:
            status = "waiting" if is_early or is_blocked else "due"
        can_resume = status == "expired" and not (is_late or is_stopped)
        is_pending = can_resume or status in ("waiting", "due", "active")
        later[number] = LaterSession(
            number, status, opens_at, closes_at, row, is_pending, uses_answers
        )
        is_eligible &= status not in _TERMINAL_STATUSES
        is_blocked |= is_pending
    return Schedule(first, later)
