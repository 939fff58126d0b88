"""Participants' posteriors under a normal population that is fitted to them, on shared points.

The points come from adaptive multiple importance sampling. Each round draws from a mixture of
normal approximations to the participants' posteriors, and every point is weighted against the
mixture of all rounds. All participants use all points, so a board is solved once for each point
however many played it.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.population.adaptation import MIN_POINTS_PER_TRAIT, clip_weights
from playprint.population.importance_samples import draw_uniforms
from playprint.population.normals import (
    NormalMixtures,
    compute_statistics,
    normalize_weights,
    to_mean_and_covariance,
)

ROUND_COUNT = 6
POINTS_PER_TRAIT, MIN_POINT_COUNT = 200, 1000
EM_ITERATIONS = 3
# The population is shrunk toward N(0, I) by this many pseudo-participants.
SHRINKAGE_COUNT = 2
MAX_COMPONENT_COUNT = 256
PROPOSAL_INFLATION, POPULATION_FRACTION = 1.2, 0.1

type SharedLikelihood = Callable[
    [Float[Tensor, "traits points"]], Float[Tensor, "participants points"]
]


class SharedPosteriors(NamedTuple):
    """Score vectors, and each participant's posterior weights on them, which sum to 1."""

    scores: Float[Tensor, "traits points"]
    weights: Float[Tensor, "participants points"]

    def thin(self, count: int, seed: int) -> Self:
        """Return at most `count` points, resampled systematically by their largest weight."""
        generator = torch.Generator().manual_seed(seed)
        # Sobol points are periodic, so in their own order whole regions would be skipped.
        order = torch.randperm(self.weights.shape[1], generator=generator)
        importances = self.weights.amax(0).double()[order]
        expected_counts = count * importances / importances.sum()
        totals = (expected_counts.cumsum(0) + torch.rand((), generator=generator)).floor()
        is_kept = totals.diff(prepend=totals.new_zeros(1)) > 0
        weights = self.weights[:, order[is_kept]] / expected_counts[is_kept].clamp_max(1).float()
        return type(self)(self.scores[:, order[is_kept]], weights / weights.sum(1, keepdim=True))


def fit_empirical_bayes(
    likelihood: SharedLikelihood, trait_count: int, seed: int = 0
) -> SharedPosteriors:
    """Fit a population by expectation-maximisation, and return the posteriors under it.

    Args:
        likelihood: Returns every participant's log-likelihood at a set of score vectors.
        trait_count: The length of a score vector.
        seed: The seed of the points.
    """
    generator = torch.Generator().manual_seed(seed)
    identity = torch.eye(trait_count, dtype=torch.double)
    prior = population = _build_normal(0 * identity[0], identity)
    proposals, scores, log_likelihoods = [prior], [], []
    point_count = max(MIN_POINT_COUNT, POINTS_PER_TRAIT * trait_count)
    for _ in range(ROUND_COUNT):
        uniforms = draw_uniforms(1, 1 + trait_count, point_count, generator)
        scores.append(proposals[-1].transform(uniforms)[0])
        log_likelihoods.append(likelihood(scores[-1]))
        statistics = compute_statistics(torch.cat(scores, 1))[None]
        log_proposals = torch.cat(
            [mixture.compute_log_joint(statistics) for mixture in proposals], 1
        )
        log_ratios = torch.cat(log_likelihoods, 1) - log_proposals.logsumexp(1)
        for _ in range(EM_ITERATIONS):
            log_weights = log_ratios + population.compute_log_joint(statistics)[0]
            # On degenerate weights the population would collapse onto a few points.
            weights = clip_weights(log_weights, MIN_POINTS_PER_TRAIT * trait_count)
            population = _fit_population(statistics[0], weights, prior)
        proposals.append(_build_proposal(statistics, weights, population, generator))
    return SharedPosteriors(torch.cat(scores, 1), normalize_weights(log_weights))


def _build_normal(mean: Tensor, covariance: Tensor) -> NormalMixtures:
    root = torch.linalg.cholesky(covariance)
    return NormalMixtures(mean.new_ones(1, 1), mean[None, None], root[None, None])


def _fit_population(
    statistics: Float[Tensor, "statistics points"],
    weights: Float[Tensor, "participants points"],
    prior: NormalMixtures,
) -> NormalMixtures:
    """Return the normal with the moments of all posteriors together, shrunk toward `prior`."""
    mean, covariance = to_mean_and_covariance(statistics.double() @ weights.sum(0).double())
    shrinkage = SHRINKAGE_COUNT / (SHRINKAGE_COUNT + len(weights))
    return _build_normal(mean, covariance.lerp(prior.roots[0, 0], shrinkage))


def _build_proposal(
    statistics: Float[Tensor, "1 statistics points"],
    weights: Float[Tensor, "participants points"],
    population: NormalMixtures,
    generator: torch.Generator,
) -> NormalMixtures:
    """Return one mixture with a component for each participant, or for a random subset of them."""
    selected = torch.randperm(len(weights), generator=generator)[:MAX_COMPONENT_COUNT]
    normals = NormalMixtures.from_points(statistics, weights[selected], 1)
    fractions, means, roots = (
        field.transpose(0, 1) for field in normals.inflate(PROPOSAL_INFLATION)
    )
    mixture = NormalMixtures(fractions / len(selected), means, roots)
    return mixture.mix(population, POPULATION_FRACTION)
