"""Names an uploaded table, and matches its rows to a study's participants."""

from collections.abc import Sequence

import numpy as np
from fastapi import UploadFile

from playprint.core.errors import InputError
from playprint.spreadsheets import InputTable
from playprint.tables.participants import read_participant_labels, read_participant_numbers
from playprint_app.studies.monitoring.records import ParticipantRecord

MAX_TABLE_MB = 20
MAX_NAME_LENGTH = 120
ID_COLUMNS = ("participant", "recruiter_id")
ID_ALIASES = {
    "participant": ("participant_id", "participant_number"),
    "recruiter_id": ("prolific_pid", "prolific_id", "worker_id", "survey_code", "participant_id"),
}


def get_upload_title(file: UploadFile) -> str:
    """Return the name of the uploaded `file`, shortened for a job's title."""
    return (file.filename or "Table")[:MAX_NAME_LENGTH]


def guess_extension(table: bytes) -> str:
    """Return the file extension under which to store an uploaded `table`."""
    return "xlsx" if table.startswith(b"PK\x03\x04") else "csv"


class MatchedTable:
    """An uploaded `table`, reduced to the rows whose `id_column` names one of `participants`.

    Raises:
        InputError: If no row matches a participant.
    """

    def __init__(
        self, table: InputTable, id_column: str, participants: Sequence[ParticipantRecord]
    ) -> None:
        self.table, self.id_column = table, id_column
        by_number = id_column == "participant"
        labels = {p.id: str(p.id) if by_number else p.row.recruiter_id for p in participants}
        self._labels = {id_: label for id_, label in labels.items() if label}
        self._known_ids = set(self._labels.values())
        ids = table.get_ids(id_column, self._known_ids, allow_blank=True)
        is_matched = np.array([id_ in self._known_ids for id_ in ids], bool)
        if not is_matched.any():
            raise InputError(f"no {id_column} in it is among those to be analysed")
        table.skip_rows(~is_matched)

    def read_numbers(self, column: str) -> dict[int, float]:
        """Return the numbers in `column` by participant id, omitting blank and missing rows."""
        arguments = self.table, column, self._known_ids, self.id_column
        return self._index_by_id(read_participant_numbers(*arguments))

    def read_texts(self, column: str) -> dict[int, str]:
        """Return the cells of `column` by participant id, omitting blank and missing rows."""
        arguments = self.table, column, self._known_ids, self.id_column
        return self._index_by_id(read_participant_labels(*arguments))

    def _index_by_id[Value](self, by_label: dict[str, Value]) -> dict[int, Value]:
        return {id_: by_label[label] for id_, label in self._labels.items() if label in by_label}
