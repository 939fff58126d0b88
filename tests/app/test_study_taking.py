import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from tests.app.helpers import read_rows
from tests.app.study_helpers import (
    PID,
    SURVEY,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
    submit_forms,
)

from playprint_app.composition import collect_withdrawal_handlers
from playprint_app.db.database import get_utc_now
from playprint_app.play.tables import moves, plays
from playprint_app.studies.erasure import ERASED_COLUMNS, withdraw_participant
from playprint_app.studies.tables import entries, participants

EXITS = {
    name: {"code": name.upper()} for name in ("completed", "no_consent", "failed_check", "full")
}
PROLIFIC = {"way": "prolific", **EXITS}


def format_prolific_id(number):
    return f"{number:024x}"


def find_exit_url(page):
    match = re.search(r'href="(https://[^"]+)"', page.text)
    return match and match[1].replace("&amp;", "&")


def backdate_activity(db):
    earlier = get_utc_now() - timedelta(hours=1)
    with db.write() as connection:
        connection.execute(participants.update().values(seen_at=earlier))
        connection.execute(moves.update().values(created_at=earlier))


def fill_wrong_answers(page):
    url, form = fill_next_form(page)
    return url, form | {"answer.bonus": int(form["answer.bonus"]) % 3 + 1}


def test_each_outcome_has_separate_exit_url(owner, anonymous_client):
    study = StudyClient(
        owner,
        ["consent", {"kind": "check", "tries": 2}],
        recruitment=PROLIFIC | {"cap": 1, "enforce_cap": True},
    )
    declined = submit_forms(
        anonymous_client,
        study.enrol(anonymous_client, PROLIFIC_PID=format_prolific_id(1)),
        agrees="no",
    )[0]
    failed = submit_forms(
        anonymous_client,
        study.enrol(anonymous_client, PROLIFIC_PID=format_prolific_id(2)),
        "A quick check",
    )[0]
    for expected in ("Tries left: 1", "you cannot go on"):
        url, form = fill_wrong_answers(failed)
        failed = anonymous_client.post(url, data=form)
        assert expected in failed.text
    completed = run_participant(study, anonymous_client, PROLIFIC_PID=format_prolific_id(3))
    full = anonymous_client.get(study.link, params={"PROLIFIC_PID": format_prolific_id(4)})
    assert [find_exit_url(page) for page in (completed, declined, failed, full)] == [
        f"https://app.prolific.com/submissions/complete?cc={name.upper()}" for name in EXITS
    ]
    assert [
        (p["status"], p["check_tries"], bool(p["consent_time"]))
        for p in study.download_table("participants")
    ] == [
        ("no_consent", "", False),
        ("failed_check", "2", True),
        ("completed", "1", True),
    ]


@sqlite_only
def test_recruiter_parameters_are_substituted_in_exit_url(owner, anonymous_client):
    credit = "https://lab.sona-systems.com/webstudy_credit.aspx?experiment_id=7&survey_code="
    sona = StudyClient(
        owner, ["debrief"], recruitment={"way": "sona", "completed": {"url": f"{credit}XXXX"}}
    )
    assert find_exit_url(sona.enrol(anonymous_client, survey_code="40")) is None
    assert find_exit_url(run_participant(sona, anonymous_client, survey_code="41")) == f"{credit}41"

    exit_settings = {"url": "https://example.org/?r={rid}&w={wave}"}
    other = StudyClient(
        owner,
        ["debrief"],
        recruitment={"way": "other", "parameters": ["rid", "wave"], "completed": exit_settings},
    )
    page = run_participant(other, anonymous_client, rid="a&b=<c>", wave="2", unasked="x")
    assert find_exit_url(page) == "https://example.org/?r=a%26b%3D%3Cc%3E&w=2"
    assert other.download_table("participants", ids="true")[0]["recruiter_parameters"] == "wave=2"


@sqlite_only
def test_study_requires_completion_code_and_https_exit_url(owner):
    study = StudyClient(owner, recruitment={"way": "prolific"}, state="draft")
    assert "completion code" in owner.post(f"{study.url}/state", data={"state": "open"}).text
    script = {"recruitment": {"completed": {"url": "javascript:alert(1)"}}}
    assert "starting with https://" in study.call_api("PATCH", json=script).text


@sqlite_only
def test_prolific_placeholder_repeated_and_preview_ids_are_handled(db, owner, anonymous_client):
    study = StudyClient(owner, ["debrief"], recruitment=PROLIFIC)
    for query in ({}, {"PROLIFIC_PID": ""}, {"PROLIFIC_PID": "{{%PROLIFIC_PID%}}"}):
        assert "link is incomplete" in study.enrol(anonymous_client, **query).text
    preview = study.enrol(anonymous_client, PROLIFIC_PID="preview-1")
    skipped = anonymous_client.post(f"{preview.url}/0", data={"sequence": 0, "skip": "true"})
    assert "COMPLETED" not in skipped.text
    assert "Nothing here counts" in submit_forms(anonymous_client, preview)[0].text
    run_participant(study, anonymous_client, PROLIFIC_PID=["{{%PROLIFIC_PID%}}", PID])
    assert [
        participant["recruiter_id"]
        for participant in study.download_table("participants", ids="true")
    ] == [PID]


@sqlite_only
def test_recruiter_id_alone_does_not_reveal_participant_token(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], recruitment=PROLIFIC, feedback="end")
    query = {"PROLIFIC_PID": PID, "SESSION_ID": "secret"}
    page = study.enrol(anonymous_client, **query)
    guess = study.enrol(anonymous_client, PROLIFIC_PID=PID, SESSION_ID="guess")
    submit_forms(anonymous_client, page)
    repeated = study.enrol(anonymous_client, **query)
    assert (find_exit_url(guess), "COMPLETED" in repeated.text) == (None, True)
    (participant,) = read_rows(db, participants)
    assert ("already started" in guess.text, "already taken part" in repeated.text) == (True, True)
    for response in (guess, repeated):
        assert participant.token not in response.text + str(response.url)


@pytest.mark.parametrize(
    ("recruitment", "query"),
    [
        ({"way": "sona"}, "survey_code=41"),
        ({"way": "other", "parameters": ["id", "wave"]}, "id=41&wave=1"),
        ({"way": "prolific"}, f"PROLIFIC_PID={PID}&STUDY_ID=everyones"),
    ],
)
@sqlite_only
def test_guessable_link_resumes_only_with_ticket(db, owner, anonymous_client, recruitment, query):
    credit = {"completed": {"url": "https://example.org/credit"}, "cap": 1}
    link = f"{StudyClient(owner, ['game'], recruitment=recruitment | credit).link}?{query}"

    def request_without_ticket():
        posted = (anonymous_client.post(link, data=form) for form in ({}, {"ticket": "other"}))
        return "".join(
            response.text + str(response.url) for response in (anonymous_client.get(link), *posted)
        )

    page = anonymous_client.post(link, data={"ticket": "mine"})
    assert read_rows(db, participants)[0].token not in request_without_ticket()
    assert 'name="ticket"' in anonymous_client.get(link).text
    assert anonymous_client.post(link, data={"ticket": "mine"}).url == page.url
    submit_forms(anonymous_client, page)
    assert "example.org/credit" not in request_without_ticket()
    assert "example.org/credit" in anonymous_client.post(link, data={"ticket": "mine"}).text


def test_personal_link_enrols_once_and_public_link_is_disabled(db, owner, anonymous_client):
    study = StudyClient(owner, ["debrief"], recruitment={"way": "personal"})
    owner.post(f"{study.url}/links", data={"labels": "ann\r\n\r\nann\r\n", "count": 1})
    lines = owner.get(f"{study.url}/links.csv").text.splitlines()[1:]
    links = dict(line.split(",") for line in lines)
    assert list(links) == ["ann", "link1"]
    done = submit_forms(anonymous_client, anonymous_client.post(links["ann"]))[0]
    assert (
        anonymous_client.post(links["ann"]).text
        == anonymous_client.get(links["ann"]).text
        == done.text
    )
    assert "link is incomplete" in study.enrol(anonymous_client).text
    assert [participant.recruiter_id for participant in read_rows(db, participants)] == ["ann"]


def test_concurrent_enrolment_respects_cap_and_balance(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], recruitment={"cap": 6}, conditions=["a", "b"])
    with ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda _: study.enrol(anonymous_client).text, range(16)))
    assert sum("study is full" in page for page in pages) == 10
    assert sorted(participant.condition for participant in read_rows(db, participants)) == [
        *"aaabbb"
    ]


def test_inactive_participant_expires_unless_recently_moved(app, db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], recruitment={"cap": 1})
    first = study.enrol(anonymous_client)
    backdate_activity(db)
    url, form = fill_next_form(first)
    first = anonymous_client.post(url, data=form)
    assert "study is full" in study.enrol(anonymous_client).text

    backdate_activity(db)
    app.state.session_cache.invalidate()
    assert study.download_table("participants")[0]["status"] == "expired"
    assert "The game" in study.enrol(anonymous_client).text
    url, form = fill_next_form(first)
    assert "You were away" in anonymous_client.post(url, data=form).text
    assert "study is full" in anonymous_client.post(first.url).text

    backdate_activity(db)
    assert anonymous_client.post(first.url).text == first.text
    assert [participant["status"] for participant in study.download_table("participants")] == [
        "active",
        "expired",
    ]


def test_paused_study_allows_finishing_and_stopped_study_does_not(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], state="draft")
    assert "not taking participants" in study.enrol(anonymous_client).text
    owner.post(f"{study.url}/state", data={"state": "open"})
    first, second = (
        submit_forms(anonymous_client, study.enrol(anonymous_client), "Board 2")[0]
        for _ in range(2)
    )
    owner.post(f"{study.url}/state", data={"state": "paused"})
    assert "not taking participants" in study.enrol(anonymous_client).text
    assert "Your answers are saved" in submit_forms(anonymous_client, first)[0].text
    url, form = fill_next_form(second)
    second = anonymous_client.post(url, data=form)
    study.call_api("PATCH", json={"state": "closed", "stop_active": True})
    assert "has ended" in submit_forms(anonymous_client, second)[0].text
    assert "has ended" in study.enrol(anonymous_client).text
    assert len(read_rows(db, moves)) == 4 + 3


@pytest.mark.parametrize(
    ("feedback", "during", "after"),
    [("never", False, False), ("end", False, True), ("live", True, True)],
)
@sqlite_only
def test_estimates_are_always_exported_and_shown_per_feedback_setting(
    db, owner, anonymous_client, feedback, during, after
):
    study = StudyClient(owner, ["game"], feedback=feedback)
    page = study.enrol(anonymous_client)
    url, form = fill_next_form(page)
    response = anonymous_client.post(url, data=form, headers={"X-Fragment": "true"})
    last = submit_forms(anonymous_client, anonymous_client.get(page.url))[0]
    assert ["Loss aversion" in p.text for p in (page, response, last)] == [during, during, after]
    assert ("none is a diagnosis" in last.text) == after
    assert all(row["loss_aversion_mean"] for row in study.download_table("moves"))
    for secret in (read_rows(db, participants)[0].seed, read_rows(db, plays)[0].seed, "https://"):
        assert secret not in page.text + response.text + last.text


@sqlite_only
def test_practice_allows_only_guided_move_and_stores_no_moves(db, owner, anonymous_client):
    page = StudyClient(owner, ["practice", "game"]).enrol(anonymous_client)
    url, form = fill_next_form(page)
    assert anonymous_client.post(url, data=form | {"action": "stay"}).status_code == 422
    response = anonymous_client.post(url, data=form, headers={"X-Fragment": "true"})
    assert "You got +3. Now press Stay" in response.text
    submit_forms(anonymous_client, anonymous_client.get(page.url), "The game")
    assert read_rows(db, moves) == []


def test_questionnaire_reports_errors_and_scores_reversed_items(owner, anonymous_client):
    study = StudyClient(owner, [SURVEY])
    url, form = fill_next_form(study.enrol(anonymous_client), **{"answer.remark": "kept <b>"})
    for name, value, expected_error in (
        ("age", "17", "from 18 to 120"),
        ("age", "nan", "give a number."),
        ("age", "1e999", "from 18 to 120"),
        ("hand", "3", "answer this question"),
        ("worry_2", "", "answer this question"),
        ("remark", "x" * 5001, "at most 5000"),
    ):
        response = anonymous_client.post(url, data=form | {f"answer.{name}": value})
        assert (response.status_code, response.text.count("data-fault")) == (422, 1)
        assert expected_error in response.text
        assert "kept &lt;b&gt;" in response.text or name == "remark"
    assert "(R)" not in response.text
    anonymous_client.post(url, data=form | {"response_ms": 4200, "lost_focus": "true"})
    assert [(a["item"], a["answer"], a["score"]) for a in study.download_table("answers")] == [
        ("worry_1", "Yes", "3"),
        ("worry_2", "No", "3"),
        ("hand", "Right", ""),
        ("age", "30", "30"),
        ("remark", "kept <b>", ""),
    ]
    assert {(a["response_ms"], a["lost_focus"]) for a in study.download_table("answers")} == {
        ("4200", "1")
    }
    (participant,) = study.download_table("participants")
    assert (participant["worry"], participant["hand"], participant["age"]) == ("6", "Right", "30")


@sqlite_only
def test_step_text_renders_markdown_without_html_or_images(owner, anonymous_client):
    text = "**Hi** <script>x</script> ![](https://example.org/i.png) [a](javascript:x) $5"
    page = StudyClient(owner, [{"kind": "instructions", "text": text}]).enrol(anonymous_client)
    assert "<strong>Hi</strong> &lt;script&gt;" in page.text
    assert not re.search(r'<img|href="javascript', page.text)
    assert "$5" in page.text


def test_withdrawal_keeps_only_count_and_payment_data(db, owner, anonymous_client):
    study = StudyClient(
        owner, ["consent", SURVEY, "game"], recruitment=PROLIFIC, payment={"endowment": 2}
    )
    completed_page = run_participant(study, anonymous_client, PROLIFIC_PID=format_prolific_id(1))
    incomplete_page = submit_forms(
        anonymous_client,
        study.enrol(anonymous_client, PROLIFIC_PID=format_prolific_id(2)),
        "Board 2",
    )[0]
    for page in (completed_page, incomplete_page):
        assert "erases" in anonymous_client.get(f"{page.url}/withdraw").text
        assert "You have withdrawn" in anonymous_client.post(f"{page.url}/withdraw").text
    assert "You have withdrawn" in submit_forms(anonymous_client, incomplete_page)[0].text
    assert read_rows(db, entries) == read_rows(db, moves) == read_rows(db, plays) == []
    kept = read_rows(db, participants)
    assert {getattr(participant, column) for participant in kept for column in ERASED_COLUMNS} == {
        None
    }
    assert [participant.recruiter_id for participant in kept] == [format_prolific_id(1), None]
    assert kept[1].ticket is None
    assert [line[:24] for line in study.export_bonus_lines()] == [format_prolific_id(1)]
    assert (
        "already taken part"
        in study.enrol(anonymous_client, PROLIFIC_PID=format_prolific_id(2)).text
    )
    assert study.call_api("GET", "/monitor").json()["statuses"] == {"withdrawn": 2}
    assert {k for k, v in study.download_table("participants")[1].items() if v} == {
        "participant",
        "status",
        "version",
    }
    for page in ("monitor", "participants/1", "projector", "dataset.zip"):
        assert owner.get(f"{study.url}/{page}").status_code == 200


def test_withdrawals_are_counted_once_by_condition(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], conditions=["a", "b"])
    pages = [study.enrol(anonymous_client) for _ in range(4)] + [owner.post(f"{study.url}/preview")]
    remaining = next(
        participant for participant in read_rows(db, participants) if participant.condition == "b"
    )
    withdrawal_urls = [
        f"{page.url}/withdraw" for page in pages if remaining.token not in str(page.url)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(anonymous_client.post, sorted(withdrawal_urls * 2)))
    assert study.call_api("GET", "/monitor").json()["by_condition"] == {
        "a": {"withdrawn": 2},
        "b": {"active": 1, "withdrawn": 1},
    }


def test_move_after_withdrawal_in_another_process_is_not_stored(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    page = submit_forms(anonymous_client, study.enrol(anonymous_client), "Board 2")[0]
    withdraw_participant(db, read_rows(db, participants)[0].id, collect_withdrawal_handlers())
    assert "You have withdrawn" in submit_forms(anonymous_client, page)[0].text
    assert read_rows(db, moves) == []
