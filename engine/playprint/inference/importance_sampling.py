"""Adaptive multiple importance sampling (Cornuet et al. 2012), for narrow posteriors.

Each round fits a Gaussian mixture to elite points, sampled by weight, and draws from it. Every
point is weighted against the mixture of all proposals so far, including the prior, so a poor
proposal costs time but cannot lose a mode.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.players.priors import Positions, Prior, draw_sobol_points

COMPONENT_COUNT = 8
DRAWS_PER_COMPONENT = 256
ELITES_PER_TRAIT = 32
SCALE_INFLATION = 1.3
MAX_ROUNDS = 40
# Points this many nats below the maximum log weight have negligible total mass.
MAX_LOG_WEIGHT_RANGE = 14


def compute_effective_size(weights: Tensor) -> float:
    """Return the effective sample size of the normalised `weights`."""
    return 1 / float(weights @ weights)


def refine_samples(
    prior: Prior,
    points: Positions,
    log_weights: Float[Tensor, " points"],
    log_likelihood: Callable[[Positions], Tensor],
    target_size: int,
) -> tuple[Positions, Float[Tensor, " points"]]:
    """Add samples until the effective size reaches `target_size`, for at most `MAX_ROUNDS` rounds.

    Args:
        prior: The prior.
        points: Draws from `prior`, of shape (points, traits).
        log_weights: The logs of their weights, which sum to the evidence.
        log_likelihood: Maps positions to the log-likelihood of the player's moves.
        target_size: The required effective sample size.

    Returns:
        The new points and the logs of their weights, which also sum to the evidence.
    """
    generator = torch.Generator().manual_seed(0)
    prior_count, elite_count = len(points), ELITES_PER_TRAIT * points.shape[1]
    points, log_weights = _thin_points(points, log_weights, 2 * max(elite_count, target_size))
    proposals: list[_GaussianMixture] = []
    # At each point, the log of all proposals' summed intensity divided by the prior density.
    log_ratios = torch.full_like(log_weights, math.log(prior_count))
    log_likelihoods = log_weights + log_ratios

    def compute_log_ratio(proposal: _GaussianMixture, positions: Positions) -> Tensor:
        return proposal.compute_log_intensity(positions) - prior.compute_log_density(positions)

    for round_index in range(MAX_ROUNDS):
        gumbel = torch.rand(len(points), generator=generator).log().neg().log()
        elites = (log_weights - gumbel).topk(elite_count).indices
        proposals.append(proposal := _GaussianMixture(points[elites]))
        keep = log_weights > log_weights.max() - MAX_LOG_WEIGHT_RANGE
        keep[elites] = True

        new_points = proposal.draw_points(round_index)
        new_points = new_points[prior.compute_log_density(new_points).isfinite()]
        by_proposal = torch.stack([compute_log_ratio(mixture, new_points) for mixture in proposals])
        new_ratios = by_proposal.logsumexp(0).logaddexp(torch.tensor(math.log(prior_count)))
        kept_ratios = log_ratios[keep].logaddexp(compute_log_ratio(proposal, points[keep]))
        log_ratios = torch.cat([kept_ratios, new_ratios])
        points = torch.cat([points[keep], new_points])
        log_likelihoods = torch.cat([log_likelihoods[keep], log_likelihood(new_points)])
        log_weights = log_likelihoods - log_ratios
        if compute_effective_size(log_weights.softmax(0)) >= target_size:
            break
    keep = log_weights > log_weights.max() - MAX_LOG_WEIGHT_RANGE
    return points[keep], log_weights[keep]


def _thin_points(points: Positions, log_weights: Tensor, count: int) -> tuple[Positions, Tensor]:
    """Keep the top `count` points, and a weight-proportional, upweighted subset of the rest."""
    threshold = log_weights.topk(min(count, len(points)), sorted=False).values.min()
    kept = log_weights >= threshold + torch.linspace(1 / len(points), 1, len(points)).log()
    return points[kept], log_weights[kept].clamp_min(threshold)


class _GaussianMixture:
    """Gaussians fitted to the nearest neighbours of the first `COMPONENT_COUNT` elites.

    Local fits can represent curved and multimodal posteriors.
    """

    def __init__(self, elites: Positions) -> None:
        elites = elites.double()
        factor = _compute_cholesky(elites - elites.mean(0))
        whitened = torch.linalg.solve_triangular(factor, elites.T, upper=False).T
        distances = torch.cdist(whitened[:COMPONENT_COUNT], whitened)
        neighbours = elites[distances.topk(len(elites) // 2, largest=False).indices]
        self.means = neighbours.mean(1, keepdim=True)
        self.factors = SCALE_INFLATION * _compute_cholesky(neighbours - self.means)
        # One matrix product whitens points for all components; centring limits rounding error.
        self._centre = elites.mean(0).float()
        inverses = self.factors.inverse()
        self._whitening = inverses.flatten(0, 1).float()
        self._shifts = (inverses @ (self._centre - self.means).mT).flatten(0, 1).float()
        log_determinants = self.factors.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True)
        constant = math.log(DRAWS_PER_COMPONENT) - elites.shape[1] * math.log(math.tau) / 2
        self._log_normalisers = (constant - log_determinants).float()

    def draw_points(self, seed: int) -> Positions:
        scores = _get_normal_scores(self.means.shape[-1], seed)
        return (self.means + scores @ self.factors.mT).flatten(0, 1).float()

    def compute_log_intensity(self, points: Positions) -> Tensor:
        """Return the log of the expected number of draws per unit volume at `points`."""
        scores = self._shifts.addmm(self._whitening, (points - self._centre).T)
        squares = scores.square_().view(COMPONENT_COUNT, -1, len(points)).sum(1)
        return self._log_normalisers.sub(squares, alpha=0.5).logsumexp(0)


def _compute_cholesky(offsets: Tensor) -> Tensor:
    """Return the Cholesky factor of the covariance of `offsets`, floored at float32 resolution."""
    jitter = 1e-13 * torch.eye(offsets.shape[-1])
    factor: Tensor = torch.linalg.cholesky(offsets.mT @ offsets / offsets.shape[-2] + jitter)
    return factor


@cache
def _get_normal_scores(trait_count: int, seed: int) -> Tensor:
    uniform = draw_sobol_points(COMPONENT_COUNT * DRAWS_PER_COMPONENT, trait_count, seed)
    scores: Tensor = torch.special.ndtri(uniform.double().clamp(1e-9, 1 - 1e-9))
    return scores.view(COMPONENT_COUNT, DRAWS_PER_COMPONENT, trait_count)
