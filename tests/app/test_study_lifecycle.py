"""Closing, purging, editing and deleting a study that has participants."""

from datetime import timedelta

from tests.app.erasure_helpers import downgrade_to_0006
from tests.app.helpers import read_rows
from tests.app.lifecycle_helpers import (
    LISTING_IDS,
    build_query,
    create_paid_study,
    download_bonus_lines,
    edit_protocol,
    finish_study,
    get_pid,
    get_text,
    request_purge,
    restore_afterwards,
    set_marks,
    set_paid,
    set_state,
)
from tests.app.study_helpers import run_participant, sqlite_only, submit_forms

from playprint_app.db.backups import create_backup, open_backup
from playprint_app.db.database import get_utc_now
from playprint_app.db.migrations import migrate_database
from playprint_app.retention.restore import list_lost_studies
from playprint_app.studies.payment import repository
from playprint_app.studies.tables import participants


@sqlite_only
def test_closing_lets_active_participants_finish_until_stopped(db, owner, anonymous_client):
    study = create_paid_study(owner)
    idle, finisher, stopped = (study.enrol(anonymous_client, **build_query(i)) for i in range(3))
    long_ago = get_utc_now() - timedelta(days=30)
    db.execute_write(participants.update().filter_by(id=1).values(seen_at=long_ago))
    assert "nobody was stopped" in owner.post(f"{study.url}/stop").text
    assert set_state(study, "paused", stop_active=True).status_code == 422

    assert "Stop those under way" in owner.post(f"{study.url}/state", data={"state": "closed"}).text
    assert "DONE1234" in submit_forms(anonymous_client, finisher)[0].text
    assert "has ended" in study.enrol(anonymous_client, **build_query(3)).text
    assert "has ended" in anonymous_client.get(idle.url).text
    assert "still under way" in request_purge(study).text

    assert "Stop those under way" not in owner.post(f"{study.url}/stop").text
    assert "has ended" in submit_forms(anonymous_client, stopped)[0].text
    assert study.export_bonus_lines() == [f"{get_pid(1)},1.00"]
    set_state(study, "open")
    resumed = anonymous_client.post(stopped.url)
    assert "DONE1234" in submit_forms(anonymous_client, resumed)[0].text


@sqlite_only
def test_upgrade_keeps_participants_of_closed_study_stopped(db, owner, anonymous_client):
    studies = [create_paid_study(owner) for _ in range(2)]
    for study in studies:
        study.enrol(anonymous_client, **build_query(0))
    set_state(studies[0], "closed")
    downgrade_to_0006(db, studies[0], {row.token: row.id for row in read_rows(db, participants)})
    migrate_database(db)
    assert [row.status for row in read_rows(db, participants)] == ["expired", "active"]


@sqlite_only
def test_open_link_finisher_keeps_amount_and_number_after_withdrawing(owner, anonymous_client):
    study = create_paid_study(owner, recruitment={"cap": 1})
    url = run_participant(study, anonymous_client).url
    text = get_text(anonymous_client.post(f"{url}/withdraw"))
    assert "Your bonus is £1.00. To collect it, show your participant number: 1." in text
    assert "The move drawn" not in text
    assert "Bonus £1.00 Payment Due" in get_text(owner.get(f"{study.url}/participants/1"))
    monitor = get_text(owner.get(f"{study.url}/monitor"))
    assert "Completed 0 + 1 withdrew Under way 0 Dropped out 0" in monitor
    assert "1 of 1 place taken, 1 by those who withdrew after finishing." in monitor
    assert study.export_bonus_lines() == ["1,1.00"]


def test_purged_study_cannot_reopen_or_pay_again(db, owner, anonymous_client, tmp_path):
    study = create_paid_study(owner)
    url = finish_study(study, anonymous_client, 0).url
    with restore_afterwards(db, tmp_path):
        study.export_bonus_lines()
        set_paid(study, 1)
        set_state(study, "closed")
        assert "Open again" not in request_purge(study).text
        owner.post(f"{study.url}/preview")  # creates a new identity key
    assert study.load(db).state == "closed"
    for state in ("open", "paused"):
        assert "paid twice" in set_state(study, state).text
        assert "paid twice" in owner.post(f"{study.url}/state", data={"state": state}).text
    assert "cannot be paid again" in set_paid(study, 1, is_paid=False).text
    assert "has ended" in study.enrol(anonymous_client, **build_query(0)).text
    text = get_text(anonymous_client.get(url))
    assert "Your bonus is £1.00" in text
    assert "To collect it" not in text


@sqlite_only
def test_edits_cannot_change_promised_bonus(owner, anonymous_client):
    study = create_paid_study(owner)
    assert edit_protocol(study, "payment", currency="€").status_code == 200
    page = study.enrol(anonymous_client, **build_query(0))
    assert "promised their pay in €" in edit_protocol(study, "payment", currency="$").text
    assert edit_protocol(study, "payment", endowment=7, bonus="total").status_code == 200
    assert "Your bonus is €1.00" in submit_forms(anonymous_client, page)[0].text
    assert "promised their pay in €" in edit_protocol(study, "payment", currency="$").text
    assert "promised their pay in €" in edit_protocol(study, "texts", money="$amount kr").text
    assert edit_protocol(study, "texts", money="$amount $currency").status_code == 200

    set_marks(study, 1, is_test=True)
    assert edit_protocol(study, "payment", currency="kr").status_code == 200
    finish_study(study, anonymous_client, 1)
    set_marks(study, 1, is_test=False)
    assert "€1.00 + 7.00 kr is due" in get_text(owner.get(f"{study.url}/pay"))
    assert study.call_api("POST", "/bonuses").json()["numbers"] == [1, 2]


def test_bonus_files_follow_prolific_listings_and_line_limit(db, owner, anonymous_client):
    study = create_paid_study(owner)
    finish_study(study, anonymous_client, 0)
    withdrawn_url = finish_study(study, anonymous_client, 1, LISTING_IDS[1]).url
    anonymous_client.post(f"{withdrawn_url}/withdraw")
    original = read_rows(db, participants)[0]._asdict()
    del original["id"]
    copies = [
        original | dict.fromkeys(("token", "identity", "recruiter_id"), get_pid(index))
        for index in range(2, 202)
    ]
    with db.write() as connection:
        connection.execute(participants.insert(), copies)

    assert study.call_api("POST", "/bonuses").json()["numbers"] == [1, 2, 3]

    files = study.call_api("GET", "/bonuses").json()
    first, second = LISTING_IDS
    expected = [(first, 200), (first, 1), (second, 1)]
    assert [(file["listing_id"], file["people"]) for file in files] == expected
    lines = [line for number in (1, 2, 3) for line in download_bonus_lines(study, number)]
    assert lines == [f"{get_pid(index)},1.00" for index in (0, *range(2, 202), 1)]
    assert f"£1.00 to 1 participant STUDY_ID {second}" in get_text(owner.get(f"{study.url}/pay"))


@sqlite_only
def test_bonus_file_escapes_formulas_but_not_phone_numbers(owner, anonymous_client):
    study = create_paid_study(owner, recruitment={"way": "personal"})
    expected = {
        "+447700900123": "+447700900123",
        "@anna-k": "@anna-k",
        "Lee, Bo": '"Lee, Bo"',
        "=1+1": "'=1+1",
        "+SUM(A1)": "'+SUM(A1)",
    }
    for link in study.call_api("POST", "/links", json={"labels": list(expected)}).json().values():
        submit_forms(anonymous_client, anonymous_client.post(link))
    assert study.export_bonus_lines() == [f"{cell},1.00" for cell in expected.values()]


@sqlite_only
def test_restore_keeps_unfiled_bonus_and_its_personal_link(db, owner, anonymous_client, tmp_path):
    study = create_paid_study(owner, recruitment={"way": "personal"})
    with restore_afterwards(db, tmp_path):
        links = study.call_api("POST", "/links", json={"labels": ["ann"]}).json()
        url = submit_forms(anonymous_client, anonymous_client.post(links["ann"]))[0].url
    assert "Your bonus is £1.00" in anonymous_client.get(url).text
    assert study.call_api("POST", "/links", json={"labels": ["ann"]}).json() == links
    assert repository.get_due_total(db, study.load(db)) == (1, 100, "£1.00")


@sqlite_only
def test_restore_names_study_with_finishers_that_backup_lacks(
    db, owner, anonymous_client, tmp_path
):
    create_backup(db, tmp_path / "backup")
    study = create_paid_study(owner)
    with open_backup(tmp_path / "backup", tmp_path) as backup:
        assert list_lost_studies(backup, db) == []
        finish_study(study, anonymous_client, 0)
        assert list_lost_studies(backup, db) == ["Pilot"]
    assert list_lost_studies(db, db) == []


@sqlite_only
def test_only_owner_deletes_study(db, owner, outsider):
    study = create_paid_study(owner)
    owner.post(f"/sharing/studies/{study.id}", data={"email": "outsider@example.org"})
    page = outsider.get(study.url)
    assert page.status_code == 200
    assert "Delete this study" not in page.text
    assert outsider.post(f"{study.url}/delete").status_code == 403
    assert "Delete this study" in owner.get(study.url).text
    owner.post(f"{study.url}/delete")
    assert study.load(db) is None


def test_renamed_condition_keeps_steps_participants_and_balance(
    db, owner, anonymous_client, tmp_path
):
    warning = {"kind": "instructions", "text": "You can lose.", "conditions": ["warnd"]}
    study = create_paid_study(owner, ["consent", warning, "game"], conditions=["plain", "warnd"])
    for index in range(2):
        anonymous_client.post(f"{study.enrol(anonymous_client, **build_query(index)).url}/withdraw")
    pages = [study.enrol(anonymous_client, **build_query(index)) for index in (2, 3)]
    before = study.call_api("GET", "/monitor").json()["by_condition"]

    def rename(old_name, new_name):
        names = {"old_name": old_name, "new_name": new_name}
        return owner.post(f"{study.url}/conditions/rename", data=names)

    assert "has had, a condition named plain" in rename("warnd", "plain").text
    assert "no condition named other" in rename("other", "warned").text
    assert "start with a letter" in rename("warnd", "=1").text
    with restore_afterwards(db, tmp_path):
        assert "Saved." in rename("warnd", "warned").text
        by_condition = study.call_api("GET", "/monitor").json()["by_condition"]
        assert by_condition == {"plain": before["plain"], "warned": before["warnd"]}
        assert sorted(len(submit_forms(anonymous_client, page)[1]) for page in pages) == [3, 4]
    for index in (4, 5):
        finish_study(study, anonymous_client, index)

    rows = [row for row in study.download_table("participants") if row["status"] == "completed"]
    assert sorted(row["condition"] for row in rows) == ["plain", "plain", "warned", "warned"]
    assert {row["version"] for row in rows} == {"1"}
    assert set(study.call_api("GET", "/monitor").json()["by_condition"]) == {"plain", "warned"}
    assert study.load(db).protocol.steps[1].conditions == ("warned",)
