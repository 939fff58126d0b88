"""The link of a later session, which a follow-up listing at a recruiter leads to."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from playprint_app.accounts.throttle import limit_starts
from playprint_app.db.database import Database, generate_token
from playprint_app.studies.participation import enrolment
from playprint_app.studies.participation.arrivals import (
    ResolvedToken,
    get_storage_key,
    identify_applicant,
    is_guessable,
    render_entry_page,
    resume_study,
)
from playprint_app.studies.participation.enrolment import Applicant
from playprint_app.studies.repository import Study
from playprint_app.studies.sessions import invitations
from playprint_app.studies.sessions.repository import count_sessions
from playprint_app.studies.sessions.schedule import LaterSession
from playprint_app.studies.sessions.service import SessionLink, get_rejection_notice, start_session
from playprint_app.web.pages import Db, redirect

router = APIRouter(prefix="/study/{token}")


@router.api_route("/session/{number:int}", methods=["GET", "HEAD"])
def show_later_session(request: Request, db: Db, resolved: ResolvedToken, number: int) -> Response:
    """Shows the Start form of a later session's listing at a recruiter, or why it cannot start."""
    return _enter_later_session(request, db, resolved[0], number, generate_token())


@router.post("/session/{number:int}", dependencies=[Depends(limit_starts)])
def start_later_session(
    request: Request,
    db: Db,
    resolved: ResolvedToken,
    number: int,
    ticket: Annotated[str, Form(max_length=99)] = "",
    return_link: Annotated[str, Form(max_length=2000)] = "",
) -> Response:
    """Starts or resumes a later session for someone who comes from the recruiter."""
    ticket = ticket or generate_token()
    return _enter_later_session(request, db, resolved[0], number, ticket, return_link)


def _enter_later_session(
    request: Request, db: Database, study: Study, number: int, ticket: str, return_link: str = ""
) -> Response:
    """Only a POST request starts the session. A `return_link` authenticates the participant."""
    if not 2 <= number <= count_sessions(db, study):
        raise HTTPException(404, "There is no such session. Check that the link is complete.")
    applicant = identify_applicant(request, study, None, ticket)
    if applicant is None or applicant.parameters is None:
        return render_entry_page(request, study, notice="needs_link")
    is_starting, needs_proof = request.method == "POST", is_guessable(study, applicant)
    values: dict[str, Any] = {"number": number, "ticket": ticket, "asks_for_link": needs_proof}
    values["storage_key"] = get_storage_key(request, study, applicant)
    values["return_link_key"] = invitations.get_return_link_key(study, applicant.recruiter_id)
    link = SessionLink(applicant.recruiter_id, applicant.parameters, applicant.ticket)
    if not is_starting and (needs_proof or applicant.kind == "preview"):
        return render_entry_page(request, study, "session_entry", **values)
    if applicant.kind == "preview":
        row = None
        if study.state != "draft" and not study.is_stopped:
            first = enrolment.enrol_applicant(db, study, applicant)
            row = start_session(db, study, first, number, link)
        if row is None:
            return _reject_later_session(request, study, applicant, number, "not_open")
        return redirect(f"/part/{row.token}")

    owner = invitations.find_by_return_link(db, study, return_link)
    schedule = owner or invitations.find_by_applicant(db, study, applicant, number)
    if schedule is None and needs_proof:
        return render_entry_page(
            request, study, "session_entry", status=422, is_unknown=True, **values
        )
    if schedule is None:
        return _reject_later_session(request, study, applicant, number, "session_ineligible")
    session = schedule.later.get(number)
    row = session.row if session else None
    if row is None and (notice := get_rejection_notice(study, schedule, number)):
        return _reject_later_session(request, study, applicant, number, notice, session)
    link = link._replace(is_id_only=owner is None and schedule.first.ticket != applicant.ticket)
    if row is None and link.is_id_only and session and session.uses_earlier_answers:
        values["asks_for_link"] = True
        if is_starting:
            values |= {"status": 422, "is_unknown": True}
    elif row is None and is_starting:
        row = start_session(db, study, schedule.first, number, link)
    if row is None:
        return render_entry_page(request, study, "session_entry", **values)
    if owner:
        return redirect(f"/part/{row.token}")
    return resume_study(request, db, study, applicant, row)


def _reject_later_session(
    request: Request,
    study: Study,
    applicant: Applicant,
    number: int,
    notice: str,
    session: LaterSession | None = None,
) -> Response:
    recruitment = study.recruitment.select_session(number)
    exit = recruitment.resolve_exit("full", applicant.recruiter_id, applicant.parameters)
    values = {"number": number, "notice": notice, "exit": exit, "session": session}
    return render_entry_page(request, study, "session_entry", **values)
