"""Converts findings to tables for CSV files or data frames."""

from typing import NamedTuple

from playprint.core.schema import FrozenModel
from playprint.environment.boards import LOCATION_COLUMNS
from playprint.population.findings import BoardFit, Findings, Interval

_OMITTED_FIELDS = ("choices", "centre", "spread", "score_draws")


class FindingsTable(NamedTuple):
    """Column names, and rows with one cell for each column."""

    columns: list[str]
    rows: list[list[object]]


def tables(findings: Findings) -> dict[str, FindingsTable]:
    """Return the non-empty tables of `findings` by name.

    An interval `x` becomes the columns `x`, `x_low` and `x_high`.
    """
    samples = {"everyone": findings.everyone, "unflagged": findings.unflagged}
    fits = [({"sample": name}, estimates) for name, estimates in samples.items() if estimates]
    adjusted = [(key, fit.adjusted) for key, fit in fits if fit.adjusted]
    associations = [("everyone", row) for row in findings.associations]
    associations += [("unflagged", row) for row in findings.unflagged_associations]
    boards = findings.fit.boards
    records = {
        "distributions": [key | _flatten(row) for key, fit in fits for row in fit.distributions],
        "contrasts": [key | _flatten(row) for key, fit in fits for row in fit.contrasts],
        "associations": [{"sample": name} | _flatten(row) for name, row in associations],
        "reliabilities": [key | _flatten(row) for key, fit in fits for row in fit.reliabilities],
        "adjusted_contrasts": [
            key | _flatten(row) for key, fit in adjusted for row in fit.contrasts
        ],
        "adjusted_associations": [
            key | _flatten(row) for key, fit in adjusted for row in fit.associations
        ],
        "agreements": [_flatten(row) for row in findings.agreements],
        "diagnostics": [_flatten(row) for row in findings.diagnostics],
        "attendance": [_flatten(row) for row in findings.attendance],
        "boards": [_flatten(board) for board in boards],
        "choices": _flatten_choices(boards),
    }
    if findings.fit.is_binned:
        del records["boards"]
        records["choices"] = [
            {"bin": group.board} | row.model_dump(include={"visits", "observed", "predicted"})
            for group in boards
            for row in group.choices
        ]
    return {name: _to_table(rows) for name, rows in records.items() if rows}


def _flatten_choices(boards: list[BoardFit]) -> list[dict[str, object]]:
    """Return one row per choice, without the location columns that no board uses."""
    rows = [{"board": b.board} | _flatten(row) for b in boards for row in b.choices]
    unused = [name for name in LOCATION_COLUMNS if all(row[name] is None for row in rows)]
    return [{name: cell for name, cell in row.items() if name not in unused} for row in rows]


def _to_table(rows: list[dict[str, object]]) -> FindingsTable:
    return FindingsTable(list(rows[0]), [list(row.values()) for row in rows])


def _flatten(record: FrozenModel) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name, value in record:
        if isinstance(value, Interval):
            cells |= {name: value.estimate, f"{name}_low": value.low, f"{name}_high": value.high}
        elif name not in _OMITTED_FIELDS and (name, value) != ("kind", None):
            cells[name] = value
    return cells
