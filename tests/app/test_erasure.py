"""Erased values are absent from the bytes of the database and of its automatic copies."""

import os
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
import sqlalchemy as sa
from tests.app.erasure_helpers import (
    complete_study,
    compute_plain_hash,
    create_sona_study,
    downgrade_to_0006,
    find_values,
    get_answer,
    get_code,
    pay_bonuses,
    purge_study,
    read_database_bytes,
    run_command,
    withdraw_participant,
)
from tests.app.forked_commands import fork_server
from tests.app.helpers import read_rows
from tests.app.servers import wait_until
from tests.app.study_helpers import StudyClient, sqlite_only

from playprint_app.composition import collect_withdrawal_handlers
from playprint_app.db.database import Database, get_utc_now
from playprint_app.db.migrations import get_revision, migrate_database, open_database
from playprint_app.db.sqlite_files import build_sqlite_url
from playprint_app.erasure.tables import ledger_entries, pending_erasures
from playprint_app.jobs.files import store_files
from playprint_app.jobs.tables import jobs
from playprint_app.retention import maintenance
from playprint_app.retention.maintenance import run_maintenance
from playprint_app.runtime.settings import Settings
from playprint_app.studies.participation.links import add_links
from playprint_app.studies.tables import entries, identity_keys, participants


def analyze_tables(db):
    """PostgreSQL's autovacuum does this too, and copies column values into its statistics."""
    with db.write() as connection:
        connection.exec_driver_sql("ANALYZE")


def set_age(path, days):
    timestamp = time.time() - days * 86400
    os.utime(path, (timestamp, timestamp))


@contextmanager
def hold_snapshot(db):
    with db.engine.connect() as reader:
        if db.is_sqlite:
            reader.exec_driver_sql("BEGIN")
        else:
            reader.execution_options(isolation_level="REPEATABLE READ")
        reader.exec_driver_sql("SELECT count(*) FROM users").all()
        yield


def test_withdrawal_and_purge_remove_values_from_files(db, owner, anonymous_client, tmp_path):
    study = create_sona_study(owner)
    stored_rows = [complete_study(db, study, anonymous_client, index) for index in range(60)]
    answers = [get_answer(index) for index in range(60)]
    identifiers = [get_code(index) for index in range(60)] + [row.identity for row in stored_rows]
    identifiers += [read_rows(db, identity_keys)[0].key]
    analyze_tables(db)
    assert find_values(read_database_bytes(db), answers + identifiers) == answers + identifiers

    for row in stored_rows[::3]:
        withdraw_participant(anonymous_client, row)
    pay_bonuses(study)
    purge_study(study)
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())

    expected = [answer for index, answer in enumerate(answers) if index % 3]
    assert find_values(read_database_bytes(db), answers + identifiers) == expected
    assert read_rows(db, pending_erasures) == []


@sqlite_only
def test_withdrawal_removes_answer_and_job_data_before_compaction(db, owner, anonymous_client):
    study = create_sona_study(owner)
    row = complete_study(db, study, anonymous_client, 1)
    job = {"id": "j", "kind": "results", "queue": "long", "title": "t", "subject": study.id}
    job["params"] = {"kind": "participant", "up_to": row.id}
    with db.write() as connection:
        connection.execute(jobs.insert(), job | {"checkpoint": b"first-checkpoint" * 2000})
        store_files(connection, "j", {"snapshot.json": b"job-file-content" * 2000})
    with db.write() as connection:
        connection.execute(jobs.update().filter_by(id="j").values(checkpoint=b"last-checkpoint"))
    withdraw_participant(anonymous_client, row)
    values = [get_answer(1), "first-checkpoint", "last-checkpoint", "job-file-content"]
    assert find_values(read_database_bytes(db), values) == []


def test_erasure_blocked_by_reader_is_retried(db, owner, anonymous_client, tmp_path):
    row = complete_study(db, create_sona_study(owner), anonymous_client, 1)
    with hold_snapshot(db):
        withdraw_participant(anonymous_client, row)
        run_maintenance(db, tmp_path, collect_withdrawal_handlers())
        assert len(read_rows(db, pending_erasures)) == 1
    assert find_values(read_database_bytes(db), [get_answer(1)])
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert find_values(read_database_bytes(db), [get_answer(1)]) == []


def test_compaction_waits_at_most_one_day_for_active_participants(
    db, owner, anonymous_client, tmp_path, monkeypatch
):
    monkeypatch.setattr(maintenance, "MAX_IMMEDIATE_COMPACTION_BYTES", 0)
    study = create_sona_study(owner)
    study.enrol(anonymous_client, survey_code=get_code(2))
    withdraw_participant(anonymous_client, complete_study(db, study, anonymous_client, 1))
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert len(read_rows(db, pending_erasures)) == 1
    with db.write() as connection:
        connection.execute(
            pending_erasures.update().values(created_at=get_utc_now() - timedelta(hours=25))
        )
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert read_rows(db, pending_erasures) == []


def test_delete_study_removes_link_labels_from_files(db, owner, tmp_path):
    study = StudyClient(owner, ["consent"], recruitment={"way": "personal"})
    labels = ["Ada Lovelace", "Grace Hopper", "Alan Turing"]
    add_links(db, study.load(db), labels)
    analyze_tables(db)
    assert find_values(read_database_bytes(db), labels) == labels
    owner.post(f"{study.url}/delete")
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert find_values(read_database_bytes(db), labels) == []


@sqlite_only
def test_withdrawn_sona_id_has_keyed_hash_until_purge(db, owner, anonymous_client):
    study = create_sona_study(owner)
    study.enrol(anonymous_client, survey_code=get_code(1))
    withdraw_participant(anonymous_client, read_rows(db, participants)[0])
    assert find_values(read_database_bytes(db), [get_code(1), compute_plain_hash(study, 1)]) == []
    study.enrol(anonymous_client, survey_code=get_code(1))
    assert len(read_rows(db, participants)) == len(read_rows(db, identity_keys)) == 1
    assert "Purge the ids" in owner.get(f"{study.url}/pay").text
    purge_study(study)
    assert read_rows(db, identity_keys) == []


def test_migration_keys_plain_hashes_and_removes_earlier_erasures(
    db, owner, anonymous_client, tmp_path
):
    purged_study, study = create_sona_study(owner), create_sona_study(owner)
    complete_study(db, purged_study, anonymous_client, 9)
    pay_bonuses(purged_study)
    purge_study(purged_study)
    indices = {
        complete_study(db, study, anonymous_client, index).token: index for index in range(3)
    }
    downgrade_to_0006(db, study, indices)
    with db.write() as connection:
        if db.is_sqlite:
            connection.exec_driver_sql("PRAGMA secure_delete=OFF")
        connection.execute(entries.delete().filter_by(participant_id=3))
    db.close()
    expected_entries = read_rows(db, entries)
    erased = [get_answer(1), *(compute_plain_hash(study, index) for index in range(3))]
    assert find_values(read_database_bytes(db), erased) == erased

    migrate_database(db)
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())

    assert find_values(read_database_bytes(db), erased) == []
    assert read_rows(db, entries) == expected_entries
    assert [(row.kind, row.key) for row in read_rows(db, ledger_entries)] == [
        ("purge", purged_study.id)
    ]
    study.enrol(anonymous_client, survey_code=get_code(2))
    assert len(read_rows(db, participants)) == 4


@sqlite_only
def test_upgrade_copy_is_scrubbed_at_its_own_revision(db, owner, anonymous_client, tmp_path):
    study = create_sona_study(owner)
    stored_rows = [complete_study(db, study, anonymous_client, index) for index in range(2)]
    downgrade_to_0006(db, study, {row.token: index for index, row in enumerate(stored_rows)})
    migrate_database(db)
    (copy,) = db.file.parent.glob("*-before-*")
    values = [get_answer(0), compute_plain_hash(study, 0), get_answer(1), get_code(1)]
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert find_values(copy.read_bytes(), values) == values

    withdraw_participant(anonymous_client, stored_rows[0])
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert find_values(copy.read_bytes(), values) == values[2:]
    run_command(db, tmp_path, "restore", copy)
    study.enrol(anonymous_client, survey_code=get_code(0))
    assert len(read_rows(db, participants)) == 2

    pay_bonuses(study)
    purge_study(study)
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert find_values(copy.read_bytes(), values) == [get_answer(1)]
    with closing(Database(build_sqlite_url(copy))) as scrubbed:
        assert get_revision(scrubbed) == "0006"


def test_restore_copy_is_scrubbed_and_expires(db, owner, anonymous_client, tmp_path):
    study = create_sona_study(owner)
    row = complete_study(db, study, anonymous_client, 1)
    backup = tmp_path / "playprint-before-holiday.sqlite"
    run_command(db, tmp_path, "backup", backup)
    run_command(db, tmp_path, "restore", backup)
    (copy,) = tmp_path.glob("*before-restore*")
    assert find_values(copy.read_bytes(), [get_answer(1)])
    set_age(copy, days=29)
    withdraw_participant(anonymous_client, row)
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert find_values(copy.read_bytes(), [get_answer(1)]) == []
    assert copy.stat().st_mtime < time.time() - 28 * 86400

    (scratch := tmp_path / ".playprint-abcd1234").mkdir()
    for path in (copy, backup, scratch):
        set_age(path, days=31)
    run_maintenance(db, tmp_path, collect_withdrawal_handlers())
    assert (copy.exists(), scratch.exists()) == (False, False)
    assert find_values(backup.read_bytes(), [get_answer(1)])


@sqlite_only
def test_server_completes_pending_erasure(db, owner, anonymous_client, tmp_path):
    row = complete_study(db, create_sona_study(owner), anonymous_client, 1)
    with hold_snapshot(db):
        withdraw_participant(anonymous_client, row)
    assert read_rows(db, pending_erasures)
    with fork_server(tmp_path, first_start=False, with_worker=False, PLAYPRINT_DATABASE_URL=db.url):
        wait_until(lambda: not read_rows(db, pending_erasures), timeout=60)
        assert find_values(read_database_bytes(db), [get_answer(1)]) == []


@pytest.mark.parametrize("name", ["Is it real?", "My%20Study"])
def test_database_is_created_inside_data_directory(tmp_path, name):
    data_dir = tmp_path / name
    with closing(open_database(Settings(data_dir=data_dir))) as db:
        assert db.file == data_dir / "playprint.sqlite"
        assert db.file.stat().st_mode & 0o777 == 0o600
        assert "workflow_status" in sa.inspect(db.engine).get_table_names()
        run_command(db, data_dir, "backup", data_dir / "backup")
        run_command(db, data_dir, "restore", data_dir / "backup")
    assert list(tmp_path.iterdir()) == [data_dir]


@sqlite_only
@pytest.mark.parametrize(
    ("name", "misplaced_path"),
    [("Is it real?", "Is it real"), ("My%20Study", "My Study/playprint.sqlite")],
)
def test_misplaced_database_is_recovered(
    db, owner, anonymous_client, tmp_path, name, misplaced_path
):
    study = create_sona_study(owner)
    downgrade_to_0006(db, study, {complete_study(db, study, anonymous_client, 1).token: 1})
    misplaced_file, data_dir = tmp_path / misplaced_path, tmp_path / name
    misplaced_file.parent.mkdir(exist_ok=True)
    data_dir.mkdir()
    with closing(sqlite3.connect(db.file)) as connection:
        connection.execute("VACUUM INTO ?", [str(misplaced_file)])
    (old_copy := misplaced_file.with_name(f"{misplaced_file.stem}-before-0006.sqlite")).touch()
    set_age(old_copy, days=100)

    with closing(open_database(Settings(data_dir=data_dir))) as recovered:
        assert read_rows(recovered, entries) == read_rows(db, entries) != []
        run_maintenance(recovered, data_dir, collect_withdrawal_handlers())
    assert (misplaced_file.exists(), old_copy.exists()) == (False, False)
    assert (data_dir / "playprint-before-0006.sqlite").exists()
