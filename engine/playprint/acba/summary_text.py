"""The main findings of an analysis as sentences for researchers."""

import math
from collections.abc import Sequence

import numpy as np

from playprint.acba.dataset import Grouping, SequenceDataset
from playprint.acba.kernels import Floats
from playprint.acba.paired import PairedDifference
from playprint.acba.permutation_tests import GroupComparison
from playprint.acba.program_text import reading
from playprint.acba.request import Request
from playprint.acba.strategies.discovery import SharedStrategies

REHEARSAL_NOTICE = "A rehearsal on simulated participants: none of this is data."
_MAX_LISTED_LEVELS = 4
_MIN_USAGE_GAP = 0.2
"""The difference in a strategy's use between two groups that is worth a sentence."""


def format_title(request: Request, groupings: Sequence[Grouping]) -> str:
    """Return what an analysis compares, such as `Offers by svo and condition`."""
    subject = request.target or "Offers"
    if not groupings:
        return f"{subject}: shared strategies"
    *others, last = (grouping.name.removeprefix("group_") for grouping in groupings)
    return f"{subject} by {', '.join(others)}{' and ' * bool(others)}{last}"


def format_interval(difference: PairedDifference, decimals: int = 2) -> str:
    """Return `difference` as `-0.40, 95% interval -0.60 to -0.20`."""
    mean, low, high = (
        f"{value:+.{decimals}f}".replace("-", "−")
        for value in (difference.mean, difference.low, difference.high)
    )
    return f"{mean}, 95% interval {low} to {high}" if math.isfinite(difference.low) else mean


def describe_sample(request: Request, dataset: SequenceDataset) -> str:
    """Return how many sequences were explained, and why the others were set aside."""
    explained, short = len(dataset.sequences), len(dataset.too_short)
    total = explained + short + request.no_offer_count
    text = f"Explained {explained:,} of {total:,} {request.sequence_noun}s."
    if short:
        text += f" Set aside {short:,} as too short: fewer than {request.min_rounds} rounds to fit."
    if request.no_offer_count:
        text += f" Set aside {request.no_offer_count:,} that ended before any offer."
    return text


def describe_strategies(request: Request, shared: SharedStrategies) -> list[str]:
    """Return a sentence for each strategy."""
    return [
        f"Strategy {number} ({strategy.fraction:.0%}): {reading(strategy.program, request.target)}"
        for number, strategy in enumerate(shared.strategies, start=1)
    ]


def describe_prediction(request: Request, shared: SharedStrategies) -> str:
    """Return how well the strategies predict held-out rounds, against repeating the last value."""
    count, difference = len(shared.strategies), shared.heldout_difference
    subject = (
        f"The {count} shared strategies predict" if count > 1 else "One shared strategy predicts"
    )
    verdict = difference.describe_sign()
    return (
        f"{subject} held-out {request.value_noun}s {verdict} repeating the last one: median error "
        f"{np.median(shared.heldout_rmse):.2f} against {np.median(shared.repeat_rmse):.2f} "
        f"(mean difference {format_interval(difference)})."
    )


def describe_comparison(
    request: Request, comparison: GroupComparison, usage: dict[str, Floats]
) -> str:
    """Return how the groups differ, or how large a difference the test could have found.

    `usage` has the fraction of each group that follows each strategy.
    """
    tested, significant = comparison.differences, comparison.significant
    if comparison.is_too_small:
        count = comparison.participant_count
        return f"Too few people to tell: with {count:,}, no result could have been significant."
    if not tested:
        return "Nothing to test: there is only one group, or no variation."
    p_text = f"smallest corrected p = {tested[0].corrected_p:.2g}"
    if not significant:
        text = f"No difference found ({len(tested):,} patterns, {p_text})."
        if size := comparison.detectable_difference:
            text += (
                f" The test finds a gap of about {_format_amount(size)} in one "
                f"{request.value_noun} four times in five, and can miss smaller ones."
            )
        return text
    counts = f"{len(significant):,} of {len(tested):,} patterns differ"
    text = f"{_describe_gap(comparison)} ({counts}, {p_text}).{_describe_usage(usage)}"
    if comparison.inputs_differ:
        inputs = "features" if request.target else "replies"
        text += f" The groups also got different {inputs}, so one strategy could produce both."
    return text


def _describe_gap(comparison: GroupComparison) -> str:
    """Describe the strongest difference, preferring one in the target's own units."""
    ranks = {"value": 0, "change": 1, "item count": 2, "distance": 2}
    difference = min(comparison.significant, key=lambda d: ranks.get(d.kind, 3))
    means = {level: mean for level, mean in difference.means.items() if math.isfinite(mean)}
    levels = sorted(means, key=means.__getitem__, reverse=True)
    listed = levels if len(levels) <= _MAX_LISTED_LEVELS else [levels[0], levels[-1]]
    *others, last = (f"{_format_amount(means[level])} for {level}" for level in listed)
    subject = difference.name
    if difference.kind not in ranks:
        subject = f"{difference.name} (a pattern in their programs: {difference.kind})"
    elif difference.kind == "distance":
        subject = f"the distance of {subject}"
    gap = "up to " * (len(levels) > 2) + _format_amount(means[levels[0]] - means[levels[-1]])
    return f"The groups differ: {subject} averages {', '.join(others)} and {last}, a gap of {gap}"


def _describe_usage(usage: dict[str, Floats]) -> str:
    if len(usage) < 2:
        return ""
    levels, fractions = list(usage), np.array(list(usage.values()))
    column = fractions[:, (index := int(np.ptp(fractions, axis=0).argmax()))]
    if np.ptp(column) < _MIN_USAGE_GAP:
        return ""
    return (
        f" Strategy {index + 1} is followed by {column.max():.0%} of {levels[column.argmax()]} and "
        f"{column.min():.0%} of {levels[column.argmin()]}."
    )


def _format_amount(value: float) -> str:
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 1 else 2
    return (f"{value:,.{decimals}f}" if abs(value) >= 0.1 else f"{value:.2g}").replace("-", "−")
