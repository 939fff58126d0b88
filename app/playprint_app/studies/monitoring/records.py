"""Participant records for the monitor, exports and analyses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from playprint.environment.boards import Move
from playprint.inference.estimates import Summary
from playprint_app.db.database import Database
from playprint_app.play.estimates import complete_summaries
from playprint_app.play.tables import moves, plays
from playprint_app.studies.branching import summarize_steps
from playprint_app.studies.participation import repository
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.queries import (
    PARTICIPANT_NUMBER,
    ParticipantKind,
    match_participants,
    match_sessions,
)
from playprint_app.studies.repository import Study, StudyVersion, get_version
from playprint_app.studies.sessions.repository import load_schedules
from playprint_app.studies.sessions.schedule import LaterSession
from playprint_app.studies.steps.base import Cell, Step
from playprint_app.studies.steps.context import Entry
from playprint_app.studies.tables import participants, step_plays

RECORD_BATCH_SIZE = 100
HASTY_THRESHOLD_MS = 250
HASTY_FRACTION = 0.5
DISTRACTED_FRACTION = 0.2
MIN_MOVES_TO_FLAG = 10


@dataclass(frozen=True)
class GameRecord:
    """A participant's play of one game step.

    Attributes:
        summary: The exact posterior after the last move, or None before the first.
        flags: The data quality codes of the posterior and of the response timing.
        moves: The moves in order; empty unless they were requested.
    """

    play_id: int
    design_id: str
    seed: str
    move_count: int
    is_finished: bool
    summary: Summary | None
    flags: list[str]
    moves: list[Move]


@dataclass(frozen=True)
class ParticipantRecord:
    """All stored data of one participant.

    Attributes:
        status: The status of the first session, which is `expired` for an idle participant.
        steps: The steps of the started sessions in the order shown; empty after a withdrawal.
        games: The plays by step name.
        entries: The entries by step name.
        row: The stored row of the first session, which includes secrets and the recruiter id.
        later_sessions: The later sessions of their condition by number, started or not.
    """

    id: int
    condition: str | None
    status: str
    version: StudyVersion
    steps: list[Step]
    games: dict[str, GameRecord]
    entries: dict[str, list[Entry]]
    row: ParticipantRow
    later_sessions: dict[int, LaterSession]

    @property
    def summary_cells(self) -> dict[str, Cell]:
        """The merged summaries and paradata of the steps that have entries."""
        return summarize_steps(self.steps, self.entries)

    @cached_property
    def step_visibility(self) -> dict[str, bool]:
        """For each conditional step that was reached, by name, whether it was shown."""
        conditional_names = {step.name for step in self.steps if step.is_conditional}
        rows = filter(None, (self.row, *(session.row for session in self.later_sessions.values())))
        return {
            name: index == row.position or bool(self.entries[name])
            for row in rows
            for index, name in enumerate(row.step_order[: row.position + 1])
            if name in conditional_names
        }

    @property
    def skipped_steps(self) -> set[str]:
        """The names of the steps that display rules have skipped so far."""
        return {name for name, is_shown in self.step_visibility.items() if not is_shown}

    @property
    def scores(self) -> dict[str, float]:
        """The numeric `summary_cells`, such as sum scores."""
        cells = self.summary_cells
        return {name: cell for name, cell in cells.items() if isinstance(cell, int | float)}

    @property
    def seconds(self) -> float | None:
        """The duration of the first session, or None if it has not ended."""
        return self.row.seconds


def iter_records(
    db: Database,
    study: Study,
    kind: ParticipantKind = "participant",
    with_moves: bool = True,
    filters: Sequence[sa.ColumnElement[bool]] = (),
) -> Iterator[ParticipantRecord]:
    """Streams records in batches, so that memory use is constant.

    Args:
        db: The database.
        study: The study.
        kind: The kind of participant.
        with_moves: Whether to load `GameRecord.moves`.
        filters: Additional conditions on `participants`.

    Returns:
        The records of every status, in order of enrolment, without tests.
    """
    query = _select_participants(study, kind, with_tests=False).where(*filters)
    batch = query = query.order_by(participants.c.id).limit(RECORD_BATCH_SIZE)
    while records := _load_records(db, study, batch, with_moves):
        yield from records
        batch = query.where(participants.c.id > records[-1].id)


def list_recent_records(
    db: Database,
    study: Study,
    kind: ParticipantKind,
    limit: int,
    offset: int = 0,
    filters: Sequence[sa.ColumnElement[bool]] = (),
) -> list[ParticipantRecord]:
    """Returns at most `limit` records of `kind` that match `filters`, newest first, from `offset`.

    The records include tests, and have no moves.
    """
    query = _select_participants(study, kind, with_tests=True).where(*filters)
    query = query.order_by(participants.c.id.desc()).offset(offset).limit(limit)
    return _load_records(db, study, query, with_moves=False)


def load_record(db: Database, study: Study, number: int) -> ParticipantRecord:
    """Returns the participant `number`, of any kind, with the stored status and no moves."""
    query = sa.select(participants, participants.c.status.label("current_status"))
    return _load_records(db, study, query.filter_by(id=number), with_moves=False)[0]


def _select_participants(
    study: Study, kind: ParticipantKind, with_tests: bool
) -> sa.Select[*tuple[Any, ...]]:
    status = repository.select_current_status(study).label("current_status")
    return sa.select(participants, status).where(
        match_participants(study.id, kind, with_tests=with_tests)
    )


def _load_records(
    db: Database, study: Study, query: sa.Executable, with_moves: bool
) -> list[ParticipantRecord]:
    rows = db.fetch_rows(query)
    if not (ids := [row.id for row in rows]):
        return []
    entries, games = repository.load_entries(db, ids), _load_games(db, ids, with_moves)
    has_sessions = any(
        get_version(db, key).protocol.session_count > 1 for key in {row.version_id for row in rows}
    )
    schedules = load_schedules(db, study, ids) if has_sessions else {}
    records = []
    for row in rows:
        version, participant = get_version(db, row.version_id), repository.read_participant(row)
        later = schedules[row.id].later if row.id in schedules else {}
        started = [participant, *(session.row for session in later.values() if session.row)]
        order = [name for session in started for name in session.step_order]
        steps = version.protocol.get_ordered_steps(row.condition, order)
        fields = row.id, row.condition, row.current_status, version, steps
        records.append(
            ParticipantRecord(*fields, games[row.id], entries[row.id], participant, later)
        )
    return records


def _load_games(db: Database, ids: list[int], with_moves: bool) -> dict[int, dict[str, GameRecord]]:
    counts = (
        sa.select(
            PARTICIPANT_NUMBER.label("participant_id"),
            *step_plays.c["step", "play_id"],
            sa.func.count(moves.c.sequence).label("move_count"),
            sa.func.count().filter(moves.c.response_ms < HASTY_THRESHOLD_MS).label("hasty"),
            sa.func.count().filter(moves.c.lost_focus).label("distracted"),
        )
        .join_from(participants, step_plays)
        .outerjoin(moves, moves.c.play_id == step_plays.c.play_id)
        .where(match_sessions(ids))
        .group_by(PARTICIPANT_NUMBER, *step_plays.c)
        .subquery()
    )
    is_last = (moves.c.play_id == counts.c.play_id) & (moves.c.sequence == counts.c.move_count)
    rows = db.fetch_rows(
        sa.select(counts, *plays.c["design_id", "seed"], *moves.c["summary", "next_board"])
        .join(plays, plays.c.id == counts.c.play_id)
        .outerjoin(moves, is_last)
        .order_by(counts.c.play_id)
    )
    moves_by_play = load_moves(db, [row.play_id for row in rows] if with_moves else [])
    games: dict[int, dict[str, GameRecord]] = defaultdict(dict)
    summaries = complete_summaries(db, {(r.play_id, r.move_count): r.summary for r in rows})
    for row in rows:
        content = summaries[row.play_id, row.move_count]
        summary = Summary.model_validate_json(content) if content else None
        flags = [flag.code for flag in summary.flags] if summary else []
        if row.move_count >= MIN_MOVES_TO_FLAG:
            flags += ["hasty"] * (row.hasty > HASTY_FRACTION * row.move_count)
            flags += ["distracted"] * (row.distracted > DISTRACTED_FRACTION * row.move_count)
        games[row.participant_id][row.step] = GameRecord(
            *(row.play_id, row.design_id, row.seed, row.move_count),
            is_finished=bool(summary) and row.next_board is None,
            summary=summary,
            flags=flags,
            # Moves may have been stored since they were counted.
            moves=moves_by_play[row.play_id][: row.move_count],
        )
    return games


def load_moves(db: Database, play_ids: list[int]) -> dict[int, list[Move]]:
    """Returns the moves of `play_ids` by play id, in sequence order."""
    moves_by_play: dict[int, list[Move]] = defaultdict(list)
    if play_ids:
        query = sa.select(*moves.c[("play_id", *Move._fields)]).order_by(*moves.primary_key)
        for play_id, *move in db.fetch_rows(query.where(moves.c.play_id.in_(play_ids))):
            moves_by_play[play_id].append(Move(*move))
    return moves_by_play
