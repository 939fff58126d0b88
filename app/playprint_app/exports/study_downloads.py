"""The download handlers for a study's data, shared by the pages and the API."""

from typing import Annotated

from fastapi import Depends, HTTPException, Response
from fastapi.responses import StreamingResponse

from playprint_app.exports.export_table import ExportTable
from playprint_app.exports.psychds import stream_dataset_zip
from playprint_app.exports.study_export import StudyExport
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.web.pages import DbSnapshot, build_download_headers, stream_csv


def _create_export(
    db: DbSnapshot, study: CurrentStudy, kind: SelectedKind, ids: bool = False
) -> StudyExport:
    return StudyExport(db, study, kind, with_ids=ids)


Export = Annotated[StudyExport, Depends(_create_export)]


def get_table(export: StudyExport, name: str) -> ExportTable:
    """Return the table `name` of `export`, or raise a 404 error that lists its tables."""
    tables = export.build_tables()
    if name not in tables:
        raise HTTPException(404, f"This study's tables are {', '.join(tables)}.")
    return tables[name]


def _format_file_name(export: StudyExport, suffix: str) -> str:
    return f"{export.study.name}{' simulated' * (export.kind == 'bot')} {suffix}"


def download_table(export: Export, name: str) -> Response:
    """Download a table as CSV."""
    chunks = get_table(export, name).stream_csv()
    return stream_csv(_format_file_name(export, f"{name}.csv"), chunks)


def download_dataset(export: Export) -> Response:
    """Download all tables, with a codebook and the materials, as a zipped Psych-DS data set."""
    headers = build_download_headers(_format_file_name(export, "Psych-DS.zip"))
    return StreamingResponse(stream_dataset_zip(export), 200, headers, "application/zip")
