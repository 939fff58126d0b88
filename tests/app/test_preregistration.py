import re
from hashlib import sha256

import pytest
from tests.app.helpers import COINS, POOL, read_rows
from tests.app.results_helpers import (
    GAMBLE_DESIGN,
    add_participants,
    create_two_arm_study,
    register_protocol,
)
from tests.app.study_helpers import STEP_KINDS, SURVEY, StudyClient, sqlite_only

from playprint import GAMBLES
from playprint_app.db.database import metadata
from playprint_app.preregistration.data_inventory import describe_stored_fields
from playprint_app.preregistration.tables import registrations
from playprint_app.studies.tables import participants


def download_latest_protocol(owner, page):
    url, digest = re.search(r'"(/studies/[^"]+/protocol/(\w{64})\.json)"', page.text).groups()
    return owner.get(url), digest


def test_protocol_file_matches_hash_and_contains_registered_values(db, owner, outsider):
    lab = create_two_arm_study(owner, state="draft", recruitment={"cap": 120})
    page = register_protocol(lab, flagged="true", other="Under 2 minutes <b>")
    file, digest = download_latest_protocol(owner, page)
    assert sha256(file.content).hexdigest() == digest
    content = file.json()
    (design,) = content["setup"]["designs"].values()
    assert design["fingerprint"] == GAMBLE_DESIGN.fingerprint
    assert design["model"]["traits"]["loss_aversion"] == {"uniform": [0.5, 3.5]}
    assert (content["setup"]["target_participants"], content["participants_before"]) == (120, 0)
    assert (content["primary"]["condition"], content["primary"]["baseline"]) == (
        "stress",
        "control",
    )
    assert content["exclusions"]["flagged"]
    assert "Under 2 minutes &lt;b&gt;" in page.text
    assert outsider.get(file.url).status_code == 404

    register_protocol(lab, flagged="true", other="Under 2 minutes <b>")
    assert len(read_rows(db, registrations)) == 1
    owner.post(f"{lab.url}/delete")
    assert read_rows(db, registrations) == []


def test_deviations_are_shown_and_amendment_keeps_earlier_protocol(db, owner):
    lab = create_two_arm_study(owner, ["game"])
    first, digest = download_latest_protocol(owner, register_protocol(lab))
    add_participants(db, lab, 2)
    assert "Matches the protocol" in owner.get(f"{lab.url}/protocol").text

    changed = lab.load(db).protocol.model_dump(mode="json") | {"minutes": 30}
    assert lab.call_api("PATCH", json={"protocol": changed}).status_code == 200
    assert "wording or pay have changed" in owner.get(f"{lab.url}/protocol").text

    page = register_protocol(lab)
    assert download_latest_protocol(owner, page)[0].json()["amends"] == digest
    assert "after 2 participants had started" in page.text
    assert "2 participants got another version" in page.text
    assert owner.get(first.url).content == first.content


@sqlite_only
def test_unsupported_primary_estimand_is_rejected(db, owner):
    lab = create_two_arm_study(owner, ["instructions", {"kind": "game", "conditions": ["stress"]}])
    assert "No condition named control plays Bets" in register_protocol(lab).text
    assert "not measured" in register_protocol(lab, measure=f"{lab.design_id}:1 discount").text
    assert register_protocol(lab, measure="nonsense").status_code == 422
    assert register_protocol(lab, comparison="calm − control").status_code == 422
    assert read_rows(db, registrations) == []
    scores = re.findall(
        r">Correlation with (\w+)", owner.get(f"{create_two_arm_study(owner).url}/protocol").text
    )
    assert scores == ["worry", "age"]


@sqlite_only
def test_ethics_pack_shows_every_step_kind_and_stores_nothing(db, owner, outsider):
    warning = {"kind": "instructions", "name": "threat", "conditions": ["b"], "text": "Hurry <i>"}
    steps = [*(kind for kind in STEP_KINDS if kind != "questionnaire"), warning, SURVEY]
    lab = StudyClient(owner, steps, COINS, conditions=["a", "b"], feedback="live")
    page = owner.get(f"{lab.url}/protocol/ethics").text
    for kind in STEP_KINDS.values():
        assert f"<h3>{kind.label} " in page
    for text in [
        "I am 18 or older",
        "Now press Stay",
        "Hurry &lt;i&gt;",
        "threat</code>, for b",
        "The answer to: Any remark?",
        "Erase my data",
        "On declining consent",
        "deal_history",
        "Your bonus is",
        "not you as a person",
    ]:
        assert text in page
    assert page.partition("every-board")[2].count('class="board') == len(COINS.boards)
    assert "<script" not in page
    assert read_rows(db, participants) == []
    assert outsider.get(f"{lab.url}/protocol/ethics").status_code == 404


@sqlite_only
def test_pages_render_for_adaptive_study_and_study_without_game(db, owner):
    for steps, expected in ((["game"], "gets up to 3 of these 6"), (["consent"], "has no game")):
        lab = StudyClient(owner, steps, POOL)
        assert expected in owner.get(f"{lab.url}/protocol/ethics").text
        assert owner.get(f"{lab.url}/protocol").status_code == 200
        assert "Nothing to analyse yet" in owner.get(f"{lab.url}/results").text


@sqlite_only
def test_ethics_pack_samples_many_boards_and_omits_wording_of_absent_steps(db, owner):
    url = f"{StudyClient(owner, ['game'], GAMBLES).url}/protocol/ethics"
    page = owner.get(url).text
    assert page.partition("every-board")[2].count("<figure") == 12
    assert "Payoffs on the 140 boards range from −24 to 30 points" in page
    for text in ("deal_", "Practice and check", "declining consent", "you cannot go on with"):
        assert text not in page
    page = owner.get(url, params={"all_boards": True}).text
    assert page.partition("every-board")[2].count("<figure") == 140


@sqlite_only
@pytest.mark.parametrize(
    ("design", "listed", "omitted"),
    [
        (
            COINS,
            "rule_moves rule_coins ask_stay_right guide_coin up",
            "rule_route lane_up for_sure",
        ),
        (GAMBLES, "rule_gambles for_sure guide_gamble", "rule_moves ask_stay up slip guide_stay"),
    ],
    ids=["grids", "gambles"],
)
def test_ethics_pack_lists_only_wording_of_its_boards(db, owner, design, listed, omitted):
    study = StudyClient(owner, ["instructions", "practice", "check", "game"], design)
    screens, _, wording = owner.get(f"{study.url}/protocol/ethics").text.partition("4. All other")
    keys = set(re.findall(r"<code>(\w+)</code>", wording))
    assert keys >= set(listed.split())
    assert keys.isdisjoint([*omitted.split(), "rule_graph", "all_states", "ask_hidden"])
    texts = study.load(db).protocol.texts
    board_keys = (key for key, text in texts if key.startswith(("rule_", "ask_", "guide_")))
    shown = {key for key in board_keys if len(text := getattr(texts, key)) > 30 and text in screens}
    assert shown
    assert shown <= keys


def test_ethics_pack_describes_every_participant_column():
    fields = [field for group in describe_stored_fields().values() for field in group]
    assert [field.name for field in fields if not field.description] == []
    for table in metadata.tables.values():
        if any(key.column.table.name in ("participants", "plays") for key in table.foreign_keys):
            assert set(table.c.keys()) <= {field.name for field in fields}, table.name
