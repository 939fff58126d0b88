"""Reads an uploaded table of covariates. Only numbers are kept, by participant id."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from playprint.core.errors import InputError
from playprint.spreadsheets import InputTable, read_table
from playprint_app.analyses.uploads import ID_ALIASES, ID_COLUMNS, MatchedTable
from playprint_app.studies.monitoring.records import ParticipantRecord

# Values by covariate, then by participant id as a string.
type Covariates = dict[str, dict[str, float]]

_QUALTRICS_COLUMNS = (
    *("StartDate", "EndDate", "Status", "IPAddress", "Progress", "Duration (in seconds)"),
    *("Finished", "RecordedDate", "ExternalReference", "LocationLatitude", "LocationLongitude"),
)


class CovariateUpload(NamedTuple):
    """An uploaded table. Without `columns`, its numeric columns are used."""

    content: bytes
    id_column: str = ID_COLUMNS[0]
    columns: Sequence[str] = ()


def read_covariates(
    upload: CovariateUpload,
    participants: Sequence[ParticipantRecord],
    exported_columns: Collection[str],
) -> Covariates:
    """Return the values of each covariate, by participant id as a string.

    Args:
        upload: The table.
        participants: The participants whose rows to read.
        exported_columns: The columns of the study's participants table. If `upload` extends that
            table, only the added columns are used by default.
    """
    table = read_table(upload.content, [upload.id_column], ID_ALIASES)
    matched = MatchedTable(table, upload.id_column, participants)
    columns = upload.columns or _find_covariates(table, exported_columns)
    if not columns:
        raise InputError(f"it has no column of numbers besides {upload.id_column}")
    numbers = {column: matched.read_numbers(column) for column in columns}
    return {column: {str(id_): n for id_, n in numbers[column].items()} for column in columns}


def _find_covariates(table: InputTable, exported_columns: Collection[str]) -> list[str]:
    """Return the numeric columns of `table`, except ids and the metadata of known exports."""
    metadata = [*ID_COLUMNS, *(alias for aliases in ID_ALIASES.values() for alias in aliases)]
    if "step_order" in table:
        metadata += exported_columns
    if "StartDate" in table and "ResponseId" in table:
        metadata += _QUALTRICS_COLUMNS
    ignored = set(map(table.find_column, metadata))
    return [name for name in table.columns if name not in ignored and table.is_numeric(name)]
