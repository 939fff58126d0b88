"""Open a database and migrate it to the latest revision."""

import sqlite3
from contextlib import nullcontext
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from dbos import DBOS
from filelock import FileLock

from playprint.core.errors import InputError
from playprint_app.db.database import OUTAGE_ERRORS, Database, get_outage_cause
from playprint_app.db.snapshots import write_snapshot
from playprint_app.db.sqlite_files import list_automatic_copies, recover_misplaced_database
from playprint_app.runtime.resources import MIGRATION_DIRECTORY
from playprint_app.runtime.settings import Settings


def build_alembic_config(db: Database) -> Config:
    """Return an Alembic configuration that runs the migrations on `db`."""
    config = Config(attributes={"database": db})
    config.set_main_option("script_location", str(MIGRATION_DIRECTORY).replace("%", "%%"))
    return config


@cache
def _list_revisions() -> list[str]:
    return [script.revision for script in ScriptDirectory(MIGRATION_DIRECTORY).walk_revisions()]


def get_latest_revision() -> str:
    """Return the head revision of the migration scripts."""
    return _list_revisions()[0]


def get_revision(db: Database) -> str | None:
    """Return the revision of `db`, or None if it has never been migrated."""
    with db.engine.connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


def get_known_revision(db: Database) -> str | None:
    """Like `get_revision`, but raise `InputError` for a revision from a newer release."""
    current = get_revision(db)
    if current is not None and current not in _list_revisions():
        raise InputError("the database is from a newer Playprint; upgrade this one")
    return current


def migrate_database(db: Database) -> None:
    """Upgrade `db` and its DBOS tables. A SQLite file is first backed up in its directory."""
    with FileLock(f"{db.file}.lock") if db.file else nullcontext():
        current = get_known_revision(db)
        if current != get_latest_revision():
            if db.file and current:
                name = f"{db.file.stem}-before-{get_latest_revision()}.sqlite"
                write_snapshot(db.file, db.file.with_name(name))
            command.upgrade(build_alembic_config(db), "head")
        DBOS.migrate(db.url)


def open_database(settings: Settings) -> Database:
    """Return the migrated database of `settings`, creating it if needed, or raise `InputError`."""
    if settings.database_url is None:
        recover_misplaced_database(settings.data_dir)
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = Database(settings.effective_database_url)
    try:
        if db.file and db.file.parent.is_dir() and not db.file.exists():
            db.file.touch(mode=0o600)  # SQLite gives its WAL the same mode
        if (get_revision(db) or "") < "0007":  # copies had no expiry, so their lifetime starts now
            for copy in list_automatic_copies(db.file, settings.data_dir):
                copy.touch()
        migrate_database(db)
    except (*OUTAGE_ERRORS, sqlite3.Error, OSError) as error:
        raise InputError(f"the database could not be opened: {get_outage_cause(error)}") from None
    return db
