"""Retest reliability in a realistic population.

`POPULATION` has the mean and spread of the individual estimates of 143 people who planned three
risky moves in the Space Adventure Task (github.com/jeffensen/plandepth_aud_tud), under the `human`
model with noise up to 4. Estimates are shrunk toward the prior, so the spreads err on the low side.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.evaluation.estimates import Score
from playprint.evaluation.scores import score_by_trait
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.mdp.choice_table import Plays, get_choice_table
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint.players.parameters import Range, Traits, TruncatedLogNormal, TruncatedNormal
from playprint.players.priors import draw_sobol_points, get_prior
from playprint.players.prospect_theory import ProspectTheory
from playprint.simulation.simulator import Simulator

POPULATION: dict[Trait, Range] = {
    "gain_curvature": Range(normal=TruncatedNormal(mean=0.82, sd=0.24, low=0.3, high=1.4)),
    "loss_curvature": Range(normal=TruncatedNormal(mean=1.05, sd=0.23, low=0.3, high=1.4)),
    "loss_aversion": Range(
        log_normal=TruncatedLogNormal(median=1.19, log_sd=0.39, low=0.4, high=4.5)
    ),
    "probability_weighting": Range(normal=TruncatedNormal(mean=0.78, sd=0.21, low=0.5, high=1.2)),
    "noise": Range(log_normal=TruncatedLogNormal(median=0.56, log_sd=0.37, low=0.04, high=4)),
    "discount": Range(normal=TruncatedNormal(mean=0.7, sd=0.23, low=0, high=0.99)),
}
# People who choose between single gambles have a noise of about 0.06 (Sokol-Hessner et al. 2009).
LOW_NOISE_FACTOR = 0.06 / 0.56
POINT_COUNT = 2**14
# Estimates whose spread is below this fraction of the prior's differ by integration error alone.
MIN_RELATIVE_SPREAD = 0.05

type EstimatePairs = Float[Tensor, "2 players traits"]


class Retest(FrozenModel):
    """The correlation between a player's posterior means from two plays with equal traits.

    Attributes:
        players: The number of simulated players.
        mean: The correlation, averaged over the targets.
        by_trait: The correlation for each target.
    """

    players: int
    mean: Score
    by_trait: dict[Trait, Score]


def list_population_traits(model: Model) -> tuple[Trait, ...]:
    """Return the traits that follow `POPULATION` instead of the prior of `model`.

    A prior that is not flat, such as a pilot's, already describes a population.
    """
    has_same_utility = type(model.player).compute_utility is ProspectTheory.compute_utility
    if not has_same_utility or model.prior != "full":
        return ()
    return tuple(t for t, prior in model.ranges.items() if prior.is_flat and t in POPULATION)


def describe_population(trait: Trait) -> str:
    """Return the distribution of `trait` in `POPULATION`, in words."""
    if normal := POPULATION[trait].normal:
        return f"Mean {normal.mean:g}, SD {normal.sd:g}"
    log_normal = POPULATION[trait].log_normal
    assert log_normal
    return f"Median {log_normal.median:g}, log SD {log_normal.log_sd:g}"


def draw_population(design: Design, stake: float, count: int, seed: int) -> Traits:
    """Return the traits of `count` quasi-random players, in the units of the design's model.

    Args:
        design: Its fixed traits keep their values.
        stake: The payoff to which the loss aversion and the noise of `POPULATION` refer.
        count: The number of players.
        seed: The seed of the sequence.
    """
    prior, known = get_prior(design), list_population_traits(design.model)
    positions = prior.transform_uniform(draw_sobol_points(count, len(prior.names), seed))
    ranges = prior.ranges | {trait: POPULATION[trait] for trait in known}
    free = {t: r.interpolate(positions[:, index]) for index, (t, r) in enumerate(ranges.items())}
    traits, ratio = prior.complete_traits(free), stake / design.model.payoff_scale
    if "loss_aversion" in known:
        free["loss_aversion"] *= ratio ** (traits["gain_curvature"] - traits["loss_curvature"])
    if "noise" in known:
        free["noise"] *= ratio ** traits["gain_curvature"]
    return prior.complete_traits(free)


def simulate_retest(simulator: Simulator, traits: Traits, generator: torch.Generator) -> Retest:
    """Return the reliability of the estimates over two plays of each player of `traits`."""
    design, targets = simulator.design, get_prior(simulator.design).targets
    plays = torch.cat([simulator.play(traits, generator).plays for _ in range(2)])
    samples = compute_correlation_samples(design, compute_estimate_pairs(design, plays))[:, targets]
    return Retest(
        players=len(samples),
        mean=Score.from_samples(samples.mean(1)),
        by_trait=score_by_trait(design.model.targets, samples.T),
    )


def compute_estimate_pairs(
    design: Design, plays: Plays, point_count: int = POINT_COUNT
) -> EstimatePairs:
    """Return the posterior means of `plays`: every player's first play, then every second one."""
    prior, table = get_prior(design), get_choice_table(design)
    points = prior.draw_points(point_count)
    means = compute_batch_posterior(table, prior, points, plays, prior.compute_values).means
    return torch.unflatten(means, 0, (2, -1))


def compute_correlation_samples(
    design: Design, pairs: EstimatePairs
) -> Float[Tensor, "players traits"]:
    """Return samples with the mean and the standard error of each trait's retest correlation."""
    prior, pairs = get_prior(design), pairs.double()
    prior_sd = prior.compute_values(prior.draw_points(1024)).std(0)
    sd, mean = torch.std_mean(pairs, 1, correction=0, keepdim=True)
    first, second = ((pairs - mean) / sd).where(sd > MIN_RELATIVE_SPREAD * prior_sd, 0)
    correlation = (first * second).mean(0)
    # Each player's influence on the correlation, which gives its standard error.
    influence = first * second - correlation * (first.square() + second.square()) / 2
    samples: Tensor = correlation + influence
    return samples
