"""Aggregates participants in SQL, so that a page does not load thousands of rows."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import chain, starmap
from statistics import fmean
from typing import Any, NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.play.tables import moves
from playprint_app.studies.participation.repository import select_current_status
from playprint_app.studies.queries import (
    IS_EXCLUDED,
    PARTICIPANT_NUMBER,
    ParticipantKind,
    match_participants,
)
from playprint_app.studies.repository import Study, StudyVersion, get_version
from playprint_app.studies.sessions.repository import can_anyone_return
from playprint_app.studies.steps.base import Step
from playprint_app.studies.tables import participants, step_plays, withdrawals


class Cohort(NamedTuple):
    """The participants with equal version, condition, steps, session, position and status.

    `bonus_cents` is the sum of the bonuses of the `finished_count` who finished. Withdrawn
    cohorts have no `steps`, and their `condition` and `position` are undefined.
    """

    version: StudyVersion
    steps: list[Step]
    condition: str
    session: int
    position: int
    status: str
    participant_count: int
    finished_count: int
    bonus_cents: int | None


def list_cohorts(db: Database, study: Study, kind: ParticipantKind) -> list[Cohort]:
    """Returns the cohorts of `kind` in `study`, in order of their first enrolment."""
    status = select_current_status(study).label("current_status")
    bonus_cents = sa.cast(sa.func.sum(participants.c.bonus_cents), sa.BigInteger)
    counts = sa.func.count(), sa.func.count(participants.c.bonus_cents)
    keys = *participants.c["session", "position"], status
    query = sa.select(*keys, *counts, bonus_cents)
    query = query.where(match_participants(study.id, kind, with_later_sessions=True))
    groups = _group_by_steps(db, query.group_by(*keys))
    return list(starmap(Cohort, groups))


def list_player_groups(
    db: Database, study: Study, kind: ParticipantKind
) -> list[tuple[list[Step], str, set[int]]]:
    """Groups the participants of `kind` who have made a move, by their steps and by game.

    Returns:
        For each group: the steps so far, the name of the game step, and the participant ids.
    """
    ids = sa.func.aggregate_strings(sa.cast(PARTICIPANT_NUMBER, sa.Text), " ")
    has_moved = sa.exists().where(moves.c.play_id == step_plays.c.play_id)
    query = sa.select(step_plays.c.step, ids).join_from(participants, step_plays)
    query = query.where(match_participants(study.id, kind, with_later_sessions=True), has_moved)
    groups = []
    query = query.add_columns(participants.c.session).group_by(
        step_plays.c.step, participants.c.session
    )
    for version, steps, condition, name, text, session in _group_by_steps(db, query):
        earlier = chain.from_iterable(version.protocol.split_sessions(condition)[: session - 1])
        groups.append(([*earlier, *steps], name, set(map(int, text.split()))))
    return groups


def _group_by_steps(db: Database, query: sa.Select[*tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Also groups `query` by steps. Yields version, steps, condition and the query's columns."""
    # PostgreSQL cannot group by JSON.
    keys = *participants.c["version_id", "condition"], sa.cast(participants.c.step_order, sa.Text)
    query = query.add_columns(*keys).group_by(*keys).order_by(sa.func.min(participants.c.id))
    for *values, version_id, condition, order in db.fetch_rows(query):
        version = get_version(db, version_id)
        steps = version.protocol.get_ordered_steps(condition, json.loads(order or "[]"))
        yield version, steps, condition, *values


def count_withdrawals(db: Database, study: Study, kind: ParticipantKind) -> dict[str, int]:
    """Returns the number of withdrawals by condition. Only real participants are counted.

    The stored counts include tests, whose condition is erased too. With withdrawn tests, a
    condition gets its lower bound and the remainder is under the empty name.
    """
    if kind != "participant":
        return {}
    rows = db.fetch_rows(sa.select(withdrawals).filter_by(study_id=study.id))
    is_withdrawn = match_participants(study.id) & (participants.c.status == "withdrawn")
    total = db.fetch_scalar(sa.select(sa.func.count()).where(is_withdrawn))
    excess = max(0, sum(row.people for row in rows) - total)
    counts = Counter({row.condition: max(0, row.people - excess) for row in rows})
    counts[""] += total - counts.total()
    return dict(+counts)


def count_marks(db: Database, study: Study, kind: ParticipantKind) -> tuple[int, int]:
    """Returns the number of tests of `kind` in `study`, and that of excluded non-tests."""
    is_test, count = participants.c.is_test, sa.func.count()
    query = sa.select(count.filter(is_test), count.filter(~is_test, IS_EXCLUDED))
    (row,) = db.fetch_rows(query.where(match_participants(study.id, kind, with_tests=True)))
    return row[0], row[1]


def can_anyone_finish(db: Database, study: Study) -> bool:
    """Returns whether `study` has a real participant who is not stopped, even if idle."""
    is_active = match_participants(study.id, with_tests=True) & (participants.c.status == "active")
    is_under_way = db.fetch_scalar(sa.select(sa.exists().where(is_active)))
    return bool(is_under_way) or can_anyone_return(db, study)


def get_median_seconds(db: Database, study: Study, completed_count: int) -> float | None:
    """Returns the median duration of the `completed_count` completed real participants."""
    started, ended = times = participants.c["started_at", "ended_at"]
    julian_days = sa.func.julianday(ended) - sa.func.julianday(started)
    query = sa.select(*times).where(match_participants(study.id)).filter_by(status="completed")
    query = query.order_by(julian_days if db.is_sqlite else ended - started)
    rows = db.fetch_rows(query.offset((completed_count - 1) // 2).limit(2 - completed_count % 2))
    return fmean((end - start).total_seconds() for start, end in rows) if rows else None
