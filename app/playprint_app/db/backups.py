"""Create and open backups. A backup is a SQLite file, whichever database it came from.

Tables are reflected from the schema, so new ones are included, and old backups are migrated like
any other database.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command

from playprint.core.errors import InputError
from playprint.core.tasks import ProgressCallback, ignore_progress
from playprint_app.db.database import Database
from playprint_app.db.migrations import build_alembic_config, get_known_revision
from playprint_app.db.snapshots import reserve_scratch_file, write_snapshot
from playprint_app.db.sqlite_files import open_sqlite_file

COPY_BATCH_SIZE = 1000


def create_backup(db: Database, output_file: Path) -> None:
    """Write a consistent copy of `db` to `output_file`; raise `InputError` if it has no schema."""
    revision = get_known_revision(db) if db.file is None or db.file.exists() else None
    if revision is None:
        raise InputError(
            "there is no Playprint database here; give --data-dir or set PLAYPRINT_DATABASE_URL"
        )
    if db.file:
        return write_snapshot(db.file, output_file)
    with reserve_scratch_file(output_file.parent) as file, open_sqlite_file(file) as copy:
        command.upgrade(build_alembic_config(copy), revision)
        tables = reflect_tables(copy)
        with db.engine.connect() as source, copy.write() as target:
            # Read all tables from one snapshot, so that foreign keys stay consistent.
            source.execution_options(isolation_level="REPEATABLE READ")
            copy_tables(tables, source, target)
        return write_snapshot(file, output_file)


@contextmanager
def open_backup(backup: Path, scratch_directory: Path) -> Iterator[Database]:
    """Open a scratch copy of a backup, migrated to the latest revision.

    Args:
        backup: The backup file, which is not modified.
        scratch_directory: The directory for the copy.

    Yields:
        The copy, which is deleted on exit.

    Raises:
        InputError: If `backup` is missing, unreadable or not a Playprint backup.
    """
    if not backup.is_file():
        raise InputError(f"there is no file {backup}")
    with reserve_scratch_file(scratch_directory) as file, open_sqlite_file(file) as copy:
        try:
            write_snapshot(backup, file)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{backup} could not be read as a backup: {error}") from None
        if get_known_revision(copy) is None:
            raise InputError(f"{backup} is not a Playprint backup")
        command.upgrade(build_alembic_config(copy), "head")
        yield copy


class _JsonText(sa.types.UserDefinedType[str]):
    """JSON copied as unparsed text, so that SQL NULL and JSON null stay distinct."""

    cache_ok = True

    def column_expression(self, column: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
        return sa.cast(column, sa.Text)


def reflect_tables(sqlite: Database, names: Collection[str] | None = None) -> list[sa.Table]:
    """Return the tables of `sqlite` in `names` (default: all), parents first, in portable types."""
    schema = sa.MetaData()

    @sa.event.listens_for(schema, "column_reflect")
    def make_portable(_inspector: Any, _table: Any, column: dict[str, Any]) -> None:
        kind = column["type"]
        column["type"] = _JsonText() if isinstance(kind, sa.JSON) else kind.as_generic()

    schema.reflect(sqlite.engine, only=lambda name, _: names is None or name in names)
    return [table for table in schema.sorted_tables if table.name != "alembic_version"]


def copy_tables(
    tables: list[sa.Table],
    source: sa.Connection,
    target: sa.Connection,
    on_progress: ProgressCallback = ignore_progress,
) -> None:
    """Copy all rows and id sequences from one database to another.

    Args:
        tables: The result of `reflect_tables`.
        source: The connection to read from.
        target: A write transaction in which the tables are empty.
        on_progress: Called with the fraction of rows copied.
    """
    counts = (source.execute(sa.select(sa.func.count()).select_from(table)) for table in tables)
    copied, total = 0, sum(count.scalar_one() for count in counts)
    for table in tables:
        has_blobs = any(isinstance(column.type, sa.LargeBinary) for column in table.c)
        rows = sa.select(table).order_by(*table.primary_key)
        rows = rows.execution_options(yield_per=1 if has_blobs else COPY_BATCH_SIZE)
        for batch in source.execute(rows).partitions():
            target.execute(table.insert(), [row._asdict() for row in batch])
            on_progress((copied := copied + len(batch)) / total)
        if (column := table.autoincrement_column) is not None:
            max_id = target.scalar(sa.select(sa.func.max(column))) or 0
            last = max(max_id, _get_last_id(source, column), _get_last_id(target, column))
            _set_last_id(target, column, last)


def _get_last_id(connection: sa.Connection, column: sa.Column[int]) -> int:
    """Return the sequence value of `column`. Copying it prevents the reuse of erased ids."""
    if connection.dialect.name == "sqlite":
        query = "SELECT seq FROM sqlite_sequence WHERE name = :table"
    else:
        query = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :column)::regclass)"
    names = {"table": column.table.name, "column": column.name}
    return int(connection.scalar(sa.text(query), names) or 0)


def _set_last_id(connection: sa.Connection, column: sa.Column[int], last: int) -> None:
    values = {"table": column.table.name, "column": column.name, "last": last}
    if connection.dialect.name == "sqlite":
        connection.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        connection.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
    elif last:
        query = "SELECT setval(pg_get_serial_sequence(:table, :column), :last)"
        connection.execute(sa.text(query), values)
