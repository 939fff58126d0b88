"""Downloads and uploads of study files."""

from fastapi import APIRouter, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher
from playprint_app.studies.archive.reading import MAX_ARCHIVE_BYTES, import_study
from playprint_app.studies.archive.writing import download_study_file
from playprint_app.web.forms import get_upload
from playprint_app.web.pages import Db, PostedForm, redirect, render

router = APIRouter(prefix="/studies")


@router.get("/import")
def show_import_form(request: Request, _user: Researcher) -> Response:
    """Shows the form for uploading a study file."""
    return render(request, "studies/import.html", error=None)


@router.post("/import", max_body_size=MAX_ARCHIVE_BYTES)
def upload_study_file(request: Request, db: Db, user: Researcher, form: PostedForm) -> Response:
    """Creates a draft from an uploaded study file."""
    try:
        study_id = import_study(db, user, get_upload(form).file)
    except InputError as error:
        return render(request, "studies/import.html", 422, error=f"Nothing was imported. {error}")
    return redirect(f"/studies/{study_id}")


router.get("/{study_id}/study.zip")(download_study_file)
