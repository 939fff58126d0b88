"""Permutation tests of group differences, with participants as the independent units.

Each pattern's statistic is the fraction of its rank variance that the grouping explains: by its
score, or by its most distinct category against the rest. P-values are corrected for all patterns by
Westfall and Young's step-down method, and for the number of groupings by Bonferroni's.

Values can be missing not at random, because the opponent ends a negotiation depending on the
offers. A difference therefore has to keep its sign whether all missing values get the lowest rank
or all get the highest (an intersection-union test). That is valid if one group's stopping rule
ends every negotiation that the other's ends. The worst-case imputation needs no such assumption.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm, rankdata

from playprint.acba.dataset import MAX_CATEGORIES, Grouping
from playprint.acba.kernels import Floats
from playprint.acba.patterns import Patterns

ALPHA = 0.05
POWER = 0.8
MIN_PARTICIPANTS = 4
_MIN_SUPPORT_FRACTION = 0.02
_MAX_BATCH_SIZE = 100
_MAX_BATCH_CELLS = 5_000_000


@dataclass(frozen=True)
class PatternDifference:
    """The test of one pattern: its means by level, its statistic and its p-values."""

    kind: str
    name: str
    means: dict[str, float]
    r_squared: float
    p: float
    corrected_p: float


@dataclass(frozen=True)
class GroupComparison:
    """The tests of all patterns for one grouping."""

    grouping: Grouping
    participant_count: int
    is_within_participants: bool
    """Whether most participants were in several groups, so labels are permuted within each."""
    differences: list[PatternDifference]
    """Every tested pattern, by descending `r_squared`."""
    inputs_differ: bool = False
    """Whether the groups got different replies or, in another task, different features."""
    prefix_length: int = 0
    """The number of leading rounds that the tested programs were fitted to."""
    is_too_small: bool = False
    """Whether even a pattern that separates the groups perfectly would not be significant."""
    detectable_difference: float | None = None
    """The gap between groups, in a round that everyone reached, that is found with `POWER`."""

    @property
    def significant(self) -> list[PatternDifference]:
        """The differences whose corrected p-value is at most `ALPHA`."""
        return [difference for difference in self.differences if difference.corrected_p <= ALPHA]


def compare_patterns(
    patterns: list[Patterns],
    grouping: Grouping,
    participants: list[str],
    permutations: int,
    random: np.random.Generator,
    grouping_count: int = 1,
    worst_case: bool = False,
) -> GroupComparison:
    """Test every pattern for a difference between the groups.

    Args:
        patterns: The values to test, with a row for each sequence and NaN where unobserved.
        grouping: The label or score of each sequence.
        participants: The participant of each sequence.
        permutations: The number of label permutations.
        random: The generator for the permutations.
        grouping_count: The Bonferroni factor.
        worst_case: Whether a difference must also hold when each missing value is imputed
            against it, according to its label.

    Returns:
        The tested patterns with their p-values; none if there are too few participants or groups.
    """
    rows = np.flatnonzero(grouping.labels != "")
    blocks, names = pd.factorize(np.array(participants, object)[rows])
    if len(names) < MIN_PARTICIPANTS or len(grouping.levels) < 2:
        return GroupComparison(
            grouping, len(names), False, [], is_too_small=len(grouping.levels) > 1
        )
    if grouping.scores is None:
        levels = pd.Series(grouping.labels[rows]).value_counts().index[:MAX_CATEGORIES]
        design = np.column_stack([grouping.labels[rows] == level for level in levels]) * 1.0
    else:
        design = rankdata(grouping.scores[rows])[:, None]
    centred = design - compute_block_means(design, blocks)[blocks]
    is_within = 2 * len(set(blocks[np.abs(centred).max(axis=1) > 1e-9])) > len(names)
    if not is_within:
        # Means over unequal numbers of sequences are not exchangeable between participants.
        is_used = pd.Series(blocks).groupby(blocks).cumcount() < np.bincount(blocks).min()
        rows, blocks, design = (array[is_used.to_numpy()] for array in (rows, blocks, design))
    values = np.hstack([family.values[rows] for family in patterns]).round(9)
    # Chosen without the labels, so the choice cannot favour a difference.
    support = (compute_block_means((np.abs(values) > 0).astype(float), blocks) > 0).sum(axis=0)
    tested = np.flatnonzero(support >= max(3, _MIN_SUPPORT_FRACTION * len(names)))
    ranks = pd.DataFrame(values[:, tested]).rank()
    low, high = (np.where(ranks.isna(), bound, ranks) for bound in (ranks.min(), ranks.max()))
    kinds = np.array([family.kind for family in patterns for _ in family.names])
    targets = values[:, (kinds == "value") & np.isfinite(values).all(axis=0)]
    in_group = (grouping.labels[rows] == pd.Series(grouping.labels[rows]).mode()[0])[:, None] * 1.0
    strata = blocks
    if not is_within:
        low, high, design, targets, in_group = (
            compute_block_means(matrix, blocks) for matrix in (low, high, design, targets, in_group)
        )
        strata = np.zeros(len(names), np.intp)
    contrasts = _standardise_columns(design, strata)
    scores = np.stack([_standardise_columns(low, strata), _standardise_columns(high, strata)])
    varies = scores.any(axis=(0, 1))
    tested, scores = tested[varies], scores[..., varies]
    low, high = low[:, varies], high[:, varies]
    correlations = np.zeros(len(tested))
    for contrast in (*contrasts.T, *-contrasts.T):
        bound = (contrast @ scores).min(axis=0)
        if worst_case:
            imputed = _standardise_columns(np.where(contrast[:, None] > 0, low, high), strata)
            bound = np.minimum(bound, contrast @ imputed)
        correlations = np.maximum(correlations, bound)
    r_squared = correlations**2
    p, corrected, maxima = _compute_p_values(
        r_squared, scores, contrasts, strata, permutations, random
    )
    # A statistic is significant only above this value.
    critical = np.append(1, -np.sort(-maxima))[int(ALPHA / grouping_count * (permutations + 1))]
    described: list[tuple[str, str, dict[str, float]]] = [
        (family.kind, name, {level: float(means[level][index]) for level in means})
        for family in patterns
        for means in [compute_group_means(family, grouping)]
        for index, name in enumerate(family.names)
    ]
    corrected = np.minimum(corrected * grouping_count, 1)
    differences = [
        PatternDifference(*described[int(tested[i])], r_squared[i], p[i], corrected[i])
        for i in np.argsort(-r_squared.round(9), kind="stable").tolist()
    ]
    comparison = GroupComparison(grouping, len(names), is_within, differences)
    if comparison.significant or not differences:
        return comparison
    if critical >= 1 - 1e-9:
        return replace(comparison, is_too_small=True)
    size = _compute_detectable_difference(critical, targets, in_group, strata)
    return replace(comparison, detectable_difference=size)


def _compute_detectable_difference(
    critical: float, targets: Floats, in_group: Floats, blocks: NDArray[np.intp]
) -> float | None:
    """Return the shift of one group that exceeds the `critical` r squared with `POWER`.

    It holds for the column of `targets` with the median spread, by Fisher's z approximation.
    """
    spreads, (group_spread,) = (
        np.linalg.norm(matrix - compute_block_means(matrix, blocks)[blocks], axis=0)
        for matrix in (targets, in_group)
    )
    if not (spreads > 1e-6).any() or group_spread < 1e-6:
        return None
    degrees_of_freedom = max(len(blocks) - int(blocks.max()) - 3, 1)
    z = np.arctanh(np.sqrt(critical)) + norm.ppf(POWER) / np.sqrt(degrees_of_freedom)
    return float(np.sinh(z) * np.median(spreads[spreads > 1e-6]) / group_spread)


def compute_group_means(patterns: Patterns, grouping: Grouping) -> dict[str, Floats]:
    """Return the means of `patterns` at each level of `grouping`, ignoring NaN."""
    means = {}
    for level in grouping.levels:
        values = patterns.values[grouping.labels == level]
        with np.errstate(invalid="ignore"):
            means[level] = np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
    return means


def _standardise_columns(matrix: Floats, blocks: NDArray[np.intp]) -> Floats:
    """Centre each column within `blocks` and scale it to unit norm; constant ones become 0."""
    centred = matrix - compute_block_means(matrix, blocks)[blocks]
    norms = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(norms > 1e-6, norms, np.inf))


def compute_block_means(values: Floats, blocks: NDArray[np.intp]) -> Floats:
    """Average `values` (rows, columns) by the `blocks` index of each row: (blocks, columns)."""
    sums = np.zeros((blocks.max() + 1, values.shape[1]))
    np.add.at(sums, blocks, values)
    return sums / np.bincount(blocks)[:, None]


def _compute_p_values(
    observed: Floats,
    scores: Floats,
    contrasts: Floats,
    blocks: NDArray[np.intp],
    permutations: int,
    random: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Return each pattern's raw and corrected p; rows are permuted within `blocks`.

    The third result is each permutation's largest statistic, or 1 if it reproduces the groups.

    `scores` has the axes imputation, row and pattern. The null statistic is the maximum over the
    imputations, because either one can be the one that limits `observed`.
    """
    if not len(observed):
        return observed, observed, np.zeros(permutations)
    ascending, by_block = np.argsort(observed), np.argsort(blocks, kind="stable")
    scores = scores[: 1 if np.array_equal(*scores) else 2, by_block][..., ascending]
    contrasts, blocks = contrasts[by_block], blocks[by_block]
    thresholds = observed[ascending] - 1e-9
    raw_counts, max_counts = np.ones(len(thresholds)), np.ones(len(thresholds))
    maxima = np.empty(permutations)
    batch_size = min(_MAX_BATCH_SIZE, max(1, _MAX_BATCH_CELLS // contrasts.size))
    for done in range(0, permutations, batch_size):
        draws = random.random((min(batch_size, permutations - done), len(blocks)))
        shuffles = np.argsort(blocks + draws, axis=1)
        null = (np.tensordot(contrasts[shuffles], scores, axes=(1, 1)) ** 2).max(axis=(1, 2))
        overlap = (np.tensordot(contrasts[shuffles], contrasts, axes=(1, 0)) ** 2).max(axis=(1, 2))
        maxima[done : done + len(null)] = np.where(overlap > 1 - 1e-9, 1, null.max(axis=1))
        raw_counts += (null >= thresholds).sum(axis=0)
        max_counts += (np.maximum.accumulate(null, axis=1) >= thresholds).sum(axis=0)
    max_counts = np.maximum.accumulate(max_counts[::-1])[::-1]
    ranks = np.argsort(ascending)
    return raw_counts[ranks] / (permutations + 1), max_counts[ranks] / (permutations + 1), maxima
