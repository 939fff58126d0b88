"""CSV output for spreadsheet programs, with formula escaping and a byte order mark."""

import csv
import io
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

# Excel needs it to decode non-ASCII text, but plain CSV readers add it to the first column name.
BYTE_ORDER_MARK = "\ufeff"
# Apostrophes are part of the pattern so that text which starts with one survives a round trip.
_FORMULA = re.compile(r"(?!-\d+(?:\.\d+)?\s*\Z)['\s]*[=+@-]")


def stream_csv(
    columns: Sequence[str], rows: Iterable[Sequence[object]], omit_bom: bool = False
) -> Iterator[str]:
    """Format a table as CSV.

    Args:
        columns: The header.
        rows: The cells. None and NaN become empty cells.
        omit_bom: Whether to omit the byte order mark.

    Yields:
        Chunks of text, to be encoded as UTF-8.
    """
    yield ("" if omit_bom else BYTE_ORDER_MARK) + _format_csv([columns])
    remaining = iter(rows)
    while chunk := list(islice(remaining, 1_000)):
        yield _format_csv(chunk)


def write_csv(path: str | Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `columns` and `rows` to `path` atomically; a failure leaves any old file intact."""
    _write_atomically(path, "".join(stream_csv(columns, rows, omit_bom=True)))


def write_frame(path: str | Path, frame: pd.DataFrame) -> None:
    """Write `frame` like `write_csv`, but faster: each distinct cell is formatted once."""
    columns = []
    for _, column in frame.items():
        codes, cells = pd.factorize(column, use_na_sentinel=False)
        texts = np.array(list(map(_format_csv_cell, cells.tolist())), object)
        columns.append(texts[codes].tolist())
    lines = [*map(",".join, zip(*columns, strict=True)), ""]
    _write_atomically(path, _format_csv([list(frame.columns)]) + "\r\n".join(lines))


def _format_csv_cell(cell: object) -> str:
    is_number = isinstance(cell, int | float) and cell == cell
    return str(cell) if is_number else _format_csv([[cell, ""]]).removesuffix(",\r\n")


def _write_atomically(path: str | Path, text: str) -> None:
    text = text if text.isascii() else BYTE_ORDER_MARK + text
    temporary = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary.write_text(text, encoding="utf-8", newline="")
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _format_csv(rows: Sequence[Sequence[object]]) -> str:
    special = {cell for row in rows for cell in row if isinstance(cell, str) or cell != cell}
    if any(escape_cell(cell) is not cell for cell in special):
        rows = [[escape_cell(cell) if cell in special else cell for cell in row] for row in rows]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().replace("\0", "\ufffd")


def escape_cell(cell: object) -> object:
    """Put an apostrophe before a text `cell` that starts like a formula. NaN becomes None."""
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) else cell
    return None


def unescape(text: str) -> str:
    """Remove from `text` the apostrophe that the writers put before a formula."""
    return text[1:].strip() if text[:1] == "'" and _FORMULA.match(text, 1) else text
