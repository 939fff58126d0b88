"""The exact estimates after each move, which are computed after the move has been acknowledged.

A move is *pending* until its row has them. Workers complete pending moves in the background, and a
reader completes those that it needs. Estimates depend only on the design and the moves, so both get
the same values.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched, groupby
from typing import NamedTuple

import sqlalchemy as sa

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.exact import posterior
from playprint_app.db.database import OUTAGE_ERRORS, Database, Row
from playprint_app.designs.repository import get_design
from playprint_app.play.tables import moves, plays

# A play's id and a move's sequence number.
type MoveKey = tuple[int, int]

# The number of moves that one statement updates, while other writers wait on SQLite.
STORE_BATCH_SIZE = 50


class EstimateColumns(NamedTuple):
    """The columns of `moves` that hold the posterior after a move."""

    summary: str
    estimates: str


def compute_estimates(design: Design, played: Sequence[Move]) -> EstimateColumns:
    """Return the values to store with the last of the moves `played` in `design`."""
    summary = posterior(design, played).summary()
    cells = (f"{e.mean:.6g},{e.sd:.6g},{e.low:.6g},{e.high:.6g}" for e in summary.traits.values())
    return EstimateColumns(summary.model_dump_json(), ",".join(cells))


def load_estimates(db: Database, keys: Collection[MoveKey]) -> dict[MoveKey, EstimateColumns]:
    """Return the estimates after the moves `keys`, computing and storing those that are pending.

    Args:
        db: The database or a snapshot. The caller must have no write transaction open.
        keys: The moves. One that has been erased is missing from the result.
    """
    results, updates, requested = {}, [], set(keys)
    for row, played in _iter_moves(db, requested):
        key = row.play_id, row.sequence
        if row.summary is None:
            results[key] = compute_estimates(get_design(db, row.design_id), played)
            updates.append((*key, row.created_at, *results[key]))
        else:
            results[key] = EstimateColumns(row.summary, row.estimates)
    with suppress(*OUTAGE_ERRORS):  # on a full disk, researchers can still read their data
        for batch in batched(updates, STORE_BATCH_SIZE, strict=False):
            db.execute_write(_build_update(batch))
    return results


def complete_summaries(
    db: Database, stored: Mapping[MoveKey, str | None]
) -> dict[MoveKey, str | None]:
    """Return the `stored` values of `moves.summary`, with those of pending moves filled in.

    A key without a sequence number stands for a play without moves, and its value stays None.
    """
    pending = [key for key, summary in stored.items() if summary is None and key[1]]
    completed = load_estimates(db, pending)
    return {**stored, **{key: columns.summary for key, columns in completed.items()}}


def _iter_moves(db: Database, keys: set[MoveKey]) -> Iterator[tuple[Row, list[Move]]]:
    """Yield the row of each of `keys` and its play's moves up to it, one design after another."""
    play_ids = {play_id for play_id, _ in keys}
    names = *Move._fields, "play_id", "sequence", "created_at", *EstimateColumns._fields
    query = sa.select(*moves.c[names], plays.c.design_id).join(plays)
    query = query.where(plays.c.id.in_(play_ids)).order_by(plays.c.design_id, *moves.primary_key)
    for _, rows in groupby(db.fetch_rows(query) if keys else (), lambda row: row.play_id):
        played = []
        for row in rows:
            played.append(Move._make(row[: len(Move._fields)]))
            if (row.play_id, row.sequence) in keys:
                yield row, played.copy()


def _build_update(rows: Sequence[tuple[object, ...]]) -> sa.Update:
    # After a restore, a play id and a sequence number can identify another move.
    identity = "play_id", "sequence", "created_at"
    columns = (sa.column(c.name, c.type) for c in moves.c[*identity, *EstimateColumns._fields])
    computed = sa.values(*columns, name="computed").data(rows).cte()
    stored = moves.alias()
    # Waiting for a row that an erasure has locked could deadlock with it on PostgreSQL.
    unlocked = (
        sa.select(*stored.c["play_id", "sequence"], *computed.c[EstimateColumns._fields])
        .where(*(stored.c[name] == computed.c[name] for name in identity))
        .where(stored.c.summary.is_(None))
        .with_for_update(of=stored, skip_locked=True)
        .subquery()
    )
    update = moves.update().filter_by(play_id=unlocked.c.play_id, sequence=unlocked.c.sequence)
    return update.values(summary=unlocked.c.summary, estimates=unlocked.c.estimates)
