"""Recruiters' contracts: previews, caps, credit, and an exit for every outcome."""

import json
import re
from html import unescape

import pytest
from tests.app.erasure_helpers import downgrade_to_0006
from tests.app.helpers import read_rows
from tests.app.study_helpers import (
    PID,
    PROLIFIC,
    PROTOCOL_TYPE,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
    submit_forms,
)

from playprint_app.db.migrations import migrate_database
from playprint_app.studies.placeholders import find_placeholder_problems
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.tables import participants, studies, versions

CREDIT_URL = "https://lab.sona-systems.com/webstudy_credit.aspx?experiment_id=7&credit_token=t"
SONA = {"way": "sona", "completed": {"url": f"{CREDIT_URL}&survey_code=XXXX"}}
CHECK = {
    "kind": "check",
    "generated": False,
    "questions": [{"question": "Which?", "right": "This", "wrong": ["✓ That"]}],
}


def build_query(number, session=None):
    return {"PROLIFIC_PID": f"{number:024x}", "SESSION_ID": session or f"{number + 100:024x}"}


def find_links(page):
    return re.findall(r'href="(https://[^"]+)"', unescape(page.text))


@sqlite_only
def test_every_unfinished_outcome_asks_to_return_the_submission(db, owner, anonymous_client):
    client, recruitment = anonymous_client, PROLIFIC | {"cap": 1, "enforce_cap": True}
    study = StudyClient(owner, ["consent", CHECK, "game"], recruitment=recruitment)
    pages = {
        "chose not to": submit_forms(client, study.enrol(client, **build_query(1)), agrees="no")[0],
        "cannot go on": run_participant(study, client, **build_query(2)),
        "have withdrawn": client.post(f"{study.enrol(client, **build_query(3)).url}/withdraw"),
        "already taken part": study.enrol(client, **build_query(3)),
    }
    active = study.enrol(client, **build_query(4))
    pages["is full"] = client.get(study.link, params=build_query(5))
    study.call_api("PATCH", json={"state": "paused"})
    pages["not taking participants"] = client.get(study.link, params=build_query(5))
    with db.write() as connection:
        connection.execute(studies.update().values(state="closed"))
        connection.execute(
            participants.update().filter_by(status="active").values(status="expired")
        )
    pages["has ended"] = client.get(study.link, params=build_query(5))
    pages["study has ended"] = client.get(active.url)
    for notice, page in pages.items():
        assert notice in page.text
        assert "go back to Prolific and return your submission" in page.text, notice
        assert find_links(page) == ["https://app.prolific.com/"], notice
        assert "DONE1234" not in page.text


@sqlite_only
def test_withdrawn_finisher_gets_the_code_on_returning(owner, anonymous_client):
    client = anonymous_client
    study = StudyClient(owner, ["debrief"], recruitment=PROLIFIC)
    client.post(f"{run_participant(study, client, **build_query(1)).url}/withdraw")
    assert "cc=DONE1234" in client.get(study.link, params=build_query(1)).text
    assert "DONE1234" not in study.enrol(client, **build_query(1, "f" * 24)).text

    link = f"{StudyClient(owner, ['debrief'], recruitment=SONA).link}?survey_code=41"
    page = submit_forms(client, client.post(link, data={"ticket": "mine"}))[0]
    client.post(f"{page.url}/withdraw")
    assert find_links(client.post(link, data={"ticket": "mine"})) == [
        f"{CREDIT_URL}&survey_code=41"
    ]
    other_browser = client.post(link, data={"ticket": "other"})
    assert (find_links(other_browser), "ask the researchers" in other_browser.text) == ([], True)


@sqlite_only
def test_prolific_preview_with_real_id_is_a_preview(owner, anonymous_client):
    study = StudyClient(owner, ["game"], recruitment=PROLIFIC)
    for session in ("035orbpf1pk3", "0k2x9qwe7r1"):
        page = study.enrol(anonymous_client, PROLIFIC_PID=PID, SESSION_ID=session)
        assert "Nothing here counts" in page.text and "Board 1 of 2" in page.text
        assert "cc=DONE1234" in submit_forms(anonymous_client, page)[0].text
    assert study.download_table("participants") == []
    study.enrol(anonymous_client, PROLIFIC_PID=PID, SESSION_ID="a" * 24)
    assert len(study.download_table("participants")) == 1


@sqlite_only
def test_marketplaces_own_the_cap_by_default(owner, anonymous_client):
    for way, parameter, expected_count in (
        ("prolific", "PROLIFIC_PID", 2),
        ("connect", "participantId", 2),
        ("other", "id", 1),
    ):
        study = StudyClient(owner, ["debrief"], recruitment=PROLIFIC | {"way": way, "cap": 1})
        for number in (1, 2):
            study.enrol(anonymous_client, **{parameter: f"{number:024x}"})
        assert len(study.download_table("participants")) == expected_count, way


def test_upgrade_keeps_cap_and_fee_of_studies_that_have_been_open(db, owner):
    cases = [(PROLIFIC, "open"), (PROLIFIC, "draft"), (SONA, "open"), (SONA, "draft")]
    clients = [StudyClient(owner, ["debrief"], recruitment=r, state=state) for r, state in cases]
    with db.write() as connection:
        for client, (recruitment, _) in zip(clients, cases, strict=True):
            update = studies.update().filter_by(id=client.id)
            connection.execute(update.values(recruitment=recruitment))
    downgrade_to_0006(db, None, {})
    migrate_database(db)
    settings = [client.load(db).recruitment for client in clients]
    assert [recruitment.is_capped for recruitment in settings[:2]] == [True, False]
    assert [recruitment.gives_credit for recruitment in settings[2:]] == [False, True]


@sqlite_only
def test_sona_promises_credit_unless_it_pays(owner, anonymous_client):
    study = StudyClient(owner, ["consent"], recruitment=SONA, payment={"fee": 3})
    page = study.enrol(anonymous_client, survey_code="41")
    for text in (page.text, owner.get(f"{study.url}/pay").text):
        assert "You get course credit" in text and "£3.00" not in text
    declined = submit_forms(anonymous_client, page, agrees="no")[0]
    assert find_links(declined) == ["https://lab.sona-systems.com/"]
    study.call_api("PATCH", json={"recruitment": SONA | {"course_credit": False}})
    text = study.enrol(anonymous_client, survey_code="42").text
    assert "You get £3.00" in text and "course credit" not in text


@pytest.mark.parametrize(
    "value", ["=XXXX", "=XXX", "=", "=%SURVEY_CODE%", "=${e://Field/id}", None]
)
def test_sona_url_gets_the_survey_code_however_it_was_pasted(value):
    url = CREDIT_URL + (f"&survey_code{value}" if value else "")
    recruitment = Recruitment(way="sona", completed={"url": url})
    assert recruitment.find_exit_problems() == []
    assert recruitment.resolve_exit("completed", "41", {}).url == f"{CREDIT_URL}&survey_code=41"


@pytest.mark.parametrize(
    "placeholder",
    ["{RID}", "%SURVEY_CODE%", "${e://Field/id}", "{{%PROLIFIC_PID%}}", "[RID]", "XXXX", "{code}"],
)
def test_unknown_exit_placeholder_is_reported_with_the_supported_names(placeholder):
    url = f"https://example.org/caf%C3%A9?a={{rid}}&b={placeholder}"
    recruitment = Recruitment(way="other", parameters=["rid"], completed={"url": url})
    assert recruitment.find_exit_problems() == [
        f"Exit: completed: {placeholder} would not be filled in. "
        "Use {id}, {participant}, {condition}, {bonus}, {rid}."
    ]


def test_url_pasted_as_the_code_becomes_the_url():
    url = "https://app.prolific.com/submissions/complete?cc=C1"
    recruitment = Recruitment(way="prolific", completed={"code": f" {url}"})
    assert recruitment.resolve_exit("completed", PID, {})[:2] == ("", url)
    without_scheme = Recruitment(way="prolific", completed={"code": url.removeprefix("https://")})
    assert "the code is an address" in without_scheme.find_exit_problems()[0]


@sqlite_only
def test_exit_placeholders_are_filled_in_or_refused_on_saving(db, owner, anonymous_client):
    url = "https://example.org/?n={id}&c={condition}&b={bonus}"
    study = StudyClient(
        owner,
        ["debrief"],
        recruitment={"completed": {"url": url}},
        conditions=["low stakes"],
        payment={"endowment": 2},
    )
    page = run_participant(study, anonymous_client)
    number = read_rows(db, participants)[0].id
    assert find_links(page) == [f"https://example.org/?n={number}&c=low%20stakes&b=2.00"]

    settings = {"full": {"url": "https://example.org/?b={bonus}"}}
    new_study = {"name": "New", "design": study.design_id, "recruitment": settings}
    for response in (
        study.call_api("PATCH", json={"recruitment": settings}),
        owner.post("/api/v1/studies", json=new_study, headers=study.headers),
        owner.post(f"{study.url}/recruit", data={"full.url": settings["full"]["url"]}),
    ):
        assert (response.status_code, "{bonus} would not be filled in" in response.text) == (
            422,
            True,
        )
    assert study.load(db).recruitment.full.url == ""


@sqlite_only
def test_mistyped_wording_is_refused_but_stored_wording_loads(db, owner, anonymous_client):
    study = StudyClient(owner, ["instructions"])
    protocol = study.call_api("GET").json()["protocol"]
    typo = protocol | {"texts": {"welcome": "Etwa $Minuten Minuten."}}
    for response in (
        study.call_api("PATCH", json={"protocol": typo}),
        owner.post(f"{study.url}/wording", data=typo["texts"]),
    ):
        assert response.status_code == 422
        assert "$Minuten would not be filled in. Use $minutes" in response.text

    with db.write() as connection:
        insert = versions.insert().values(study_id=study.id, number=1, endowment_cents=0)
        connection.execute(insert.values(protocol=json.dumps(typo)))
    assert "$Minuten" in anonymous_client.get(study.link).text
    assert study.call_api("PATCH", json={"protocol": typo | {"title": "New"}}).status_code == 200
    problems = study.call_api("GET").json()["problems"]
    assert [item["severity"] for item in problems if "$Minuten" in item["message"]] == ["error"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"text": "$5, $$US, {x}, $minutes分 and ${rules}"}, None),
        ({"text": "$Rules"}, "$Rules would not"),
        ({"text": "$минуты"}, "$минуты would not"),
        ({"text": "${rules"}, "${rules would not"),
        ({"text": "{payment}"}, "{payment} would not"),
        ({"heading": "$minutes left"}, "$minutes is filled in only"),
    ],
)
def test_placeholders_in_steps_are_checked(settings, expected):
    protocol = PROTOCOL_TYPE(steps=[{"kind": "instructions", "name": "intro", **settings}])
    problems = find_placeholder_problems(protocol)
    assert [expected in problem for problem in problems] == [True] * bool(expected)


@sqlite_only
def test_prolific_requires_two_tries_and_advises_an_early_check(owner):
    study = StudyClient(owner, ["game", {"kind": "check", "tries": 1}], state="draft")
    assert "Prolific" not in str(study.call_api("GET").json()["problems"])
    tries, order, *_ = study.call_api("PATCH", json={"recruitment": PROLIFIC}).json()["problems"]
    assert (tries["severity"], order["severity"]) == ("error", "warning")
    assert "follows a task" in order["message"]
    assert "2 tries or more" in study.call_api("PATCH", json={"state": "open"}).text


@sqlite_only
def test_check_repeats_the_instructions(owner, anonymous_client):
    instructions = {"kind": "instructions", "text": "The red door is locked."}
    study = StudyClient(owner, [instructions, CHECK, "game"])
    url, form = fill_next_form(study.enrol(anonymous_client))
    page = anonymous_client.post(url, data=form)
    assert "A quick check" in page.text
    for expected in ("The red door is locked.", "You start at the", "for finishing"):
        assert page.text.count(expected) == 1
