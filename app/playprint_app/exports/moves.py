"""The moves of a design's plays or of a study's game, as `playprint infer` reads them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import batched, groupby
from typing import Any

import sqlalchemy as sa

from playprint.designs import Design
from playprint.environment.boards import LOCATION_COLUMNS
from playprint.environment.graphs import GraphBoard
from playprint.inference.estimates import Estimate
from playprint.players.catalog import TRAITS
from playprint.players.configuration import Model
from playprint.players.labels import format_trait_label
from playprint.spreadsheets import stream_csv
from playprint_app.db.database import Database, Row
from playprint_app.designs.repository import get_design, get_named_design
from playprint_app.exports.export_table import ExportTable, Rows
from playprint_app.play.estimates import load_estimates
from playprint_app.play.repository import match_collected_plays
from playprint_app.play.tables import moves, plays
from playprint_app.studies.protocol import PARTICIPANT_COLUMNS
from playprint_app.studies.queries import PARTICIPANT_NUMBER, ParticipantKind, match_participants
from playprint_app.studies.repository import Study
from playprint_app.studies.steps.base import GameSpec
from playprint_app.studies.tables import participants, step_plays

PLAY_BATCH_SIZE = 25
TIMING_COLUMNS = {
    "response_ms": "Milliseconds from showing the choice to making it; empty without JavaScript",
    "lost_focus": "1 if the window lost focus meanwhile; empty without JavaScript",
    "time": "When it was stored (UTC)",
}
_MOVE_COLUMNS = {
    "board": "The board's place in the design, from 1",
    "move": "The move's number on its board, from 1",
    "row": "The row before the move; 1 is the bottom",
    "col": "The column before the move; 1 is the left",
    "state": "The state of a graph before the move",
    "action": "The action chosen",
    "sequence": "The number of the move or submission within its step, from 1",
    "end_row": "The row after the move",
    "end_col": "The column after the move",
    "end_state": "The state of a graph after the move",
    "payoff": "The points that the move gave",
    "slipped": "1 if a move to the right failed",
}
_STATISTIC_LABELS = {
    "mean": "mean",
    "sd": "standard deviation",
    "low": "5th percentile",
    "high": "95th percentile",
}


def get_estimate_columns(model: Model, trained: bool = False) -> dict[str, str]:
    """Return the description of each estimate column of `model`, exact or else `trained`."""
    source, prefix = ("trained network's", "trained_") if trained else ("exact", "")
    return {
        f"{prefix}{trait}_{field}": f"{format_trait_label(trait, model)}: "
        f"{_STATISTIC_LABELS[field]} of the {source} posterior, given the moves so far. "
        f"{TRAITS[trait].description}"
        for trait in model.ranges
        for field in Estimate.model_fields
    }


def _get_move_columns(design: Design) -> dict[str, str]:
    """Return the description of each of `_MOVE_COLUMNS` that the boards of `design` use."""
    unused = set(LOCATION_COLUMNS) - set(design.location_columns)
    return {n: text for n, text in _MOVE_COLUMNS.items() if n.removeprefix("end_") not in unused}


def _name_states(design: Design, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Rows:
    """Yield the cells of `rows`, with the locations on graphs as state names.

    Args:
        design: The design that was played.
        names: The columns of `rows`. `state` and `end_state` hold the stored column number.
        rows: Results of a query for `_build_expressions`.
    """
    for row in rows:
        cells = dict(zip(names, row, strict=True))
        board = design.boards[cells["board"] - 1]
        for prefix in ("", "end_"):
            if isinstance(board, GraphBoard):
                changes = dict.fromkeys(LOCATION_COLUMNS) | {
                    "state": board.state_names[cells[f"{prefix}state"] - 1]
                }
            else:
                changes = {"state": None}
            cells |= {prefix + name: v for name, v in changes.items() if prefix + name in cells}
        yield list(cells.values())


def _cast_to_text(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    return sa.func.coalesce(sa.cast(column, sa.Text), "")


def _build_expressions(
    db: Database, participant: sa.ColumnElement[int], names: Iterable[str]
) -> list[sa.ColumnElement[Any]]:
    """Return the SQL expression of each exported column in `names`.

    Args:
        db: The database, for its dialect.
        participant: The column that identifies the player.
        names: Columns of `moves`, or `participant`, `condition`, `kind`, `time` or a state.
    """
    # A cast to text would depend on PostgreSQL's DateStyle setting.
    sqlite_time = sa.func.strftime("%Y-%m-%dT%H:%M:%SZ", sa.func.substr(moves.c.created_at, 1, 19))
    postgresql_time = sa.func.to_char(moves.c.created_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
    expressions: dict[str, sa.ColumnElement[Any]] = {
        **{column.name: column for column in moves.c},
        **{name: sa.cast(moves.c[name], sa.Integer) for name in ("slipped", "lost_focus")},
        "state": moves.c.col.label("state"),
        "end_state": moves.c.end_col.label("end_state"),
        "participant": participant,
        "condition": participants.c.condition,
        "kind": plays.c.kind,
        "time": sqlite_time if db.is_sqlite else postgresql_time,
    }
    return [expressions[name] for name in names]


def _complete_rows(db: Database, rows: Iterable[Row]) -> Rows:
    """Yield `rows`, which end in `estimates` and the move's key, filled in and without the key."""
    for play_id, group in groupby(rows, lambda row: row[-2]):
        play_rows = list(group)
        pending = load_estimates(db, [(play_id, row[-1]) for row in play_rows if row[-3] is None])
        for *values, estimates, _, sequence in play_rows:
            yield [*values, estimates or pending[play_id, sequence].estimates]


def _complete_lines(db: Database, play_id: int, text: str) -> str:
    """Fill in the estimates of the pending moves in `text`, which has a CSV line for each move."""
    lines = text.split("\r\n")
    keys = [(play_id, number) for number, line in enumerate(lines, 1) if line.endswith(",")]
    for (_, sequence), columns in load_estimates(db, keys).items():
        lines[sequence - 1] += columns.estimates
    return "\r\n".join(lines)


def stream_play_moves(db: Database, design_id: str, owner_id: int) -> Iterator[str]:
    """Export the moves of plays outside a study.

    Args:
        db: The database.
        design_id: The design.
        owner_id: The researcher who collected the plays.

    Returns:
        Chunks of CSV text, in which each play is a participant.
    """
    design = get_design(db, design_id)
    names = ["participant", *_get_move_columns(design), "response_ms", "lost_focus", "kind", "time"]
    names.remove("sequence")
    query = sa.select(*_build_expressions(db, plays.c.id, names)).select_from(plays.join(moves))
    query = query.where(match_collected_plays(design_id, owner_id))
    rows = db.stream_rows(query.order_by(plays.c.id, moves.c.sequence))
    if "state" in names:
        return stream_csv(names, _name_states(design, names, rows))
    return stream_csv(names, rows, omit_bom=True)


def build_moves_table(
    db: Database, study: Study, kind: ParticipantKind, game: GameSpec, name: str
) -> ExportTable:
    """Build the table of the moves in one game of a study.

    Args:
        db: The database.
        study: The study.
        kind: Which participants to include.
        game: The step and its design.
        name: The name of the table.

    Returns:
        A table with one row per move, including the exact estimates after that move.
    """
    design = get_named_design(db, game.design)
    move_columns = _get_move_columns(design)
    has_graphs = "state" in move_columns
    names = ["participant", *move_columns, *TIMING_COLUMNS, "condition", "estimates"]
    expressions = _build_expressions(db, PARTICIPANT_NUMBER, names)

    def select(*columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
        return (
            sa.select(*columns)
            .select_from(participants.join(step_plays).join(plays).join(moves))
            .where(match_participants(study.id, kind, with_later_sessions=True))
            .where(step_plays.c.step == game.name, plays.c.design_id == game.design)
            .order_by(participants.c.id)
        )

    def iter_rows() -> Rows:
        rows = db.stream_rows(select(*expressions, *moves.primary_key).order_by(moves.c.sequence))
        completed = _complete_rows(db, rows)
        for *values, estimates in (
            _name_states(design, names, completed) if has_graphs else completed
        ):
            yield [*values, *map(float, str(estimates).split(","))]

    def iter_csv_chunks() -> Iterator[str]:
        """Join the cells in SQL, which does not hold the GIL. No cell of a grid needs quoting."""
        line = reduce(lambda left, right: left + "," + right, map(_cast_to_text, expressions))
        joined = sa.func.aggregate_strings(line, "\r\n")
        # SQLite before 3.44 cannot order an aggregate, but scans the moves in primary key order.
        lines = joined if db.is_sqlite else joined.aggregate_order_by(moves.c.sequence)
        pending_count = sa.func.count() - sa.func.count(moves.c.summary)
        query = select(lines, sa.func.min(plays.c.id), pending_count).group_by(participants.c.id)
        for batch in batched(db.stream_rows(query, PLAY_BATCH_SIZE), PLAY_BATCH_SIZE, strict=False):
            yield "".join(
                f"{_complete_lines(db, play_id, text) if has_pending else text}\r\n"
                for text, play_id, has_pending in batch
            )

    columns = {
        "participant": PARTICIPANT_COLUMNS["participant"],
        **move_columns,
        **TIMING_COLUMNS,
        "condition": PARTICIPANT_COLUMNS["condition"],
        **get_estimate_columns(design.model),
    }
    description = f"One row per move in {game.name} ({design.name}), with the estimates after it."
    return ExportTable(
        name, description, columns, iter_rows, None if has_graphs else iter_csv_chunks
    )
