"""Confidence intervals from resampling participants, who are the rows of an array."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from playprint.population.estimates import MIN_CORRELATION_SIZE
from playprint.population.findings import CREDIBLE_LEVEL, Interval

RESAMPLE_COUNT = 2000
MAX_CORRELATION = 1 - 1e-9


def bootstrap_means(
    rows: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]
) -> Interval | None:
    """Estimate a smooth function of column means, with a t interval on its bootstrap error.

    Args:
        rows: The values, [participants, columns].
        statistic: Maps means, [columns, ...], to the value to estimate.

    Returns:
        The interval, or None if there are too few rows or the statistic is undefined.
    """
    if (count := len(rows)) < MIN_CORRELATION_SIZE:
        return None
    weights = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLE_COUNT)
    with np.errstate(all="ignore"):
        estimate, resampled = float(statistic(rows.mean(0))), statistic((weights @ rows).T / count)
    if not np.isfinite(estimate):
        return None
    quantile = stats.t.ppf((1 + CREDIBLE_LEVEL) / 2, count - 1)
    margin = float(quantile * resampled[np.isfinite(resampled)].std())
    return Interval(estimate=estimate, low=estimate - margin, high=estimate + margin)


def estimate_correlation(pairs: np.ndarray) -> Interval | None:
    """Return the Pearson correlation of `pairs`, [participants, 2], bootstrapping Fisher's z."""

    def compute_z(means: np.ndarray) -> np.ndarray:
        x, y, xx, yy, xy = means
        correlation = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))
        z: np.ndarray = np.arctanh(np.clip(correlation, -MAX_CORRELATION, MAX_CORRELATION))
        return z

    if not len(pairs) or not np.ptp(pairs, 0).all():
        return None
    z = bootstrap_means(np.column_stack([pairs, pairs**2, pairs.prod(1)]), compute_z)
    return z and Interval(**{name: float(np.tanh(value)) for name, value in z})
