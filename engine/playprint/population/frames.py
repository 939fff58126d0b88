"""Findings and participants' draws as data frames."""

import pandas as pd

from playprint.population.findings import Findings
from playprint.population.participant_draws import DEFAULT_DRAW_COUNT, draw_columns, draw_rows
from playprint.population.result_tables import tables
from playprint.population.samples import Sample


def build_findings_frames(findings: Findings) -> dict[str, pd.DataFrame]:
    """Return the result of `tables` for `findings` as data frames."""
    return {
        name: pd.DataFrame(rows, columns=columns)
        for name, (columns, rows) in tables(findings).items()
    }


def build_findings_overview(findings: Findings) -> pd.DataFrame:
    """Return the means and the contrasts of everyone in `findings`, with targets first."""
    estimates = findings.everyone
    rows = [(row.trait, row.condition, row.mean) for row in estimates.distributions]
    rows += [(c.trait, f"{c.condition} − {c.baseline}", c.difference) for c in estimates.contrasts]
    order = [*findings.targets, *findings.ranges]
    return pd.DataFrame(
        {"trait": trait, "condition": condition, **dict(interval)}
        for trait, condition, interval in sorted(rows, key=lambda row: order.index(row[0]))
    )


def draw_traits(
    sample: Sample, findings: Findings, count: int = DEFAULT_DRAW_COUNT, seed: int = 0
) -> pd.DataFrame:
    """Return the result of `draw_rows`, which has the same arguments, as a data frame."""
    rows = list(draw_rows(sample, findings, count, seed))
    return pd.DataFrame(rows, columns=draw_columns(findings))
