"""The study link. Chat applications prefetch links, so only a POST request enrols."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response

from playprint_app.accounts.throttle import limit_starts
from playprint_app.db.database import generate_token
from playprint_app.studies.participation import enrolment
from playprint_app.studies.participation.arrivals import (
    ResolvedToken,
    get_storage_key,
    identify_applicant,
    render_entry_page,
    resume_study,
)
from playprint_app.studies.participation.enrolment import Applicant, RejectionReason
from playprint_app.studies.repository import Study
from playprint_app.web.pages import Db

MAX_SHOWN_LENGTH = 40

router = APIRouter(prefix="/study/{token}")


@router.api_route("", methods=["GET", "HEAD"])
def show_welcome(request: Request, db: Db, resolved: ResolvedToken) -> Response:
    """Shows the Start form, resumes a returning participant, or shows a rejection."""
    study, link = resolved
    ticket = generate_token()
    applicant = identify_applicant(request, study, link, ticket)
    if applicant is None:
        return render_entry_page(request, study, notice="needs_link")
    with db.engine.connect() as connection:
        existing = enrolment.find_applicant(connection, study, applicant)
        slot_counts = enrolment.count_occupied_slots(connection, study, "participant")
    storage_key = get_storage_key(request, study, applicant)
    if existing and not storage_key:
        return resume_study(request, db, study, applicant, existing)
    values = {"ticket": ticket, "storage_key": storage_key}
    # On an open link, only the browser knows whether it has a ticket to resume with.
    resume_values = values if applicant.recruiter_id is None else {}
    if not existing and enrolment.has_unknown_condition(study, applicant):
        return _render_rejection(request, study, applicant, "unknown_condition", **resume_values)
    if not existing and (reason := enrolment.get_rejection_reason(study, slot_counts)):
        return _render_rejection(request, study, applicant, reason, **resume_values)
    return render_entry_page(request, study, "welcome", is_returning=bool(existing), **values)


@router.post("", dependencies=[Depends(limit_starts)])
def start_study(
    request: Request,
    db: Db,
    resolved: ResolvedToken,
    ticket: Annotated[str, Form(max_length=99)] = "",
) -> Response:
    """Enrols the applicant and redirects to the current step."""
    study, link = resolved
    applicant = identify_applicant(request, study, link, ticket or generate_token())
    if applicant is None:
        return render_entry_page(request, study, notice="needs_link")
    if applicant.kind == "preview" and study.state != "open":
        return _render_rejection(request, study, applicant, "not_open")
    try:
        row = enrolment.enrol_applicant(db, study, applicant)
    except enrolment.EnrolmentRejectedError as error:
        return _render_rejection(request, study, applicant, error.reason)
    return resume_study(request, db, study, applicant, row)


def _render_rejection(
    request: Request, study: Study, applicant: Applicant, reason: RejectionReason, **values: Any
) -> Response:
    if reason == "unknown_condition":
        values["notice_values"] = {"condition": (applicant.condition or "")[:MAX_SHOWN_LENGTH]}
        return render_entry_page(request, study, notice=reason, status=422, **values)
    exit = study.recruitment.resolve_exit("full", applicant.recruiter_id, applicant.parameters)
    return render_entry_page(request, study, notice=reason, exit=exit, **values)
