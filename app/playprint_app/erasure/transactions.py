"""The write transaction for deleting personal data."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from playprint_app.db.database import OUTAGE_ERRORS, Database, log_outage
from playprint_app.erasure.compaction import truncate_wal
from playprint_app.erasure.tables import pending_erasures


@contextmanager
def begin_erasure(db: Database) -> Iterator[sa.Connection]:
    """Open a write transaction that also schedules a compaction.

    The schedule is a row in the same transaction, so it survives a crash or a blocked checkpoint.

    Args:
        db: The database to write to.

    Yields:
        The transaction's connection. After the commit, SQLite's WAL is truncated if possible.
    """
    with db.write() as connection:
        yield connection
        connection.execute(pending_erasures.insert())
    try:
        truncate_wal(db)
    except (
        OUTAGE_ERRORS
    ) as error:  # the erasure is committed, and the compaction retries the checkpoint
        log_outage(error, "The WAL checkpoint failed")
