"""Durable storage of moves, with group commit."""

import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

from sqlalchemy.exc import DataError, IntegrityError

from playprint_app.db.database import Database
from playprint_app.play.batch_executor import BatchExecutor
from playprint_app.play.tables import moves

MoveRow = dict[str, Any]

MAX_ROWS_PER_COMMIT = 64
# A commit costs as much CPU time as a move, so while moves overlap but batches stay below
# `EFFICIENT_ROW_COUNT`, they are collected for this long.
COMMIT_INTERVAL_SECONDS = 0.01
EFFICIENT_ROW_COUNT = 8
_COLUMNS = [column for column in moves.c if column.name not in ("summary", "estimates")]


class MoveLog:
    """Inserts moves into `db`. Waiting moves share one statement, and so one fsync."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._next_commit_at = 0.0
        dialect = db.engine.dialect
        self._converters = {
            column.name: column.type.dialect_impl(dialect).bind_processor(dialect)
            for column in _COLUMNS
        }
        self._writer: BatchExecutor[MoveRow, bool] = BatchExecutor("move-log", self._write_batch)

    async def append(self, row: MoveRow) -> bool:
        """Commit `row`. Return False if its play has that `sequence` already or has been erased."""
        return await self._writer.submit(row)

    def close(self) -> None:
        """Write the waiting moves and stop the writer thread."""
        self._writer.close()

    def _write_batch(self, waiting: Iterable[MoveRow]) -> list[bool | Exception]:
        if (delay := self._next_commit_at - time.monotonic()) > 0:
            time.sleep(delay)
        rows = list(islice(waiting, MAX_ROWS_PER_COMMIT))
        if 1 < len(rows) < EFFICIENT_ROW_COUNT:
            self._next_commit_at = time.monotonic() + COMMIT_INTERVAL_SECONDS
        return self._insert_rows(*rows)

    def _insert_rows(self, *rows: MoveRow) -> list[bool | Exception]:
        values = tuple(
            convert(row[name]) if convert else row[name]
            for row in rows
            for name, convert in self._converters.items()
        )
        try:
            with self.db.engine.begin() as connection:  # as in `Database.execute_write`
                connection.exec_driver_sql(_format_insert(self.db, len(rows)), values)
        except Exception as error:
            if len(rows) > 1 and isinstance(error, IntegrityError | DataError):
                # Retry singly, so that one rejected move does not fail the others.
                return [self._insert_rows(row)[0] for row in rows]
            return [False if isinstance(error, IntegrityError) else error] * len(rows)
        return [True] * len(rows)


def _format_insert(db: Database, row_count: int) -> str:
    """Return the driver's SQL. SQLAlchemy takes a millisecond per row to compile an `insert`."""
    names = ", ".join(f'"{column.name}"' for column in _COLUMNS)
    row = f"({', '.join(['?' if db.is_sqlite else '%s'] * len(_COLUMNS))})"
    return f"INSERT INTO {moves.name} ({names}) VALUES {', '.join([row] * row_count)}"
