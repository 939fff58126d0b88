"""Conversion of cells to normalised strings."""

import re
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from playprint.spreadsheets.writing import unescape

MISSING_MARKERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
# Precedes the address of a formula without a stored result. No input text contains NUL.
UNEVALUATED_PREFIX = "\0"


class Column(NamedTuple):
    """A column's distinct strings, and the index in `values` of each row."""

    codes: NDArray[np.intp]
    values: NDArray[np.object_]

    def get_cell(self, index: int) -> str:
        """Return the string in row `index`."""
        return str(self.values[self.codes[index]])

    def select_rows(self, mask: NDArray[np.bool_]) -> Column:
        """Return the rows for which `mask` is true, without the values of the others."""
        codes, used = pd.factorize(self.codes[mask])
        return Column(codes, self.values[used])


def factorize_column(column: pd.Series) -> Column:
    """Return `column` as strings, so that each distinct cell is cleaned and parsed once."""
    codes, values = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    texts = [value.strip() if type(value) is str else format_cell(value) for value in values]
    if "'" in (joined := "".join(texts)):
        texts = [unescape(text) for text in texts]
    if not joined.isascii():  # an accented letter can be composed or decomposed
        texts = [normalize("NFC", text) for text in texts]
    return Column(codes, np.array(texts, dtype=object))


def format_cell(cell: object) -> str:
    """Return `cell` as a stripped string, which is empty for a missing value."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None or cell is pd.NA or cell is pd.NaT else str(cell)


def to_id_key(text: str) -> str:
    """Normalise an id, so that spellings that spreadsheets and typists confuse are equal.

    >>> [to_id_key(text) for text in ("ANNA  B.", "02", "1.0", "1.10")]
    ['annab', '2', '1', '1.10']
    """
    key = re.sub(r"[\s\u200b\ufeff]", "", normalize("NFKC", text).casefold()).removesuffix(".")
    return match[1] if (match := re.fullmatch(r"0*(\d+)(?:[.,]0{1,2})?", key)) else key
