from dataclasses import replace

import numpy as np
import pytest
import torch

from playprint import Design, InputError, posterior
from playprint.designs import Adaptive
from playprint.designs.reference_designs import create_gamble
from playprint.evaluation.information import estimate_information
from playprint.evaluation.planner import Question, plan
from playprint.mdp.choice_table import get_choice_table, sum_log_probabilities
from playprint.players.configuration import Model
from playprint.players.parameters import Normal
from playprint.players.priors import get_prior
from playprint.population import Sample
from playprint.population.estimates import (
    fit_sample,
    summarize_associations,
    summarize_population,
)
from playprint.population.scores import draw_normal_points, to_positions

pytestmark = pytest.mark.usefixtures("short_chains")

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={"loss_aversion": {"uniform": (0.5, 3.5)}, "noise": {"uniform": (1, 5)}},
    targets=("loss_aversion",),
)
DESIGN = Design(model=MODEL, boards=tuple(create_gamble(0, 20, -loss) for loss in range(6, 16)))
POPULATION = {"loss_aversion": {"mean": 2, "sd": 0.3}, "noise": {"mean": 3, "sd": 0.5}}


def plan_study(design=DESIGN, **question):
    return plan(design, Question(**{"trait": "loss_aversion", "population": POPULATION} | question))


def simulate_sample(loss_aversion, noise, seed):
    traits = {"loss_aversion": loss_aversion, "noise": noise.clamp(1, 5)}
    fixed = {"gain_curvature": 1, "loss_curvature": 1, "probability_weighting": 1}
    fixed |= {"reference": 0, "discount": 1, "lapse": 0}
    table = get_choice_table(DESIGN)
    rows = table.simulate_plays(fixed | traits, torch.Generator().manual_seed(seed)).rows.flatten(1)
    return Sample(DESIGN, {str(i): table.get_moves(play) for i, play in enumerate(rows.tolist())})


def draw_normals(count, seed):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=(3, count))).float()


def measure_half_width(interval):
    return (interval.high - interval.low) / 2


# At a power of a half, the effect is half the interval's width, which varies little between
# studies. `benchmarks.repeated` and `benchmarks.population` count detections instead.
def test_plan_predicts_interval_of_difference():
    size = plan_study(difference=0.1, power=0.5).participants
    score, noise, _ = draw_normals(size, 0)
    sample = simulate_sample(2 + 0.3 * score, 3 + 0.5 * noise, 0)
    sample = replace(sample, conditions={name: str(int(name) % 2) for name in sample.moves})
    interval = summarize_population(sample, fit_sample(sample)).contrasts[0].difference
    assert measure_half_width(interval) == pytest.approx(0.1, rel=0.15)


def test_plan_predicts_interval_of_correlation():
    size = plan_study(correlation=0.2, power=0.5).participants
    score, noise, other = draw_normals(size, 0)
    sample = simulate_sample(2 + 0.3 * score, 3 + 0.5 * noise, 0)
    answers = (0.2 * score + 0.96**0.5 * other).tolist()
    sample = replace(sample, covariates={"x": dict(zip(sample.moves, answers, strict=True))})
    interval = summarize_associations(sample, "x", fit_sample(sample, "x"))[0].correlation
    assert measure_half_width(interval) == pytest.approx(0.2, rel=0.15)


def test_paired_information_approaches_exact_integration_when_noise_varies_widely():
    traits = MODEL.traits | {"noise": {"log_uniform": (0.03, 300)}}
    design = Design(model=Model(**dict(MODEL) | {"traits": traits}), boards=4 * DESIGN.boards)
    prior, table, icc = get_prior(design), get_choice_table(design), 0.9
    level, change = draw_normal_points(8192, 4, 3).chunk(2, 1)
    pairs = [level * (0.5 + icc / 2) ** 0.5 + s * change * (0.5 - icc / 2) ** 0.5 for s in (-1, 1)]
    generator, log_weights = torch.Generator().manual_seed(1), 0
    for traits in map(prior.compute_traits, map(to_positions, pairs)):
        plays = table.simulate_plays(traits, generator).rows[:2048]
        log_weights += sum_log_probabilities(table.compute_log_probabilities(traits), plays)
    log_weights.fill_diagonal_(-torch.inf)  # a player's own traits are not a random point
    expected = float((log_weights.softmax(1) @ change[:, 0]).var())

    scores = (Normal(mean=0, sd=1),) * 2
    paired, average = (estimate_information(design, scores, r, False)[0, 0] for r in (icc, None))
    # Averaging over people first loses most of it. Normal likelihoods lose some, on the safe side.
    assert (1 - icc) / (1 / average - icc) < 0.5 * expected
    assert 0.7 * expected < paired < 1.05 * expected


def test_retest_matches_simulated_repeat_plays():
    score, noise, _ = draw_normals(600, 0)
    estimates = [
        [
            posterior(DESIGN, moves).summary().traits["loss_aversion"].mean
            for moves in simulate_sample(2 + 0.3 * score, 3 + 0.5 * noise, seed).moves.values()
        ]
        for seed in (1, 2)
    ]
    assert plan_study(difference=0.2).retest == pytest.approx(
        np.corrcoef(estimates)[0, 1], abs=0.08
    )


def test_perfect_measurement_matches_textbook_sample_size():
    assert plan_study(difference=0.15).if_measured_perfectly == pytest.approx(128, abs=6)
    assert plan_study(correlation=0.3).if_measured_perfectly == pytest.approx(85, abs=4)


def test_shorter_design_needs_more_participants():
    short = Design(model=MODEL, boards=DESIGN.boards, adaptive=Adaptive(rounds=2))
    assert (
        plan_study(short, difference=0.2).participants
        > 1.5 * plan_study(difference=0.2).participants
    )


def test_plan_rejects_population_outside_design():
    with pytest.raises(InputError, match=r"does not fit in this design's range, 0\.5 to 3\.5"):
        plan_study(difference=0.2, population={"loss_aversion": {"mean": 5, "sd": 1}})
    with pytest.raises(InputError, match="discount is fixed"):
        plan_study(difference=0.2, population=POPULATION | {"discount": {"mean": 0.5, "sd": 0.1}})
