"""Later sessions: windows, identity, pay, erasure, exports and rehearsal."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.app.erasure_helpers import SONA, find_values, read_database_bytes
from tests.app.form_helpers import press_button
from tests.app.helpers import read_csv, read_rows, run_job
from tests.app.lifecycle_helpers import (
    LISTING_IDS,
    build_query,
    create_paid_study,
    download_bonus_lines,
    finish_study,
    get_pid,
    get_text,
    request_purge,
    restore_afterwards,
    set_marks,
    set_paid,
    set_state,
)
from tests.app.session_helpers import (
    FOLLOW_UP,
    RETEST,
    TWO_LISTINGS,
    advance_days,
    build_follow_up_query,
    create_two_session_study,
    find_return_link,
    start_follow_up,
)
from tests.app.study_helpers import (
    PROLIFIC,
    PROTOCOL_TYPE,
    SURVEY,
    run_participant,
    sqlite_only,
    submit_forms,
)

from playprint_app.erasure.compaction import compact_database
from playprint_app.play.tables import plays
from playprint_app.studies.payment.service import estimate_costs
from playprint_app.studies.recruitment import RECRUITERS
from playprint_app.studies.tables import entries, participants


def list_statuses(study):
    return [entry["status"] for entry in study.call_api("GET", "/sessions").json()]


def test_prolific_follow_up_has_own_code_and_bonus_file(db, owner, anonymous_client):
    client = anonymous_client
    study = create_two_session_study(owner, conditions=["a", "b"])
    consent = get_text(study.enrol(client, **build_query(0)))
    assert "Session 2 opens 7 days after you finish the first session" in consent
    assert "You get £2.00 for finishing that session" in consent
    for index in range(3):
        text = get_text(finish_study(study, client, index))
    assert "DONE1234" in text
    assert "Please start this session from Prolific" in text
    assert "not open yet" in get_text(start_follow_up(study, client, 0))

    advance_days(db, 7.5)
    set_state(study, "closed")
    unenrolled_text = get_text(start_follow_up(study, client, 9))
    assert "only for people who have finished" in unenrolled_text
    assert "return your submission" in unenrolled_text
    assert ",".join(map(get_pid, range(3))) in owner.get(f"{study.url}/sessions").text
    client.get(f"{study.link}/session/2", params=build_follow_up_query(0))
    assert list_statuses(study) == ["due"] * 3
    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(lambda _: start_follow_up(study, client, 0), range(4)))
    assert len({page.url for page in pages}) == 1
    assert "You get £2.00 for finishing." in get_text(pages[0])
    for page in pages[0], start_follow_up(study, client, 1):
        assert "SECOND99" in submit_forms(client, page)[0].text
    repeated = get_text(start_follow_up(study, client, 0))
    assert "already taken part" in repeated
    assert "SECOND99" in repeated

    assert study.call_api("POST", "/bonuses").json()["numbers"] == [1, 2]
    files = study.call_api("GET", "/bonuses").json()
    assert [(f["session"], f["listing_id"]) for f in files] == list(enumerate(LISTING_IDS, 1))
    assert download_bonus_lines(study, 2) == [f"{get_pid(index)},1.00" for index in range(2)]
    assert study.call_api("POST", "/bonuses").status_code == 422
    for number in (1, 2):
        set_paid(study, number)
    assert "has a later session left" in request_purge(study).text

    advance_days(db, 2)
    assert "time for this session has passed" in get_text(start_follow_up(study, client, 2))
    overview = study.call_api("GET", "/monitor").json()
    assert (overview["statuses"], overview["occupied_slots"]) == ({"completed": 3}, 3)
    assert (overview["reached"]["game"], overview["reached"]["retest"]) == (3, 2)
    people = study.download_table("participants")
    assert [row["retest_finished"] for row in people] == ["1", "1", ""]
    sessions = [row for row in study.download_table("sessions") if row["session"] == "2"]
    assert [row["status"] for row in sessions] == ["completed", "completed", "missed"]
    assert float(sessions[0]["days"]) == pytest.approx(7.5, abs=0.02)
    retests = [
        (row["participant"], row["condition"]) for row in study.download_table("moves-retest")
    ]
    assert retests == [(row["participant"], row["condition"]) for row in people[:2]]
    for path in ("monitor", "pay", "data", "protocol", f"participants/{people[0]['participant']}"):
        assert owner.get(f"{study.url}/{path}").status_code == 200

    assert request_purge(study).status_code == 200
    assert {(row.recruiter_id, row.parameters) for row in read_rows(db, participants)} == {
        (None, None)
    }


@sqlite_only
def test_return_link_skips_missed_session_and_pays_only_games(db, owner, anonymous_client):
    client = anonymous_client
    third = FOLLOW_UP | {"name": "month", "opens_after_days": 30, "fee": 0.5}
    study = create_two_session_study(owner, {}, [RETEST, third, SURVEY])
    assert estimate_costs(db, study.load(db))[:4] == (400, 200, 200, 200)
    link = find_return_link(run_participant(study, client))
    assert "not open yet" in get_text(client.post(link))
    assert list_statuses(study) == ["waiting", "waiting"]

    advance_days(db, 8)
    assert "Session 2 of 3" in get_text(client.get(link))
    second = client.post(link)
    advance_days(db, 0.5)
    set_state(study, "closed")
    assert "You were away" in get_text(client.get(link))
    assert "Welcome back" in get_text(client.post(second.url))

    advance_days(db, 22)
    assert "time for this session has passed" in get_text(client.post(second.url))
    (roster,) = read_csv(owner.get(f"{study.url}/sessions.csv").content)[1:]
    assert (roster["status"], roster["return_link"]) == ("due", link)
    set_state(study, "closed", stop_active=True)
    assert "This study has ended" in get_text(client.post(link))
    set_state(study, "paused")
    page = client.post(link)
    assert "bonus" not in get_text(page)
    assert "bonus" not in get_text(submit_forms(client, page)[0])
    assert list_statuses(study) == ["expired", "completed"]
    assert [row.bonus_cents for row in read_rows(db, participants)] == [100, None, 0]


@sqlite_only
def test_guessable_id_needs_ticket_or_return_link(db, owner, anonymous_client):
    client, exit = anonymous_client, {"url": "https://sona.example.org/two?survey_code=XXXX"}
    study = create_two_session_study(owner, SONA | {"later_exits": [{"completed": exit}]})

    def post_start(path, code, **form):
        return client.post(study.link + path, params={"survey_code": code}, data=form)

    links = [find_return_link(submit_forms(client, post_start("", c, ticket=c))[0]) for c in "12"]
    advance_days(db, 7)
    for form in ({"ticket": "guess"}, {"return_link": "https://example.org/part/unknown/next"}):
        assert "could not find your first" in post_start("/session/2", "1", **form).text
    assert "Welcome back" in post_start("/session/2", "1", ticket="1").text
    page = post_start("/session/2", "77", ticket="phone", return_link=links[1])
    assert post_start("/session/2", "77", ticket="phone").url == page.url
    assert "two?survey_code=77" in submit_forms(client, page)[0].text
    assert list_statuses(study) == ["active", "completed"]


@sqlite_only
@pytest.mark.parametrize("channel", ["prolific", "connect"])
def test_id_alone_reads_and_erases_no_other_session(db, owner, anonymous_client, tmp_path, channel):
    client, names = anonymous_client, RECRUITERS[channel].parameters
    exit = {
        "url": "https://example.org/?a={game_gain_curvature_mean}&b={retest_gain_curvature_mean}"
    }
    recruitment = PROLIFIC | {"way": channel, "later_exits": [{"completed": exit}] * 2}
    third = FOLLOW_UP | {"name": "third", "opens_after_days": 8}
    study = create_two_session_study(owner, recruitment, [RETEST, third, SURVEY])

    def start_session(path, secret, **form):
        query = dict(zip(names, (get_pid(0), secret * 24, secret * 24), strict=True))
        return client.post(study.link + path, params=query, data=form)

    first = submit_forms(client, start_session("", "a"))[0]
    return_link = re.search(r'data-return-link="([^"]+)"', first.text)[1]
    advance_days(db, 8)
    second = submit_forms(client, start_session("/session/2", "b"))[0]
    assert re.search(r"\?a=&amp;b=\d", second.text)
    assert "data-return-link" not in second.text
    assert client.post(f"{second.url}/next").url == second.url

    third_page = start_session("/session/3", "c", return_link=return_link)
    assert client.get(f"{second.url}/next").url == second.url
    assert "/part/" not in str(start_session("/session/3", "d", return_link=str(second.url)).url)
    assert re.search(r"\?a=\d", submit_forms(client, third_page)[0].text)

    assert "only this session" in client.get(f"{second.url}/withdraw").text
    with restore_afterwards(db, tmp_path):
        for _ in range(2):
            assert "only this session" in client.post(f"{second.url}/withdraw").text
    statuses = ["completed", "withdrawn", "completed"]
    assert [row["status"] for row in study.download_table("sessions")] == statuses
    (person,) = study.download_table("participants")
    assert (person["game_finished"], person["retest_finished"]) == ("1", "")
    assert owner.get(f"{study.url}/monitor").status_code == 200
    assert "erased nothing else" in owner.get(f"{study.url}/participants/1").text

    assert "only this session" not in client.post(f"{third_page.url}/withdraw").text
    assert (read_rows(db, plays), read_rows(db, entries)) == ([], [])


@sqlite_only
def test_rule_on_earlier_answer_requires_return_link(db, owner, anonymous_client):
    client, rule = anonymous_client, {"question": "remark", "value": "yes"}
    steps = "consent", SURVEY, FOLLOW_UP, RETEST | {"display_rules": [rule]}
    study = create_paid_study(owner, steps, TWO_LISTINGS)
    return_link = find_return_link(finish_study(study, client, 0))
    advance_days(db, 7)
    assert start_follow_up(study, client, 0).status_code == 422
    assert "start this session from Prolific" in client.post(return_link).text
    assert list_statuses(study) == ["due"]
    assert "Welcome back" in start_follow_up(study, client, 0, return_link=return_link).text


@sqlite_only
def test_session_needs_exit_which_recruit_form_keeps(db, owner, anonymous_client):
    study = create_two_session_study(owner, PROLIFIC)
    assert "Nobody can start session 2" in owner.get(study.url).text
    finish_study(study, anonymous_client, 0)
    advance_days(db, 7)
    assert "not taking participants" in start_follow_up(study, anonymous_client, 0).text
    page = owner.get(f"{study.url}/sessions")
    assert press_button(owner, page, "Save", **{"full.url": "https://a.org/{x}"}).status_code == 422
    assert "Saved." in press_button(owner, page, "Save", **{"completed.code": "LATE"}).text
    assert "Saved." in press_button(owner, owner.get(f"{study.url}/recruit"), "Save", cap="9").text
    page = start_follow_up(study, anonymous_client, 0)
    assert "cc=LATE" in submit_forms(anonymous_client, page)[0].text
    preview = anonymous_client.post(f"{study.link}/session/2", params={"PROLIFIC_PID": "me"})
    assert "Nothing here counts as data" in preview.text
    assert "cc=LATE" in submit_forms(anonymous_client, preview)[0].text
    assert "LATE" not in owner.get(f"{owner.post(f'{study.url}/clone').url}/sessions").text


def test_withdrawal_and_test_mark_cover_all_sessions_after_restore(
    db, owner, anonymous_client, tmp_path
):
    client = anonymous_client
    study = create_two_session_study(owner, later_steps=[RETEST, SURVEY])
    first_pages = [finish_study(study, client, index) for index in range(3)]
    advance_days(db, 7)
    start_follow_up(study, client, 0, return_link=str(first_pages[0].url))
    with restore_afterwards(db, tmp_path):
        pages = [
            submit_forms(
                client, start_follow_up(study, client, i), **{"answer.remark": f"secret{i}"}
            )[0]
            for i in range(3)
        ]
        assert "SECOND99" in client.post(f"{pages[0].url}/withdraw").text
        set_marks(study, 2, is_test=True)
    rows = read_rows(db, participants)
    assert [row.status for row in rows if 1 in (row.id, row.first_session_id)] == ["withdrawn"] * 2
    assert (
        len(read_rows(db, plays)),
        len({row.participant_id for row in read_rows(db, entries)}),
    ) == (4, 4)
    assert compact_database(db)
    assert find_values(read_database_bytes(db), ["secret0"]) == []
    assert study.call_api("GET", "/monitor").json()["by_condition"][""]["withdrawn"] == 1
    assert study.export_bonus_lines() == [f"{get_pid(index)},1.00" for index in (0, 2)]
    assert "You have withdrawn" in start_follow_up(study, client, 0).text


@sqlite_only
def test_bots_previews_and_ethics_pack_cover_all_sessions(db, owner):
    study = create_two_session_study(owner)
    run_job(db, study.call_api("POST", "/bots", json={"count": 2}).json()["id"])
    rows = study.download_table("sessions", simulated=True)
    assert [(row["session"], row["status"]) for row in rows] == [
        ("1", "completed"),
        ("2", "completed"),
    ] * 2
    owner.post(f"{study.url}/bots/delete")
    assert read_rows(db, participants) == []
    page = submit_forms(owner, owner.post(f"{study.url}/preview"))[0]
    assert "Welcome back" in owner.post(find_return_link(page)).text
    pack = get_text(owner.get(f"{study.url}/protocol/ethics"))
    for text in ("Opens 7 days after each person", "Welcome back", "On returning early"):
        assert text in pack


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([FOLLOW_UP, SURVEY], "must follow a step of the first session"),
        ([SURVEY, FOLLOW_UP | {"shuffled": True}], "cannot be shuffled"),
        (
            [SURVEY, FOLLOW_UP, FOLLOW_UP | {"name": "b", "opens_after_days": 1}],
            "would open before",
        ),
    ],
)
def test_invalid_sessions_are_rejected(steps, message):
    with pytest.raises(ValueError, match=message):
        PROTOCOL_TYPE(steps=steps)


@sqlite_only
def test_first_ending_neither_redirects_nor_shows_estimates(db, owner, anonymous_client):
    exit = {"url": "https://example.org/done", "redirect": True}
    recruitment = {"completed": exit, "later_exits": [{"completed": exit}]}
    study = create_two_session_study(owner, recruitment, feedback="end")
    first = run_participant(study, anonymous_client)
    advance_days(db, 7)
    last = submit_forms(anonymous_client, anonymous_client.post(find_return_link(first)))[0]
    assert first.text.index("return-link") < first.text.index(exit["url"])
    for text in ("data-redirects", "rough estimates"):
        assert (text in first.text, text in last.text) == (False, True)
