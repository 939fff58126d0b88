"""Routes, mazes, graphs and lotteries on every page, in studies and in exports."""

import html
import io

import pandas as pd
import pytest
from tests.app.board_helpers import GRAPH, GRAPH_BOARD, MIXED, ROUTE_BOARD, create_design
from tests.app.helpers import (
    COINS,
    PATH,
    POOL,
    import_design,
    play_moves,
    read_csv,
    read_rows,
    run_job,
    start_playtest,
)
from tests.app.study_helpers import StudyClient, run_participant, sqlite_only, submit_forms

from playprint.environment.boards import Move
from playprint.players.catalog import BUILT_IN_MODELS
from playprint.tables.moves import read_moves
from playprint_app.play.tables import moves

MIXED_ACTIONS = [
    *("down_left", "up", "down", "down_right", "up_right"),
    *('Sail, "far"', "walk", "right"),
]


def read_stored_moves(db):
    return [Move(m.board, m.move, m.row, m.col, m.action) for m in read_rows(db, moves)]


def test_exported_moves_name_states_and_read_back(db, owner):
    url = import_design(owner, MIXED)
    assert "All done" in play_moves(owner, start_playtest(owner, url), MIXED_ACTIONS).text
    content = owner.get(f"{url}/moves.csv").content
    rows = read_csv(content)
    columns = ("row", "col", "state", "end_row", "end_col", "end_state")
    assert [rows[0][name] for name in columns] == ["2", "2", "", "1", "1", ""]
    assert [rows[5][name] for name in columns[:5]] == ["", "", "'=home", "", ""]
    assert rows[5]["end_state"] == rows[6]["state"]
    assert read_moves(MIXED, pd.read_csv(io.BytesIO(content))) == {"1": read_stored_moves(db)}


@sqlite_only
def test_pages_render_every_kind_of_board_and_escape_names(owner):
    url = import_design(owner, MIXED)
    play_moves(owner, start_playtest(owner, url), MIXED_ACTIONS)
    paths = [f"{url}{tab}?board={number}" for tab in ("", "/edit") for number in range(1, 5)]
    for path in ["/", f"{url}/plays", *paths, *(f"/plays/1?moves={n}" for n in (0, 3, 5, 7, 8))]:
        response = owner.get(path)
        assert (response.status_code, "<b>" in response.text) == (200, False), path
    assert "Their next move: <strong>Down</strong>" in owner.get("/plays/1?moves=3").text


@sqlite_only
def test_large_graph_draws_arrows_of_current_state_only(owner):
    states = {
        f"s{n}": {"payoff": n, "actions": {"a": {f"s{n // 2}": 1}, "b": {f"s{(n + 1) % 70}": 1}}}
        for n in range(70)
    }
    design = create_design("Large", {"moves": 2, "start": "s5", "states": states})
    page = play_moves(owner, start_playtest(owner, import_design(owner, design)), ["b"]).text
    drawing = page.partition('<div class="board')[2].partition("</svg>")[0]
    assert (drawing.count('class="head"'), "You are at s6." in page) == (2, True)


@sqlite_only
@pytest.mark.parametrize(
    ("design", "has_types"), [(PATH, True), (COINS, False)], ids=["paper", "human"]
)
def test_paper_types_are_shown_only_for_paper_model(owner, design, has_types):
    url = import_design(owner, design)
    pages = play_moves(owner, start_playtest(owner, url), ["right"]), owner.get(f"{url}/plays")
    assert ["Nearest" in page.text for page in pages] == [has_types] * 2


@sqlite_only
def test_coin_with_slip_labels_both(owner):
    board = {"moves": 2, "payoffs": [[[8, -5], *range(7)]], "slip": [[0.1] + [0] * 7]}
    page = owner.get(start_playtest(owner, import_design(owner, create_design("Wide", board)))).text
    drawing = page.partition('<div class="board')[2].partition("</svg>")[0]
    assert (">slip 10%<" in drawing, ">½<" in drawing, ">10%<" in drawing) == (True, True, False)


@sqlite_only
def test_default_study_teaches_checks_pays_and_exports_every_kind(db, owner, anonymous_client):
    study = StudyClient(owner, design=MIXED)
    assert "<b>" not in owner.get(f"{study.url}/protocol/ethics").text.partition("<main")[2]
    page, posted = submit_forms(anonymous_client, study.enrol(anonymous_client), "A quick check")
    assert len([fields for _, fields in posted if "action" in fields]) == 8 + 2 + 2 + 1
    for question in ("You move from +3", "choose Stay", "whose arrow", "+6 with 30%", "slippery"):
        assert question in html.unescape(page.text)
    assert "a coin that shows" not in page.text
    assert "Your bonus is" in submit_forms(anonymous_client, page)[0].text
    table = pd.DataFrame(study.download_table("moves"))
    assert list(read_moves(MIXED, table).values()) == [read_stored_moves(db)]
    run_job(db, study.call_api("POST", "/bots", json={"count": 2}).json()["id"])
    assert len(study.download_table("moves", simulated=True)) == 2 * MIXED.total_moves


@sqlite_only
def test_practice_before_grid_and_gambles_shows_both(owner, anonymous_client):
    pool_id = import_design(owner, POOL).split("/")[-1]
    steps = ["practice", "game", {"kind": "game", "name": "cards", "design": pool_id}]
    page = StudyClient(owner, steps, design=COINS).enrol(anonymous_client)
    assert "Press Right." in page.text
    page, posted = submit_forms(anonymous_client, page, "pick either card")
    assert [fields["action"] for _, fields in posted] == ["right", "stay", "right", "up", "right"]
    assert "50% chance" in page.text


@sqlite_only
def test_payoff_bounds_cover_lotteries_on_graph(db, owner):
    (step,) = StudyClient(owner, ["game"], design=GRAPH).load(db).protocol.steps
    assert tuple(step.get_payoff_bounds(db)) == (-20, 15, -20, 20)
    assert -20 < step.estimate_payoffs(db)[0] < 15


@sqlite_only
@pytest.mark.parametrize("player", BUILT_IN_MODELS, ids=lambda player: player.name)
def test_study_and_editor_work_under_player_model(db, owner, anonymous_client, player):
    trait, spec = next(iter(player.parameters.items()))
    prior = {
        "uniform": [max(spec.minimum, spec.default - 0.3), min(spec.maximum, spec.default + 0.3)]
    }
    model = {"player_model": player.name, "traits": {trait: prior}, "targets": [trait]}
    design = create_design("Model", ROUTE_BOARD, GRAPH_BOARD, **model)
    study = StudyClient(owner, ["game"], design=design, feedback="live")
    assert spec.label in html.unescape(run_participant(study, anonymous_client).text)
    run_job(db, study.call_api("POST", "/bots", json={"count": 1}).json()["id"])
    assert f"{trait}_mean" in study.download_table("moves", simulated=True)[3]
    for tab in ("", "/edit", "/plays"):
        assert owner.get(f"/designs/{study.design_id}{tab}").status_code == 200
