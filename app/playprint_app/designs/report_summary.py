"""Template filters for the summaries of a design's search and report."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import ValidationError

from playprint.designs import Design
from playprint.designs.requests import DesignRequest
from playprint.evaluation.recovery import Calibration
from playprint.evaluation.report import Report, RobustnessResult
from playprint.players.catalog import Trait
from playprint_app.web.formatting import format_percent

# The summary omits pairs of traits whose errors have a lower absolute correlation.
MIN_CONFUSION_CORRELATION = 0.3


class ReportWeaknesses(NamedTuple):
    """The worst results of a report.

    Attributes:
        target: The target with the highest fraction of unexplained variance.
        trial: The misspecified population with the lowest interval coverage.
        confused_traits: The pair of traits whose errors correlate most, if above the threshold.
    """

    target: Trait
    trial: RobustnessResult
    confused_traits: tuple[Trait, Trait] | None


def find_weaknesses(report: Report) -> ReportWeaknesses:
    """Return the worst results of `report`."""
    recovery, targets = report.recovery, report.targets
    confusions = {
        (target, other): abs(correlation)
        for target in targets
        for other, correlation in recovery.confusion[target].items()
        if other != target and abs(correlation) >= MIN_CONFUSION_CORRELATION
    }
    return ReportWeaknesses(
        max(targets, key=lambda trait: recovery.unexplained_by_trait[trait].value),
        min(
            report.robustness[1:],
            key=lambda trial: _get_sorted_coverages(trial.calibration, report),
        ),
        max(confusions, key=confusions.__getitem__, default=None),
    )


def format_coverage(calibration: Calibration, report: Report) -> str:
    """Format the range of the coverage in `calibration` over the targets of `report`."""
    coverages = _get_sorted_coverages(calibration, report)
    return " to ".join(dict.fromkeys(map(format_percent, (coverages[0], coverages[-1]))))


def are_comparable(designs: Iterable[Design]) -> bool:
    """Return whether `designs` are scored on the same players and targets.

    `emphasis` only guides the choice of boards, so it may differ.
    """
    first, *others = (design.model.model_dump(exclude={"emphasis"}) for design in designs)
    return all(model == first for model in others)


def find_search_request(design: Design) -> DesignRequest | None:
    """Return the request of the search that produced `design`, if it records a valid one."""
    try:
        return DesignRequest.model_validate((design.provenance or {}).get("request"))
    except ValidationError:
        return None


def format_model_name(name: str) -> str:
    """Format a player model's identifier as a label."""
    return name.replace("_", " ").capitalize()


def _get_sorted_coverages(calibration: Calibration, report: Report) -> list[float]:
    return sorted(calibration.coverage[trait].value for trait in report.targets)
