"""The results of a validation study as sentences and as tables."""

from bisect import bisect
from collections.abc import Iterator

from playprint.players.labels import format_trait_label
from playprint.population.estimates import MIN_CORRELATION_SIZE
from playprint.population.findings import Interval
from playprint.population.result_tables import FindingsTable
from playprint.population.validation_results import TraitValidity, ValidationResult

# The usual grades of a reliability, and the bounds between them.
RELIABILITY_GRADES, RELIABILITY_BOUNDS = ("poor", "moderate", "good", "excellent"), (0.5, 0.75, 0.9)
# True scores that correlate this much share about half of their variance.
STRONG_AGREEMENT = 0.7
NOT_CONVERGED = "could not be estimated, because the population model did not converge"


def describe_validation(result: ValidationResult) -> dict[str, list[str]]:
    """Return the sentences about each topic of `result`, by heading."""
    rows = {format_trait_label(trait, result): row for trait, row in result.traits.items()}
    return {
        "Reliability": [f"{label}: {_describe_retest(row)}" for label, row in rows.items()],
        "Agreement between tasks": [
            f"{label}: {_describe_agreement(row)}" for label, row in rows.items()
        ],
        "Noise": [_describe_noise(result)],
        "Information a minute": [_describe_information(result)],
    }


def _describe_retest(row: TraitValidity) -> str:
    if row.retest is None:
        return "the estimates do not vary, so they have no correlation."
    bounds = row.retest.low, row.retest.high
    grades = dict.fromkeys(RELIABILITY_GRADES[bisect(RELIABILITY_BOUNDS, r)] for r in bounds)
    sentence = f"{' to '.join(grades)}. A person's two estimates correlate at {row.retest}."
    if row.change and not row.change.contains(0):
        sentence += f" The mean changed by {row.change} in the second play."
    return sentence


def _describe_agreement(row: TraitValidity) -> str:
    if (correlation := row.true_agreement) is None:
        return f"the agreement {NOT_CONVERGED}."
    if correlation.low >= STRONG_AGREEMENT:
        verdict = "the two tasks measure largely the same trait"
    elif correlation.low > 0:
        is_partial = correlation.high < STRONG_AGREEMENT
        verdict = f"the two tasks agree {'only' if is_partial else 'at least'} in part"
    elif correlation.high < 0:
        verdict = "the two tasks rank people in opposite orders"
    elif correlation.high < STRONG_AGREEMENT:
        verdict = "there is no evidence that the two tasks agree"
    else:
        verdict = "these data cannot tell whether the two tasks agree"
    return f"{verdict}. Corrected for measurement error, they correlate at {correlation}."


def _compare_ratio(ratio: Interval, higher: str, lower: str, unclear: str) -> str:
    return unclear if ratio.contains(1) else higher if ratio.low > 1 else lower


def _describe_noise(result: ValidationResult) -> str:
    if (ratio := result.noise_ratio) is None:
        return "Noise cannot be compared: the model fixes it, or a fit did not converge."
    verdict = _compare_ratio(
        ratio,
        "People choose more noisily in the game",
        "People choose more noisily in the gambles",
        "Neither task is clearly noisier",
    )
    return f"{verdict}. The median noise in the game is {ratio} times that in the gambles."


def _describe_information(result: ValidationResult) -> str:
    if (ratio := result.rate_ratio) is None:
        return (
            f"This needs the response times of {MIN_CORRELATION_SIZE} people, and there are "
            f"{result.timed_count}. Simulated participants have none."
        )
    verdict = _compare_ratio(
        ratio, "The game is faster", "The gambles are faster", "Neither task is clearly faster"
    )
    return f"{verdict}. A minute of the game tells {ratio} times as much as one of the gambles."


def build_results_table(result: ValidationResult) -> FindingsTable:
    """Return a row for each estimate of `result`, with the bounds of its interval."""

    def iter_intervals() -> Iterator[tuple[str, str, str, Interval | None]]:
        for trait, validity in result.traits.items():
            yield from ((measure, trait, "", interval) for measure, interval in validity)
        for task, efficiency in result.tasks.items():
            yield from ((measure, "", task, interval) for measure, interval in efficiency)
        yield "noise_ratio", "", "", result.noise_ratio
        yield "bits_per_minute_ratio", "", "", result.rate_ratio

    rows: list[list[object]] = [
        [*labels, interval.estimate, interval.low, interval.high]
        for *labels, interval in iter_intervals()
        if isinstance(interval, Interval)
    ]
    return FindingsTable(["measure", "trait", "task", "estimate", "low", "high"], rows)


def build_plays_table(result: ValidationResult) -> FindingsTable:
    """Return a row for each participant and play, with its estimates, information and duration."""
    rows: list[list[object]] = [
        [name, play, *row.means.values(), row.bits, row.seconds, int(row.is_flagged)]
        for name, own in result.plays.items()
        for play, row in own.items()
    ]
    means = [f"{trait}_mean" for trait in result.traits]
    return FindingsTable(["participant", "play", *means, "bits", "seconds", "flagged"], rows)
