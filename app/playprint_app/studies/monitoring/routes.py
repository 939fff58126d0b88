"""The monitor and the page of one participant."""

import time
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from playprint.core.errors import InputError
from playprint_app.designs.repository import get_design
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.erasure import withdraw_participant
from playprint_app.studies.monitoring.access import RealParticipant, SelectedParticipant
from playprint_app.studies.monitoring.marks import ParticipantMarks, update_marks
from playprint_app.studies.monitoring.records import list_recent_records
from playprint_app.studies.monitoring.repository import can_anyone_finish
from playprint_app.studies.monitoring.service import compute_overview
from playprint_app.studies.payment.repository import list_bonus_files
from playprint_app.studies.repository import has_participants
from playprint_app.web.confirmation import Confirmed
from playprint_app.web.forms import validate_values
from playprint_app.web.pages import Db, redirect, render

PAGE_SIZE = 50
# The monitor is polled after this multiple of its loading time, which includes pending estimates.
POLL_INTERVAL_FACTOR, MAX_POLL_SECONDS = 10, 5
STATUS_LABELS = {
    "active": "Under way",
    "completed": "Completed",
    "expired": "Idle or stopped",
    "no_consent": "No consent",
    "failed_check": "Failed the check",
    "withdrawn": "Withdrew",
}

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/monitor")
def show_monitor(
    request: Request, db: Db, study: CurrentStudy, kind: SelectedKind, page: int = 1
) -> Response:
    """Shows the statistics and one page of participants."""
    page, started = min(max(page, 1), 10**6), time.monotonic()
    records = list_recent_records(db, study, kind, PAGE_SIZE + 1, (page - 1) * PAGE_SIZE)
    overview = compute_overview(db, study, kind)
    interval = POLL_INTERVAL_FACTOR * (time.monotonic() - started)
    return render(
        request,
        "studies/_monitor.html" if "hx-request" in request.headers else "studies/monitor.html",
        study=study,
        simulated=kind == "bot",
        has_bots=has_participants(db, study, "bot"),
        can_anyone_finish=study.state == "closed" and can_anyone_finish(db, study),
        overview=overview,
        poll_seconds=min(max(1, int(interval)), MAX_POLL_SECONDS),
        records=records[:PAGE_SIZE],
        get_design=partial(get_design, db),
        page=page,
        has_older=len(records) > PAGE_SIZE,
    )


@router.get("/participants/{number}")
def show_participant(
    request: Request, db: Db, study: CurrentStudy, record: SelectedParticipant
) -> Response:
    """Shows a participant's marks, payment, estimates and answers."""
    files = {file.id: (number, file) for number, file in enumerate(list_bonus_files(db, study), 1)}
    file_number, bonus_file = files.get(record.row.bonus_file_id or 0, (None, None))
    return render(
        request,
        "studies/participant.html",
        study=study,
        record=record,
        file_number=file_number,
        bonus_file=bonus_file,
        files=files,
        get_design=partial(get_design, db),
    )


@router.post("/participants/{number}/test")
def mark_test(
    db: Db, study: CurrentStudy, record: RealParticipant, is_test: Annotated[bool, Form()]
) -> Response:
    """Marks a participant as a test, or removes that mark."""
    update_marks(db, study, record.id, ParticipantMarks(is_test=is_test))
    return redirect(f"/studies/{study.id}/participants/{record.id}")


@router.post("/participants/{number}/exclusion")
def mark_excluded(
    db: Db,
    study: CurrentStudy,
    record: RealParticipant,
    is_excluded: Annotated[bool, Form()],
    reason: Annotated[str, Form()] = "",
) -> Response:
    """Excludes a participant from analyses, or includes them again."""
    if is_excluded and not reason.strip():
        raise InputError("Give a reason for the exclusion.")
    marks = validate_values(ParticipantMarks, {"exclusion_reason": reason if is_excluded else None})
    update_marks(db, study, record.id, marks)
    return redirect(f"/studies/{study.id}/participants/{record.id}")


@router.post("/participants/{number}/withdraw")
def record_withdrawal(
    request: Request, db: Db, study: CurrentStudy, record: SelectedParticipant, _: Confirmed
) -> Response:
    """Withdraws a participant who has asked the researcher to."""
    withdraw_participant(db, record.id, request.app.state.withdrawal_handlers)
    request.app.state.session_cache.invalidate()
    return redirect(f"/studies/{study.id}/monitor")
