from collections import Counter
from itertools import product

import pytest
import torch

from playprint import GAMBLES, Board, Design, InputError, Move, evaluate, infer, simulate
from playprint.evaluation.misspecification import simulate_valuing_totals
from playprint.mdp.choice_table import ChoiceTable, get_choice_table
from playprint.mdp.state_space import UnsupportedBoardError
from playprint.players.cumulative_payoff import CumulativePayoff
from playprint.players.priors import get_prior

MODEL = GAMBLES.model


def create_traits(players=1, **overrides):
    defaults = {"gain_curvature": 1, "loss_curvature": 1, "reference": 0, "loss_aversion": 1}
    defaults |= {"probability_weighting": 1, "noise": 1, "discount": 1, "lapse": 0}
    return {name: torch.full((players,), float(v)) for name, v in (defaults | overrides).items()}


def create_table(board):
    return ChoiceTable(MODEL, [board], CumulativePayoff())


def test_single_move_likelihood_matches_prospect_theory():
    board, move = Board(moves=1, payoffs=((2, (9, -4)),)), Move(1, 1, 1, 1, "right")
    design = Design(model=MODEL, boards=(board,))
    table, prior = get_choice_table(design), get_prior(design)
    traits = prior.compute_traits(prior.draw_points(32))
    actual = create_table(board).compute_log_likelihoods([(move,)], traits)[0]
    assert torch.allclose(
        actual, table.compute_log_probabilities(traits)[table.get_row(move)], atol=1e-4
    )


def test_loss_aversion_has_no_effect_when_final_total_is_positive():
    path = (Move(1, 1, 1, 1, "right"),)
    board = Board(moves=2, payoffs=((0, -3, 5),))
    logs = [
        create_table(board).compute_log_likelihoods([path], create_traits(loss_aversion=a))
        for a in (1, 4)
    ]
    # Moving right twice ends with a total of 2, and staying with 0.
    assert [float(log.exp()) for log in logs] == pytest.approx([0.8808] * 2, abs=1e-4)


def test_likelihoods_match_simulated_frequencies():
    board = Board(moves=3, payoffs=(((4, -5), 1), (-1, (-2, 3))))
    design, overrides = Design(model=MODEL, boards=(board,)), {"loss_aversion": 2, "discount": 0.7}
    rows = simulate_valuing_totals(
        design, create_traits(40_000, **overrides), torch.Generator().manual_seed(0)
    ).rows
    counts = Counter(map(tuple, rows.tolist()))
    paths = [tuple(get_choice_table(design).get_moves(play)) for play in counts]
    probabilities = (
        create_table(board).compute_log_likelihoods(paths, create_traits(**overrides)).exp()[:, 0]
    )
    assert probabilities.tolist() == pytest.approx([n / 40_000 for n in counts.values()], abs=0.007)


def test_linear_utility_with_slips_matches_prospect_theory():
    board = Board(moves=2, payoffs=((0, 1, 3),), slip=((0.4, 0.2, 0),))
    table = get_choice_table(Design(model=MODEL, boards=(board,)))
    for col, action in product((1, 2), ("stay", "right")):
        path = Move(1, 1, 1, 1, "right"), Move(1, 2, 1, col, action)
        expected = table.compute_log_probabilities(create_traits(discount=0.6))[
            [table.get_row(move) for move in path]
        ].sum()
        actual = create_table(board).compute_log_likelihoods([path], create_traits(discount=0.6))
        assert float(actual) == pytest.approx(float(expected), abs=1e-4)


def test_table_rejects_board_with_too_many_totals():
    with pytest.raises(UnsupportedBoardError, match="moves=900"):
        create_table(Board(moves=900, payoffs=(((1.37, -4.11), (3.03, -0.77)),)))


def test_board_with_too_many_histories_supports_only_simulation_and_the_posterior():
    model = MODEL.model_dump() | {"player_model": "cumulative_payoff", "blocked_moves": "stay"}
    model["traits"] = {"loss_aversion": MODEL.traits["loss_aversion"]}
    model["targets"] = ["loss_aversion"]
    design = Design(model=model, boards=[Board(moves=13, payoffs=((0, (4, -4)),))])
    assert infer(design, simulate(design, 1))["moves"].tolist() == [13]
    with pytest.raises(InputError, match="more than 4,096 sequences of moves"):
        evaluate(design, 10)
