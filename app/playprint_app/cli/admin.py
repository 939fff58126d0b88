"""Commands for backups and accounts. All are safe to run while the server is running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from playprint.core.errors import InputError
from playprint_app.cli.console import show_progress
from playprint_app.cli.serve import DataDir, read_settings
lazy from playprint_app import composition
lazy from playprint_app.accounts import service
lazy from playprint_app.db.backups import create_backup, open_backup
lazy from playprint_app.db.database import OUTAGE_ERRORS, Database, get_outage_cause, get_utc_now
lazy from playprint_app.db.migrations import open_database
lazy from playprint_app.db.sqlite_files import recover_misplaced_database
lazy from playprint_app.erasure.compaction import compact_database
lazy from playprint_app.retention.copies import COPY_LIFETIME
lazy from playprint_app.retention.restore import list_lost_studies, restore_backup

commands = typer.Typer()

CONFIRMATION = "replace"


@contextmanager
def _use_database(db: Database) -> Iterator[Database]:
    """Yield `db` and then close it, converting database errors to `InputError`."""
    try:
        with closing(db):
            yield db
    except (*OUTAGE_ERRORS, sqlite3.Error) as error:
        raise InputError(f"the database failed: {get_outage_cause(error)}") from None


def _read_answer(question: str, is_secret: bool = False) -> str:
    try:
        return str(typer.prompt(question, hide_input=is_secret, confirmation_prompt=is_secret))
    except typer.Abort:
        raise InputError("no answer was given, so nothing was changed") from None


@commands.command(epilog="Example: playprint backup lab.sqlite")
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write")], data_dir: DataDir = None
) -> None:
    """Copy everything on the server into one file."""
    if file.exists():
        raise InputError(f"{file} exists already; choose another name")
    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")

    settings = read_settings(data_dir=data_dir)
    if settings.database_url is None:
        recover_misplaced_database(settings.data_dir)
    with _use_database(Database(settings.effective_database_url)) as db:
        create_backup(db, file)
    print(f"Saved {file} ({file.stat().st_size / 1e6:,.1f} MB)")


@commands.command(epilog="Example: playprint restore lab.sqlite")
def restore(
    file: Annotated[Path, typer.Argument(help="A backup")], data_dir: DataDir = None
) -> None:
    """Load a backup, from either kind of database into either kind."""
    settings = read_settings(data_dir=data_dir)
    with (
        _use_database(open_database(settings)) as db,
        open_backup(file, settings.data_dir) as backup_db,
    ):
        if service.has_users(db):
            for study in list_lost_studies(backup_db, db):
                print(f"The backup lacks the study {study}: its data and bonuses will be removed.")
            question = f"This database has accounts and data. Type {CONFIRMATION} to replace them"
            if _read_answer(question).strip() != CONFIRMATION:
                raise InputError("nothing was changed")
            name = f"playprint-before-restore-{get_utc_now():%Y%m%d-%H%M%S}.sqlite"
            previous_file = settings.data_dir / name
            create_backup(db, previous_file)
            print(f"What it held is now in {previous_file}, for {COPY_LIFETIME.days} days")
        schema, handlers = composition.build_metadata(), composition.collect_withdrawal_handlers()
        with show_progress("Restoring") as on_progress:
            restore_backup(backup_db, db, schema, handlers, on_progress)
        compact_database(db)  # if a reader blocks it, the server retries
    print(f"Restored {file}")


@commands.command(epilog="Example: playprint reset-password you@example.org")
def reset_password(
    email: Annotated[str, typer.Argument(help="The account's address")], data_dir: DataDir = None
) -> None:
    """Set a researcher's password, and revoke their sign-ins and API tokens."""
    with _use_database(open_database(read_settings(data_dir=data_dir))) as db:
        user = service.get_user_by_email(db, email)
        service.change_password(db, user, _read_answer("New password", is_secret=True))
    print(f"{user.email} has a new password")
