"""A few weighted points for each of many players, refined by adaptive importance sampling.

This is the method of `importance_sampling` with one Gaussian a round and far fewer points. It suits
averages over players, in which the Monte Carlo error of each posterior cancels.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from playprint.inference.estimates import CREDIBLE_LEVEL
from playprint.inference.importance_sampling import compute_effective_size
from playprint.mdp.choice_table import LogProbabilities, Plays, sum_log_probabilities
from playprint.players.priors import Positions, Prior, draw_sobol_points

RESERVOIR_SIZE = 256
TARGET_EFFECTIVE_SIZE = 32
DRAWS_PER_ROUND = 192
MAX_ROUNDS = 12
# Weights are clipped so that a proposal is fitted to at least this many points per dimension.
ELITES_PER_TRAIT = 3
SCALE_INFLATION = 1.1


class PointReservoir:
    """A priority sample (Duffield et al. 2007) of the shared points, for each of `plays`.

    It keeps the points of high weight and an upweighted subset of the others, so that weighted
    sums are unbiased.
    """

    def __init__(self, points: Positions, plays: Plays) -> None:
        self.points, self.plays, self._count = points, plays, 0
        # Every prefix of a Sobol sequence has low discrepancy, so earlier points have priority.
        self._offsets = torch.linspace(1 / len(points), 1, len(points)).log()
        self._priorities = torch.empty(len(plays), 0)
        self._indices = torch.empty(len(plays), 0, dtype=torch.long)

    def add_table(self, table: LogProbabilities) -> None:
        """Add the next chunk of the points, at which `table` was computed."""
        indices = torch.arange(self._count, self._count + table.shape[1])
        self._count += len(indices)
        priorities = sum_log_probabilities(table, self.plays) - self._offsets[indices]
        self._priorities = torch.cat([self._priorities, priorities], 1)
        self._indices = torch.cat([self._indices, indices.expand_as(priorities)], 1)
        if self._indices.shape[1] > 4 * RESERVOIR_SIZE or self._count == len(self.points):
            self._priorities, kept = self._priorities.topk(RESERVOIR_SIZE, sorted=False)
            self._indices = self._indices.gather(1, kept)

    def create_samples(self, prior: Prior) -> list[PlayerSamples]:
        """Return each player's samples, once the tables of all points have been added."""
        thresholds = self._priorities.amin(1, keepdim=True)
        log_likelihoods = (self._priorities + self._offsets[self._indices]).maximum(thresholds)
        pairs = zip(self.points[self._indices], log_likelihoods, strict=True)
        return [PlayerSamples(prior, *pair, len(self.points)) for pair in pairs]


class PlayerSamples:
    """One player's `points`, which start as a subset of `prior_count` draws from `prior`.

    A point's weight is its likelihood divided by the *intensity*: the expected number of draws per
    unit of prior mass there, summed over the prior and all proposals.
    """

    def __init__(
        self, prior: Prior, points: Positions, log_likelihoods: Tensor, prior_count: int
    ) -> None:
        self.prior, self.points, self._prior_count = prior, points, prior_count
        self._log_likelihoods = log_likelihoods
        self._proposals: list[_Gaussian] = []
        self._log_intensities = torch.full_like(log_likelihoods, math.log(prior_count))

    @property
    def log_weights(self) -> Float[Tensor, " points"]:
        """The logs of weights that sum to the evidence."""
        return self._log_likelihoods - self._log_intensities

    def refine(self, log_likelihood: Callable[[Positions], Tensor]) -> None:
        """Add points until `TARGET_EFFECTIVE_SIZE` is reached, for at most `MAX_ROUNDS` rounds."""
        for seed in range(MAX_ROUNDS):
            log_weights = self.log_weights
            if compute_effective_size(log_weights.softmax(0)) >= TARGET_EFFECTIVE_SIZE:
                return
            limit = log_weights.topk(ELITES_PER_TRAIT * (self.points.shape[1] + 1)).values[-1]
            weights = log_weights.clamp_max(limit).double().softmax(0)
            self._proposals.append(proposal := _Gaussian(self.points, weights))
            added = self._compute_log_ratio(proposal, self.points, weights)
            self._log_intensities = self._log_intensities.logaddexp(added)
            points = proposal.draw_points(seed)
            if len(points := points[self.prior.compute_log_density(points).isfinite()]):
                self.points = torch.cat([self.points, points])
                self._log_likelihoods = torch.cat([self._log_likelihoods, log_likelihood(points)])
                intensities = self._log_intensities, self.compute_log_intensity(points)
                self._log_intensities = torch.cat(intensities)

    def compute_log_intensity(self, points: Positions) -> Float[Tensor, " points"]:
        """Return the log intensity at `points`, to which no proposal was fitted."""
        terms = [self._compute_log_ratio(proposal, points) for proposal in self._proposals]
        terms.append(torch.full((len(points),), math.log(self._prior_count)))
        return torch.stack(terms).logsumexp(0)

    def check_intervals(self, position: Float[Tensor, " traits"]) -> Bool[Tensor, " traits"]:
        """Return whether each trait's central credible interval contains `position`."""
        weights = self.log_weights.softmax(0)
        size = compute_effective_size(weights)
        mass_below = weights @ (self.points < position).float()
        # The unbiased plotting position. Empirical quantiles of few points are too close together.
        rank = (size * mass_below + 0.5) / (size + 1)
        return (2 * rank - 1).abs() <= CREDIBLE_LEVEL

    def _compute_log_ratio(
        self, proposal: _Gaussian, points: Positions, weights: Tensor | None = None
    ) -> Tensor:
        log_density = proposal.compute_log_density(points, weights).float()
        return log_density + math.log(DRAWS_PER_ROUND) - self.prior.compute_log_density(points)


class _Gaussian:
    """A Gaussian with the mean of weighted points, and `SCALE_INFLATION` times their scale."""

    def __init__(self, points: Positions, weights: Tensor) -> None:
        self.mean = weights @ points.double()
        offsets = points - self.mean
        jitter = 1e-13 * torch.eye(points.shape[1])
        self.factor: Tensor = torch.linalg.cholesky(offsets.T * weights @ offsets + jitter)

    def draw_points(self, seed: int) -> Positions:
        scores = _get_normal_scores(DRAWS_PER_ROUND, len(self.mean), seed)
        return (self.mean + SCALE_INFLATION * scores @ self.factor.T).float()

    def compute_log_density(self, points: Positions, weights: Tensor | None = None) -> Tensor:
        """Return the log density at `points`.

        For the points of the fit, pass their `weights`. Each density is then that of the fit
        without that point, by the Sherman-Morrison formula. Otherwise the evidence is too low.
        """
        dimensions = len(self.mean)
        scores = torch.linalg.solve_triangular(self.factor, (points - self.mean).T, upper=False)
        distances, log_determinant = scores.square().sum(0), 2 * self.factor.diag().log().sum()
        if weights is not None:
            shrinkage = (1 - distances * weights / (1 - weights)).clamp_min(1e-9)
            distances = distances / (shrinkage * (1 - weights))
            log_determinant = log_determinant + shrinkage.log() - dimensions * (1 - weights).log()
        constant = dimensions * math.log(math.tau * SCALE_INFLATION**2)
        log_density: Tensor = -(distances / SCALE_INFLATION**2 + log_determinant + constant) / 2
        return log_density


@cache
def _get_normal_scores(count: int, trait_count: int, seed: int) -> Float[Tensor, "draws traits"]:
    uniform = draw_sobol_points(count, trait_count, seed)
    scores: Tensor = torch.special.ndtri(uniform.double().clamp(1e-9, 1 - 1e-9))
    return scores
