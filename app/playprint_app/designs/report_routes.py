"""The report, comparison and sample size planner pages."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response

from playprint.core.errors import InputError
from playprint.designs.pilots import find_pilot
from playprint.designs.resizing import resize_design
from playprint.evaluation.planner import MAX_PARTICIPANTS, format_sample_size, plan
from playprint.plots.reports import FIGURES, MAX_REPORTS
from playprint.plots.style import MEDIA_TYPES
from playprint_app.accounts.access import Researcher
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database
from playprint_app.designs.access import VisibleDesign, load_design_record, simulation_lock
from playprint_app.designs.forms import (
    ERROR_LABELS,
    parse_available_participants,
    parse_planner_question,
)
from playprint_app.designs.planner_job import (
    PlannerRequest,
    get_planner_job_state,
    start_planner_job,
)
from playprint_app.designs.report_job import find_report_job, get_report, start_report_job
from playprint_app.designs.repository import (
    DesignRecord,
    find_comparison,
    get_design,
    list_visible_designs,
)
from playprint_app.designs.service import save_design
from playprint_app.designs.tables import designs
from playprint_app.web.forms import label_errors
from playprint_app.web.pages import Db, redirect, render

MAX_LISTED_DESIGNS = 200

router = APIRouter(prefix="/designs")


@router.get("/compare")
def show_comparison(
    request: Request, db: Db, user: Researcher, design: Annotated[tuple[str, ...], Query()] = ()
) -> Response:
    """Show the comparison of the `design` ids if it has a job, or else the selection form."""
    records = _load_records(db, user, design)
    if len(records) > 1 and (context := _build_context(db, user, records))["job"]:
        return render(request, "designs/comparison.html", **context)
    return _render_selection(request, db, user, design)


@router.post("/compare")
def start_comparison(
    request: Request, db: Db, user: Researcher, design: Annotated[tuple[str, ...], Form()] = ()
) -> Response:
    """Start the report job that compares the `design` ids."""
    if not 2 <= len(set(design)) <= MAX_REPORTS:
        return _render_selection(request, db, user, design, f"Tick 2 to {MAX_REPORTS} designs.")
    return redirect(start_report_job(db, user.id, _load_records(db, user, design)))


@router.get("/{design_id}/report")
def show_report(request: Request, db: Db, user: Researcher, record: VisibleDesign) -> Response:
    """Show a design's report, or the state of its job."""
    design, context = get_design(db, record.id), _build_context(db, user, [record])
    context["stored_comparison"] = find_comparison(db, record.id)
    return render(request, "designs/report.html", record=record, design=design, **context)


@router.post("/{design_id}/report")
def create_report(db: Db, user: Researcher, record: VisibleDesign) -> Response:
    """Start the report job of a design."""
    return redirect(start_report_job(db, user.id, [record]))


@router.get("/{design_id}/planner")
def show_planner(request: Request, db: Db, user: Researcher, record: VisibleDesign) -> Response:
    """Show the planner, with the result for the query parameters if they include `trait`."""
    design, form = get_design(db, record.id), request.query_params
    context: dict[str, Any] = {"form": form, "pilot": find_pilot(design), "plan": None}
    context |= {"max_participants": MAX_PARTICIPANTS, "format_sample_size": format_sample_size}
    error = None
    if "trait" in form:
        try:
            planned = _parse_planner_request(request, db, record)
            with label_errors(ERROR_LABELS), simulation_lock:
                context["plan"] = plan(design, planned.question)
            context |= get_planner_job_state(db, user.id, planned)._asdict()
            context["available"] = planned.participants
        except InputError as input_error:
            error = input_error
    context |= {"record": record, "design": design, "error": error}
    return render(request, "designs/planner.html", 422 if error else 200, **context)


@router.post("/{design_id}/planner")
def extend_plan(request: Request, db: Db, user: Researcher, record: VisibleDesign) -> Response:
    """Start the job for the pilot's range and the number of boards, given the query parameters."""
    planned, url = _parse_planner_request(request, db, record), request.url
    if planned.participants is not None or find_pilot(get_design(db, record.id)):
        start_planner_job(db, user.id, record, planned, f"{url.path}?{url.query}")
    return redirect(f"{url.path}?{url.query}")


@router.post("/{design_id}/resize")
def save_resized_design(
    db: Db, user: Researcher, record: VisibleDesign, boards: Annotated[int, Form()]
) -> Response:
    """Save a copy of a design in which each participant plays `boards` boards."""
    resized = resize_design(get_design(db, record.id), boards)
    with db.write() as connection:
        return redirect(f"/designs/{save_design(connection, resized, user.id)}")


def _parse_planner_request(request: Request, db: Database, record: DesignRecord) -> PlannerRequest:
    with label_errors(ERROR_LABELS):
        return PlannerRequest(
            design_id=record.id,
            question=parse_planner_question(get_design(db, record.id).model, request.query_params),
            participants=parse_available_participants(request.query_params),
        )


def _load_records(db: Database, user: User, ids: Sequence[str]) -> list[DesignRecord]:
    return [load_design_record(db, user, key) for key in list(dict.fromkeys(ids))[:MAX_REPORTS]]


def _build_context(db: Database, user: User, records: list[DesignRecord]) -> dict[str, Any]:
    job = find_report_job(db, user.id, records)
    is_done = job is not None and job.status == "done"
    return {
        "job": job,
        "designs": [(record, get_design(db, record.id)) for record in records],
        "reports": [get_report(db, record.id) for record in records] if is_done else [],
        "FIGURES": FIGURES,
        "FORMATS": MEDIA_TYPES,
    }


def _render_selection(
    request: Request, db: Database, user: User, ids: Sequence[str], error: str | None = None
) -> Response:
    # Library designs and the selected `ids` sort first, so that the limit never drops them.
    is_pinned = designs.c.owner_id.is_(None) | designs.c.id.in_(ids[:MAX_LISTED_DESIGNS])
    order_by = is_pinned.desc(), designs.c.created_at.desc()
    records = list_visible_designs(db, user, order_by=order_by, limit=MAX_LISTED_DESIGNS)
    context = {"records": records, "selected_ids": ids, "error": error, "max_designs": MAX_REPORTS}
    return render(request, "designs/compare.html", 422 if error else 200, **context)
