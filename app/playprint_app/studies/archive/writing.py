"""Exports a study as one file, without its participants, links and exits."""

from collections.abc import Iterable, Iterator

from fastapi import Response
from fastapi.responses import StreamingResponse

from playprint_app.db.database import Database
from playprint_app.designs.repository import get_named_design
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.archive.manifest import (
    DESIGN_PATH,
    MANIFEST_PATH,
    MEDIA_PATH,
    Manifest,
    list_design_ids,
)
from playprint_app.studies.media.repository import iter_bytes, list_files
from playprint_app.studies.repository import Study
from playprint_app.web.pages import DbSnapshot, build_download_headers
from playprint_app.web.zip_streams import stream_zip


def download_study_file(db: DbSnapshot, study: CurrentStudy) -> Response:
    """Download a study's settings, designs and media as one file, without participants or exits."""
    # Media formats are already compressed.
    chunks = stream_zip(_generate_members(db, study), (MEDIA_PATH.format(""),))
    headers = build_download_headers(f"{study.name}.study.zip")
    return StreamingResponse(chunks, headers=headers, media_type="application/zip")


def _generate_members(db: Database, study: Study) -> Iterator[tuple[str, Iterable[str | bytes]]]:
    files = list_files(db, study.id)
    manifest = Manifest(
        name=study.name.strip() or "Study",
        protocol=study.protocol.model_dump(mode="json"),
        recruitment=study.recruitment.remove_exits(),
        media={file.name: file.alt_text for file in files},
    )
    yield MANIFEST_PATH, [manifest.model_dump_json(indent=1)]
    for design_id in list_design_ids(study.protocol):
        yield DESIGN_PATH.format(design_id), [get_named_design(db, design_id).to_json()]
    for file in files:
        yield MEDIA_PATH.format(file.name), iter_bytes(db, study.id, file.name, 0, file.size)
