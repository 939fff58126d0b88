"""The exact posterior: points from the prior, weighted by the likelihood of a player's choices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
lazy import pandas as pd

from playprint.core.display import Displayable
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.moves import group_by_board
from playprint.inference.estimates import Summary, create_estimates
from playprint.inference.flags import compute_flags
from playprint.inference.marginals import ByTrait, Indices, Marginals, Weights
from playprint.inference.weighted_samples import (
    Basis,
    LogWeights,
    WeightedSamples,
    get_min_effective_size,
    reweight_samples,
)
from playprint.players.catalog import Trait
from playprint.players.priors import Positions, Prior

SUMMARY_POINTS = 4096


@dataclass(frozen=True, repr=False)
class Posterior(Displayable):
    """One player's posterior, represented by `points` and their normalised `weights`.

    Attributes:
        log_evidence: The log marginal likelihood of the choices in `moves`.
    """

    design: Design
    moves: Sequence[Move]
    log_evidence: float
    _samples: WeightedSamples
    _indices: Indices
    _weights: Weights

    @property
    def prior(self) -> Prior:
        return self._samples.prior

    @cached_property
    def points(self) -> Positions:
        return self._samples.points[self._indices]

    @cached_property
    def weights(self) -> Float[Tensor, " points"]:
        return torch.from_numpy(self._weights).float()

    @cached_property
    def marginals(self) -> Marginals:
        return self._samples.histograms.compute_marginals(self._indices, self._weights)

    def summary(self) -> Summary:
        """Return the trait estimates, type probabilities and diagnostic flags."""
        mean, sd, low, high, unexplained, edge_mass = self.marginals
        diagnostics = self._select_targets(unexplained), self._select_targets(edge_mass)
        return Summary(
            traits=create_estimates(self.prior.names, np.transpose([mean, sd, low, high]).tolist()),
            types=self._compute_type_probabilities(),
            flags=compute_flags(self.design, self.moves, self.log_evidence, *diagnostics),
        )

    def get_intervals(self) -> Float[Tensor, "2 traits"]:
        """Return the lower and upper bound of each trait's central credible interval."""
        return torch.from_numpy(np.stack([self.marginals.low, self.marginals.high])).float()

    def get_unexplained_variance(self) -> dict[Trait, float]:
        """Return each target's posterior variance as a fraction of its prior variance."""
        return self._select_targets(self.marginals.unexplained)

    def draw_points(self, count: int, seed: int = 0) -> Positions:
        """Draw `count` equally weighted positions; `prior.compute_values` gives trait values."""
        # This is `resample` in NumPy, which takes a fifth of the time on so few points.
        indices = self._weights.cumsum()[:-1].searchsorted(_draw_quantiles(count, seed))
        return torch.from_numpy(self._samples.points.numpy().take(self._indices[indices], 0))

    def draw_traits(self, count: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Return `count` equally weighted draws in random order, with a column for each trait."""
        values = self.prior.compute_values(self.draw_points(count, seed)).double().numpy()
        return pd.DataFrame(np.random.default_rng(seed).permutation(values), None, self.prior.names)

    def _get_headline(self) -> str:
        return f"Posterior after {len(self.moves):,} moves of {self.design.name!r}"

    def _build_overview(self) -> pd.DataFrame:
        return self.summary().to_frame()

    def compute_heat_map(self, x_trait: Trait, y_trait: Trait, bins: int = 24) -> list[list[float]]:
        """Return the posterior mass of `x_trait` and `y_trait` on a `bins` by `bins` grid.

        The result is indexed [y][x] in ascending order, each axis on its range's scale. A Gaussian
        kernel with a sixth of the posterior standard deviation hides Monte Carlo noise. The kernel
        is reflected at the boundaries, so a uniform posterior stays uniform.
        """
        coordinates = bins * self.points[:, [self.prior.names.index(t) for t in (x_trait, y_trait)]]
        x, y = coordinates.long().clamp(0, bins - 1).T
        mass = (y * bins + x).bincount(self.weights, bins * bins).view(bins, bins)
        offsets = (torch.arange(2 * bins)[:, None] - torch.arange(bins) + bins) % (2 * bins) - bins
        _, variances = compute_moments(coordinates, self.weights)
        kernels = ((-18 * offsets.square() / (v + 1e-6)).softmax(0) for v in variances)
        x_kernel, y_kernel = (kernel[:bins] + kernel[bins:].flip(0) for kernel in kernels)
        smoothed: list[list[float]] = (y_kernel @ mass @ x_kernel.T).tolist()
        return smoothed

    def _select_targets(self, values: ByTrait) -> dict[Trait, float]:
        return {self.prior.names[index]: float(values[index]) for index in self.prior.targets}

    def _compute_type_probabilities(self) -> dict[str, float]:
        if not self.prior.type_names:
            return {}
        log_weights = self._samples.type_log_ratios.take(self._indices, 0)
        totals = self._weights @ np.exp(log_weights - log_weights.max())
        return dict(zip(self.prior.type_names, (totals / totals.sum()).tolist(), strict=True))


def posterior(design: Design, moves: Sequence[Move]) -> Posterior:
    """Compute one player's exact posterior, which depends only on the arguments.

    Args:
        design: The design that was played.
        moves: The player's moves so far, in any order.

    Returns:
        The posterior. Its `summary` method gives the estimates.

    Raises:
        InputError: If a move is impossible in `design`.

    Example:
        >>> from playprint import HANDMADE_PATH, Move
        >>> summary = posterior(HANDMADE_PATH, [Move(1, 1, 1, 1, "right")]).summary()
        >>> round(summary.traits["gain_curvature"].mean, 2)
        1.01
    """
    paths = tuple(group_by_board(moves))
    for basis in _iter_bases(design, paths):
        samples, log_weights = reweight_samples(design, basis, paths)
        weights, log_evidence = _normalise_weights(log_weights)
        if np.vecdot(weights, weights) * get_min_effective_size(samples.prior) <= 1:
            break
    indices, weights = (np.arange(len(weights)), weights) if basis else _thin_weights(weights)
    weights = weights.astype(float)
    return Posterior(design, moves, log_evidence, samples, indices, weights / weights.sum())


def _iter_bases(design: Design, paths: Basis) -> Iterator[Basis]:
    """Yield bases by increasing cost.

    Samples refined for the finished boards usually suffice for most moves of the next board.
    """
    yield ()
    finished = tuple(p for p in paths if p[-1].move == design.boards[p[0].board - 1].moves)
    if len(finished) == len(paths) - 1 > 0:
        yield finished
    yield paths


def _normalise_weights(log_weights: LogWeights) -> tuple[np.ndarray, float]:
    """Overwrite `log_weights` with normalised weights; return them and the log normaliser."""
    log_weights -= (maximum := log_weights.max())
    weights = np.exp(log_weights, out=log_weights)
    weights /= (total := weights.sum())
    return weights, float(maximum) + math.log(total)


def _thin_weights(weights: np.ndarray) -> tuple[Indices, Weights]:
    """Keep a fraction of the low-weight points proportional to their weight, and upweight them.

    The earlier points are kept, since every prefix of a Sobol sequence has low discrepancy.
    """
    indices = np.flatnonzero(weights > _get_thinning_thresholds(len(weights)))
    return indices, np.maximum(weights.take(indices), 1 / SUMMARY_POINTS)


@cache
def _get_thinning_thresholds(count: int) -> np.ndarray:
    return np.arange(0.5, count, dtype=np.float32) / (count * SUMMARY_POINTS)


@lru_cache(maxsize=16)
def _draw_quantiles(count: int, seed: int) -> np.ndarray:
    offsets = torch.rand(count, generator=torch.Generator().manual_seed(seed)).numpy()
    quantiles: np.ndarray = (np.arange(count) + offsets) / count
    return quantiles


def compute_moments(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance of each column of `values` under normalised `weights`."""
    mean = values.T @ weights
    return mean, (values.T - mean[:, None]).square_() @ weights


def resample(weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Draw `count` indices along the last axis of `weights` by stratified resampling."""
    quantiles = (torch.arange(count) + torch.rand(count, generator=generator)) / count
    cumulative = weights.cumsum(-1)
    indices = torch.searchsorted(cumulative, quantiles * cumulative[..., -1:])
    return indices.clamp_(max=weights.shape[-1] - 1)
