import numpy as np
import pytest
import torch

from playprint import Design, finish
from playprint.designs.reference_designs import create_gamble
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.population.bootstrap import bootstrap_means, estimate_correlation
from playprint.population.validation import TimedPlay, Validation, ValidationSample
from playprint.population.validation_text import describe_validation

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={"loss_aversion": {"uniform": (0.5, 3.5)}, "noise": {"log_uniform": (0.3, 6)}},
    targets=("loss_aversion",),
)
DESIGN = Design(model=MODEL, boards=[create_gamble(0, 20, -n / 2) for n in range(10, 50)])


def test_validation_recovers_stable_trait_independent_task_and_noise():
    generator, table, prior = (
        torch.Generator().manual_seed(0),
        get_choice_table(DESIGN),
        get_prior(DESIGN),
    )
    stable, independent = 0.3 + 0.4 * prior.draw_points(48).T
    plays = {str(index): {} for index in range(48)}
    for play, trait, noise, seconds in (
        ("first", stable, 0.5, 240),
        ("second", stable, 0.5, 240),
        ("gambles", independent, 0.27, 120),
    ):
        positions = torch.stack([trait, torch.full_like(trait, noise)], 1)
        rows = table.simulate_plays(prior.compute_traits(positions), generator).rows
        for own, row in zip(plays.values(), rows.tolist(), strict=True):
            own[play] = TimedPlay(table.get_moves(row), seconds)
    result = finish(Validation(ValidationSample(DESIGN, DESIGN, plays)))
    validity = result.traits["loss_aversion"]
    # The indifference point has a variance of 1.7, and logistic choices leave an error of 0.6.
    assert validity.retest.contains(1.7 / (1.7 + 0.6))
    assert validity.stability.estimate > validity.retest.estimate
    assert validity.change.contains(0)
    assert validity.agreement.contains(0)
    assert validity.true_agreement.contains(0)
    assert result.noise_ratio.contains(20**0.23)
    bits = {task: values.bits.estimate for task, values in result.tasks.items()}
    assert 1 < bits["game"] < bits["gambles"]
    assert result.rate_ratio.estimate == pytest.approx(bits["game"] / bits["gambles"] / 2)
    text = str(describe_validation(result))
    for phrase in (
        "no evidence that the two",
        "more noisily in the game",
        "The gambles are faster",
    ):
        assert phrase in text


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_bootstrap_intervals_cover(correlation):
    rng = np.random.default_rng(0)
    samples = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (150, 40))
    assert (
        0.9
        <= np.mean([estimate_correlation(pairs).contains(correlation) for pairs in samples])
        < 0.99
    )


def test_undefined_statistics_have_no_interval():
    assert estimate_correlation(np.ones((20, 2))) is None
    assert estimate_correlation(np.array([])) is None
    assert bootstrap_means(np.ones((9, 1)), lambda means: means[0]) is None
