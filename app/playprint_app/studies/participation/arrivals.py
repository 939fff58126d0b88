"""Identifies who opens a study's link, and returns them to their page if they have one."""

import json
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response

from playprint_app.db.database import Database
from playprint_app.studies.embedding.frames import prepare_frame, read_resume_key
from playprint_app.studies.exits import ResolvedExit
from playprint_app.studies.participation.enrolment import Applicant
from playprint_app.studies.participation.links import PersonalLink, resolve_link
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.participation.step_runner import load_participant
from playprint_app.studies.repository import Study, get_version
from playprint_app.web.pages import Db, redirect, render


def _resolve_token(db: Db, token: str) -> tuple[Study, PersonalLink | None]:
    if resolved := resolve_link(db, token):
        return resolved
    raise HTTPException(404, "There is no such study. Check that the link is complete.")


ResolvedToken = Annotated[tuple[Study, PersonalLink | None], Depends(_resolve_token)]


def identify_applicant(
    request: Request, study: Study, link: PersonalLink | None, ticket: str
) -> Applicant | None:
    """`ticket` comes from the Start form, so a double click or a retry has the same identity."""
    ticket = read_resume_key(request, study.recruitment) or ticket
    applicant = _read_identity(request, study, link, ticket)
    condition = study.recruitment.parse_condition(request.query_params)
    if applicant is None or condition is None:
        return applicant
    return applicant._replace(condition=condition, has_link_condition=True)


def _read_identity(
    request: Request, study: Study, link: PersonalLink | None, ticket: str
) -> Applicant | None:
    if link:
        return Applicant(f"link {link.token}", recruiter_id=link.label)
    if study.recruitment.way == "open":
        return Applicant(f"ticket {ticket}")
    parsed = study.recruitment.parse_query(request.query_params)
    if parsed is None:
        return None
    recruiter_id, parameters, is_preview = parsed
    if study.recruitment.has_secret(parameters):
        # A withdrawal erases the parameters, but a finisher keeps the ticket.
        ticket = sha256(json.dumps(parameters, sort_keys=True).encode()).hexdigest()
    if is_preview:  # every preview has the researcher's id, and must start from the beginning
        identity = f"id {recruiter_id} {ticket}"
        return Applicant(identity, "preview", recruiter_id, parameters, ticket=ticket)
    return Applicant(f"id {recruiter_id}", "participant", recruiter_id, parameters, ticket=ticket)


def get_storage_key(request: Request, study: Study, applicant: Applicant) -> str | None:
    """Returns the `localStorage` key of the ticket, or None if the browser must not keep it."""
    path = f"/study/{request.path_params['token']}"
    if read_resume_key(request, study.recruitment):
        return None
    if applicant.recruiter_id is None:
        return None if study.recruitment.shared_computer else path
    return f"{path} {applicant.recruiter_id}" if is_guessable(study, applicant) else None


def is_guessable(study: Study, applicant: Applicant) -> bool:
    """Returns whether a recruiter's link lacks a secret. Ids are public, or even sequential."""
    parameters = applicant.parameters
    return parameters is not None and not study.recruitment.has_secret(parameters)


def resume_study(
    request: Request, db: Database, study: Study, applicant: Applicant, row: ParticipantRow
) -> Response:
    """Redirects an enrolled applicant to their page.

    A recruiter's link requires its secret, or else the ticket of the first Start form. After
    the study has ended it shows only the exit, never the results or the withdrawal link, unless
    it is in a frame, whose parent needs the result again after a reload.
    """
    if applicant.parameters is None:
        protocol = get_version(db, row.version_id).protocol
        has_next = row.status == "completed" and protocol.get_session_steps(row.condition)
        return redirect(f"/part/{row.token}{'/next' if has_next else ''}")
    is_same_link = applicant.parameters == row.parameters and not is_guessable(study, applicant)
    is_verified = is_same_link or applicant.ticket == row.ticket
    is_under_way = row.status in ("active", "expired")
    if is_verified and (is_under_way or read_resume_key(request, study.recruitment)):
        return redirect(f"/part/{row.token}")
    if is_under_way:
        return render_entry_page(request, study, notice="started_elsewhere")
    has_whole_link = row.parameters and row.status != "withdrawn"  # which keeps only the listing
    if is_verified and (participant := load_participant(db, row.token)):
        exit = participant.get_exit(applicant.parameters)
    elif row.bonus_cents is None or (has_whole_link and not is_guessable(study, applicant)):
        # No code is due: the participant did not finish, or this is a second submission.
        exit = study.recruitment.select_session(row.session).get_default_exit()
    else:
        exit = ResolvedExit(advice="lost_exit")
    return render_entry_page(request, study, notice="took_part", exit=exit)


def render_entry_page(
    request: Request, study: Study, page: str = "notice", **values: Any
) -> Response:
    """Renders a `page` of `study` for someone who has no page of their own yet."""
    values |= {"participant": None, "protocol": study.protocol, "texts": study.protocol.texts}
    values["frame"] = prepare_frame(request, study.recruitment, values)
    return render(request, f"studies/participation/{page}.html", **values)
