"""The geometry of drawings, the keys of actions, and the generated rules and tutorials."""

import random
from itertools import combinations

import pytest
from tests.app.board_helpers import GRAPH, MAZE, MIXED, ROUTE, ROUTE_BOARD, create_design
from tests.app.helpers import COINS, PATH, POOL

from playprint.environment.boards import Board, Move
from playprint.environment.graphs import GraphBoard
from playprint.environment.grid import OFFSETS
from playprint_app.designs.drawing import draw_board, draw_design_board, get_board_kind
from playprint_app.designs.layout.elements import NODE_WIDTH
from playprint_app.play.controls import list_controls
from playprint_app.play.messages import PlayTexts
from playprint_app.play.rules import get_applicable_rules
from playprint_app.studies.steps.tutorials import build_tutorials


def create_random_graph(seed):
    """Return a graph that is acyclic for odd seeds, and has positions for multiples of 3."""
    rng, names = (
        random.Random(seed),
        [f"s{index}" for index in range((1, 2, 5, 9, 14, 70)[seed % 6])],
    )
    states = {}
    for index, name in enumerate(names):
        pool = names[index:] if seed % 2 else names
        ends = [rng.sample(pool, min(len(pool), rng.randint(1, 3))) for _ in range(1 + seed % 5)]
        actions = {f"a{i}": dict.fromkeys(end, 1 / len(end)) for i, end in enumerate(ends)}
        states[name] = {"payoff": rng.choice([4, [1, -1]]), "actions": actions}
        if seed % 3 == 0:
            states[name]["position"] = [rng.randint(0, 9), rng.randint(0, 9)]
    return GraphBoard.model_validate({"moves": 2, "start": "s0", "states": states})


@pytest.mark.parametrize("seed", range(12))
def test_graph_layout_separates_states_and_draws_every_transition(seed):
    board = create_random_graph(seed)
    drawing = draw_board(board, 4)
    x, y, width, height = drawing.view_box
    for a, b in combinations(drawing.nodes, 2):
        offset = a.centre - b.centre
        assert abs(offset.real) > NODE_WIDTH or abs(offset.imag) > (a.height + b.height) / 2
    for node in drawing.nodes:
        assert x <= node.x <= x + width - NODE_WIDTH
        assert y <= node.y <= y + height - node.height
    for node in drawing.nodes[:5]:
        transitions = [arrow.transition for arrow in drawing.draw_transitions(node)]
        actual = [(t.action, board.state_names[t.target]) for t in transitions]
        expected = [(a, end) for a, ends in board.states[node.name].actions.items() for end in ends]
        assert sorted(actual) == sorted(expected)


def test_graph_positions_are_kept_with_y_upward():
    board = GRAPH.boards[0].model_dump()
    for state, position in zip(board["states"].values(), [(0, 0), (2, 0), (0, 1)], strict=True):
        state["position"] = position
    origin, right, top = (n.centre for n in draw_board(GraphBoard(**board), 20).nodes)
    assert (top - origin) / (right - origin) == pytest.approx(-0.5j)


@pytest.mark.parametrize(
    ("changes", "blocked_moves", "expected"),
    [
        ({}, "hidden", "route"),
        ({}, "stay", "grid"),
        ({"moves": 1}, "hidden", "grid"),
        ({"slip": [[0] * 3, [0, 0.5, 0], [0] * 3]}, "hidden", "grid"),
        ({"moves": 1, "payoffs": [[None, 1], [0, 2], [None, 3]]}, "hidden", "gamble"),
    ],
)
def test_board_is_route_only_if_play_must_reach_finish(changes, blocked_moves, expected):
    assert get_board_kind(Board(**ROUTE_BOARD | changes), blocked_moves) == expected


def test_pie_sector_angle_is_proportional_to_probability():
    node = draw_design_board(ROUTE, 1).get_node((3, 2))
    # 70% spans 126 degrees to each side of the top: 37 * (sin 126°, -cos 126°).
    assert node.format_sectors()[0] == "M0 0L-29.93 21.75A37 37 0 1 1 29.93 21.75z"


def test_every_action_set_has_distinct_keys_and_playable_tutorial():
    for count in (1, 2, 3, 8, 9):
        for actions in combinations(OFFSETS, count):
            board = {"moves": 2, "start": [2, 2], "actions": actions, "payoffs": [[1] * 3] * 3}
            design = create_design("Grid", board, blocked_moves="stay")
            drawing = draw_design_board(design, 1)
            assert len({c.key for c in list_controls(drawing, drawing.start, PlayTexts())}) == count
            ((tutorial, prompts),) = build_tutorials([design])
            location = tutorial.start_location
            for prompt in prompts[:-1]:
                location = tutorial.apply_move(
                    Move(1, 1, *location, prompt.action), "hidden", 1, 0
                )[:2]
            topology = tutorial.get_topology("hidden")
            assert topology.get_options(topology.nodes[location])


@pytest.mark.parametrize(
    ("designs", "expected"),
    [
        ([PATH], "path"),
        ([COINS, POOL], "moves coins gambles"),
        ([ROUTE], "route lotteries"),
        ([MAZE], "grid stay walls blocked lotteries slips"),
        ([GRAPH], "graph transitions lotteries"),
        ([MIXED, POOL], "grid stay walls route graph transitions lotteries slips cards"),
    ],
)
def test_rules_match_boards(designs, expected):
    assert get_applicable_rules(*designs) == expected.split()


def test_rule_texts_state_actions_and_coin_odds():
    texts = PlayTexts()
    assert " up" not in texts.format_rules(PATH)[0]
    assert "50% chance of each" in texts.format_rules(COINS)[1]
    assert "Stay, Right, Up, Left, Down, Down left." in texts.format_rules(MAZE)[0]


def test_translation_of_rule_moves_still_applies_to_path():
    assert PlayTexts(rule_moves="Züge").format_rules(PATH) == ["Züge"]
    assert PlayTexts(rule_moves="Züge", rule_path="Pfad").format_rules(PATH) == ["Pfad"]
