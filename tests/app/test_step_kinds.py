"""A step kind needs one module, and one entry in the list of kinds."""

import pytest
from tests.app.negotiation_helpers import add_bots, submit_step
from tests.app.study_helpers import PROTOCOL_TYPE, StudyClient, sqlite_only
from tests.app.toy_step import GuessStep

from playprint_app import composition


@pytest.fixture(autouse=True)
def add_guess_step(monkeypatch):
    step_kinds = (*composition.get_step_kinds(), GuessStep)
    monkeypatch.setattr(composition, "get_step_kinds", lambda: step_kinds)


@sqlite_only
def test_new_kind_supports_editing_participation_and_export(owner, anonymous_client):
    study = StudyClient(owner, ["debrief"])
    assert 'name="kind" value="guess"' in owner.get(study.url).text
    editor = owner.post(f"{study.url}/steps", data={"kind": "guess"})
    assert 'name="guess_count"' in editor.text
    assert owner.post(editor.url, data={"name": "lucky", "guess_count": 2}).status_code == 200
    assert 'name="guess_prompt"' in owner.get(f"{study.url}/wording").text
    owner.post(f"{study.url}/wording", data={"guess_prompt": "$number to go"})

    page = study.enrol(anonymous_client)
    assert "2 to go" in page.text
    rejected = submit_step(anonymous_client, page, guess="many")
    assert rejected.status_code == 422 and "Please give a number." in rejected.text
    page = submit_step(anonymous_client, page, guess="7")
    assert "at lucky, 1 guessed" in owner.get(f"{study.url}/monitor").text
    page = submit_step(anonymous_client, submit_step(anonymous_client, page, guess="35"))
    assert "Your answers are saved." in page.text
    assert "<strong>Guessed 35</strong>" in owner.get(f"{study.url}/monitor").text

    rows = [(row["step"], row["sequence"], row["guess"]) for row in study.download_table("guesses")]
    assert rows == [("lucky", "1", "7"), ("lucky", "2", "35")]
    assert study.download_table("participants")[0]["lucky_sum"] == "42"


@sqlite_only
def test_new_kind_supports_api_bots_and_ethics_pack(db, owner):
    study = StudyClient(owner, [{"kind": "guess", "guess_count": 2}])
    assert study.call_api("GET").json()["protocol"]["steps"][0]["guess_count"] == 2
    add_bots(db, study, 2)
    assert [row["guess_sum"] for row in study.download_table("participants", simulated="true")] == [
        "100"
    ] * 2
    pack = owner.get(f"{study.url}/protocol/ethics").text
    for expected in ("Guesses left: 2", "Guesses left: 1", "The number guessed", "guess_prompt"):
        assert expected in pack


def test_kind_is_unknown_to_other_protocol_types():
    with pytest.raises(ValueError, match="guess"):
        PROTOCOL_TYPE.model_validate({"steps": [{"kind": "guess", "name": "guess"}]})
