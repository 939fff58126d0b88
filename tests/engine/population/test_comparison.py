import math

import numpy as np
import pytest
import torch

from playprint import HANDMADE_PATH, Design, InputError, Move, finish, simulate
from playprint.core.statistics import compute_ratio_se
from playprint.designs.conversion import convert_design
from playprint.designs.library import load_library_design
from playprint.designs.reference_designs import create_gamble
from playprint.players.configuration import Model
from playprint.population import compare_models
from playprint.population.comparison import Comparing
from playprint.population.empirical_bayes import fit_empirical_bayes
from playprint.population.held_out import compute_held_out_losses, split_boards
from playprint.tables.moves import read_moves

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    payoff_scale=10,
    traits={"loss_aversion": {"uniform": (1.5, 4)}, "noise": {"log_uniform": (0.05, 0.3)}},
    targets=("loss_aversion",),
)
DESIGN = Design(
    model=MODEL,
    boards=tuple(
        create_gamble(sure, gain, -loss)
        for sure in (-3, 0, 3)
        for gain in (5, 12, 20)
        for loss in (0, 2, 5, 10, 20)
    ),
)


def test_split_boards_alternates_each_participants_boards():
    def play(*boards):
        return [Move(board, move, 1, 1, "stay") for board in boards for move in (1, 2)]

    first, second = split_boards({"a": play(7, 2, 4), "single": play(3), "b": play(1, 7)})
    assert first == {"a": play(2, 7), "b": play(1)}
    assert second == {"a": play(4), "b": play(7)}


def test_empirical_bayes_matches_conjugate_normal_posteriors():
    generator = torch.Generator().manual_seed(0)
    observed = 1 + 0.5 * torch.randn(300, 3, 1, generator=generator)
    scores, weights = fit_empirical_bayes(lambda z: -(z - observed).square().sum(1) / 0.08, 3)
    reliability = 1 - 0.04 / observed.var(0).T
    expected = observed.mean(0).T.lerp(observed[..., 0], reliability)
    assert (weights @ scores.T - expected).square().mean().sqrt() < 0.03


@pytest.mark.parametrize("generating_model", ["prospect_theory", "mean_variance"])
def test_generating_model_has_lowest_loss(generating_model):
    moves = simulate(convert_design(DESIGN, generating_model), 40)
    comparison = compare_models(DESIGN, moves, ["expected_value", "mean_variance"])
    best, *others = comparison.scores
    assert best.model == generating_model
    assert all(score.is_worse for score in others)
    assert sum(score.best_fit_fraction for score in comparison.scores) == pytest.approx(1)


def test_richer_models_gain_nothing_on_expected_value_players():
    comparison = compare_models(DESIGN, simulate(convert_design(DESIGN, "expected_value"), 40))
    assert not next(s for s in comparison.scores if s.model == "expected_value").is_worse
    assert set(comparison.omitted_models) == {"cumulative_payoff", "limited_depth"}


def test_hidden_outcomes_omit_the_model_that_reacts_to_them():
    lanes = load_library_design("lanes")
    design = Design(model=lanes.model, boards=lanes.boards[:2])
    plays = read_moves(design, simulate(design, 2))
    assert "cumulative_payoff" in Comparing(design, plays).designs
    hidden = Comparing(design, plays, has_hidden_outcomes=True)
    assert "were hidden" in hidden.omitted_models["cumulative_payoff"]
    assert "limited_depth" in hidden.designs


def test_held_out_loss_does_not_depend_on_other_held_out_choices():
    def play(action, *boards):
        return [Move(board, 1, 1, 1, action) for board in boards]

    training = {"a": play("right", 1, 3, 5), "b": play("stay", 1, 3, 5)}
    losses = [
        compute_held_out_losses(DESIGN, training, {"a": play(action, 9), "b": play("stay", 9)})
        for action in ("stay", "right")
    ]
    assert losses[0][1] == losses[1][1]
    assert math.exp(-losses[0][0]) + math.exp(-losses[1][0]) == pytest.approx(1, abs=1e-4)


def test_repeated_plays_count_as_one_participant():
    plays = read_moves(DESIGN, simulate(DESIGN, 6))
    repeated = {f"{name} {occasion}": plays[name] for name in plays for occasion in (1, 2)}
    task = Comparing(DESIGN, repeated, ["expected_value"], get_participant=lambda key: key[:-2])
    twice, once = finish(task), finish(Comparing(DESIGN, plays, ["expected_value"]))
    assert twice.choice_counts == dict.fromkeys(plays, 2 * len(DESIGN.boards))
    assert twice.scores[1].difference_se == pytest.approx(once.scores[1].difference_se, rel=0.15)


def test_ratio_se_equals_standard_error_of_mean_for_equal_counts():
    totals = np.array([1.0, 2.0, 6.0])
    assert compute_ratio_se(totals, np.full(3, 10)) == pytest.approx(math.sqrt(7 / 3) / 10)
    assert compute_ratio_se(totals[:1], np.full(1, 10)) is None


@pytest.mark.parametrize(
    ("design", "models", "message"),
    [
        (HANDMADE_PATH, [], "no participant played two boards"),
        (DESIGN, ["regret"], "'regret' is not a player model"),
        (DESIGN, ["limited_depth"], "limited_depth"),
    ],
)
def test_compare_models_rejects_invalid_input(design, models, message):
    with pytest.raises(InputError, match=message):
        compare_models(design, simulate(design, 3), models)
