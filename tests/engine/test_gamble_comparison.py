"""Retest reliability, and the gambles that a design is compared with."""

import pytest
import torch

from playprint import Board, Design, finish, load_library_design
from playprint.designs import Adaptive
from playprint.designs.presets import HUMAN_MODEL, UNSCALED_MODEL
from playprint.designs.reference_designs import create_gamble, sample_gambles
from playprint.evaluation.comparison import ComparisonTask, compute_baseline
from playprint.evaluation.estimates import Score
from playprint.evaluation.matched_gambles import compute_payoff_range, match_gambles
from playprint.evaluation.retest import (
    compute_correlation_samples,
    draw_population,
    list_population_traits,
)
from playprint.players.configuration import Model

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    payoff_scale=10,
    traits={"loss_aversion": {"log_uniform": (0.4, 4.5)}, "noise": 0.2},
    targets=("loss_aversion",),
)


def test_retest_is_the_correlation_with_its_standard_error():
    generator, design = (
        torch.Generator().manual_seed(0),
        Design(model=MODEL, boards=sample_gambles(1)),
    )
    pairs = torch.randn(1, 4000, 1, generator=generator) + torch.randn(
        2, 4000, 1, generator=generator
    )
    score = Score.from_samples(compute_correlation_samples(design, pairs)[:, 0])
    assert score.value == pytest.approx(float(pairs[..., 0].corrcoef()[0, 1]), abs=1e-5)
    assert score.se == pytest.approx((1 - 0.5**2) / 4000**0.5, rel=0.1)


def test_gambles_without_losses_have_no_reliability_for_loss_aversion():
    design = Design(model=MODEL, boards=[create_gamble(5, 20, 0)] * 4)
    result = finish(ComparisonTask(design, 200))
    assert result.design.retest.mean.value == result.gambles.retest.mean.value == 0


def test_selected_gambles_beat_random_gambles_of_equal_length():
    design = Design(model=MODEL, boards=sample_gambles(8))
    result = finish(ComparisonTask(design, 1000))
    random_unexplained = compute_baseline(design, 1000, 0).recovery.unexplained.value
    assert result.baseline.recovery.moves == 8
    assert result.baseline.recovery.unexplained.value < 0.7 * random_unexplained
    assert result.gambles.retest.mean.value > result.design.retest.mean.value + 0.1


@pytest.mark.parametrize("adaptive", [None, Adaptive(rounds=2, stop_at=0.3)], ids=str)
def test_gambles_match_length_model_payoff_range_and_stopping_rule(adaptive):
    boards = [Board(moves=2, payoffs=[[0, (700, loss), 100]]) for loss in (-300, -200, -100)]
    design = Design(
        model=MODEL.model_copy(update={"payoff_scale": 350}), boards=boards, adaptive=adaptive
    )
    gambles = match_gambles(design)
    lowest, highest = compute_payoff_range(gambles)
    assert (gambles.model, gambles.total_moves) == (design.model, design.total_moves)
    assert gambles.adaptive == (adaptive and Adaptive(rounds=4, stop_at=0.3))
    assert -300 <= lowest < 0 < highest <= 700


def test_default_design_is_matched_with_the_library_gambles():
    gambles = load_library_design("gambles")
    assert match_gambles(load_library_design("lanes")).fingerprint == gambles.fingerprint


def test_population_makes_the_same_choices_under_scaled_and_unscaled_models():
    boards = [create_gamble(0, 20, -9)]
    differences = []
    for model in HUMAN_MODEL, UNSCALED_MODEL:
        traits = draw_population(Design(model=model, boards=boards), 10, 64, 1)
        payoffs = torch.tensor([[20.0], [-9.0]]) / model.payoff_scale
        differences.append(model.player.compute_utility(payoffs, traits) / traits["noise"])
    assert torch.allclose(*differences, rtol=1e-4)


def test_informative_priors_replace_the_default_population():
    prior = {"normal": {"mean": 2, "sd": 0.3, "low": 0.4, "high": 4.5}}
    model = Model(**dict(HUMAN_MODEL) | {"traits": HUMAN_MODEL.traits | {"loss_aversion": prior}})
    assert set(list_population_traits(model)) == model.ranges.keys() - {"loss_aversion"}
