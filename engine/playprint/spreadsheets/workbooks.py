"""Extraction of a table from an .xlsx workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice

import pandas as pd
lazy from openpyxl import load_workbook

from playprint.core.errors import InputError
from playprint.spreadsheets.cells import UNEVALUATED_PREFIX, format_cell
from playprint.spreadsheets.headers import MAX_TITLE_ROWS, HeaderQuery, find_headers

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_EXCEL_CELLS = 5_000_000
_TOO_MANY_CELLS = f"the sheet has over {MAX_EXCEL_CELLS:,} cells: save it as CSV"


def read_workbook(data: bytes, query: HeaderQuery) -> tuple[list[str], pd.DataFrame]:
    """Read the one sheet that has the header that `query` describes.

    Returns:
        The header, and the cells below it indexed by row number. Columns without a name, such as
        notes beside the table, are omitted.

    Raises:
        InputError: If `data` is damaged or too large, or no single sheet has such a table.
    """
    try:
        has_formulas = _inspect_archive(zipfile.ZipFile(io.BytesIO(data)))
        workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        candidates = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size, which would drop rows
            top = islice(sheet.values, MAX_TITLE_ROWS)
            candidates[sheet.title] = [[format_cell(cell) for cell in row] for row in top]
        (title, header_row), *others = find_headers(candidates, query)
        if others:
            raise InputError(f"sheets {title} and {others[0][0]} both hold such a table: keep one")
        header = candidates[title][header_row]
        area = {"min_row": header_row + 2, "max_col": len(header)}
        all_rows = workbook[title].iter_rows(**area, values_only=True)
        if has_formulas:
            all_rows = _mark_unevaluated_formulas(data, title, area)
        rows = list(islice(all_rows, MAX_EXCEL_CELLS // len(header) + 1))
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can fail in any part of openpyxl
        raise InputError("the file is not a readable .xlsx workbook: save it again") from error
    if len(rows) * len(header) > MAX_EXCEL_CELLS:
        raise InputError(_TOO_MANY_CELLS)
    named = [index for index, name in enumerate(header) if name]
    body = pd.DataFrame(rows, pd.RangeIndex(len(rows)) + header_row + 2, dtype=object)
    return [header[index] for index in named], body.reindex(columns=named)


def _inspect_archive(archive: zipfile.ZipFile) -> bool:
    """Check the size of `archive` without parsing it, and return whether it has formulas."""
    if sum(part.file_size for part in archive.filelist) > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES >> 20
        raise InputError(f"the workbook unpacks to over {limit} MB: save it as CSV")
    if "content.xml" in archive.namelist():
        raise InputError("the file is an OpenDocument spreadsheet: save as CSV UTF-8 or .xlsx")
    has_formulas = False
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            sheet = archive.read(name)
            if sheet.count(b"</c>") > MAX_EXCEL_CELLS:
                raise InputError(_TOO_MANY_CELLS)
            has_formulas |= b"</f>" in sheet or b":f>" in sheet
    return has_formulas


def _mark_unevaluated_formulas(
    data: bytes, title: str, area: dict[str, int]
) -> Iterator[list[object]]:
    """Yield the rows of `area` in sheet `title`, marking each formula without a stored result."""
    sheets = [
        load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)[title]
        for data_only in (True, False)
    ]
    for sheet in sheets:
        sheet.reset_dimensions()
    for results, sources in zip(*(sheet.iter_rows(**area) for sheet in sheets), strict=True):
        yield [
            # A formula whose result is the empty string has the type "str".
            UNEVALUATED_PREFIX + source.coordinate
            if source.data_type == "f" and result.value is None and result.data_type == "n"
            else result.value
            for result, source in zip(results, sources, strict=True)
        ]
