"""The readiness check, on opening and on each edit of an open study, by page and by API."""

import pytest
from tests.app.form_helpers import press_button
from tests.app.helpers import PATH, import_design
from tests.app.study_helpers import SURVEY, StudyClient, run_participant, sqlite_only

from playprint.environment.boards import Board
from playprint_app.studies.tables import studies

pytestmark = sqlite_only

FORTY_MOVES = PATH.model_copy(update={"boards": (Board(moves=40, payoffs=((1, -3, 4),)),)})
LONG_DESIGN = PATH.model_copy(update={"boards": (Board(moves=140, payoffs=((1, -3, 4),)),)})


def create_draft(owner, steps, **protocol):
    return StudyClient(owner, steps, state="draft", **{"external_consent": False} | protocol)


def list_messages(study, severity):
    problems = study.call_api("GET").json()["problems"]
    return [problem["message"] for problem in problems if problem["severity"] == severity]


def save_form(study, page, **changes):
    return press_button(study.owner, study.owner.get(f"{study.url}/{page}"), "Save", **changes)


def test_default_studies_have_no_problem(owner):
    study = StudyClient(owner, state="draft")
    for url in (study.url, owner.post("/studies/negotiation").url.path):
        assert owner.get(f"/api/v1{url}", headers=study.headers).json()["problems"] == []
        press_button(owner, owner.get(url), "Open the study")
        assert owner.get(f"/api/v1{url}", headers=study.headers).json()["state"] == "open"


def test_condition_without_consent_or_task_keeps_study_from_opening(db, owner):
    study = StudyClient(owner, state="draft")
    save_form(study, "settings", conditions="a\nb")
    for index in (4, 0):
        save_form(study, f"steps/{index}", vary="")
    saved = save_form(study, "settings", conditions="a\nb\nthird")
    responses = (
        saved,
        owner.get(study.url),
        owner.get(f"{study.url}/checklist"),
        owner.post(f"{study.url}/state", data={"state": "open"}),
        study.call_api("PATCH", json={"state": "open"}),
    )
    assert [response.status_code for response in responses] == [200, 200, 200, 422, 422]
    for response in responses:
        assert "The condition third has no consent step." in response.text
        assert "The condition third has no game or other task." in response.text
        assert "Open it anyway" not in response.text
    assert study.load(db).state == "draft"
    for index in (0, 5):
        save_form(study, f"steps/{index}", conditions=["a", "third"])
    assert study.call_api("PATCH", json={"state": "open"}).json()["problems"] == []


def test_edit_cannot_break_open_study(db, owner):
    study = StudyClient(owner)
    before, protocol = study.load(db), study.call_api("GET").json()["protocol"]
    without_consent = {"protocol": protocol | {"steps": protocol["steps"][1:]}}
    for response, expected in (
        (owner.post(f"{study.url}/steps/0/remove"), "no consent step"),
        (owner.post(f"{study.url}/steps/4/remove"), "no game or other task"),
        (save_form(study, "recruit", way="prolific"), "completion code"),
        (study.call_api("PATCH", json=without_consent | {"name": "New"}), "no consent step"),
    ):
        assert response.status_code == 422 and expected in response.text
    assert study.load(db) == before

    assert study.call_api("PATCH", json=without_consent | {"state": "paused"}).status_code == 200
    assert study.call_api("PATCH", json={"state": "open"}).status_code == 422
    assert study.call_api("PATCH", json={"state": "open", "protocol": protocol}).status_code == 200


def test_external_consent_is_explicit_and_omitted_by_default(db, owner):
    study = create_draft(owner, ["game"])
    assert "external_consent" not in study.load(db).protocol.model_dump_json()
    assert list_messages(study, "error") == ["The study has no consent step."]
    save_form(study, "settings", external_consent="on")
    assert study.call_api("PATCH", json={"state": "open"}).status_code == 200
    page = owner.post(f"{study.url}/settings", data={"title": "Unticked"})
    assert "no consent step" in page.text


def test_study_opened_by_earlier_release_keeps_running(db, owner, anonymous_client):
    study = create_draft(owner, ["game", "debrief"])
    db.execute_write(studies.update().values(state="open"))
    assert "Your answers are saved" in run_participant(study, anonymous_client).text
    assert save_form(study, "steps/1", text="Thanks.").status_code == 200
    assert owner.post(f"{study.url}/steps/0/remove").status_code == 422
    for state in ("paused", "open"):
        assert study.call_api("PATCH", json={"state": state}).status_code == 200
    assert list_messages(study, "error") == ["The study has no consent step."]


def test_duration_follows_steps_until_overridden(db, owner, anonymous_client):
    study = StudyClient(owner, design=FORTY_MOVES)
    assert "about 7 minutes" in study.enrol(anonymous_client).text
    page = study.add_step("game", design=import_design(owner, LONG_DESIGN).split("/")[-1])
    assert "For 19 minutes, the fee is £3.32 an hour" in page.text
    assert study.load(db).protocol.minutes == 7
    press_button(owner, page, "Save")
    anonymous_client.cookies.clear()
    assert "about 19 minutes" in study.enrol(anonymous_client).text

    save_form(study, "pay", fee=3)
    save_form(study, "settings", minutes=17)
    study.add_step("instructions")
    assert (study.load(db).protocol.minutes, list_messages(study, "warning")) == (17, [])
    page = save_form(study, "settings", minutes=7)
    assert "told 7 minutes, but the steps take about 20" in page.text
    assert study.load(db).protocol.minutes == 17
    press_button(owner, page, "Save")
    assert study.load(db).protocol.minutes == 7
    save_form(study, "settings", minutes="")
    assert study.load(db).protocol.minutes == 20


def test_api_estimates_omitted_duration(owner):
    for protocol, expected in (({}, 13), ({"minutes": 8}, 8)):
        study = create_draft(owner, ["consent", "game"], design=LONG_DESIGN, **protocol)
        assert study.call_api("GET").json()["protocol"]["minutes"] == expected


@pytest.mark.parametrize(
    ("steps", "protocol", "expected"),
    [
        (["consent", {"kind": "negotiation", "rules": {"rounds": 4}}], {}, "set everyone aside"),
        (["consent", {"kind": "negotiation", "rules": {"rounds": 5}}], {}, None),
        (["game", "consent"], {}, "collect data before consent"),
        (
            [{"kind": "consent", "shuffled": True}, {"kind": "game", "shuffled": True}],
            {},
            "collect data before consent",
        ),
        (["consent", SURVEY], {}, "promises a bonus"),
        (["consent", SURVEY], {"payment": {"bonus": "none"}}, None),
        (
            ["consent", SURVEY, {"kind": "game", "conditions": ["a"]}],
            {"conditions": ["a", "b"], "payment": {"bonus": "none"}},
            "The condition b has no game",
        ),
    ],
)
def test_warning_is_shown_before_opening(db, owner, steps, protocol, expected):
    study = create_draft(owner, steps, **protocol)
    page, messages = owner.get(study.url), list_messages(study, "warning")
    assert [expected in message for message in messages] == ([True] if expected else [])
    if expected:
        assert f'<form action="{study.url}/checklist">' in page.text
        page = owner.get(f"{study.url}/checklist")
        assert expected in page.text
    press_button(owner, page, "Open it anyway" if expected else "Open the study")
    assert study.load(db).state == "open"
