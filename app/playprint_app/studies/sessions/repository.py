"""Loads participants' schedules, and counts their later sessions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from playprint_app.db.database import Database, Row
from playprint_app.studies.participation.repository import (
    ParticipantRow,
    read_participant,
    select_current_status,
)
from playprint_app.studies.queries import ParticipantKind, match_participants, match_sessions
from playprint_app.studies.repository import Study, build_study, get_used_versions, get_version
from playprint_app.studies.sessions.schedule import (
    Schedule,
    SessionPlan,
    build_schedule,
    list_session_plans,
)
from playprint_app.studies.tables import participants, studies

# Participant counts by session number, condition and status.
type SessionCounts = dict[int, dict[str, dict[str, int]]]


def select_sessions(study: Study, where: sa.ColumnElement[bool]) -> sa.Select[*tuple[Any, ...]]:
    """Builds the query whose rows `read_schedules` reads. `where` must match whole participants."""
    query = sa.select(participants, select_current_status(study).label("current_status"))
    return query.where(where).order_by(*participants.c["session", "id"])


def read_schedules(db: Database, study: Study, rows: Iterable[Row]) -> dict[int, Schedule]:
    """Converts the `rows` of `select_sessions` to schedules by participant number."""
    grouped: dict[int, list[ParticipantRow]] = defaultdict(list)
    for row in rows:
        session = read_participant(row)._replace(status=row.current_status)
        grouped[session.number].append(session)

    @cache
    def get_plans(version_id: int, condition: str | None) -> list[SessionPlan]:
        return list_session_plans(get_version(db, version_id).protocol, condition)

    schedules = {}
    for number, own in grouped.items():
        plans = get_plans(own[0].version_id, own[0].condition)
        schedules[number] = build_schedule(plans, own, study.is_stopped)
    return schedules


def load_schedules(db: Database, study: Study, numbers: Sequence[int]) -> dict[int, Schedule]:
    """Returns the schedules of the participants of `study` with these `numbers`."""
    return read_schedules(db, study, db.fetch_rows(select_sessions(study, match_sessions(numbers))))


def count_sessions(db: Database, study: Study, kind: ParticipantKind = "participant") -> int:
    """Returns the most sessions in the current version of `study` or one that `kind` has used."""
    versions = [study.version, *get_used_versions(db, study, kind)]
    return max(version.protocol.session_count for version in versions)


def list_schedules(
    db: Database, study: Study, kind: ParticipantKind = "participant", with_tests: bool = False
) -> list[Schedule]:
    """Returns the schedules of `kind` in order of enrolment; none if `study` has one session."""
    if count_sessions(db, study, kind) == 1:
        return []
    is_match = match_participants(study.id, kind, with_tests=with_tests, with_later_sessions=True)
    return list(read_schedules(db, study, db.fetch_rows(select_sessions(study, is_match))).values())


def can_anyone_return(db: Database, study: Study) -> bool:
    """Returns whether a real participant of `study` has a later session pending."""
    return any(schedule.find_pending() for schedule in list_schedules(db, study))


def count_statuses(schedules: Iterable[Schedule]) -> SessionCounts:
    """Counts the later sessions of those who completed the first. Withdrawals are not included."""
    counts: SessionCounts = {}
    for first, later in schedules:
        for number, session in later.items() if first.status == "completed" else ():
            by_condition = counts.setdefault(number, {})
            by_condition.setdefault(first.condition or "", Counter())[session.status] += 1
    return counts


def load_own_schedule(db: Database, row: ParticipantRow) -> tuple[Study, Schedule]:
    """Returns the study of the session `row`, and the schedule of its participant."""
    (study_row,) = db.fetch_rows(sa.select(studies).filter_by(id=row.study_id))
    study = build_study(db, study_row)
    return study, load_schedules(db, study, [row.number])[row.number]
