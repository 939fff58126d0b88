"""Another program plays a study's games through the API."""

import sys
from types import SimpleNamespace

import pytest
from tests.app.board_helpers import GRAPH, MIXED
from tests.app.helpers import POOL
from tests.app.session_helpers import FOLLOW_UP, RETEST, advance_days
from tests.app.study_helpers import StudyClient, create_auth_headers, sqlite_only, submit_forms
from tests.test_docs import read_code_blocks

from playprint_app.designs.service import seed_library


def start(study, identity="sub-01", **fields):
    return study.call_api("POST", "/participants", json={"id": identity, **fields})


def send_move(study, participant, **changes):
    game = participant["game"]
    move = {"step": game["step"], "sequence": game["sequence"], "action": [*game["options"]][-1]}
    path = f"/participants/{participant['number']}/moves"
    return study.call_api("POST", path, json=move | changes)


def play_games(study, participant):
    """Play until the step is no game. Return the participant, and each move with its outcome."""
    history = []
    while participant["game"]:
        history.append((participant, send_move(study, participant, response_ms=700).json()))
        participant = history[-1][1]["participant"]
    return participant, history


@pytest.mark.parametrize(
    ("db", "design"),
    [("sqlite", MIXED), ("postgresql", POOL)],
    indirect=["db"],
    ids=["mixed", "pool"],
)
def test_moves_match_their_options_and_the_export(owner, design):
    study = StudyClient(owner, ["game"], design, conditions=["a", "b"])
    participant, history = play_games(study, start(study, condition="b").json())
    assert (participant["status"], participant["step"]) == ("completed", None)
    for before, outcome in history:
        arrivals = [*before["game"]["options"].values()][-1]
        assert sum(arrival["probability"] for arrival in arrivals) == pytest.approx(1)
        payoffs = [
            p for a in arrivals if a["location"] == outcome["location"] for p in a["payoffs"]
        ]
        assert outcome["payoff"] in payoffs
    rows = study.download_table("moves")
    assert [(int(r["board"]), float(r["payoff"]), r["response_ms"]) for r in rows] == [
        (before["game"]["board"], outcome["payoff"], "700") for before, outcome in history
    ]
    (row,) = study.download_table("participants", ids=True)
    assert (row["recruiter_id"], row["condition"]) == ("sub-01", "b")
    path = f"/participants/{participant['number']}/posterior?step=game"
    trait, estimate = next(iter(study.call_api("GET", path).json()["traits"].items()))
    assert float(row[f"{trait}_mean"]) == pytest.approx(estimate["mean"], rel=1e-4)


@sqlite_only
def test_retries_change_nothing_and_conflicts_name_their_cause(owner):
    study = StudyClient(owner, ["game", {"kind": "game", "name": "again"}])
    first = start(study).json()
    assert start(study).json() == first
    for changes, status, cause in (
        ({"sequence": 2}, 409, "The next sequence is 1"),
        ({"step": "again"}, 409, "at the step game"),
        ({"step": "other"}, 422, "no game step named 'other'"),
        ({"action": "left"}, 422, "left"),
    ):
        response = send_move(study, first, **changes)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    last, history = play_games(study, first)
    assert {before["game"]["step"] for before, _ in history} == {"game", "again"}
    for before, outcome in history:
        assert send_move(study, before).json() == outcome | {"participant": last}
    assert "already stored" in send_move(study, first, action="stay").json()["detail"]
    assert (start(study).json(), len(study.download_table("moves-game"))) == (last, 4)


@sqlite_only
def test_study_state_consent_and_withdrawal_apply(owner, anonymous_client):
    options = {"state": "draft", "recruitment": {"cap": 1}, "hide_outcomes": True}
    study = StudyClient(owner, ["consent", "game"], GRAPH, **options)
    assert start(study).status_code == 409
    assert start(study, is_preview=True).json()["step"] == "consent"
    study.call_api("PATCH", json={"state": "open"})
    assert start(study, condition="a").status_code == 422
    waiting = start(study).json()
    assert (waiting["step"], waiting["game"]) == ("consent", None)
    assert start(study, "sub-02").json() == {"detail": "The study is full."}
    submit_forms(anonymous_client, anonymous_client.get(waiting["url"]), until='name="action"')
    playing = study.call_api("GET", f"/participants/{waiting['number']}").json()
    assert list(playing["game"]["location"]) == ["state"]
    assert send_move(study, playing).json()["payoff"] is None
    anonymous_client.post(f"{waiting['url']}/withdraw")
    assert send_move(study, playing).json() == {"detail": "The participant has withdrawn."}
    assert study.download_table("moves") == []


@sqlite_only
def test_later_session_starts_only_in_its_window(db, owner):
    study = StudyClient(owner, ["game", FOLLOW_UP, RETEST])
    number = play_games(study, start(study).json())[0]["number"]
    assert start(study, session=2).status_code == 409
    advance_days(db, 7.5)
    assert start(study, "unknown", session=2).status_code == 409
    later = start(study, session=2).json()
    assert (later["number"], later["session"], later["status"]) == (number, 2, "active")


@sqlite_only
def test_manual_example_plays_to_the_end(db, owner, anonymous_client, monkeypatch):
    seed_library(db)
    monkeypatch.setenv("PLAYPRINT_TOKEN", create_auth_headers(owner)["Authorization"].split()[1])
    monkeypatch.setitem(sys.modules, "requests", SimpleNamespace(Session=lambda: anonymous_client))
    code = read_code_blocks("api.md", "python")[1]
    exec(code.replace("http://127.0.0.1:8000", "http://testserver"), names := {})
    assert names["participant"]["status"] == "completed"
    assert names["estimates"]["gain_curvature"]["sd"] > 0
