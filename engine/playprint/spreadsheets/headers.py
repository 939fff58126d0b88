"""Matching of column names, and detection of the header row."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from unicodedata import normalize

from playprint.core.errors import InputError
from playprint.spreadsheets.writing import BYTE_ORDER_MARK, unescape

MAX_TITLE_ROWS = 50

# Other names of a column, in order of preference, by the name that the caller uses.
type Aliases = Mapping[str, Sequence[str]]


class HeaderQuery(NamedTuple):
    """The arguments of `read_table` that identify the header row."""

    required: Sequence[str]
    aliases: Aliases
    allow_missing: bool


def to_column_key(name: str) -> str:
    """Normalise the column `name` for lookups."""
    return re.sub(rf"[\s_.{BYTE_ORDER_MARK}-]+", "", normalize("NFC", unescape(name)).casefold())


def format_names(names: Sequence[str]) -> str:
    """Join `names` for an error message, truncating long names and long lists."""
    return ", ".join(" ".join(name[:40].split()) for name in names[:20] if name)


def find_headers(
    candidates: dict[str, list[list[str]]], query: HeaderQuery
) -> list[tuple[str, int]]:
    """Return the name and header row index of each candidate that has one, widest header first.

    Args:
        candidates: The first rows of the source, by separator or by sheet.
        query: The columns by which the header is recognised.

    Raises:
        InputError: If no row has all required columns, unless `query.allow_missing`.
    """
    rows = [
        (keys, name, index)
        for name, top in candidates.items()
        for index, row in enumerate(top)
        if (keys := set(map(to_column_key, row)) - {""}) and not row[0].startswith("sep=")
    ]
    if not rows:
        raise InputError("the table is empty")
    required, aliases, allow_missing = query
    accepted = {c: set(map(to_column_key, (c, *aliases.get(c, ())))) for c in required}

    def find_missing(keys: set[str]) -> list[str]:
        return [column for column in required if accepted[column].isdisjoint(keys)]

    indexes = {}
    widths: dict[str, int] = {}
    for keys, name, index in rows:
        # A title such as "Participant" is not the header of the wider table below it.
        if not find_missing(keys) and widths.get(name, 0) < min(len(keys), 2):
            indexes[name], widths[name] = index, len(keys)
    if indexes:
        return sorted(indexes.items(), key=lambda item: -widths[item[0]])
    keys, name, index = max(rows, key=lambda row: (-len(find_missing(row[0])), len(row[0])))
    if allow_missing:
        return [(name, index)]
    missing, present = format_names(find_missing(keys)), format_names(candidates[name][index])
    raise InputError(f"the header lacks column {missing}: line {index + 1} has {present}")
