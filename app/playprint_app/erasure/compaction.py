"""Rewrite the database files so that they hold no deleted value.

SQLite's `secure_delete` zeroes a deleted cell, but not the stale copies of it that b-tree
rebalancing leaves in a page's unallocated area. PostgreSQL's plain VACUUM zeroes nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.erasure.tables import pending_erasures

# Writers queue behind a checkpoint or a VACUUM FULL that is waiting for a reader.
LOCK_TIMEOUT_MS = 200
MAX_IN_MEMORY_VACUUM_BYTES = 200_000_000
_LOCK_NOT_AVAILABLE = "55P03"

# VACUUM FULL copies the dead rows that an older snapshot or transaction may still need.
_HAS_OLDER_SNAPSHOT = sa.text("""
    SELECT EXISTS (
        SELECT FROM pg_stat_activity AS activity, pending_erasures AS erasure
        WHERE activity.pid <> pg_backend_pid() AND (
            age(activity.backend_xid) >= age(erasure.xmin)
            OR activity.datname = current_database()
            AND age(activity.backend_xmin) >= age(erasure.xmin)
        )
    )
""")


def truncate_wal(db: Database) -> bool:
    """Checkpoint SQLite's write-ahead log and truncate it to zero bytes.

    Args:
        db: The database. PostgreSQL manages its own log, so nothing is done there.

    Returns:
        False if another connection blocked the checkpoint for `LOCK_TIMEOUT_MS`.
    """
    if not db.is_sqlite:
        return True
    with _connect_unpooled(db) as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout={LOCK_TIMEOUT_MS}")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()


def compact_database(db: Database) -> bool:
    """Rewrite the database files if an erasure is pending. Writers wait meanwhile.

    Args:
        db: A database at the latest revision.

    Returns:
        False if another connection blocked the compaction. The erasures then stay pending.
    """
    erasure_ids = [row.id for row in db.fetch_rows(sa.select(pending_erasures.c.id))]
    if not erasure_ids:
        return True
    if not (_vacuum_sqlite(db) if db.is_sqlite else _vacuum_postgresql(db)):
        return False
    db.execute_write(pending_erasures.delete().where(pending_erasures.c.id.in_(erasure_ids)))
    return True


@contextmanager
def _connect_unpooled(db: Database) -> Iterator[sa.Connection]:
    """Open an autocommit connection whose settings never return to the pool."""
    with db.engine.connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        connection.detach()
        yield connection


def _vacuum_sqlite(db: Database) -> bool:
    # Under a long reader, each attempt would otherwise append the whole database to the WAL.
    if not truncate_wal(db):
        return False
    with _connect_unpooled(db) as connection:
        if db.file and db.file.stat().st_size <= MAX_IN_MEMORY_VACUUM_BYTES:
            connection.exec_driver_sql("PRAGMA temp_store=MEMORY")
        if connection.scalar(sa.text("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_stat4'")):
            connection.exec_driver_sql("DELETE FROM sqlite_stat4")  # index keys sampled by ANALYZE
        connection.exec_driver_sql("VACUUM")
    return truncate_wal(db)


def _vacuum_postgresql(db: Database) -> bool:
    with _connect_unpooled(db) as connection:
        if connection.scalar(_HAS_OLDER_SNAPSHOT):
            return False
        connection.exec_driver_sql(f"SET lock_timeout = {LOCK_TIMEOUT_MS}")
        try:
            for table_name in sa.inspect(connection).get_table_names():
                name = connection.dialect.identifier_preparer.quote(table_name)
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {name}")
            # The planner's statistics hold sampled column values, which ANALYZE has just replaced.
            connection.exec_driver_sql("VACUUM FULL pg_statistic")
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
            return False
    return True
