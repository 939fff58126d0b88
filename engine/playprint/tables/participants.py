"""Columns that have one value for each participant, such as a condition or a covariate."""

from collections.abc import Collection
from unicodedata import normalize

import numpy as np

from playprint.core.errors import InputError
from playprint.spreadsheets import InputTable

PARTICIPANT_ALIASES = {
    "participant": (
        *("participant_id", "subject", "subject_id", "subj_id", "subj", "sub"),
        *("person", "person_id", "player", "player_id"),
    )
}


def read_participant_numbers(
    table: InputTable, column: str, known_ids: Collection[str], id_column: str = "participant"
) -> dict[str, float]:
    """Return each participant's one number in a column, omitting those with only blank cells.

    Args:
        table: A table with one or more rows for each participant.
        column: The column to read.
        known_ids: The spellings in which to return ids; see `InputTable.get_ids`.
        id_column: The column that identifies participants.

    Raises:
        InputError: If a cell is not a number, or a participant has two different values.
    """
    numbers = table.get_numbers(column, allow_blank=True)
    values = [None if np.isnan(number) else number for number in numbers.tolist()]
    return _index_by_participant(table, column, values, known_ids, id_column)


def read_participant_labels(
    table: InputTable, column: str, known_ids: Collection[str], id_column: str = "participant"
) -> dict[str, str]:
    """Like `read_participant_numbers`, for labels. Those that differ only in case are merged."""
    labels = [label or None for label in read_labels(table, column)]
    return _index_by_participant(table, column, labels, known_ids, id_column)


def read_labels(table: InputTable, column: str) -> list[str]:
    """Return the label of each row in `column`. Labels that differ only in case are merged."""
    spellings: dict[str, str] = {}
    cells = (normalize("NFKC", cell) for cell in table.get_text(column))
    return [spellings.setdefault(cell.casefold(), cell) for cell in cells]


def _index_by_participant[Value](
    table: InputTable,
    column: str,
    values: list[Value | None],
    known_ids: Collection[str],
    id_column: str,
) -> dict[str, Value]:
    ids = table.get_ids(id_column, known_ids, allow_blank=True)
    indexed: dict[str, Value] = {}
    for index, (name, value) in enumerate(zip(ids, values, strict=True)):
        if name and value is not None and indexed.setdefault(name, value) != value:
            raise InputError(
                f"{table.format_location(index, column)}: participant {name} has both "
                f"{indexed[name]} and {value}; each person needs one {column}"
            )
    return indexed
