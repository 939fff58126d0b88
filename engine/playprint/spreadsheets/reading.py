"""Detection and parsing of a table in a text file, a workbook or a data frame."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from playprint.core.errors import InputError
from playprint.spreadsheets.headers import MAX_TITLE_ROWS, Aliases, HeaderQuery, find_headers
from playprint.spreadsheets.table import InputTable
from playprint.spreadsheets.workbooks import read_workbook

MAX_BYTES = 256 * 2**20
MAX_ROWS = 5_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 50_000_000

Source = str | Path | bytes | pd.DataFrame


def read_table(
    source: Source,
    required: Sequence[str],
    aliases: Aliases | None = None,
    allow_missing: bool = False,
) -> InputTable:
    """Read a table. The separator, the sheet and the header row are detected.

    Args:
        source: A data frame, or the path or bytes of a UTF-8 CSV or TSV file or an .xlsx workbook.
        required: Column names. The header is the first row that has all of them.
        aliases: Other names that a column may have, by the name that the caller uses.
        allow_missing: Whether to take the closest row as the header if none has all `required`.

    Returns:
        The rows below the header, without empty rows, repeated headers and totals.

    Raises:
        InputError: If the source is unreadable or too large, or lacks a required column.
    """
    query = HeaderQuery(required, aliases or {}, allow_missing)
    if isinstance(source, pd.DataFrame):
        header = [str(name).strip() for name in source.columns]
        find_headers({"": [header]}, query)
        _check_size(*source.shape)
        body = source.astype(object).set_axis(range(len(header)), axis=1)
        return InputTable(header, body.set_axis(range(2, len(body) + 2)), ".", query.aliases)
    if not isinstance(source, bytes):
        with Path(source).open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    if len(source) > MAX_BYTES:
        raise InputError(f"the file is larger than {MAX_BYTES >> 20} MB: split it")
    if source.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            "the file is an .xls workbook or has a password: "
            "save as CSV UTF-8, or as .xlsx without a password"
        )
    if not source.startswith(b"PK\x03\x04"):
        return _read_text(source, query)
    header, body = read_workbook(source, query)
    _check_size(*body.shape)
    return InputTable(header, body, ".", query.aliases)


def _read_text(data: bytes, query: HeaderQuery) -> InputTable:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text: save as CSV UTF-8 or .xlsx") from None
    if "\0" in text:
        raise InputError("the file is not UTF-8 text: save as CSV UTF-8 or .xlsx")
    candidates = {separator: _read_top_rows(text, separator) for separator in ",;\t|"}
    separator, header_row = find_headers(candidates, query)[0]
    width = max(len(row) for row in candidates[separator][header_row:])
    _check_size(max(text.count("\n"), text.count("\r")) - header_row - 1, width)
    body_text = re.split(r"\r\n?|\n", text, maxsplit=header_row + 1)[header_row + 1 :]
    # The first record is padding: pandas parses extra cells in the first row as an index.
    padded = separator * (width - 1) + "\n" + "".join(body_text)
    try:
        body = pd.read_csv(
            io.BytesIO(padded.encode()), sep=separator, names=range(width), dtype=object,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise _convert_parser_error(str(error), header_row) from None
    lines = np.arange(len(body)) + header_row + 1
    if '"' in text and padded.count("\n") > len(body) - (not padded.endswith("\n")):
        breaks = np.sum([[cell.count("\n") for cell in body[column]] for column in body], axis=0)
        lines[1:] += breaks.cumsum()[:-1]
    header = [name.strip() for name in candidates[separator][header_row]]
    return InputTable(
        header, body.set_axis(lines), None if separator == ";" else ".", query.aliases
    )


def _read_top_rows(text: str, separator: str) -> list[list[str]]:
    """Return the first rows, each at the index of the line on which it ends."""
    lines = islice(io.StringIO(text[: 2**17], newline=None), MAX_TITLE_ROWS)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    for row in reader:
        rows += [[]] * (reader.line_num - len(rows) - 1) + [row]
    return rows


def _convert_parser_error(message: str, header_row: int) -> InputError:
    if match := re.search(r"in line (\d+)", message):
        return InputError(
            f"line {int(match[1]) + header_row} has more cells than the header: "
            "put quotes around cells that contain a separator"
        )
    if match := re.search(r"starting at row (\d+)", message):
        return InputError(f"line {int(match[1]) + header_row + 1} opens a quote that never closes")
    return InputError(f"the file is not a readable table ({message.strip()})")


def _check_size(rows: int, columns: int) -> None:
    for count, limit, noun in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"the table has more than {limit:,} {noun}: split it")
