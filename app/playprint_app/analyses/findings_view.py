"""Prepares the files of a population analysis for the template `results/_findings.html`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from playprint.plots.population_files import FINDINGS_FILE, METHODS_FILE, TRAITS_FILE
from playprint.plots.populations import FIGURES
from playprint.plots.style import MEDIA_TYPES
from playprint.population import Findings
from playprint.population.findings import Interval
from playprint.population.report_text import describe_fit, explain_valuation
from playprint.spreadsheets import read_table


class Individual(NamedTuple):
    """One row of a traits table. `estimates` has the mean and the 90% interval, by trait."""

    move_count: int
    estimates: dict[str, Interval]


def load_findings_view(
    read: Callable[[str], bytes | None], sizes: dict[str, int]
) -> dict[str, Any] | None:
    """Return the template's `results`, or None if the analysis is unfinished or was erased.

    Args:
        read: Returns the content of one of the analysis's files, or None if it does not exist.
        sizes: The size of each file in bytes, by name.
    """
    content, methods = read(FINDINGS_FILE), read(METHODS_FILE)
    if not content or not methods:
        return None
    findings = Findings.model_validate_json(content)
    return {
        "findings": findings,
        "primary": findings.everyone,
        "methods": methods.decode(),
        "valuation": findings.valuation and explain_valuation(findings.valuation),
        "diagnostics": {describe_fit(fit): fit for fit in findings.diagnostics},
        "attrition": None,
        "individuals": _read_individuals(read(TRAITS_FILE), findings),
        "figures": FIGURES,
        "formats": MEDIA_TYPES,
        "sizes": sizes,
    }


def _read_individuals(content: bytes | None, findings: Findings) -> dict[str, Individual]:
    if not content:
        return {}
    table = read_table(content, ["participant", "moves"])
    names = table.get_text("participant")
    if findings.repeated:
        names = names + ", " + table.get_text("condition")
    rows = zip(names, table.get_integers("moves").tolist(), strict=True)
    individuals = {name: Individual(move_count, {}) for name, move_count in rows}
    for trait in findings.ranges:
        columns = (table.get_numbers(f"{trait}_{field}") for field in ("mean", "low", "high"))
        for individual, mean, low, high in zip(individuals.values(), *columns, strict=True):
            individual.estimates[trait] = Interval(estimate=mean, low=low, high=high)
    return individuals
