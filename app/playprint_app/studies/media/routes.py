"""The Media page of a study."""

from fastapi import APIRouter, Request, Response

from playprint.core.errors import InputError
from playprint_app.db.database import Database
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.media import formats, repository, service
from playprint_app.studies.media.responses import build_media_response
from playprint_app.studies.repository import Study
from playprint_app.web.forms import get_upload
from playprint_app.web.pages import Db, PostedForm, redirect, render

router = APIRouter(prefix="/studies/{study_id}/media")


@router.get("")
def show_media(request: Request, db: Db, study: CurrentStudy) -> Response:
    """Shows the files with their Markdown, and the upload form."""
    return _render_page(request, db, study)


@router.post("", max_body_size=formats.MAX_UPLOAD_BYTES)
def upload_media(request: Request, db: Db, study: CurrentStudy, form: PostedForm) -> Response:
    """Stores an uploaded file."""
    alt_text = str(form.get("alt_text", ""))
    try:
        upload = get_upload(form)
        file = service.add_file(db, study.id, upload.file, str(upload.filename), alt_text)
    except InputError as error:
        return _render_page(request, db, study, str(error), alt_text)
    return redirect(f"/studies/{study.id}/media#{file.name}")


@router.get("/{name}")
def download_media(request: Request, db: Db, study: CurrentStudy, name: str) -> Response:
    """Serves a media file, or a byte range of it."""
    return build_media_response(request, db, study.id, name)


@router.post("/{name}/delete")
def delete_media(db: Db, study: CurrentStudy, name: str) -> Response:
    """Deletes a file that no text embeds."""
    service.delete_file(db, study, name)
    return redirect(f"/studies/{study.id}/media")


def _render_page(
    request: Request, db: Database, study: Study, error: str = "", alt_text: str = ""
) -> Response:
    return render(
        request,
        "studies/media.html",
        422 if error else 200,
        study=study,
        files=repository.list_files(db, study.id),
        used_files=service.list_used_files(db, study),
        error=error,
        alt_text=alt_text,
        formats=formats,
        MAX_ALT_TEXT_LENGTH=service.MAX_ALT_TEXT_LENGTH,
    )
