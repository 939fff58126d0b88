"""The vectorised solver against closed-form values and a scalar reference implementation."""

import math
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from playprint import Board, Move
from playprint.mdp.choice_table import ChoiceTable
from playprint.players.catalog import TRAITS
from playprint.players.configuration import Model


def create_table_and_traits(board, planning="finite", blocked_moves="hidden", players=1, **traits):
    model = Model(
        planning=planning,
        blocked_moves=blocked_moves,
        traits={"noise": {"uniform": (0.1, 9)}},
        targets=["noise"],
    )
    values = {name: spec.default for name, spec in TRAITS.items()} | traits
    return ChoiceTable(model, [board]), values | {
        "noise": torch.full((players,), float(values["noise"]))
    }


def compute_probability(board, move, **settings):
    table, traits = create_table_and_traits(board, **settings)
    return table.compute_log_probabilities(traits)[table.get_row(move)].exp().item()


def compute_sigmoid(x):
    return 1 / (1 + math.exp(-x))


FIRST_RIGHT = Move(1, 1, 1, 1, "right")


def test_mixed_gamble_scales_loss_by_loss_aversion():
    board = Board(moves=1, payoffs=[[0, [9, -4]]])
    actual = compute_probability(
        board, FIRST_RIGHT, gain_curvature=0.5, loss_curvature=0.5, loss_aversion=2
    )
    assert actual == pytest.approx(compute_sigmoid((3 - 2 * 2) / 2))


def test_larger_gain_gets_weighted_probability():
    board = Board(moves=1, payoffs=[[4, [2, 10]]])
    weight = 0.5**0.5 / (2 * 0.5**0.5) ** 2
    actual = compute_probability(board, FIRST_RIGHT, probability_weighting=0.5)
    assert actual == pytest.approx(compute_sigmoid(2 + 8 * weight - 4))


def test_infinite_horizon_sums_discounted_payoffs():
    board = Board(moves=1, payoffs=[[0, 1]])
    actual = compute_probability(board, FIRST_RIGHT, planning="infinite", discount=0.5)
    assert actual == pytest.approx(compute_sigmoid(2 - 0.5 * 2))


def test_lapse_sets_minimum_action_probability():
    assert compute_probability(
        Board(moves=1, payoffs=[[0, -500]]), FIRST_RIGHT, lapse=0.1
    ) == pytest.approx(0.05)


def compute_reference_policy(board, grid, planning, traits):
    """Return the action probabilities by move, cell and action."""

    def compute_utility(payoff):
        gap = payoff - traits["reference"]
        if gap >= 0:
            return gap ** traits["gain_curvature"]
        return -traits["loss_aversion"] * (-gap) ** traits["loss_curvature"]

    def weight(p, c=traits["probability_weighting"]):
        return p**c / (p**c + (1 - p) ** c) ** (1 / c)

    def compute_cpt_value(x, y, p):
        if x * y < 0:
            return weight(p) * x + weight(1 - p) * y
        return (
            weight(p) * x + (1 - weight(p)) * y
            if abs(x) > abs(y)
            else compute_swapped_value(x, y, p)
        )

    def compute_swapped_value(x, y, p):
        return weight(1 - p) * y + (1 - weight(1 - p)) * x

    utility = [
        compute_cpt_value(compute_utility(heads), compute_utility(tails), 0.5)
        for heads, tails in board.sides
    ]
    value, stages = [0] * grid.cell_count, []
    for _ in range(board.moves if planning == "finite" else 200):
        arrival = [u + traits["discount"] * v for u, v in zip(utility, value, strict=True)]
        stage = []
        for cell in range(grid.cell_count):
            row, col = divmod(cell, grid.cols)
            up, right = cell + grid.cols * (row + 1 < grid.rows), cell + (col + 1 < grid.cols)
            q = {"stay": arrival[cell], "up": arrival[up]}
            q["right"] = compute_cpt_value(arrival[cell], arrival[right], board.slips[cell])
            stage.append({action: q[action] for action in grid.topology.get_options(cell)})
        value = [max(q.values()) for q in stage]
        stages.insert(0, stage)

    def compute_policy(q):
        odds = {a: math.exp((v - max(q.values())) / traits["noise"]) for a, v in q.items()}
        lapse = traits["lapse"]
        return {a: (1 - lapse) * o / sum(odds.values()) + lapse / len(q) for a, o in odds.items()}

    return [[compute_policy(q) for q in stage] for stage in stages[: board.moves]]


@st.composite
def boards(draw):
    rows, cols = draw(st.sampled_from([(1, 2), (1, 5), (3, 1), (2, 3), (4, 2), (3, 3)]))
    payoff = st.integers(-6, 6)

    def draw_cells(cell):
        return [[draw(cell) for _ in range(cols)] for _ in range(rows)]

    return Board(
        moves=draw(st.integers(1, 6)),
        payoffs=draw_cells(payoff | st.tuples(payoff, payoff)),
        slip=draw_cells(st.sampled_from([0, 0, 0.2, 0.9, 1])),
    )


TRAIT_VALUES = st.fixed_dictionaries(
    {
        "gain_curvature": st.floats(0.3, 1.5),
        "loss_curvature": st.floats(0.3, 1.5),
        "reference": st.sampled_from([0, -1, 2.5]),
        "loss_aversion": st.floats(0.4, 4),
        "probability_weighting": st.floats(0.4, 1.5),
        "noise": st.floats(0.5, 5),
        "discount": st.floats(0, 0.9),
        "lapse": st.sampled_from([0, 0.1]),
    }
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    boards(),
    st.sampled_from(["finite", "infinite"]),
    st.sampled_from(["stay", "hidden"]),
    TRAIT_VALUES,
)
def test_choice_table_matches_reference_policy(board, planning, blocked, traits):
    if planning == "infinite":
        traits["probability_weighting"] = 1
    table, values = create_table_and_traits(board, planning, blocked, **traits)
    probabilities, grid = table.compute_log_probabilities(values).exp(), board.get_grid(blocked)
    for number, stage in enumerate(compute_reference_policy(board, grid, planning, traits), 1):
        for cell in (
            cell for cell in range(grid.cell_count) if grid.topology.distances[cell] < number
        ):
            for action, expected in stage[cell].items():
                row = table.get_row(Move(1, number, *grid.get_coordinates(cell), action))
                assert probabilities[row].item() == pytest.approx(expected, abs=1e-4)


def test_simulated_frequencies_match_choice_and_slip_probabilities():
    board = Board(moves=2, payoffs=[[1, 0], [0, 1.5]], slip=[[0, 0], [0.4, 0]])
    table, traits = create_table_and_traits(board, players=20_000)
    rows = table.simulate_plays(traits, torch.Generator().manual_seed(0)).rows.flatten(1)
    plays = Counter(tuple(table.get_moves(play)) for play in rows.tolist())
    for (first, second), count in plays.items():
        slip = 0.4 if (second.row, second.col) == (1, 1) else 0.6
        expected = compute_probability(board, first) * compute_probability(board, second)
        expected *= slip if first.action == "right" else 1
        assert count / 20_000 == pytest.approx(expected, abs=0.01)
    assert len(plays) == 10
