"""Participants who are marked as tests, or excluded from analyses."""

from datetime import timedelta

from tests.app.erasure_helpers import find_values, read_database_bytes
from tests.app.lifecycle_helpers import (
    build_query,
    create_paid_study,
    download_bonus_lines,
    finish_study,
    get_pid,
    get_text,
    restore_afterwards,
    set_marks,
    set_paid,
)
from tests.app.results_helpers import add_participants, create_two_arm_study, register_protocol
from tests.app.study_helpers import PROLIFIC, run_participant, sqlite_only

from playprint_app.db.database import get_utc_now
from playprint_app.erasure.compaction import compact_database
from playprint_app.studies.tables import participants


def list_exported_numbers(study, table):
    return sorted({int(row["participant"]) for row in study.download_table(table)})


@sqlite_only
def test_test_mark_frees_slot_and_leaves_data_and_pay_reversibly(owner, anonymous_client):
    study = create_paid_study(owner, recruitment={"way": "other", "cap": 1})
    run_participant(study, anonymous_client, id="researcher")
    assert "is full" in study.enrol(anonymous_client, id="ann").text

    page = owner.post(f"{study.url}/participants/1/test", data={"is_test": "true"})
    assert "Payment None, as a test" in get_text(page)
    monitor = get_text(owner.get(f"{study.url}/monitor"))
    assert "0 of 1 place taken. 1 test not counted." in monitor
    assert "Participant 1 Completed Test" in monitor
    run_participant(study, anonymous_client, id="ann")
    for table in ("participants", "moves", "answers"):
        assert list_exported_numbers(study, table) == [2]
    assert "1 player" in owner.get(f"{study.url}/projector").text
    assert study.export_bonus_lines() == ["ann,1.00"]

    owner.post(f"{study.url}/participants/1/test", data={"is_test": "false"})
    assert list_exported_numbers(study, "moves") == [1, 2]
    assert study.export_bonus_lines() == ["researcher,1.00"]


@sqlite_only
def test_test_leaves_unpaid_file_but_not_paid_file(db, owner, anonymous_client):
    study = create_paid_study(owner)
    for index in range(2):
        finish_study(study, anonymous_client, index)
        study.export_bonus_lines()
    set_marks(study, 1, is_test=True)
    assert "File 1 Empty" in get_text(owner.get(f"{study.url}/pay"))
    assert download_bonus_lines(study, 2) == [f"{get_pid(1)},1.00"]

    set_paid(study, 2)
    set_marks(study, 2, is_test=True)
    assert "A bonus has been paid" in owner.post(f"{study.url}/delete").text
    for number in (1, 2):
        set_marks(study, number, is_test=False)
    assert study.export_bonus_lines() == [f"{get_pid(0)},1.00"]


def test_marks_survive_restore_and_withdrawal_erases_reason(db, owner, anonymous_client, tmp_path):
    study = create_paid_study(owner, recruitment=PROLIFIC)
    urls = [finish_study(study, anonymous_client, index).url for index in range(3)]
    set_marks(study, 3, is_test=True)
    study.export_bonus_lines()
    url, reason = f"{study.url}/participants/2/exclusion", "Said that a friend played"
    with restore_afterwards(db, tmp_path):
        assert "Give a reason" in owner.post(url, data={"is_excluded": True, "reason": " "}).text
        assert reason in owner.post(url, data={"is_excluded": True, "reason": reason}).text
        set_marks(study, 3, is_test=False)
        set_marks(study, 1, is_test=True)
        assert download_bonus_lines(study, 1) == [f"{get_pid(1)},1.00"]
        set_paid(study, 1)
        set_marks(study, 1, is_test=False)
        study.enrol(anonymous_client, **build_query(3))
        set_marks(study, 4, is_test=True)

    rows = study.call_api("GET", "/participants").json()
    expected = [(False, None), (False, reason), (False, None), (True, None)]
    assert [(row["is_test"], row["exclusion_reason"]) for row in rows] == expected
    assert list_exported_numbers(study, "moves") == [1, 2, 3]
    assert study.export_bonus_lines() == [f"{get_pid(index)},1.00" for index in (0, 2)]
    assert "2 players" in owner.get(f"{study.url}/projector").text

    anonymous_client.post(f"{urls[1]}/withdraw")
    assert compact_database(db)
    assert find_values(read_database_bytes(db), [reason]) == []
    assert "no data to exclude" in owner.post(url, data={"is_excluded": True, "reason": "x"}).text
    assert study.call_api("PATCH", "/participants/5", json={"is_test": True}).status_code == 404


@sqlite_only
def test_removed_test_mark_cannot_hide_late_registration(db, owner):
    study = create_two_arm_study(owner, ["game"])
    add_participants(db, study, 1)
    db.execute_write(participants.update().values(started_at=get_utc_now() - timedelta(hours=1)))
    set_marks(study, 1, is_test=True)
    assert "had started before it" not in register_protocol(study).text
    set_marks(study, 1, is_test=False)
    assert "1 participant had started before it, not 0." in owner.get(f"{study.url}/protocol").text


@sqlite_only
def test_withdrawal_counts_omit_tests(owner, anonymous_client):
    study = create_paid_study(owner, conditions=["a", "b"])
    for url in [finish_study(study, anonymous_client, index).url for index in range(4)]:
        anonymous_client.post(f"{url}/withdraw")
    set_marks(study, 1, is_test=True)
    overview = study.call_api("GET", "/monitor").json()
    assert overview["by_condition"] == {name: {"withdrawn": 1} for name in ("a", "b", "")}
    assert (overview["statuses"], overview["occupied_slots"]) == ({"withdrawn": 3}, 3)
    assert "All a b Unknown" in get_text(owner.get(f"{study.url}/monitor"))
