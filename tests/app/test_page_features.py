"""Time limits, attention items, random orders and display rules."""

import re

import pytest
from tests.app.form_helpers import press_button
from tests.app.helpers import run_job
from tests.app.media_helpers import advance_page_clocks, update_step
from tests.app.results_helpers import register_protocol
from tests.app.study_helpers import PROTOCOL_TYPE, SURVEY, StudyClient, sqlite_only, submit_forms

from playprint_app.analyses.results.selection import find_omissions
from playprint_app.analyses.results.settings import ResultsSettings
from playprint_app.preregistration.document import ExclusionRules
from playprint_app.studies.branching import find_rule_problems
from playprint_app.studies.monitoring.records import iter_records
from playprint_app.studies.payment.terms import PayoffBounds
from playprint_app.studies.service import compute_points_range
from playprint_app.studies.steps.game import GameStep
from playprint_app.studies.steps.questions import SurveyQuestion

BATTERY, HAND, AGE, REMARK = SURVEY["questions"]
IF_LEFT = {"display_rules": [{"question": "hand", "value": "left"}]}
IF_OLD = {"display_rules": [{"question": "age", "operator": "is above", "value": "60"}]}
ATTENTION = {"name": "focus", "text": "Pick B", "options": ["A", "B"], "attention_answer": "B"}
SESSION = {"kind": "session", "name": "later"}
LAST_PAGE = {"kind": "debrief", "name": "last"}


def create_survey(*questions, name="survey", **settings):
    return {"kind": "questionnaire", "name": name, "questions": questions, **settings}


def post_answers(client, page, fields=(), **answers):
    url = re.search(r'id="answers"[^>]* action="([^"]+)"', page.text)[1]
    form = {f"answer.{name}": value for name, value in answers.items()}
    return client.post(url, data={"sequence": 1, **form, **dict(fields)})


def read_columns(study, table, *names, **query):
    return [tuple(row[name] for name in names) for row in study.download_table(table, **query)]


def list_omissions(db, study, key, rules=None):
    records = list(iter_records(db, study.load(db)))
    return find_omissions(records, [key], ResultsSettings(game=key), rules)


def test_minimum_time_runs_from_first_view(db, owner, anonymous_client):
    client, wait = anonymous_client, {"kind": "instructions", "wait_seconds": 600}
    study = StudyClient(owner, [wait, wait | {"name": "second"}, SURVEY])
    page = study.enrol(client)
    assert "You can continue in 10:00." in page.text
    assert post_answers(client, page).status_code == 422
    assert (
        post_answers(client, page, {"timed_out": "true", "response_ms": 10**6}).status_code == 422
    )
    advance_page_clocks(db, 300)
    assert float(re.search(r'data-seconds="([^"]+)', client.get(page.url).text)[1]) <= 300
    advance_page_clocks(db, 300)
    page = post_answers(client, page)
    assert "Step 2 of 3" in page.text
    assert post_answers(client, page).status_code == 422
    [(seconds,)] = read_columns(study, "participants", "instructions_seconds")
    assert 600 <= float(seconds) < 900


@sqlite_only
def test_timeout_keeps_partial_answers(db, owner, anonymous_client):
    client, survey = anonymous_client, create_survey(HAND, AGE, text="Secret", timeout_seconds=600)
    study = StudyClient(owner, [survey])
    punctual, automatic, late = (study.enrol(client) for _ in range(3))
    assert post_answers(client, punctual, hand=1).status_code == 422
    assert post_answers(client, punctual, {"timed_out": "true"}, hand=1).status_code == 422
    post_answers(client, punctual, hand=1, age=30)
    advance_page_clocks(db, 600)
    assert ("Secret" in automatic.text, "Secret" in client.get(automatic.url).text) == (True, False)
    post_answers(client, automatic, {"timed_out": "true"}, hand=2, age=3)
    post_answers(client, automatic, {"timed_out": "true"})  # a second tab
    advance_page_clocks(db, 60)
    post_answers(client, late, age=40)
    assert read_columns(study, "participants", "status", "survey_timed_out", "hand", "age") == [
        ("completed", "0", "Left", "30"),
        ("completed", "1", "Right", ""),
        ("completed", "1", "", "40"),
    ]


@sqlite_only
def test_attention_failures_eject_nobody_and_can_exclude(db, owner, anonymous_client):
    battery = BATTERY | {"statements": ["I worry.", "Pick Yes.", "I am calm. (R)"]}
    battery |= {"attention_answer": "Yes", "attention_statement": 2}
    steps = [create_survey(ATTENTION, name="first"), create_survey(battery), "game"]
    study, client = StudyClient(owner, steps), anonymous_client
    for focus, statement in ((2, 3), (1, 3), (1, 1)):
        page = post_answers(client, study.enrol(client), focus=focus)
        submit_forms(client, post_answers(client, page, worry_1=2, worry_2=statement, worry_3=1))
    names = "status", "focus_passed", "worry_2_passed", "attention_failures", "worry"
    assert read_columns(study, "participants", *names) == [
        ("completed", "1", "1", "0", "5"),
        ("completed", "0", "1", "1", "5"),
        ("completed", "0", "0", "2", "5"),
    ]
    rule = {"question": "attention_failures", "operator": "is above", "value": "1"}
    form = {f"answers.{key}": value for key, value in rule.items()}
    page = register_protocol(study, comparison="The mean in the population", **form)
    assert page.status_code == 200
    rules = ExclusionRules(answers=[rule])
    assert list_omissions(db, study, f"{study.design_id}:1", rules) == {3: "answer"}


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (ATTENTION | {"attention_answer": "C"}, "one of the options"),
        (BATTERY | {"attention_answer": "Yes"}, "enter 1 to 2"),
        (BATTERY | {"attention_statement": 1}, "fill this in"),
        (AGE | {"attention_answer": "ten"}, "enter a number"),
    ],
)
def test_impossible_attention_item_is_rejected(question, message):
    with pytest.raises(ValueError, match=message):
        SurveyQuestion(**question)


@sqlite_only
def test_shuffled_order_is_stable_and_exported(owner, anonymous_client):
    battery = BATTERY | {"statements": list("abcde"), "shuffle_statements": True}
    choice = HAND | {"options": list("vwxyz"), "option_order": "shuffled_except_last"}
    study, client = StudyClient(owner, [create_survey(battery, choice)]), anonymous_client
    shown_orders = []
    for _ in range(3):
        page = study.enrol(client)
        assert client.get(page.url).text == page.text
        statements = re.findall(r'answer\.worry_(\d)" value="1"', page.text)
        options = re.findall(r'answer\.hand" value="(\d)".*?<span>(\w)', page.text)
        assert (sorted(options), options[-1]) == (
            list(zip("12345", "vwxyz", strict=True)),
            ("5", "z"),
        )
        shown_orders.append((statements, " ".join(value for value, _ in options)))
        post_answers(client, page, hand=2, **{f"worry_{number}": 1 for number in range(1, 6)})
    rows = read_columns(study, "answers", "statement_position", "option_order", "answer")
    for index, (statements, options) in enumerate(shown_orders):
        expected = [(str(statements.index(number) + 1), "", "No") for number in "12345"]
        assert rows[6 * index : 6 * index + 6] == [*expected, ("", options, "w")]
    assert all(len(set(map(str, orders))) > 1 for orders in zip(*shown_orders, strict=True))


@sqlite_only
def test_export_distinguishes_hidden_from_unanswered(owner, anonymous_client):
    pension = ATTENTION | IF_OLD
    study = StudyClient(owner, [create_survey(HAND, AGE, REMARK | IF_LEFT, pension)])
    client, marker = anonymous_client, {"shown.remark": ""}
    post_answers(client, study.enrol(client), hand=2, age=30, remark="Changed my mind", focus=1)
    post_answers(client, study.enrol(client), marker, hand=1, age=30)
    revealed = post_answers(client, study.enrol(client), hand=1, age=70)
    assert revealed.text.count("leads to one more question") == 2
    assert "hidden disabled" not in revealed.text
    post_answers(client, revealed, hand=1, age=70, remark="Hello", focus=1)
    names = "remark_shown", "focus_shown", "attention_failures"
    assert read_columns(study, "participants", *names) == [
        ("0", "0", ""),
        ("1", "0", ""),
        ("1",) * 3,
    ]
    rows = read_columns(study, "answers", "item", "participant", "answer")
    assert [row[1:] for row in rows if row[0] == "remark"] == [("2", ""), ("3", "Hello")]


@sqlite_only
def test_skipped_game_leaves_progress_pay_and_results_right(db, owner, anonymous_client):
    follow_up = create_survey(REMARK | IF_LEFT, name="follow_up")
    steps = [create_survey(HAND), {"kind": "game"} | IF_LEFT, LAST_PAGE, follow_up]
    study, client = StudyClient(owner, steps, payment={"endowment": 2}), anonymous_client
    page = post_answers(client, study.enrol(client), hand=2)
    assert "Step 2 of 2" in page.text
    assert ">Finish<" in page.text
    client.post(f"{page.url.path}/1/move", data={"sequence": 1, "action": "stay"})
    assert "Your bonus is £2.00" in post_answers(client, page).text
    page = post_answers(client, study.enrol(client), hand=1)
    assert "Step 2 of 4" in page.text
    submit_forms(client, page)
    names = "status", "step_order", "game_shown", "follow_up_shown", "moves"
    assert read_columns(study, "participants", *names) == [
        ("completed", "survey last", "0", "0", "0"),
        ("completed", "survey game last follow_up", "1", "1", "4"),
    ]
    assert list_omissions(db, study, f"{study.design_id}:1") == {1: "not_shown"}
    assert "skipped by a display rule" in owner.get(f"{study.url}/participants/1").text


def test_endowment_does_not_rely_on_a_conditional_game(monkeypatch):
    bounds = {"gains": PayoffBounds(1, 2, 5, 9), "losses": PayoffBounds(-2, -1, -8, -4)}
    monkeypatch.setattr(GameStep, "get_payoff_bounds", lambda step, db: bounds[step.name])
    games = [{"kind": "game", "name": name, "design": ""} for name in bounds]
    steps = [create_survey(HAND), games[0] | IF_LEFT, games[1]]
    protocol = PROTOCOL_TYPE(steps=steps, payment={"bonus": "total"})
    assert compute_points_range(None, protocol, protocol.steps) == (-8, 5)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([create_survey(HAND), LAST_PAGE | IF_LEFT], ""),
        ([create_survey(HAND, shuffled=True), LAST_PAGE | IF_LEFT], ""),
        (
            [create_survey(HAND, shuffled=True), SESSION, LAST_PAGE | IF_LEFT | {"shuffled": True}],
            "",
        ),
        ([create_survey(AGE), LAST_PAGE | IF_LEFT], "no question has that name"),
        ([LAST_PAGE | IF_LEFT, create_survey(HAND)], "may not be answered yet"),
        ([create_survey(AGE | IF_LEFT, HAND)], "may not be answered yet"),
        ([create_survey(HAND, shuffled=True), LAST_PAGE | IF_LEFT | {"shuffled": True}], "yet"),
        ([create_survey(HAND, conditions=["a"]), LAST_PAGE | IF_LEFT], "which b is not asked"),
        ([create_survey(HAND | {"options": ["L", "R"]}), LAST_PAGE | IF_LEFT], "are: L; R"),
        ([create_survey(HAND), {"kind": "consent", "name": "c"} | IF_LEFT], "asked for consent"),
    ],
)
def test_rule_that_refers_to_nothing_is_found(steps, expected):
    problems = find_rule_problems(PROTOCOL_TYPE(steps=steps, conditions=["a", "b"]))
    assert [expected in problem for problem in problems] == [True] * bool(expected)


@sqlite_only
def test_editor_saves_rules_and_rejects_dangling_ones(db, owner):
    study = StudyClient(owner, [create_survey(HAND), LAST_PAGE], state="draft")
    page = press_button(owner, owner.get(f"{study.url}/steps/1"), "Add a display rule")
    fields = {"display_rules.0.question": "foot", "display_rules.0.value": "Left"}
    assert "no question has that name" in press_button(owner, page, "Save", **fields).text
    fields |= {"display_rules.0.question": "hand", "wait_seconds": "9", "timeout_seconds": "5"}
    assert "at least the minimum time" in press_button(owner, page, "Save", **fields).text
    page = press_button(owner, page, "Save", **fields | {"timeout_seconds": ""})
    assert "shown only if hand is “Left”; at least 9 s" in page.text
    version_id = study.load(db).version.id
    for index in range(2):
        press_button(owner, owner.get(f"{study.url}/steps/{index}"), "Save")
    assert owner.post(f"{study.url}/steps/0/remove").status_code == 422
    assert study.load(db).version.id == version_id
    update_step(study, 0, questions=[AGE])
    assert "no question has that name" in study.call_api("PATCH", json={"state": "open"}).text


@sqlite_only
def test_bots_preview_and_ethics_pack_handle_every_feature(db, owner):
    questions = HAND | {"option_order": "shuffled"}, AGE | IF_LEFT, ATTENTION
    survey = create_survey(*questions, wait_seconds=60, timeout_seconds=90)
    study = StudyClient(owner, [survey, SESSION, LAST_PAGE | IF_LEFT])
    run_job(db, study.call_api("POST", "/bots", json={"count": 12}).json()["id"])
    names = "status", "survey_seconds", "survey_timed_out", "hand", "age_shown", "last_shown"
    assert set(read_columns(study, "participants", *names, simulated=True)) == {
        ("completed", "60", "0", "Left", "1", "1"),
        ("completed", "60", "0", "Right", "0", "0"),
    }
    assert (
        "Thank you"
        in press_button(owner, owner.post(f"{study.url}/preview"), "Skip this step").text
    )
    pack = owner.get(f"{study.url}/protocol/ethics").text
    for text in ("Your age?", "age only if hand is “left”", "focus_passed", "survey_timed_out"):
        assert text in pack
