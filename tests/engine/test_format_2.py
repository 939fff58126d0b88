"""The schema of design format 2, and the moves that its boards allow."""

import json
from copy import deepcopy

import pandas as pd
import pytest
from hypothesis import given
from tests.engine.boards import GAMBLE, GRAPH, LANES, MAZE, create_design
from tests.strategies import damaged_json

from playprint import GAMBLES, Design, InputError, Move
from playprint.environment.moves import validate_path
from playprint.tables.moves import read_moves

NORMAL = {"normal": {"mean": 0.9, "sd": 0.3, "low": 0.2, "high": 1.5}}
DESIGN = create_design(LANES, MAZE, GRAPH, traits={"gain_curvature": NORMAL}, weighting="prelec")


def edit_graph(state, **keys):
    graph = deepcopy(GRAPH)
    graph["states"][state] |= keys
    return graph


def test_design_is_written_in_the_lowest_format():
    content = json.loads(GAMBLES.to_json()) | {"boards": [GAMBLE]}
    assert json.loads(Design.from_json(json.dumps(content | {"format": 2})).to_json()) == content
    traits = content["model"]["traits"]
    model_changes = [
        {"payoff_scale": 10},
        {"weighting": "prelec"},
        *({"traits": traits | t} for t in [{"stay_bias": 1}, {"lapse": "discount"}]),
        {"traits": traits | {"gain_curvature": NORMAL}},
    ]
    changes = [{"model": content["model"] | keys} for keys in model_changes]
    changes += [{"boards": [board]} for board in (LANES, GRAPH, GAMBLE | {"start": [1, 2]})]
    designs = [Design.from_json(json.dumps(content | change)) for change in changes]
    assert len({design.fingerprint for design in designs}) == len(changes)
    for design in designs:
        assert json.loads(design.to_json())["format"] == design.format == 2
        assert Design.from_json(design.to_json()) == design


@pytest.mark.parametrize(
    ("board", "message"),
    [
        (GRAPH | {"start": "x"}, r"boards\[1\].start: 'x' is not a state"),
        (edit_graph("2", actions={"go": {"x": 1}}), "states.2.actions.go: 'x' is not a state"),
        (edit_graph("2", actions={"go": {"2": 0.9}}), "states.2.actions.go: .* sum to 0.9, not 1"),
        (GRAPH | {"moves": 4}, "state 'exit' is a dead end: .* before move 4 of 4"),
        (edit_graph("2", actions={" go": {"2": 1}}), "a name has 1 to 60"),
        (edit_graph("home", position=[0, 1]), "states.mine.position: is missing"),
        (edit_graph("2", payoff={"payoffs": [1, 2], "probabilities": [1]}), "2 payoffs but 1"),
        (LANES | {"moves": 4}, r"boards\[1\]: row \d, col 4 is a dead end"),
        (LANES | {"start": [1, 1]}, "start: row 1, col 1 is a wall"),
        (LANES | {"start": [4, 1]}, "start: row 4, col 1 is outside"),
        (LANES | {"actions": ["right", "right"]}, "right is named twice"),
        (LANES | {"actions": ["jump"]}, r"actions\[1\]"),
    ],
)
def test_malformed_board_is_rejected_with_its_cause(board, message):
    with pytest.raises(InputError, match=message):
        create_design(board)


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"noise": "greed"}, "noise: 'greed' is not a number, a prior or a parameter"),
        ({"noise": "loss_curvature"}, "noise: is tied to loss_curvature"),
        ({"noise": "noise"}, "noise: is tied to noise"),
        ({"lapse": "loss_aversion"}, "lapse: must lie between 0 and 1, not 4.5"),
        ({"noise": {"normal": NORMAL["normal"] | {"mean": 9}}}, "holds less than 0.1%"),
        ({"noise": NORMAL | {"uniform": [1, 2]}}, "give one of"),
    ],
)
def test_invalid_trait_is_rejected_with_its_cause(traits, message):
    with pytest.raises(InputError, match=message):
        create_design(GAMBLE, traits=traits)


@given(damaged_json(json.loads(DESIGN.to_json())))
def test_corrupted_file_loads_or_raises_single_line_error(content):
    try:
        design = Design.from_json(json.dumps(content))
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert Design.from_json(design.to_json()).fingerprint == design.fingerprint


def test_apply_move_samples_transitions_and_lotteries():
    _, maze, graph = DESIGN.boards
    jump = Move(3, 1, *graph.start_location, "jump")
    ends = [graph.apply_move(jump, "hidden", draw / 100, 0.6) for draw in range(100)]
    states = [graph.get_location_columns(end[:2])["state"] for end in ends]
    assert [states.count(name) for name in ("mine", "2", "home")] == pytest.approx(
        [50, 30, 20], abs=1
    )
    assert {end[2:] for end in ends} == {(-12, False), (-9, False), (2, False)}
    assert maze.apply_move(Move(2, 1, 1, 2, "up"), "stay", 0, 0) == (1, 2, 1, False)
    assert maze.apply_move(Move(2, 1, 1, 2, "right"), "stay", 0.3, 0) == (1, 2, 1, True)
    assert "#" in str(maze) and "jump -> mine (50%)" in str(graph)


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (Move(1, 3, 2, 2, "right"), "cannot start on row 2, col 2"),
        (Move(2, 1, 2, 2, "stay"), "row 2, col 2 of board 2 is a wall"),
        (Move(2, 1, 1, 2, "up"), "use stay or right or left"),
        (Move(3, 1, 1, 2, "stay"), "not allowed on state 'home' of board 3; use Walk or jump"),
        (Move(3, 2, 1, 4, "Walk"), "cannot start on state 'gate'"),
        (Move(3, 1, 2, 1, "Walk"), "row 1, col 1 to 5"),
    ],
)
def test_impossible_move_is_rejected(move, message):
    with pytest.raises(InputError, match=message):
        validate_path(DESIGN.boards, "hidden", (move,))


def test_moves_table_locates_each_move_by_the_columns_of_its_board():
    rows = [(1, 1, 2, 1, None, "Right"), (3, 1, None, None, "home", "walk")]
    rows += [(3, 2, None, None, 2, "stay")]
    table = pd.DataFrame(rows, columns=["board", "move", "row", "col", "state", "action"])
    table["participant"] = "a"
    assert read_moves(DESIGN, table)["a"] == [
        Move(1, 1, 2, 1, "right"),
        Move(3, 1, 1, 2, "Walk"),
        Move(3, 2, 1, 3, "stay"),
    ]
    with pytest.raises(InputError, match="line 3: state is 'x', but the board has mine, home"):
        read_moves(DESIGN, table.replace("home", "x"))
    with pytest.raises(InputError, match="line 2, column row"):
        read_moves(DESIGN, table.assign(row=None))
