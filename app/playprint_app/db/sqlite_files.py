"""The paths and URLs of SQLite files."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from playprint_app.db.database import Database
from playprint_app.db.snapshots import write_snapshot

DATABASE_NAME = "playprint.sqlite"


def build_sqlite_url(file: Path) -> str:
    """Build a database URL in which characters such as `?` and `%` are escaped.

    Args:
        file: The database file.

    Returns:
        A URL that SQLAlchemy parses back to `file`.
    """
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def open_sqlite_file(file: Path) -> closing[Database]:
    """Return a context manager for a handle on `file`, without migrating it."""
    return closing(Database(build_sqlite_url(file)))


def list_automatic_copies(database_file: Path | None, data_dir: Path) -> list[Path]:
    """List the copies written before an upgrade or a restore, by their exact name patterns.

    Args:
        database_file: The live SQLite file, or None for PostgreSQL.
        data_dir: The data directory.

    Returns:
        The copies' paths. A backup with any other name is never included.
    """
    copies = _list_matches(data_dir, r"playprint-before-restore-\d{8}-\d{6}\.sqlite")
    copies += _list_upgrade_copies(database_file) if database_file else []
    return [copy for copy in copies if not (database_file and copy.samefile(database_file))]


def recover_misplaced_database(data_dir: Path) -> None:
    """Move into `data_dir` a database that version 0.1.0 created outside it.

    That version did not escape the path in its URL, so it cut the path at `?` and decoded `%XX`.

    Args:
        data_dir: The data directory. Nothing is done if it is new or already holds a database.
    """
    expected_file = data_dir.resolve() / DATABASE_NAME
    misplaced_file = Path(sa.make_url(f"sqlite:///{expected_file}").database or "")
    if misplaced_file == expected_file or not data_dir.is_dir():
        return
    with FileLock(f"{expected_file}.lock"):
        if expected_file.exists() or not _is_released_database(misplaced_file):
            return
        if misplaced_file.name == DATABASE_NAME and any(misplaced_file.parent.glob("worker-*.id")):
            return  # it is also the database of another data directory
        for copy in _list_upgrade_copies(misplaced_file):
            copy.move(data_dir / f"playprint{copy.name.removeprefix(misplaced_file.stem)}")
        write_snapshot(misplaced_file, expected_file)
        for suffix in ("", "-wal", "-shm", ".lock"):
            Path(f"{misplaced_file}{suffix}").unlink(missing_ok=True)


def _list_upgrade_copies(database_file: Path) -> list[Path]:
    pattern = rf"{re.escape(database_file.stem)}-before-\d{{4}}\.sqlite"
    return _list_matches(database_file.parent, pattern)


def _list_matches(directory: Path, pattern: str) -> list[Path]:
    return sorted(path for path in directory.glob("*.sqlite") if re.fullmatch(pattern, path.name))


def _is_released_database(file: Path) -> bool:
    query = "SELECT version_num, (SELECT count(*) FROM designs) FROM alembic_version"
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            return any(revision <= "0006" for revision, _ in connection.execute(query).fetchall())
    except sqlite3.DatabaseError:
        return False
