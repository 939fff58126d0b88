import html
import json

import pytest
from tests.app.board_helpers import GRAPH, LOTTERY, MAZE, ROUTE
from tests.app.helpers import COINS, PATH, POOL, import_design, read_rows, run_job
from tests.app.study_helpers import sqlite_only

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.reference_designs import ADAPTIVE_GAMBLES, GAMBLES
from playprint.designs.requests import DesignRequest
from playprint.environment.boards import Board
from playprint.evaluation.scores import preview_scores
from playprint.players.configuration import Model
from playprint.players.parameters import Range
from playprint_app.designs.draft import DesignDraft
from playprint_app.designs.tables import designs
from playprint_app.designs.warm_start import build_warm_start_request
from playprint_app.jobs.tables import jobs


def build_cell_edit(board, row, col, payoff, **fields):
    return {"board": board, "row": row, "col": col, "payoff": payoff, **fields}


def encode_edits(*edits):
    return json.dumps(edits)


def download_design(client, url):
    return Design.from_json(client.get(f"{url}/design.json").content)


def test_save_creates_new_design_with_edits(owner):
    scored = Design.model_validate(COINS.model_dump() | {"scores": {"unexplained": 0.5}})
    url = import_design(owner, scored)
    edits = encode_edits(
        build_cell_edit(2, 1, 1, 4, slip=0.3),
        build_cell_edit(2, 2, 2, [1.5, -8]),
        build_cell_edit(2, 1, 2, [9, 9]),
    )
    saved = download_design(owner, owner.post(f"{url}/edit/save", data={"cells": edits}).url.path)
    changed = Board(moves=2, payoffs=((-2, (1.5, -8)), (4, 9)), slip=((0, 0), (0.3, 0)))
    assert (saved.name, saved.model) == ("Coins, edited", COINS.model)
    assert saved.boards == (COINS.boards[0], changed)
    assert saved.model_extra == {}
    assert download_design(owner, url) == scored


def test_editing_large_pool_keeps_it_adaptive():
    edited = DesignDraft(
        ADAPTIVE_GAMBLES, encode_edits(build_cell_edit(1500, 1, 1, 77, locked=True))
    ).build_design()
    assert edited.boards[:-1] == ADAPTIVE_GAMBLES.boards[:-1]
    assert (edited.boards[-1].payoffs[0][0], edited.adaptive) == (77, ADAPTIVE_GAMBLES.adaptive)


def test_locked_or_reverted_cell_is_not_marked_changed():
    draft = DesignDraft(
        COINS,
        encode_edits(build_cell_edit(1, 1, 1, 1, locked=True), build_cell_edit(1, 2, 2, [-9, 12])),
    )
    assert (draft.changed_nodes, list(draft.locks)) == (set(), [(1, 1, 1)])


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        (encode_edits(build_cell_edit(3, 1, 1, 0)), "there is no board 3"),
        (encode_edits(build_cell_edit(1, 1, 3, 0)), "no row 1, column 3"),
        (encode_edits(build_cell_edit(1, 1, 1, 0, slip=1.5)), "slip"),
        (encode_edits(build_cell_edit(1, 1, 1, "many")), "payoff"),
        ("[", "JSON"),
    ],
    ids=range(5),
)
def test_draft_rejects_invalid_edit_with_cause(edits, cause):
    with pytest.raises(InputError, match=cause):
        DesignDraft(COINS, edits)


@sqlite_only
def test_invalid_edit_saves_nothing(db, owner):
    url = import_design(owner, COINS)
    assert owner.post(f"{url}/edit/save", data={"cells": "["}).status_code == 422
    assert len(read_rows(db, designs)) == 1


@sqlite_only
def test_score_shows_edited_and_original_values(owner):
    url, edits = import_design(owner, PATH), encode_edits(build_cell_edit(1, 1, 3, -5))
    page = owner.post(f"{url}/edit/score", data={"cells": edits}).text
    before, after = (
        1 - preview_scores(d).unexplained for d in (PATH, DesignDraft(PATH, edits).build_design())
    )
    assert before > after + 0.01
    assert f'"figure">{after:.1%}' in page
    assert f"against {before:.1%}" in page


@sqlite_only
def test_sliders_set_simulated_player_traits(owner):
    # Crossing the loss cell is optimal only with high gain curvature and low loss curvature.
    board = Board(moves=3, payoffs=((2, -40, 5),))
    url = import_design(owner, PATH.model_copy(update={"boards": (board,)}))
    for sliders, first_move in (([1, 0], "right 100%"), ([0, 1], "stay 100%")):
        assert first_move in owner.post(f"{url}/edit/view", data={"sliders": sliders}).text


@pytest.mark.usefixtures("short_schedule")
@sqlite_only
def test_optimise_keeps_model_and_locked_cells(db, owner):
    url = import_design(owner, PATH)
    form = {
        "cells": encode_edits(build_cell_edit(1, 1, 2, [7, -1.5], slip=0.25, locked=True)),
        "effort": "quick",
    }
    job_id = owner.post(f"{url}/edit/optimise", data=form).url.path.split("/")[-1]
    run_job(db, job_id)
    optimised = download_design(
        owner, next(job.result_url for job in read_rows(db, jobs) if job.id == job_id)
    )
    (board,) = optimised.boards
    assert (optimised.name, optimised.model) == ("Path, optimised", PATH.model)
    assert (sorted(board.sides[1]), board.slips[1]) == ([-1.5, 7], 0.25)
    assert board.sides[0] != PATH.boards[0].sides[0]


def test_warm_start_takes_no_trait_from_preset():
    traits = {"reference": Range(uniform=(-3, 3)), "noise": 0.4}
    model = Model(planning="finite", blocked_moves="hidden", traits=traits, targets=["reference"])
    searched = build_warm_start_request(DesignDraft(Design(model=model, boards=COINS.boards))).model
    assert searched == model


def test_warm_start_keeps_original_limits_unless_exceeded():
    first = DesignRequest(boards=2, rows=2, cols=2, moves=2, lowest_payoff=-10, max_coins=1)
    edited = DesignDraft(
        first.create_design(COINS.boards), encode_edits(build_cell_edit(1, 1, 1, 30.5))
    ).build_design()
    search = build_warm_start_request(DesignDraft(edited))
    assert (search.lowest_payoff, search.highest_payoff, search.max_coins) == (-10, 31, 1)
    assert (search.start, search.learn) == (edited.boards, "payoffs")


def test_warm_start_rejects_too_many_boards():
    with pytest.raises(InputError, match="up to 64 boards"):
        build_warm_start_request(DesignDraft(GAMBLES))


def test_warm_start_keeps_topology_probabilities_and_candidate_models():
    lanes = Board(
        moves=1,
        actions=("right", "up_right"),
        payoffs=((None, {"payoffs": (9, -4), "probabilities": (0.3, 0.7)}), (0, 2)),
    )
    models = DesignRequest(models=["mean_variance", "expected_value"]).candidate_models
    design = Design(model=models[0], alternative_models=models[1:], boards=(lanes, *PATH.boards))
    search = build_warm_start_request(DesignDraft(DesignDraft(design).build_design()))
    assert (search.candidate_models, search.objective) == (models, "models")
    assert (search.start, search.probabilities) == (design.boards, "tenths")


@sqlite_only
def test_editor_does_not_optimise_adaptive_pool(owner):
    url = import_design(owner, POOL)
    assert "cannot be optimised. An adaptive pool" in html.unescape(owner.get(f"{url}/edit").text)
    assert owner.post(f"{url}/edit/optimise", data={"board": 1}).status_code == 422
    assert owner.get(f"{url}/edit", params={"board": 7}).status_code == 404


def build_state_edit(state, payoff, **actions):
    actions = [
        {"name": name, "outcomes": [{"target": t, "probability": p} for t, p in outcomes]}
        for name, outcomes in actions.items()
    ]
    return {"board": 1, "state": state, "payoff": payoff, "actions": actions}


def test_grid_edits_set_lotteries_walls_and_rules():
    rules = {"board": 1, "moves": 4, "start": [2, 2], "actions": ["left", "down", "stay"]}
    edits = build_cell_edit(1, 1, 1, None), build_cell_edit(1, 1, 2, LOTTERY), rules
    edited = DesignDraft(COINS, encode_edits(*edits)).build_design()
    first, second = json.loads(edited.to_json())["boards"]
    del rules["board"]
    assert first == rules | {"payoffs": [[3, [12, -9]], [None, LOTTERY]]}
    assert (edited.format, "start" in second) == (2, False)


def test_unchanged_rules_keep_fingerprint():
    rules = {"board": 1, "moves": 2, "start": [1, 1], "actions": ["stay", "right", "up"]}
    assert DesignDraft(COINS, encode_edits(rules)).build_design().fingerprint == COINS.fingerprint


def test_graph_edits_add_change_and_remove_states():
    draft = DesignDraft(
        GRAPH,
        encode_edits(
            build_state_edit("2", 0) | {"is_removed": True},
            build_state_edit("cave", [5, 5], walk=[("=home", 1)]),
            build_state_edit("=home", 0, dig=[("cave", 0.1), ("=home", 0.7), ("cave", 0.2)]),
        ),
    )
    states = draft.build_design().boards[0].states
    assert list(states) == ["=home", "<b>île", "cave"]
    assert states["=home"].actions == {"dig": {"cave": 0.3, "=home": 0.7}}
    assert (states["cave"].payoff, draft.changed_nodes) == (5, {(1, 1, 1), (1, 1, 3)})


@pytest.mark.parametrize(
    ("design", "edit", "cause"),
    [
        (MAZE, build_cell_edit(1, 2, 2, None), "Board 1 start: row 2, col 2 is a wall"),
        (ROUTE, {"board": 2, "moves": 3, "start": [2, 1], "actions": ["right"]}, "2: .*dead end"),
        (GRAPH, build_state_edit("2", 0), "state '2' is a dead end"),
        (GRAPH, build_state_edit("2", 0) | {"is_removed": True}, "=home .*'2' is not a state"),
        (GRAPH, build_state_edit("2", 0, walk=[("2", 0.5)]), "2 actions walk: .*sum to 0.5"),
        (GRAPH, build_cell_edit(1, 1, 1, 0), "no row 1, column 1"),
    ],
    ids=range(6),
)
def test_draft_names_cause_of_invalid_board(design, edit, cause):
    with pytest.raises(InputError, match=cause):
        DesignDraft(design, encode_edits(edit))


def test_warm_start_from_graph_locks_state_by_its_index():
    edit = build_state_edit("<b>île", 7, walk=[("2", 1)]) | {"locked": True}
    search = build_warm_start_request(DesignDraft(GRAPH, encode_edits(edit)))
    assert [lottery.payoffs for lottery in search.templates[0].lotteries] == [(0,), (0,), (7,)]


def test_resizing_keeps_locations_and_allows_edits_of_new_cells():
    def build_resized(size, *edits):
        rules = {"board": 1, "moves": 2, "start": [1, 1], "size": size}
        actions = {"actions": ["stay", "right", "up"]}
        return DesignDraft(COINS, encode_edits(*edits, rules | actions)).boards[0].payoffs

    top, bottom = COINS.boards[0].payoffs
    assert build_resized([3, 3], build_cell_edit(1, 3, 3, 5)) == (
        (0, 0, 5),
        (*top, 0),
        (*bottom, 0),
    )
    assert build_resized([1, 2]) == (bottom,)
    with pytest.raises(InputError, match="no row 2, column 1"):
        build_resized([1, 2], build_cell_edit(1, 2, 1, 5))
    with pytest.raises(InputError, match="a board has 2 to"):
        build_resized([10**9, 10**9])


def test_renaming_states_updates_transitions_start_and_locks():
    nodes = DesignDraft(GRAPH).describe_nodes(1).values()
    lottery, home, _ = (node.model_dump(mode="json") for node in nodes)
    swap = lottery | {"name": "=home", "locked": True}, home | {"name": "2"}
    draft = DesignDraft(GRAPH, encode_edits(*swap))
    (board,) = draft.boards
    assert (board.state_names, board.start) == (("=home", "2", "<b>île"), "2")
    assert board.states["2"].actions["walk"] == {"=home": 1}
    assert board.lotteries == GRAPH.boards[0].lotteries
    assert (draft.changed_nodes, list(draft.locks)) == ({(1, 1, 1), (1, 1, 2)}, [(1, 1, 1)])
    with pytest.raises(InputError, match="two states are named '2'"):
        DesignDraft(GRAPH, encode_edits(home | {"name": "2"}))
