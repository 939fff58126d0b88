"""The tables of a design report as data frames."""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from playprint.evaluation.report import Report

_CASE_FIELDS = ("true", "estimated", "low", "high")


def build_report_frames(report: Report) -> dict[str, pd.DataFrame]:
    """Return the tables of `report` by the name of their figure, and its simulated `cases`."""
    robustness = pd.DataFrame(
        {
            "kind": result.kind,
            "trait": trait,
            "unexplained": score.value,
            "unexplained_se": score.se,
            "correlation": result.recovery.correlation[trait],
            "bias": result.recovery.bias[trait],
            "coverage": result.calibration.coverage[trait].value,
            "coverage_se": result.calibration.coverage[trait].se,
            "flagged": result.calibration.flagged.value,
        }
        for result in report.robustness
        for trait, score in result.recovery.unexplained_by_trait.items()
    )
    curves = [(report.name, report.precision), (report.gambles.name, report.gambles.precision)]
    frames = {}
    if comparison := report.comparison:
        baseline = comparison.baseline
        curves += [(baseline.name, baseline.precision)] * (not comparison.is_self_comparison)
        tasks = (report.name, comparison.design), (baseline.name, comparison.gambles)
        frames["retest"] = pd.DataFrame(
            {"design": name, "trait": trait, "retest": score.value, "retest_se": score.se}
            for name, task in tasks
            for trait, score in task.retest.by_trait.items()
        )
    return frames | {
        "recovery": robustness[robustness["kind"] == "model"].drop(columns=["kind", "flagged"]),
        "calibration": pd.DataFrame(
            {"trait": trait, "level": level, "coverage": coverage}
            for trait, curve in report.calibration.curves.items()
            for level, coverage in zip(report.calibration.levels, curve, strict=True)
        ),
        "confusion": pd.DataFrame(report.recovery.confusion),
        "precision": pd.DataFrame(
            {"design": name, "moves": point.moves, "trait": trait, "unexplained": value}
            for name, points in curves
            for point in points
            for trait, value in point.by_trait.items()
        ),
        "robustness": robustness,
        "earnings": pd.DataFrame([report.earnings.model_dump()]),
        "cases": pd.DataFrame(
            {"player": number, "trait": trait}
            | {field: getattr(case, field)[index] for field in _CASE_FIELDS}
            | {"flagged": case.flagged}
            for number, case in enumerate(report.cases, 1)
            for index, trait in enumerate(report.ranges)
        ),
    }
