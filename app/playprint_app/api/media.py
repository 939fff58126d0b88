"""API routes for a study's media files."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile
from pydantic import BaseModel

from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.media import repository, service
from playprint_app.studies.media.formats import MAX_UPLOAD_BYTES
from playprint_app.studies.media.responses import build_media_response
from playprint_app.web.pages import Db

router = APIRouter(prefix="/studies/{study_id}/media")


class MediaInfo(BaseModel, from_attributes=True):
    """A media file, its `size` in bytes, and the `markdown` that embeds it in a step's text."""

    name: str
    size: int
    sha256: str
    markdown: str


@router.get("")
def list_media(db: Db, study: CurrentStudy) -> list[MediaInfo]:
    """List a study's media files."""
    return list(map(MediaInfo.model_validate, repository.list_files(db, study.id)))


@router.post("", status_code=201, max_body_size=MAX_UPLOAD_BYTES)
def upload_media(
    db: Db, study: CurrentStudy, file: UploadFile, alt_text: Annotated[str, Form()]
) -> MediaInfo:
    """Upload an image, audio or video `file` with its alternative text."""
    stored = service.add_file(db, study.id, file.file, file.filename or "", alt_text)
    return MediaInfo.model_validate(stored)


@router.get("/{name}")
def fetch_media(request: Request, db: Db, study: CurrentStudy, name: str) -> Response:
    """Get a media file, or a byte range of it."""
    return build_media_response(request, db, study.id, name)


@router.delete("/{name}", status_code=204)
def delete_media(db: Db, study: CurrentStudy, name: str) -> None:
    """Delete a media file that no text embeds."""
    service.delete_file(db, study, name)
