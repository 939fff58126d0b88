"""Regression tests for failures reported on other study platforms."""

import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pandas as pd
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from tests.app.helpers import read_rows
from tests.app.study_helpers import (
    PID,
    PROLIFIC,
    SURVEY,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
    submit_forms,
)

from playprint_app.composition import create_app
from playprint_app.db.database import Database
from playprint_app.exports.study_export import StudyExport
from playprint_app.play.tables import moves, plays
from playprint_app.studies.participation.bots import run_bot
from playprint_app.studies.tables import entries, participants, step_plays

FULL_PROTOCOL_STEPS = ["consent", "instructions", "practice", "check", "game", SURVEY, "debrief"]


def read_stored_rows(db):
    return [read_rows(db, table) for table in (participants, entries, moves)]


def test_completion_code_is_shown_only_after_commit(db, owner, anonymous_client):
    study = StudyClient(owner, FULL_PROTOCOL_STEPS, recruitment=PROLIFIC)
    page = study.enrol(anonymous_client, PROLIFIC_PID=PID)
    while "About this study" not in page.text:
        assert "DONE1234" not in page.text
        url, form = fill_next_form(page)
        page = anonymous_client.post(url, data=form)

    def fail_commit(connection):
        connection.connection.rollback()
        raise sa.exc.OperationalError("COMMIT", {}, OSError("the disk is full"))

    url, form = fill_next_form(page)
    sa.event.listen(db.engine, "commit", fail_commit)
    rejected = anonymous_client.post(url, data=form)
    sa.event.remove(db.engine, "commit", fail_commit)
    assert rejected.status_code == 503
    assert "DONE1234" not in rejected.text + page.text + anonymous_client.get(page.url).text
    assert "complete?cc=DONE1234" in anonymous_client.post(url, data=form).text


def test_dropped_requests_and_restarts_leave_no_missing_data(app, db, owner, anonymous_client):
    study = StudyClient(owner, ["consent", "game", SURVEY])
    page = study.enrol(anonymous_client)
    while form := fill_next_form(page):
        url, fields = form
        before = read_stored_rows(db)
        # Simulate that this request is dropped while later requests arrive.
        anonymous_client.post(url, data=fields | {"sequence": int(fields["sequence"]) + 1})
        for position in range(read_rows(db, participants)[0].position + 1, 3):
            anonymous_client.post(f"{page.url}/{position}", data=fields | {"sequence": 1})
        if url.endswith("/move"):
            anonymous_client.post(url.removesuffix("/move"), data={"sequence": 1})
        assert read_stored_rows(db) == before
        restarted = Database(db.url)
        with TestClient(create_app(app.state.settings, restarted)) as client:
            client.post(url, data=fields)  # the response is lost
        restarted.close()
        page = anonymous_client.post(url, data=fields)
    assert [row["sequence"] for row in study.download_table("moves")] == ["1", "2", "3", "4"]
    assert len(study.download_table("answers")) == 6
    assert study.download_table("participants")[0]["status"] == "completed"


def test_concurrent_duplicate_requests_store_one_participant(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    with ThreadPoolExecutor(10) as pool:
        starts = list(
            pool.map(lambda _: anonymous_client.post(study.link, data={"ticket": "t"}), range(10))
        )
        url = fill_next_form(starts[0])[0]
        anonymous_client.post(url, data={"sequence": 1, "action": "up"})
        coin_move = {"data": {"sequence": 2, "action": "right"}, "headers": {"X-Fragment": "1"}}
        responses = list(
            pool.map(lambda _: anonymous_client.post(url, **coin_move).text, range(10))
        )
    assert len(set(responses)) == 1
    assert "The coin gave you" in responses[0]
    assert (len(read_rows(db, participants)), len(read_rows(db, moves))) == (1, 2)


@sqlite_only
def test_reload_does_not_repeat_completion(db, owner, anonymous_client):
    study = StudyClient(owner, ["game", "debrief"], recruitment=PROLIFIC)
    page, _ = submit_forms(
        anonymous_client, study.enrol(anonymous_client, PROLIFIC_PID=PID), until="About this study"
    )
    url, form = fill_next_form(page)
    with ThreadPoolExecutor(4) as pool:
        pages = {
            response.text
            for response in pool.map(lambda _: anonymous_client.post(url, data=form), range(4))
        }
    assert pages == {anonymous_client.post(url, data=form).text}
    assert "already taken part" in study.enrol(anonymous_client, PROLIFIC_PID=PID).text
    assert study.export_bonus_lines() == [
        f"{PID},{read_rows(db, participants)[0].bonus_cents / 100:.2f}"
    ]


@sqlite_only
def test_reopening_link_resumes_study(owner, anonymous_client):
    study = StudyClient(owner, FULL_PROTOCOL_STEPS, recruitment=PROLIFIC)
    query = {"PROLIFIC_PID": PID, "SESSION_ID": "s1"}
    page = study.enrol(anonymous_client, **query)
    while form := fill_next_form(page):
        assert anonymous_client.get(page.url).text == page.text
        assert anonymous_client.get(study.link, params=query).text == page.text
        page = anonymous_client.post(form[0], data=form[1])
    assert "Your bonus is" in page.text
    assert anonymous_client.get(page.url).text == page.text


def test_resubmitting_earlier_forms_changes_nothing(db, owner, anonymous_client):
    page, posted = StudyClient(owner, FULL_PROTOCOL_STEPS).enrol(anonymous_client), []
    for until in ("A quick check", "Board 2 of 2", None):
        page, new_forms = submit_forms(anonymous_client, page, until)
        posted += new_forms
        before = read_stored_rows(db)
        for url, form in posted:
            changed = form | {"agrees": "no", "action": "stay", "answer.age": 99}
            assert anonymous_client.post(url, data=changed).text == page.text
        assert read_stored_rows(db) == before


@sqlite_only
def test_two_tabs_keep_separate_participants(owner, anonymous_client):
    study = StudyClient(owner, ["game", SURVEY])
    tabs = {30: study.enrol(anonymous_client), 40: study.enrol(anonymous_client)}
    while fill_next_form(tabs[30]):
        for age, page in tabs.items():
            url, form = fill_next_form(page, **{"answer.age": age})
            tabs[age] = anonymous_client.post(
                url, data=form | ({"action": "stay"} if age == 40 else {})
            )
    assert [row["age"] for row in study.download_table("participants")] == ["30", "40"]
    stays = Counter(
        row["participant"] for row in study.download_table("moves") if row["action"] == "stay"
    )
    assert stays == {"2": 4}


@sqlite_only
def test_participation_uses_no_cookies(owner, anonymous_client):
    responses = []
    anonymous_client.event_hooks["response"].append(responses.append)
    assert "Your answers are saved" in run_participant(StudyClient(owner), anonymous_client).text
    assert len(responses) > 20
    assert not any("set-cookie" in r.headers or "cookie" in r.request.headers for r in responses)


@sqlite_only
def test_link_previews_do_not_enrol(db, owner, anonymous_client):
    study = StudyClient(owner, ["debrief"], recruitment={"cap": 1})
    personal = study.call_api("POST", "/links", json={"labels": ["ann"]}).json()["ann"]
    for method in ("GET", "HEAD") * 25:
        assert {
            anonymous_client.request(method, url).status_code for url in (study.link, personal)
        } == {200}
    assert read_rows(db, participants) == []
    assert "About this study" in anonymous_client.post(personal).text


def test_large_export_is_complete_and_streamed(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    run_participant(study, anonymous_client)
    with db.write() as connection:
        connection.execute(moves.update().values(summary="{}", estimates="1"))
        for doubling in range(16):  # to 64 moves a play, and then to 4,096 participants
            participant_count = 2 ** max(0, doubling - 4)
            key_offsets = {
                "id": participant_count,
                "participant_id": participant_count,
                "play_id": participant_count,
            }
            key_offsets |= {"token": f" {doubling}", "identity": f" {doubling}"}
            offsets = key_offsets if doubling >= 4 else {"sequence": 4 * 2**doubling}
            for table in (participants, plays, step_plays, moves)[0 if doubling >= 4 else 3 :]:
                copies = sa.select(
                    *(c + offsets[c.name] if c.name in offsets else c for c in table.c)
                )
                connection.execute(table.insert().from_select(list(table.c), copies))
    table = StudyExport(db, study.load(db), "participant").build_tables()["moves"]
    tracemalloc.start()
    lines = sum(chunk.count("\n") for chunk in table.stream_csv())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines == 1 + 2**18
    assert peak < 5_000_000
    first = next(islice(table.stream_csv(), 1, None)).splitlines()[:128]
    assert [int(line.split(",")[6]) for line in first] == [*range(1, 65)] * 2


def test_csv_preserves_unicode_and_has_bom(owner, anonymous_client, tmp_path):
    study, remark = StudyClient(owner, [SURVEY]), '风险很大 🎲\n"second", line; é'
    submit_forms(
        anonymous_client,
        study.enrol(anonymous_client),
        **{"answer.remark": remark.replace("\n", "\r\n")},
    )
    content = owner.get(f"{study.url}/tables/answers.csv").content
    assert content.startswith(b"\xef\xbb\xbfparticipant,")  # Excel needs the UTF-8 BOM
    (tmp_path / "answers.csv").write_bytes(content)
    assert pd.read_csv(tmp_path / "answers.csv").answer.iloc[-1] == remark


@pytest.fixture
def set_time_zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        monkeypatch.setenv("PGTZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


def test_exported_times_are_independent_of_time_zone(db, owner, anonymous_client, set_time_zone):
    set_time_zone("JST-9")
    study = StudyClient(owner, ["consent", "game"])
    run_participant(study, anonymous_client)
    exports = []
    for zone in ("JST-9", "PST8"):
        set_time_zone(zone)
        db.engine.dispose()
        exports.append(
            [study.download_table(name) for name in ("participants", "moves", "answers")]
        )
    assert exports[0] == exports[1]
    (participant,), (move, *_), (answer,) = exports[0]
    for timestamp in (
        participant["started"],
        participant["consent_time"],
        move["time"],
        answer["time"],
    ):
        assert abs(pd.Timestamp(timestamp).timestamp() - time.time()) < 600


def test_previews_and_bots_do_not_affect_condition_balance(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], recruitment={"cap": 4}, conditions=["a", "b"])
    for number in range(3):
        submit_forms(owner, owner.post(f"{study.url}/preview", data={"condition": "a"}))
        run_bot(db, study.load(db), f"bot {number}")
    assert study.download_table("participants") == study.download_table("moves") == []
    assert "Nobody has started" in owner.get(f"{study.url}/monitor").text
    assert owner.post(f"{study.url}/bonuses").status_code == 422
    for _ in range(4):
        study.enrol(anonymous_client)
    assert Counter(row["condition"] for row in study.download_table("participants")) == {
        "a": 2,
        "b": 2,
    }


@sqlite_only
def test_reused_assignment_id_does_not_affect_bonus(owner, anonymous_client):
    recruitment = {"way": "connect", "completed": {"code": "C"}}
    study = StudyClient(
        owner, ["consent", "game"], recruitment=recruitment, payment={"endowment": 1}
    )
    submit_forms(
        anonymous_client,
        study.enrol(anonymous_client, participantId="quitter", assignmentId="A1"),
        "Board 2",
    )
    run_participant(study, anonymous_client, participantId="finisher", assignmentId="A1")
    assert [line.split(",")[0] for line in study.export_bonus_lines()] == ["finisher"]
