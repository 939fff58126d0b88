"""A restore over a live database preserves its withdrawals, purges and payments."""

from contextlib import closing

import pytest
from tests.app.erasure_helpers import (
    complete_study,
    create_sona_study,
    downgrade_to_0006,
    find_participant,
    find_values,
    get_answer,
    get_code,
    pay_bonuses,
    purge_study,
    read_database_bytes,
    run_command,
    withdraw_participant,
)
from tests.app.helpers import PATH, import_design, read_rows
from tests.app.study_helpers import SURVEY

from playprint_app.db.database import Database
from playprint_app.db.sqlite_files import build_sqlite_url
from playprint_app.studies.payment import repository
from playprint_app.studies.repository import get_version
from playprint_app.studies.tables import identity_keys, participants, withdrawals


@pytest.fixture
def run_cli(db, tmp_path):
    def run_on_file(command, name="backup"):
        run_command(db, tmp_path, command, tmp_path / name)
        get_version.cache_clear()  # as the restart after a restore does

    return run_on_file


def get_payment_state(db, study):
    """Return the count of due bonuses, and each file's participant count and paid flag."""
    stored_study = study.load(db)
    files = [
        (file.participant_count, bool(file.paid_at))
        for file in repository.list_bonus_files(db, stored_study)
    ]
    return repository.get_due_total(db, stored_study).participant_count, files


@pytest.mark.parametrize("backup_revision", ["0006", "head"])
def test_restore_preserves_withdrawal_and_payment(
    db, owner, anonymous_client, run_cli, tmp_path, backup_revision
):
    study = create_sona_study(owner)
    stored_rows = [complete_study(db, study, anonymous_client, index) for index in range(2)]
    run_cli("backup")
    if backup_revision == "0006":
        with closing(Database(build_sqlite_url(tmp_path / "backup"))) as backup:
            downgrade_to_0006(backup, study, {row.token: i for i, row in enumerate(stored_rows)})
    withdraw_participant(anonymous_client, stored_rows[0])
    withdraw_participant(anonymous_client, complete_study(db, study, anonymous_client, 2))
    pay_bonuses(study)

    run_cli("restore")

    answers = [get_answer(index) for index in range(3)]
    assert find_values(read_database_bytes(db), answers) == [get_answer(1)]
    assert get_payment_state(db, study) == (0, [(3, True)])
    assert [row.people for row in read_rows(db, withdrawals)] == [2]
    for index in range(3):
        study.enrol(anonymous_client, survey_code=get_code(index))
    assert [row.status for row in read_rows(db, participants)] == [
        "withdrawn",
        "completed",
        "withdrawn",
    ]


def test_restore_preserves_purge(db, owner, anonymous_client, run_cli):
    study = create_sona_study(owner)
    row = complete_study(db, study, anonymous_client, 1)
    identifiers = [get_code(1), row.identity, row.ticket, read_rows(db, identity_keys)[0].key]
    run_cli("backup")
    pay_bonuses(study)
    purge_study(study)
    run_cli("restore")
    assert find_values(read_database_bytes(db), [*identifiers, get_answer(1)]) == [get_answer(1)]
    assert study.load(db).state == "closed"


def test_restore_carries_over_participants_paid_after_backup(db, owner, anonymous_client, run_cli):
    study = create_sona_study(owner, ["game", SURVEY])
    first_page = study.enrol(anonymous_client, survey_code=get_code(0))
    run_cli("backup")
    original_protocol = study.load(db).protocol
    complete_study(db, study, anonymous_client, 0, first_page)
    protocol = original_protocol.model_dump(mode="json")
    protocol["steps"][0]["design"] = import_design(owner, PATH).split("/")[-1]
    protocol["payment"]["endowment"] = 5
    assert study.call_api("PATCH", json={"protocol": protocol}).status_code == 200
    complete_study(db, study, anonymous_client, 1)
    pay_bonuses(study)
    table_names = ("moves-game", "moves-game-2", "answers")
    expected_tables = [study.download_table(name) for name in table_names]

    run_cli("restore")

    assert get_payment_state(db, study) == (0, [(2, True)])
    assert [study.download_table(name) for name in table_names] == expected_tables
    assert [row["version"] for row in study.download_table("participants")] == ["1", "2"]
    assert study.load(db).protocol == original_protocol


def test_restore_does_not_match_reused_row_ids(db, owner, anonymous_client, run_cli):
    study = create_sona_study(owner)
    complete_study(db, study, anonymous_client, 0)
    study.owner.post(f"{study.url}/bonuses")
    run_cli("backup")
    with db.write() as connection:  # as on a server that was restored from an earlier backup
        connection.exec_driver_sql("DELETE FROM participants")
        connection.exec_driver_sql("DELETE FROM bonus_files")
        for table in ("participants", "bonus_files"):
            connection.exec_driver_sql(
                f"DELETE FROM sqlite_sequence WHERE name = '{table}'"
                if db.is_sqlite
                else f"ALTER SEQUENCE {table}_id_seq RESTART"
            )
    withdraw_participant(anonymous_client, complete_study(db, study, anonymous_client, 1))
    pay_bonuses(study)
    assert [(row.id, row.bonus_file_id) for row in read_rows(db, participants)] == [(1, 1)]

    run_cli("restore")

    assert [find_participant(db, index).status for index in (0, 1)] == ["completed", "withdrawn"]
    assert get_payment_state(db, study) == (0, [(1, False), (1, True)])


def test_ledger_survives_restore_of_backup_without_study(db, owner, anonymous_client, run_cli):
    run_cli("backup", "without-study")
    study = create_sona_study(owner)
    stored_rows = [complete_study(db, study, anonymous_client, index) for index in range(2)]
    run_cli("backup", "with-study")
    withdraw_participant(anonymous_client, stored_rows[0])
    pay_bonuses(study)
    purge_study(study)
    run_cli("restore", "without-study")
    assert read_rows(db, participants) == []

    run_cli("restore", "with-study")

    values = [get_answer(0), get_answer(1), get_code(0), get_code(1)]
    assert find_values(read_database_bytes(db), values) == [get_answer(1)]
    assert get_payment_state(db, study) == (0, [(2, True)])
