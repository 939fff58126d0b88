"""The pages that list, create, import and show designs."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response, UploadFile
from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.library import LIBRARY_KEYS, get_library_id
from playprint.designs.schema import MAX_FILE_BYTES
from playprint.evaluation.example_policies import compute_example_policies
from playprint_app.accounts.access import Researcher
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database
from playprint_app.designs import repository
from playprint_app.designs.access import OwnedDesign, VisibleDesign, load_design_record
from playprint_app.designs.drawing import draw_design_board, list_page_numbers
from playprint_app.designs.forms import build_form_context, parse_design_request
from playprint_app.designs.preparation_jobs import enqueue_preparation, list_unfinished_jobs
from playprint_app.designs.repository import DesignRecord, get_design, get_named_design
from playprint_app.designs.search_job import start_search_job
from playprint_app.designs.service import DesignChanges, save_design, update_design
from playprint_app.designs.tables import designs
from playprint_app.web.forms import label_error, reject_stale_rename, validate_values
from playprint_app.web.pages import Db, PostedForm, build_download_headers, redirect, render

DESIGNS_PER_PAGE = 24
MAX_SOURCES = 200

router = APIRouter()


@router.get("/")
def list_designs(
    request: Request, db: Db, user: Researcher, page: int = 1, archived: bool = False
) -> Response:
    """Show one `page` of the user's own and shared designs, `archived` or not, and the library."""
    page = min(max(page, 1), 10**6)
    records = repository.list_visible_designs(
        db,
        user,
        designs.c.owner_id.is_not(None),
        designs.c.is_archived == archived,
        order_by=[designs.c.created_at.desc()],
        offset=(page - 1) * DESIGNS_PER_PAGE,
        limit=DESIGNS_PER_PAGE + 1,
    )
    library = repository.list_visible_designs(
        db, user, designs.c.owner_id.is_(None), designs.c.is_archived == archived
    )
    ranks = {get_library_id(key): rank for rank, key in enumerate(LIBRARY_KEYS)}
    library.sort(key=lambda record: ranks.get(record.id, len(ranks)))
    return render(
        request,
        "designs/list.html",
        user_designs=[(record, get_design(db, record.id)) for record in records[:DESIGNS_PER_PAGE]],
        library_designs=[(record, get_design(db, record.id)) for record in library],
        page=page,
        shows_archived=archived,
        has_archived=bool(
            repository.list_visible_designs(db, user, designs.c.is_archived, limit=1)
        ),
        has_next_page=len(records) > DESIGNS_PER_PAGE,
    )


@router.get("/designs/new")
def show_design_form(request: Request, db: Db, user: Researcher) -> Response:
    """Show the form for a new design."""
    return _render_design_form(request, db, user, FormData())


@router.post("/designs/new")
def start_design_search(request: Request, db: Db, user: Researcher, form: PostedForm) -> Response:
    """Start the search that the form describes, or show the form with its error."""
    source_id = str(form.get("topology", ""))
    topology = get_design(db, load_design_record(db, user, source_id).id) if source_id else None
    try:
        design_request = parse_design_request(form, topology)
    except InputError as error:
        return _render_design_form(request, db, user, form, error)
    return redirect(f"/jobs/{start_search_job(db, user.id, design_request)}")


@router.get("/designs/import")
def show_import_form(request: Request, _user: Researcher) -> Response:
    """Show the form for uploading a design file."""
    return render(request, "designs/import.html", error=None)


@router.post("/designs/import", max_body_size=MAX_FILE_BYTES + 10**6)
def import_design(request: Request, db: Db, user: Researcher, file: UploadFile) -> Response:
    """Save an uploaded design file."""
    try:
        design = Design.from_json(file.file.read(MAX_FILE_BYTES + 1))
        design.validate_playable()
    except InputError as error:
        return render(request, "designs/import.html", 422, error=label_error(error, {}))
    with db.write() as connection:
        design_id = save_design(connection, design, user.id)
    return redirect(f"/designs/{design_id}")


@router.get("/designs/{design_id}")
def show_design(request: Request, db: Db, record: VisibleDesign, board: int = 1) -> Response:
    """Show the overview of a design at the 1-based `board`."""
    design = get_design(db, record.id)
    numbers = list_page_numbers(len(design.boards), board)
    drawings = {number: draw_design_board(design, number) for number in numbers}
    examples = compute_example_policies(design, board)
    context = {"board": board, "drawings": drawings, "examples": examples}
    return render(request, "designs/design.html", 200, **context, **_build_context(db, record))


@router.get("/designs/{design_id}/scores")
def show_scores(request: Request, db: Db, record: VisibleDesign) -> Response:
    """Render the scores fragment, which the overview polls until scoring is done."""
    return render(request, "designs/_scores.html", **_build_context(db, record))


@router.get("/designs/{design_id}/preparation")
def show_preparation(request: Request, db: Db, record: VisibleDesign) -> Response:
    """Render the progress of the scoring and training jobs."""
    return render(request, "designs/_preparation.html", is_live=True, **_build_context(db, record))


@router.post("/designs/{design_id}/prepare")
def retry_preparation(
    db: Db,
    record: VisibleDesign,
    back: Annotated[str | None, Form(pattern=r"^/\w[\w/?=-]*$")] = None,
) -> Response:
    """Enqueue the preparation jobs that have no result, and return to `back`."""
    with db.write() as connection:
        enqueue_preparation(connection, record.id, record.owner_id, record.name)
    return redirect(back or f"/designs/{record.id}")


@router.post("/designs/{design_id}/settings")
def save_design_settings(db: Db, record: OwnedDesign, form: PostedForm) -> Response:
    """Rename, archive or unarchive a design."""
    reject_stale_rename(form, record.name)
    values = {field: form[field] for field in DesignChanges.model_fields if field in form}
    update_design(db, record.id, validate_values(DesignChanges, values))
    return redirect(f"/designs/{record.id}")


@router.get("/designs/{design_id}/design.json")
def download_design(db: Db, record: VisibleDesign) -> Response:
    """Download the design file."""
    content = get_named_design(db, record.id).to_json()
    return Response(content, 200, build_download_headers(f"{record.name}.json"), "application/json")


def _render_design_form(
    request: Request, db: Database, user: User, form: FormData, error: InputError | None = None
) -> Response:
    sources = repository.list_visible_designs(
        db, user, ~designs.c.is_archived, order_by=[designs.c.created_at.desc()], limit=MAX_SOURCES
    )
    context = build_form_context() | {"form": form, "error": error, "sources": sources}
    return render(request, "designs/new.html", 422 if error else 200, **context)


def _build_context(db: Database, record: DesignRecord) -> dict[str, Any]:
    # Jobs are read first: if one finishes between the two reads, the page polls again.
    jobs, scores = list_unfinished_jobs(db, record), repository.find_scores(db, record.id)
    return {
        "record": record,
        "design": get_design(db, record.id),
        "unfinished_jobs": jobs,
        "design_scores": scores,
        "comparison": repository.find_comparison(db, record.id),
    }
