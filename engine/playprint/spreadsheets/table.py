"""Typed access to a table's columns, with errors that name the line and the column."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from playprint.core.errors import InputError
from playprint.spreadsheets.cells import (
    MISSING_MARKERS,
    UNEVALUATED_PREFIX,
    Column,
    factorize_column,
    to_id_key,
)
from playprint.spreadsheets.decimals import find_decimal_marks, parse_numbers, parse_plain
from playprint.spreadsheets.headers import Aliases, format_names, to_column_key
from playprint.spreadsheets.non_data_rows import find_header_rows, find_totals_rows
from playprint.spreadsheets.writing import unescape


class InputTable:
    """A table of strings. Column lookups ignore case, spaces, dots, hyphens and underscores.

    Args:
        header: The column names.
        body: The cells, with a column for each of `header` and rows indexed by line number.
        decimal: The decimal mark, if the file format implies one.
        aliases: Other names under which a column is looked up if the table lacks it.

    Attributes:
        columns: The column names, in lower case with underscores.
        headers: The name of each of `columns` as the source spells it.
        skipped: The number of rows that were dropped, by the phrase that gives the reason.

    Raises:
        InputError: If there are no rows, a column is repeated, or a row is wider than the header.
    """

    def __init__(
        self, header: Sequence[str], body: pd.DataFrame, decimal: str | None, aliases: Aliases
    ) -> None:
        self._decimal, self._aliases = decimal, aliases
        self._lines = body.index.to_numpy()
        self.skipped: dict[str, int] = {}
        cells = [factorize_column(column) for _, column in body.items()]
        filled = [(values != "")[codes] for codes, values in cells]
        named = [index for index, name in enumerate(header) if to_column_key(name)]
        for index in range(named[-1] + 1, len(cells)):
            if filled[index].any():
                raise InputError(
                    f"line {self._lines[filled[index].argmax()]} has more cells than the "
                    "header: name that column, or put quotes around cells that contain a separator"
                )
        self.columns = [re.sub(r"[\s_-]+", "_", unescape(header[i]).lower()) for i in named]
        self.headers = dict(zip(self.columns, (unescape(header[i]) for i in named), strict=True))
        self._cells: dict[str, Column] = {}
        for index, name in zip(named, self.columns, strict=True):
            if to_column_key(name) in self._cells:
                raise InputError(f"the header has column {name} twice: rename or remove one")
            self._cells[to_column_key(name)] = cells[index]
        self.skip_rows(~np.logical_or.reduce([filled[index] for index in named]))
        is_header = find_header_rows(list(self._cells), list(self._cells.values()))
        self.skip_rows(is_header, "repeating the header")
        self.skip_rows(find_totals_rows(list(self._cells.values())), "of totals")

    def __len__(self) -> int:
        return len(self._lines)

    def __contains__(self, column: str) -> bool:
        return self.find_column(column) is not None

    @property
    def line_numbers(self) -> NDArray[np.intp]:
        """The source line of each row."""
        return self._lines

    def find_column(self, *names: str) -> str | None:
        """Return the entry of `columns` for the first of `names`, or of their aliases, if any."""
        by_key = dict(zip(self._cells, self.columns, strict=True))
        keys = (to_column_key(n) for name in names for n in (name, *self._aliases.get(name, ())))
        return next((by_key[key] for key in keys if key in by_key), None)

    def skip_rows(self, mask: NDArray[np.bool_], reason: str = "") -> None:
        """Drop the rows for which `mask` is true, and count them if `reason` is given.

        Raises:
            InputError: If no row remains.
        """
        if mask.all():
            other_than = f" other than those {reason}" if reason else ""
            raise InputError(f"the table has a header but no rows{other_than}")
        if mask.any():
            self._lines = self._lines[~mask]
            self._cells = {key: column.select_rows(~mask) for key, column in self._cells.items()}
            if reason:
                self.skipped[reason] = self.skipped.get(reason, 0) + int(mask.sum())

    def describe_skipped(self) -> str:
        """Return a sentence that counts the skipped rows, or "" if there are none."""
        parts = [f"{n:,} row{'s' * (n != 1)} {reason}" for reason, n in self.skipped.items()]
        return f"Skipped {', '.join(parts)}." if parts else ""

    def format_location(self, index: int, column: str | None = None) -> str:
        """Return the source line of row `index`, and `column` if given, for an error message."""
        suffix = f", column {self.find_column(column) or column}" if column else ""
        return f"line {self._lines[index]}{suffix}"

    def get_text(self, column: str) -> NDArray[np.object_]:
        """Return the stripped strings of `column`, [rows]."""
        codes, values = self._get_column(column)
        return values[codes]

    def get_row(self, index: int) -> list[str]:
        """Return the cells of row `index` for display."""
        return [c.get_cell(index).replace(UNEVALUATED_PREFIX, "=") for c in self._cells.values()]

    def is_determined_by(self, column: str, key_column: str) -> bool:
        """Return whether `column` varies, but never among filled cells with equal `key_column`."""
        (codes, values), keys = (self._cells[to_column_key(name)] for name in (column, key_column))
        is_filled = ~_find_missing(values)[codes]
        value_counts = pd.Series(codes[is_filled]).groupby(keys.codes[is_filled]).nunique()
        return bool(value_counts.max() == 1) and len(set(codes[is_filled])) > 1

    def get_ids(
        self, column: str, known_ids: Iterable[str] = (), allow_blank: bool = False
    ) -> NDArray[np.object_]:
        """Return the strings of a column that identifies participants or sequences, [rows].

        Args:
            column: The name of the column.
            known_ids: Ids from another source. A cell with the `to_id_key` of exactly one of them
                is returned in that spelling.
            allow_blank: Whether cells may be empty.

        Raises:
            InputError: If a cell is empty, or one id has two spellings, such as `2` and `02`.
        """
        codes, values = self._get_column(column)
        if not allow_blank:
            self.reject_cells(column, (values == "")[codes], "needs an id")
        known: dict[str, set[str]] = {}
        for known_id in known_ids:
            known.setdefault(to_id_key(known_id), set()).add(known_id)
        ids, first_codes = values.copy(), dict[str, int]()
        for code, value in enumerate(values):
            spellings = known.get(key := to_id_key(value), set())
            first = first_codes.setdefault(key, code)
            if value != values[first] and not {value, values[first]} <= spellings:
                location = self.format_location(int((codes == first).argmax()))
                message = (
                    f"differs only in spelling from {values[first][:40]!r} on {location}: "
                    "use one spelling, or rename one if they are not the same"
                )
                self.reject_cells(column, codes == code, message)
            if len(spellings) == 1:
                (ids[code],) = spellings
        return ids[codes]

    def find_blanks(self, column: str) -> NDArray[np.bool_]:
        """Return a mask of the cells of `column` that are empty or a marker such as NA, [rows]."""
        codes, values = self._get_column(column)
        return _find_missing(values)[codes]

    def is_numeric(self, column: str) -> bool:
        """Return whether over half of the non-blank cells of `column` are numbers."""
        codes, values = self._get_column(column)
        is_number = np.isfinite(parse_numbers(values, ".")) | np.isfinite(
            parse_numbers(values, ",")
        )
        return bool(2 * is_number[codes].sum() > (~self.find_blanks(column)).sum())

    def get_numbers(
        self, column: str, allow_blank: bool = False, unit: str = ""
    ) -> NDArray[np.float64]:
        """Parse a column as finite numbers, detecting its decimal mark.

        Args:
            column: The name of the column.
            allow_blank: Whether empty cells and markers such as NA become NaN.
            unit: A suffix that cells may have, such as "%". It does not scale them.

        Returns:
            The numbers, [rows].

        Raises:
            InputError: If a cell is invalid, or its value depends on an undetermined decimal mark.
        """
        codes, values = self._get_column(column)
        if unit:
            values = np.array([value.removesuffix(unit).rstrip() for value in values], object)
        if self._decimal == "." and (plain := parse_plain(values, codes)) is not None:
            return plain
        blank = _find_missing(values)
        if not allow_blank:
            self.reject_cells(column, blank[codes], "needs a number")
        point = parse_numbers(values, ".")
        if self._decimal == "." and np.isfinite(point[~blank]).all() and "," not in "".join(values):
            return point[codes]
        comma = parse_numbers(values, ",")
        unreadable = ~blank & np.isnan(point) & np.isnan(comma)
        self.reject_cells(column, unreadable[codes], "is not a number")
        marks = find_decimal_marks(point, comma) or self._infer_decimal_marks()
        if len(marks) != 1:
            differ = ~blank & (point != comma)
            message = "is ambiguous: use one decimal mark throughout and no thousands separator"
            self.reject_cells(column, differ[codes], message)
        return (comma if marks == {","} else point)[codes]

    def get_integers(
        self, column: str, is_optional: NDArray[np.bool_] | None = None
    ) -> NDArray[np.int64]:
        """Like `get_numbers`, but reject fractions and magnitudes of 2**53 or more.

        In the rows where `is_optional` is true, a blank cell is read as 0.
        """
        allow_blank = is_optional is not None and bool(is_optional.any())
        numbers = self.get_numbers(column, allow_blank)
        if is_optional is not None and allow_blank:
            self.reject_cells(column, np.isnan(numbers) & ~is_optional, "needs a number")
            numbers = np.nan_to_num(numbers)
        self.reject_cells(column, numbers % 1 != 0, "is not a whole number")
        self.reject_cells(column, np.abs(numbers) >= 2**53, "is too large")
        return numbers.astype(np.int64)

    def reject_cells(self, column: str, is_invalid: NDArray[np.bool_], message: str) -> None:
        """Raise `InputError` with `message` for the first cell of `column` that `is_invalid`."""
        if is_invalid.any():
            index = int(is_invalid.argmax())
            cell = self.get_text(column)[index]
            label = repr(cell[:40]) if cell else "the empty cell"
            raise InputError(f"{self.format_location(index, column)}: {label} {message}")

    def _get_column(self, column: str) -> Column:
        if (name := self.find_column(column)) is None:
            names = format_names(self.columns)
            raise InputError(f"there is no column {column}; the table has {names}")
        cells = self._cells[to_column_key(name)]
        if address := next((v[1:] for v in cells.values if v[:1] == UNEVALUATED_PREFIX), None):
            raise InputError(
                f"cell {address}, column {name}: the formula has no stored value; open the "
                "workbook in a spreadsheet program and save it"
            )
        return cells

    def _infer_decimal_marks(self) -> set[str]:
        """Return the marks that the numeric columns require, to resolve an ambiguous column."""
        marks: set[str] = set()
        for _, values in self._cells.values():
            sample = values[:200][~_find_missing(values[:200])]
            point, comma = parse_numbers(sample, "."), parse_numbers(sample, ",")
            if not (np.isnan(point) & np.isnan(comma)).any():
                marks |= find_decimal_marks(point, comma)
        return marks


def _find_missing(values: NDArray[np.object_]) -> NDArray[np.bool_]:
    return np.array([value.lower() in MISSING_MARKERS for value in values], bool)
