"""Marginal posterior statistics from fine histograms of weighted points.

A design's players share their points, so the points are binned once and a summary is a single
weighted `bincount`. This runs after every move, so it uses NumPy, whose call overhead is much lower
than PyTorch's.
"""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int

from playprint.inference.estimates import CREDIBLE_LEVEL
from playprint.players.priors import Positions, Prior

Indices = Int[np.ndarray, " selected"]
Weights = Float[np.ndarray, " selected"]
ByTrait = Float[np.ndarray, " traits"]

BIN_COUNT = 512
# A smaller standard deviation is biased by the bin width, so the points are binned again.
MIN_SD_IN_BINS = 4
EDGE_FRACTION = 0.1


class Marginals(NamedTuple):
    """Each trait's posterior mean, standard deviation, credible interval and diagnostics.

    Attributes:
        unexplained: The posterior variance as a fraction of the prior variance.
        edge_mass: The mass within `EDGE_FRACTION` of an end of the range, at the heavier end.
    """

    mean: ByTrait
    sd: ByTrait
    low: ByTrait
    high: ByTrait
    unexplained: ByTrait
    edge_mass: ByTrait


class Histograms:
    """The bin indices of `points` over their bounding box, and precomputed statistics per bin."""

    def __init__(self, prior: Prior, points: Positions) -> None:
        self.prior, self.points = prior, points
        low, high = points.amin(0), points.amax(0)
        width = (high - low).clamp_min(1e-9) / BIN_COUNT
        # Each trait's first bin stays empty, so that its cumulative mass starts at the lowest edge.
        offsets = 1 + (BIN_COUNT + 1) * torch.arange(len(low), dtype=torch.int16)
        bins = ((points - low) / width).short().clamp_(max=BIN_COUNT - 1) + offsets
        self._bins = bins.contiguous().numpy()

        bin_indices = torch.arange(BIN_COUNT + 1, dtype=torch.double).expand(len(low), -1).T
        edges = low + width * bin_indices
        centres = (edges - width / 2).clamp(0, 1)
        values, standardised = prior.compute_values(centres), prior.standardise_traits(centres)
        scales = torch.stack([values, standardised, bin_indices])
        edge_overlap = torch.stack([EDGE_FRACTION - (edges - width), edges - (1 - EDGE_FRACTION)])
        statistics = torch.cat([scales, scales.square(), (edge_overlap / width).clamp(0, 1)])
        self._statistics = statistics.permute(2, 0, 1).contiguous().numpy()
        self._upper_edges = prior.compute_values(edges).T.flatten().numpy()
        # The cumulative mass runs through all traits, and increases by 1 per trait.
        tails = [(1 - CREDIBLE_LEVEL) / 2, (1 + CREDIBLE_LEVEL) / 2]
        self._quantiles = np.add.outer(tails, range(len(low)))

    @property
    def nbytes(self) -> int:
        return self._bins.nbytes + self._statistics.nbytes

    def compute_marginals(self, indices: Indices, weights: Weights) -> Marginals:
        """Return the marginals of the points at `indices`, given `weights` that sum to 1."""
        trait_count = self._bins.shape[1]
        bins = self._bins.take(indices, 0).ravel()
        mass = np.bincount(bins, weights.repeat(trait_count), trait_count * (BIN_COUNT + 1))
        sums = np.matvec(self._statistics, mass.reshape(trait_count, -1)).T
        variance, unexplained, bin_variance = (sums[3:6] - sums[:3] ** 2).clip(0)
        if bin_variance.min() < MIN_SD_IN_BINS**2 and len(indices) < len(self.points):
            rebinned = Histograms(self.prior, self.points[indices])
            return rebinned.compute_marginals(np.arange(len(indices)), weights)
        low, high = np.interp(self._quantiles, mass.cumsum(), self._upper_edges)
        return Marginals(sums[0], np.sqrt(variance), low, high, unexplained, sums[6:].max(0))
