"""Confidence intervals for paired differences, with participants as the independent units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import t

from playprint.acba.kernels import Floats
from playprint.core.statistics import compute_ratio_se


@dataclass(frozen=True)
class PairedDifference:
    """A mean difference and its 95% interval, which is unbounded for one participant."""

    mean: float
    low: float
    high: float

    def describe_sign(self) -> str:
        """Return how the first of two errors compares with the second, such as `better than`."""
        if self.high < 0:
            return "better than"
        return "worse than" if self.low > 0 else "neither clearly better nor worse than"


def compute_paired_difference(differences: Floats, participants: Sequence[str]) -> PairedDifference:
    """Return the mean of `differences` with a t interval, clustered by `participants`."""
    codes = pd.factorize(np.array(participants, object))[0]
    return compute_ratio_difference(np.bincount(codes, differences), np.bincount(codes))


def compute_ratio_difference(totals: Floats, counts: np.ndarray) -> PairedDifference:
    """Return the difference per item, from each participant's total and number of items."""
    mean = float(totals.sum() / counts.sum())
    if (error := compute_ratio_se(totals, counts)) is None:
        return PairedDifference(mean, -math.inf, math.inf)
    margin = float(t.ppf(0.975, len(counts) - 1)) * error
    return PairedDifference(mean, mean - margin, mean + margin)
