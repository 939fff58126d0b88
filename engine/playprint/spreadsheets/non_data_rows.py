"""Detection of rows that are not records: further header rows, and totals below the table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from playprint.spreadsheets.cells import UNEVALUATED_PREFIX, Column
from playprint.spreadsheets.headers import to_column_key

MAX_TOTALS_ROWS = 5
_TOTALS_LABEL = re.compile(r"(?:(?:grand|sub) ?)?(?:total|sum|mean|average|median)s?:?", re.I)
_SUMMARY_VALUE = re.compile(rf"[-+−\d.,' eE%]*|#.*|{UNEVALUATED_PREFIX}.*")


def find_header_rows(keys: Sequence[str], columns: Sequence[Column]) -> NDArray[np.bool_]:
    """Return a mask of the rows that repeat the header `keys`, or are Qualtrics' extra headers."""
    is_header = np.ones(len(columns[0].codes), bool)
    for index, (key, column) in enumerate(zip(keys, columns, strict=True)):
        matches = [
            code
            for code in pd.unique(column.codes[is_header])
            # Most cells are numbers, for which the first test is much faster.
            if not column.values[code][-1:].isdigit() or key[-1].isdigit()
            if to_column_key(column.values[code]) == key
        ]
        is_header &= np.isin(column.codes, matches)
        if index == 0:
            has_labels = key == "startdate" and bool(is_header[0])
    is_header[0] |= has_labels
    for row in range(min(2, len(is_header))):
        if columns[0].get_cell(row).startswith('{"ImportId"'):
            is_header[: row + 1] = True
    return is_header


def find_totals_rows(columns: Sequence[Column]) -> NDArray[np.bool_]:
    """Return a mask of the last rows that have only a label such as "Total" and numbers."""
    is_total = np.zeros(len(columns[0].codes), bool)
    for row in range(len(is_total) - 1, 0, -1)[:MAX_TOTALS_ROWS]:
        labelled = [c for c in columns if not _SUMMARY_VALUE.fullmatch(c.get_cell(row))]
        if len(labelled) != 1 or not _TOTALS_LABEL.fullmatch(labelled[0].get_cell(row)):
            break
        if (labelled[0].codes == labelled[0].codes[row]).sum() > 1:
            break  # an id or a category, such as the condition "mean"
        is_total[row] = True
    return is_total
