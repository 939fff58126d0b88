"""The page that starts the search for rules in an uploaded moves table."""

from fastapi import APIRouter, Request, Response, UploadFile
from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint.population.reading import read_sample
from playprint_app.accounts.access import Researcher
from playprint_app.accounts.repository import User
from playprint_app.analyses.heuristics import start_heuristics
from playprint_app.analyses.uploads import MAX_TABLE_MB, get_upload_title
from playprint_app.db.database import Database
from playprint_app.designs.access import load_design_record
from playprint_app.designs.repository import get_design, list_visible_designs
from playprint_app.designs.tables import designs
from playprint_app.web.pages import Db, PostedForm, redirect, render

MAX_DESIGN_OPTIONS = 200

router = APIRouter(prefix="/analyses/moves")


@router.get("")
def show_moves_form(request: Request, db: Db, user: Researcher) -> Response:
    """Show the form to upload a moves table."""
    return _render_form(request, db, user, FormData())


@router.post("", max_body_size=MAX_TABLE_MB * 10**6)
def submit_moves(
    request: Request, db: Db, user: Researcher, form: PostedForm, file: UploadFile
) -> Response:
    """Queue the search for rules in the uploaded table."""
    design = get_design(db, load_design_record(db, user, str(form.get("design", ""))).id)
    name, group = get_upload_title(file), str(form.get("group", "")).strip()
    try:
        sample = read_sample(design, file.file.read(), condition=group or None)
        return redirect(f"/jobs/{start_heuristics(db, user.id, name, sample)}")
    except InputError as error:
        return _render_form(request, db, user, form, error)


def _render_form(
    request: Request, db: Database, user: User, form: FormData, error: InputError | None = None
) -> Response:
    order_by = [designs.c.created_at.desc()]
    records = list_visible_designs(db, user, order_by=order_by, limit=MAX_DESIGN_OPTIONS)
    values = {"records": records, "form": form, "error": error, "MAX_TABLE_MB": MAX_TABLE_MB}
    return render(request, "analyses/moves.html", 422 if error else 200, **values)
