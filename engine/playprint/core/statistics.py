"""Statistics that several analyses share."""

import math

import numpy as np


def compute_ratio_se(totals: np.ndarray, counts: np.ndarray) -> float | None:
    """Return the standard error of `totals.sum() / counts.sum()` over participants, if several."""
    if len(counts) < 2:
        return None
    residuals = totals - counts * totals.sum() / counts.sum()
    return float(residuals.std(ddof=1) * math.sqrt(len(counts)) / counts.sum())
