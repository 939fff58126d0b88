"""Scrub and expire the copies that an upgrade or a restore writes automatically."""

import os
import re
import shutil
import sqlite3
import time
import zlib
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from filelock import FileLock

from playprint_app.db.database import Database
from playprint_app.db.migrations import build_alembic_config, get_known_revision
from playprint_app.db.snapshots import reserve_scratch_file, write_snapshot
from playprint_app.db.sqlite_files import list_automatic_copies, open_sqlite_file
from playprint_app.retention.ledger import Ledger, apply_erasures, read_ledger
from playprint_app.runtime.wiring import WithdrawalHandlers
from playprint_app.studies.erasure import IS_PURGED
from playprint_app.studies.tables import identity_keys, participants

COPY_LIFETIME = timedelta(days=30)
SCRATCH_LIFETIME = timedelta(days=1)
MIN_SCRUBBABLE_REVISION = "0006"


def delete_expired_copies(db: Database, data_dir: Path) -> None:
    """Delete old automatic copies, and the scratch directories of interrupted commands.

    Args:
        db: The live database.
        data_dir: The data directory.
    """
    for copy in list_automatic_copies(db.file, data_dir):
        if _get_age(copy) > COPY_LIFETIME:
            copy.unlink(missing_ok=True)
    for directory in {data_dir, db.file.parent if db.file else data_dir}:
        for scratch in directory.glob(".playprint-*/"):
            is_generated = re.fullmatch(r"\.playprint-\w{8}", scratch.name)
            if is_generated and _get_age(scratch) > SCRATCH_LIFETIME:
                shutil.rmtree(scratch, ignore_errors=True)


def scrub_copies(db: Database, data_dir: Path, handlers: WithdrawalHandlers) -> None:
    """Apply the live database's withdrawals and purges to each automatic copy that lacks some.

    A copy keeps its revision, so the release that wrote it still opens it. Its `user_version`
    holds a checksum of the erasures applied to it.

    Args:
        db: The live database.
        data_dir: The data directory.
        handlers: The features' withdrawal handlers.

    Raises:
        ExceptionGroup: For the copies that could not be scrubbed, after all have been tried.
    """
    if not (copies := list_automatic_copies(db.file, data_dir)):
        return
    errors: list[Exception] = []
    with FileLock(data_dir / "copies.lock"):
        with db.engine.connect() as connection:
            ledger = read_ledger(connection)
        checksum = _compute_checksum(ledger)
        for copy in copies:
            try:
                if _read_checksum(copy) != checksum:
                    _scrub_copy(copy, ledger, checksum, handlers)
            except Exception as error:
                error.add_note(f"while scrubbing {copy}")
                errors.append(error)
    if errors:
        raise ExceptionGroup("automatic copies could not be scrubbed", errors)


def _get_age(path: Path) -> timedelta:
    return timedelta(seconds=time.time() - path.stat().st_mtime)


def _compute_checksum(ledger: Ledger) -> int:
    """Return a positive 31-bit integer, so that it never equals the default `user_version`."""
    purges = sorted((study_id, sorted(values)) for study_id, values in ledger.purges.items())
    return zlib.crc32(repr((sorted(ledger.withdrawals), purges)).encode()) >> 1 or 1


def _read_checksum(copy: Path) -> int:
    with closing(sqlite3.connect(f"{copy.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _scrub_copy(copy: Path, ledger: Ledger, checksum: int, handlers: WithdrawalHandlers) -> None:
    original = copy.stat()
    with reserve_scratch_file(copy.parent) as file:
        write_snapshot(copy, file)
        with open_sqlite_file(file) as scratch:
            needs_erasures = bool(ledger.withdrawals or ledger.purges)
            if needs_erasures and (get_known_revision(scratch) or "") < MIN_SCRUBBABLE_REVISION:
                command.upgrade(build_alembic_config(scratch), MIN_SCRUBBABLE_REVISION)
            with scratch.write() as connection:
                if needs_erasures:
                    apply_erasures(connection, ledger, handlers)
                    _erase_plain_hashes(connection)
                connection.exec_driver_sql(f"PRAGMA user_version={checksum}")
        write_snapshot(file, copy)
    os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))  # the expiry is unchanged


def _erase_plain_hashes(connection: sa.Connection) -> None:
    """Before revision 0007, `identity` is an unkeyed hash that reveals a short recruiter id."""
    if not sa.inspect(connection).has_table(identity_keys.name):
        update = participants.update().filter_by(status="withdrawn").where(~IS_PURGED)
        connection.execute(update.values(identity="withdrawn " + participants.c.token))
