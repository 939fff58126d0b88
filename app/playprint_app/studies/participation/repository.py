"""Reads participants and their entries."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database, Row, get_utc_now
from playprint_app.play.tables import moves
from playprint_app.studies.payment.terms import BonusDraw
from playprint_app.studies.queries import PARTICIPANT_NUMBER, ParticipantKind, match_sessions
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import Study
from playprint_app.studies.steps.context import Entry
from playprint_app.studies.tables import entries, participants, step_plays


class ParticipantRow(NamedTuple):
    """A row of `participants`. NULL columns, as after a withdrawal, take the defaults."""

    id: int
    study_id: str
    version_id: int
    kind: ParticipantKind
    token: str
    status: str
    recruiter_id: str | None = None
    bonus_cents: int | None = None
    parameters: dict[str, str] | None = None
    ticket: str | None = None
    seed: str = ""
    condition: str | None = None
    step_order: Sequence[str] = ()
    position: int = 0
    bonus_draw: BonusDraw | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    is_test: bool = False
    exclusion_reason: str | None = None
    bonus_file_id: int | None = None
    session: int = 1
    first_session_id: int | None = None
    closes_at: datetime | None = None
    form_offset: int = 0
    has_link_condition: bool = False
    shown_at: datetime | None = None
    is_id_only: bool = False

    @property
    def number(self) -> int:
        """The participant's number, which is the same in all their sessions."""
        return self.first_session_id or self.id

    @property
    def session_seed(self) -> str:
        """A seed that differs between the participant's sessions, unlike `seed`."""
        return self.seed if self.session == 1 else f"{self.seed} session {self.session}"

    @property
    def is_past_window(self) -> bool:
        """Whether this is a later session whose window has closed."""
        return self.closes_at is not None and self.closes_at <= get_utc_now()

    @property
    def seconds(self) -> float | None:
        """The duration of the session, or None if it has not ended."""
        start, end = self.started_at, self.ended_at
        return (end - start).total_seconds() if start and end else None


_FIELDS = frozenset(ParticipantRow._fields)


def read_participant(row: Row) -> ParticipantRow:
    """Converts a `row` that includes the columns of `participants`."""
    pairs = zip(row._fields, row, strict=True)  # several times faster than access by name
    return ParticipantRow(**{n: value for n, value in pairs if value is not None and n in _FIELDS})


def select_current_status(study: Study) -> sa.ColumnElement[str]:
    """Builds the status column in which idle participants of `study` are `expired`."""
    return sa.case((match_idle(study.recruitment), "expired"), else_=participants.c.status)


def match_idle(recruitment: Recruitment) -> sa.ColumnElement[bool]:
    """Builds the condition that an active participant has exceeded `recruitment.idle_minutes`."""
    cutoff = get_utc_now() - timedelta(minutes=recruitment.idle_minutes)
    has_moved = sa.exists().where(
        step_plays.c.participant_id == participants.c.id,
        moves.c.play_id == step_plays.c.play_id,
        moves.c.created_at > cutoff,
    )
    return (participants.c.status == "active") & (participants.c.seen_at < cutoff) & ~has_moved


def load_entries(db: Database, ids: Sequence[int]) -> dict[int, dict[str, list[Entry]]]:
    """Returns the entries of the participants `ids` in all sessions, by id and step name."""
    grouped: dict[int, dict[str, list[Entry]]] = {key: defaultdict(list) for key in ids}
    query = sa.select(PARTICIPANT_NUMBER, *entries.c[("step", *Entry._fields)])
    query = query.join_from(participants, entries).where(match_sessions(ids))
    query = query.order_by(*entries.primary_key)
    for participant_id, step, *entry in db.fetch_rows(query):
        grouped[participant_id][step].append(Entry(*entry))
    return grouped
