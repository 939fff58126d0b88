from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from pydantic import ValidationError
from tests.app.helpers import PATH, import_design, play_moves, read_rows, start_playtest

from playprint.core.errors import InputError
from playprint_app.accounts.tables import invitations
from playprint_app.db.migrations import build_alembic_config, migrate_database
from playprint_app.play.tables import moves
from playprint_app.runtime.settings import Settings


def test_migrations_match_table_definitions(db):
    command.check(build_alembic_config(db))


def test_migrate_preserves_rows_and_foreign_keys(db, owner):
    play_moves(owner, start_playtest(owner, import_design(owner, PATH)), ["right", "stay"])
    before = read_rows(db, moves)
    migrate_database(db)
    assert read_rows(db, moves) == before
    with pytest.raises(sa.exc.IntegrityError), db.write() as connection:
        connection.execute(moves.update().values(play_id=999))


def test_migrate_rejects_newer_revision(db):
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(InputError, match="newer"):
        migrate_database(db)


def test_timestamps_are_read_in_utc(db):
    noon_in_tokyo = datetime(2030, 1, 1, 12, tzinfo=timezone(timedelta(hours=9)))
    with db.write() as connection:
        connection.execute(
            invitations.insert().values(token_hash="x", is_admin=False, expires_at=noon_in_tokyo)
        )
    stored = read_rows(db, invitations)[0].expires_at
    assert (stored, stored.tzinfo) == (noon_in_tokyo, UTC)


def test_database_url_must_be_postgresql_or_sqlite():
    assert (
        Settings(database_url="postgres://lab/data").effective_database_url
        == "postgresql+psycopg://lab/data"
    )
    with pytest.raises(ValidationError, match="postgresql://"):
        Settings(database_url="mysql://lab/data")


def test_every_setting_is_documented():
    docs = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert [name for name in Settings.model_fields if f"PLAYPRINT_{name.upper()}" not in docs] == []
