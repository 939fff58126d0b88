"""Parsing of numbers with either decimal mark and optional thousands separators."""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_NUMBER = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+(?:[{1}]\d*)?|\d+(?:[{1}]\d*)?|[{1}]\d+)"
_PATTERNS_BY_MARK = {
    mark: re.compile(_NUMBER.format(thousands, mark) + r"(?:[eE][+-]?\d+)?")
    for mark, thousands in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("−\u00a0\u202f’", "-  '")


def parse_plain(values: NDArray[np.object_], codes: NDArray[np.intp]) -> NDArray[np.float64] | None:
    """Parse a column of plain floating-point literals. This is the fast path.

    Args:
        values: The column's distinct strings.
        codes: The index in `values` of each row.

    Returns:
        One number per row, or None if any row is not a finite literal.
    """
    if re.fullmatch(r"[0-9.eE+-]*", "".join(values)):
        with suppress(ValueError):
            numbers = np.where(values == "", "nan", values).astype(np.float64)[codes]
            return numbers if np.isfinite(numbers).all() else None
    return None


def parse_numbers(values: NDArray[np.object_], mark: str) -> NDArray[np.float64]:
    """Parse each string of `values` with the decimal `mark`; invalid ones become NaN."""
    pattern = _PATTERNS_BY_MARK[mark]
    translation = str.maketrans(mark, ".", " '" + ".,".replace(mark, ""))
    texts = (value if value.isascii() else value.translate(_TYPOGRAPHY) for value in values)
    literals = (text.translate(translation) if pattern.fullmatch(text) else "nan" for text in texts)
    numbers = np.array(list(map(float, literals)))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def find_decimal_marks(point: NDArray[np.float64], comma: NDArray[np.float64]) -> set[str]:
    """Return the marks that some cell requires, given its parses with a `point` and a `comma`."""
    required = {".": np.isnan(comma) & ~np.isnan(point), ",": np.isnan(point) & ~np.isnan(comma)}
    return {mark for mark, cells in required.items() if cells.any()}
