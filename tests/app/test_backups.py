import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from fastapi.testclient import TestClient
from tests.app.helpers import PATH, read_rows
from tests.app.study_helpers import StudyClient, run_participant
from typer.testing import CliRunner

from playprint import Move, posterior
from playprint_app.accounts.tables import users
from playprint_app.cli.admin import commands
from playprint_app.composition import create_app
from playprint_app.db.database import Database, get_utc_now, metadata
from playprint_app.db.migrations import (
    build_alembic_config,
    get_latest_revision,
    get_revision,
    migrate_database,
)
from playprint_app.jobs.files import store_files
from playprint_app.jobs.tables import jobs
from playprint_app.runtime.settings import Settings
from playprint_app.studies.tables import participants


@pytest.fixture
def run_cli(tmp_path):
    def run(db, *arguments, stdin=None):
        env = {"PLAYPRINT_DATABASE_URL": db.url, "PLAYPRINT_DATA_DIR": str(tmp_path)}
        return CliRunner().invoke(commands, list(map(str, arguments)), input=stdin, env=env)

    return run


def read_all_tables(db):
    return {table.name: read_rows(db, table) for table in metadata.sorted_tables}


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_backup_restores_across_database_dialects(
    db, owner, anonymous_client, run_cli, tmp_path, create_database, dialect
):
    study = StudyClient(owner)
    run_participant(study, anonymous_client)
    study.enrol(anonymous_client)
    with db.write() as connection:
        store_files(connection, read_rows(db, jobs)[0].id, {"bytes": bytes(range(256))})
        connection.execute(participants.delete().where(participants.c.id == 2))
    assert run_cli(db, "backup", tmp_path / "lab").exit_code == 0
    assert (tmp_path / "lab").stat().st_mode & 0o777 == 0o600

    target_db = create_database(dialect)
    assert run_cli(target_db, "restore", tmp_path / "lab").exit_code == 0
    assert read_all_tables(target_db) == read_all_tables(db)
    with TestClient(create_app(Settings(), target_db)) as client:
        run_participant(study, client)
    assert [row.id for row in read_rows(target_db, participants)] == [1, 3]


def test_restore_requires_confirmation_and_keeps_copy(db, owner, run_cli, tmp_path):
    run_cli(db, "backup", tmp_path / "early")
    early = read_all_tables(db)
    StudyClient(owner)
    late = read_all_tables(db)
    assert "nothing was changed" in str(
        run_cli(db, "restore", tmp_path / "early", stdin="y").exception
    )
    assert read_all_tables(db) == late
    run_cli(db, "restore", tmp_path / "early", stdin="replace")
    assert read_all_tables(db) == early
    safety_copy = shutil.move(next(tmp_path.glob("*before-restore*")), tmp_path / "kept")
    run_cli(db, "restore", safety_copy, stdin="replace")
    assert read_all_tables(db) == late


def test_backup_rejects_existing_file_and_restore_rejects_invalid_file(
    db, owner, run_cli, tmp_path
):
    notes, truncated = tmp_path / "notes", tmp_path / "cut"
    notes.write_text("My notes")
    assert "exists already" in str(run_cli(db, "backup", notes).exception)
    run_cli(db, "backup", truncated)
    truncated.write_bytes(truncated.read_bytes()[:20_000])
    (empty := tmp_path / "empty").touch()
    for file in (notes, truncated, empty):
        assert "backup" in str(run_cli(db, "restore", file, stdin="replace").exception)
    assert len(read_rows(db, users)) == 1


@pytest.fixture
def initial_schema_db(tmp_path):
    """A database at revision 0001, containing one play with one move."""
    move = {"play_id": 1, "sequence": 1, "action": "right", "payoff": -3, "slipped": False}
    cells = dict.fromkeys(("board", "move", "row", "col", "end_row", "next_board"), 1)
    play = {"kind": "shared", "token": "old", "seed": "s", "first_board": 1}
    summary = posterior(PATH, [Move(1, 1, 1, 1, "right")]).summary().model_dump_json()
    rows_by_table = {
        "users": {"email": "lab@example.org", "password_hash": "x", "is_admin": True},
        "designs": {"id": "d", "owner_id": 1, "name": "Path", "content": PATH.to_json()},
        "plays": {"design_id": "d", "owner_id": 1, **play},
        "moves": {**move, **cells, "end_col": 2, "summary": summary},
    }
    with closing(Database(f"sqlite:///{tmp_path / 'old.sqlite'}")) as old_db:
        command.upgrade(build_alembic_config(old_db), "0001")
        with old_db.write() as connection:
            for name, row in rows_by_table.items():
                table = sa.Table(name, sa.MetaData(), autoload_with=connection)
                connection.execute(table.insert(), row | {"created_at": get_utc_now()})
        yield old_db


def assert_play_resumes(db):
    with TestClient(create_app(Settings(), db)) as client:
        page = client.post("/play/old", data={"sequence": 2, "action": "right"})
    assert "You are on row 1, column 3." in page.text


def test_migrate_backs_up_and_upgrades_initial_schema(initial_schema_db, tmp_path):
    migrate_database(initial_schema_db)
    assert get_revision(initial_schema_db) == get_latest_revision()
    assert_play_resumes(initial_schema_db)
    with closing(sqlite3.connect(next(tmp_path.glob("old-before-*")))) as safety_copy:
        query = "SELECT version_num, count(*) FROM alembic_version, moves"
        assert safety_copy.execute(query).fetchall() == [("0001", 1)]


def test_restore_accepts_backup_of_initial_schema(db, initial_schema_db, run_cli, tmp_path):
    run_cli(initial_schema_db, "backup", tmp_path / "lab")
    assert run_cli(db, "restore", tmp_path / "lab").exit_code == 0
    assert_play_resumes(db)
