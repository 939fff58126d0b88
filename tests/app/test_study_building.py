import re
from collections import Counter
from html import unescape

import pytest
from tests.app.helpers import COINS, PATH, POOL, import_design, read_rows, run_job
from tests.app.study_helpers import (
    PROLIFIC,
    PROTOCOL_TYPE,
    STEP_KINDS,
    SURVEY,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
    submit_forms,
)

from playprint.environment.boards import Board
from playprint_app.play.tables import plays
from playprint_app.studies.tables import participants, studies
from playprint_app.web.forms import get_schema

SLIPPERY = PATH.model_copy(
    update={"boards": (Board(moves=2, payoffs=((1, 5, -2),), slip=((0.5, 0, 0),)),)}
)


def parse_form_fields(page):
    """Return the fields that a browser would post from the unmodified settings form."""
    html = re.search(r"<button hidden>.*?</form>", page.text, re.DOTALL)[0]
    fields = {}
    for tag in re.findall(r"<input[^>]*>", html):
        value = re.search(r'value="([^"]*)"', tag)
        if "checkbox" not in tag or " checked" in tag:
            name = re.search(r'name="([^"]*)"', tag)[1]
            fields.setdefault(name, []).append(unescape(value[1]) if value else "on")
    fields |= {
        name: unescape(text).replace("\n", "\r\n")
        for name, text in re.findall(r'<textarea name="(.*?)".*?>(.*?)</textarea>', html, re.DOTALL)
    }
    selects = r'<select name="([^"]*)">(?:(?!</select>).)*?value="([^"]*)" selected'
    return fields | dict(re.findall(selects, html, re.DOTALL))


def edit_form(owner, url, **changes):
    return owner.post(url, data=parse_form_fields(owner.get(url)) | changes)


@pytest.mark.parametrize(
    ("design", "mentioned", "omitted"),
    [
        (COINS, ["Next to you is a coin", "Press Up", "You choose a coin"], ["slip", "card"]),
        (SLIPPERY, ["You slipped", "and you slip", "pays again"], ["coin", "Press Up"]),
        (POOL, ["pick either card", "You choose a coin"], ["Stay", "slip"]),
    ],
)
@sqlite_only
def test_default_study_explains_only_rules_of_its_design(
    owner, anonymous_client, design, mentioned, omitted
):
    design_id = import_design(owner, design).split("/")[-1]
    url = owner.post("/studies", data={"design": design_id}).url.path
    link = re.search(r"/study/[\w-]+", owner.post(f"{url}/state", data={"state": "open"}).text)[0]
    page, visible_text = anonymous_client.post(link), ""
    while form := fill_next_form(page):
        visible_text += re.sub(r"<[^>]*>", " ", page.text)
        page = anonymous_client.post(form[0], data=form[1])
    assert "Your answers are saved" in page.text
    assert [phrase for phrase in mentioned if phrase not in visible_text] == []
    assert [phrase for phrase in omitted if phrase in visible_text] == []
    assert "drawn at random" in visible_text
    assert "Total:" not in visible_text


@sqlite_only
def test_saving_unmodified_forms_changes_nothing(db, owner):
    steps = [*(kind for kind in STEP_KINDS if kind != "questionnaire"), SURVEY]
    steps[0] = {"kind": steps[0], "conditions": ["b"], "shuffled": True}
    study = StudyClient(owner, steps, recruitment=PROLIFIC, conditions=["a", "b"])
    before = study.load(db)
    pages = ["settings", "wording", "pay", "recruit", *(f"steps/{n}" for n in range(len(steps)))]
    for page in pages:
        assert edit_form(owner, f"{study.url}/{page}").status_code == 200, page
        assert study.load(db) == before, page


@sqlite_only
def test_steps_are_added_moved_and_removed(db, owner):
    study = StudyClient(owner, state="draft")
    for kind in ("questionnaire", "questionnaire", "game"):
        assert study.add_step(kind).url.path == study.url
    owner.post(f"{study.url}/steps/5/up")
    owner.post(f"{study.url}/steps/2/remove")
    stale = owner.post(f"{study.url}/steps/0/remove", data={"version": 1})
    assert "has changed" in stale.text
    assert " ".join(step.name for step in study.load(db).protocol.steps) == (
        "consent instructions check questionnaire game questionnaire2 game2 debrief"
    )


@sqlite_only
def test_questionnaire_form_adds_questions_and_keeps_invalid_input(db, owner):
    study = StudyClient(owner, ["questionnaire"])
    url = f"{study.url}/steps/0"
    form = parse_form_fields(edit_form(owner, url, add="questions")) | {
        "questions.1.text": "Tea or coffee?"
    }
    rejected = owner.post(url, data=form)
    assert "Question 2, Name in the data: use up to 30 small letters" in rejected.text
    assert "Tea or coffee?" in rejected.text
    form |= {"questions.1.options": "Tea\r\n\r\nCoffee"}
    for name, expected_error in (
        ("age", "two questions are named"),
        ("status", "already has a column"),
    ):
        assert expected_error in owner.post(url, data=form | {"questions.1.name": name}).text
    without_age = owner.post(url, data=form | {"questions.1.name": "tea", "remove": "questions.0"})
    owner.post(url, data=parse_form_fields(without_age))
    (question,) = study.load(db).protocol.steps[0].questions
    assert (question.name, question.options) == ("tea", ("Tea", "Coffee"))


@sqlite_only
def test_all_participant_text_is_translatable(owner, anonymous_client):
    def translate_step(kind):
        fields = get_schema(STEP_KINDS[kind])["properties"]
        texts = {
            n: "ж $rules $payment" for n in ("heading", "text", "agree", "decline") if n in fields
        }
        return {"kind": kind} | {
            name: text[: None if name == "text" else 1] for name, text in texts.items()
        }

    wording_keys = PROTOCOL_TYPE.model_fields["texts"].annotation.model_fields
    texts = {name: f"ж{n}" for n, name in enumerate(wording_keys)}
    texts |= {f"ask_{name}": "ж ✓" for name in ("stay_right", "coin_right", "bonus_one_move")}
    kinds = ["consent", "instructions", "practice", "check", "game", "debrief"]
    study = StudyClient(
        owner, map(translate_step, kinds), texts=texts, title="ж", language="ru", feedback="live"
    )
    pages = [anonymous_client.get(study.link), study.enrol(anonymous_client)]
    while form := fill_next_form(pages[-1]):
        pages.append(anonymous_client.post(form[0], data=form[1]))
    pages += [
        anonymous_client.get(f"{pages[-1].url}/withdraw"),
        anonymous_client.post(f"{pages[-1].url}/withdraw"),
    ]
    assert study.download_table("participants")[0]["bonus"]
    for page in pages:
        body = page.text.partition("<body>")[2]
        accessible_labels = re.findall(r'(?:aria-label|title|alt)="([^"]*)"', body)
        assert (
            re.findall("[A-Za-z]+", " ".join([re.sub(r"<[^>]*>", " ", body), *accessible_labels]))
            == []
        )
        assert '<html lang="ru">' in page.text


@sqlite_only
def test_conditions_are_balanced_and_steps_vary_by_condition(db, owner, anonymous_client):
    study = StudyClient(owner, ["instructions"], conditions=["gain", "loss", "none"])
    owner.post(f"{study.url}/steps/0/vary")
    edit_form(owner, f"{study.url}/steps/1", text="You may lose.")
    warned = ["You may lose." in study.enrol(anonymous_client).text for _ in range(9)]
    conditions = [row["condition"] for row in study.download_table("participants")]
    assert warned == [condition == "loss" for condition in conditions]
    assert all(len(set(conditions[offset : offset + 3])) == 3 for offset in (0, 3, 6))
    assert "is not a condition" in edit_form(owner, f"{study.url}/settings", conditions="gain").text


def test_shuffled_step_and_board_order_is_recorded(owner, anonymous_client, monkeypatch):
    seeds = iter(range(10**9))
    monkeypatch.setattr("secrets.token_hex", lambda size: f"{next(seeds):0{2 * size}x}")
    game = {"kind": "game", "shuffled": True, "shuffle_boards": True}
    study = StudyClient(owner, ["consent", game, {"kind": "instructions", "shuffled": True}])
    step_orders = []
    for _ in range(8):
        posted = submit_forms(anonymous_client, study.enrol(anonymous_client))[1]
        step_orders.append("game instructions" if "action" in posted[1][1] else "instructions game")
    participant_rows, moves = study.download_table("participants"), study.download_table("moves")
    assert [participant["step_order"] for participant in participant_rows] == [
        f"consent {order}" for order in step_orders
    ]
    assert [p["board_order"][0] for p in participant_rows] == [move["board"] for move in moves[::4]]
    assert (len(set(step_orders)), {p["board_order"] for p in participant_rows}) == (
        2,
        {"1 2", "2 1"},
    )


def test_protocol_edit_applies_only_to_new_participants(owner, anonymous_client):
    study = StudyClient(owner, ["consent", "game", "debrief"])
    early = study.enrol(anonymous_client)
    edit_form(owner, f"{study.url}/steps/0", text="New terms.")
    edit_form(owner, f"{study.url}/pay", per_point="0", endowment="9")
    owner.post(f"{study.url}/steps/2/remove")
    assert anonymous_client.get(early.url).text == early.text
    assert "£9.00" not in submit_forms(anonymous_client, early)[0].text
    assert "Your bonus is £9.00" in run_participant(study, anonymous_client).text
    first, second = study.download_table("participants")
    assert (first["version"], second["version"]) == ("1", "2")
    assert (first["step_order"], second["step_order"]) == ("consent game debrief", "consent game")
    assert first["consent_version"] != second["consent_version"]


def test_clone_is_empty_draft_and_delete_requires_no_participants(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    run_participant(study, anonymous_client)
    copy = owner.post(f"{study.url}/clone").url.path
    submit_forms(owner, owner.post(f"{copy}/preview"))
    cloned = owner.get(f"/api/v1{copy}", headers=study.headers).json()
    assert (cloned["state"], cloned["protocol"]) == (
        "draft",
        study.call_api("GET").json()["protocol"],
    )
    assert "cannot be deleted" in owner.post(f"{study.url}/delete").text
    owner.post(f"{copy}/delete")
    assert [len(read_rows(db, table)) for table in (studies, participants, plays)] == [1, 1, 1]


@sqlite_only
def test_only_preview_can_skip_steps(owner, anonymous_client):
    study = StudyClient(
        owner, state="draft", feedback="end", steps=["consent", "check", "game", SURVEY]
    )
    page = owner.post(f"{study.url}/preview")
    for position in range(4):
        assert "Nothing here counts" in page.text
        page = owner.post(f"{page.url}/{position}", data={"sequence": 0, "skip": "true"})
    assert "Your answers are saved" in page.text
    study.call_api("PATCH", json={"state": "open"})
    page = study.enrol(anonymous_client)
    assert (
        anonymous_client.post(f"{page.url}/0", data={"sequence": 0, "skip": "true"}).text
        == page.text
    )


def test_bots_complete_every_step_kind_and_are_excluded_from_data(db, owner):
    study = StudyClient(
        owner,
        [*STEP_KINDS, SURVEY | {"questions": SURVEY["questions"][:2]}],
        conditions=["a", "b"],
        state="draft",
    )
    job = owner.post(f"{study.url}/bots", data={"count": 4}).url.path
    run_job(db, job.split("/")[-1])
    bots = study.download_table("participants", simulated="true")
    assert Counter((bot["status"], bot["condition"]) for bot in bots) == {
        ("completed", "a"): 2,
        ("completed", "b"): 2,
    }
    assert all(2 <= int(bot["worry"]) <= 6 and bot["loss_aversion_mean"] for bot in bots)
    assert study.download_table("participants") == []
    monitor = owner.get(f"{study.url}/monitor?simulated=true").text
    assert f"Participant {bots[-1]['participant']}" in monitor
    owner.post(f"{study.url}/bots/delete")
    assert read_rows(db, participants) == read_rows(db, plays) == []
