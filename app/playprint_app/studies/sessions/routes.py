"""The Sessions tab: each later session's link, exits, attendance and list of who is due."""

from fastapi import APIRouter, HTTPException, Request, Response

from playprint.spreadsheets import stream_csv
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.editor.forms import Editor
from playprint_app.studies.exits import SessionExits
from playprint_app.studies.fields import format_iso_time
from playprint_app.studies.repository import has_participants
from playprint_app.studies.service import update_study
from playprint_app.studies.sessions import repository
from playprint_app.studies.sessions.invitations import build_session_url
from playprint_app.studies.sessions.roster import build_roster
from playprint_app.web.pages import Db, build_download_headers, redirect

MAX_LISTED_PARTICIPANTS = 100
_COLUMNS = ("participant", "recruiter_id", "condition", "session", "status", "return_link")

router = APIRouter(prefix="/studies/{study_id}")


@router.get("/sessions")
def redirect_to_second_session(db: Db, study: CurrentStudy) -> Response:
    """Opens the first of the later sessions, or the steps if the study has none."""
    has_sessions = repository.count_sessions(db, study) > 1
    return redirect(f"/studies/{study.id}{'/sessions/2' * has_sessions}")


@router.get("/sessions.csv")
def download_roster(request: Request, db: Db, study: CurrentStudy) -> Response:
    """Returns the windows, statuses and return links of all real participants as CSV."""
    rows = [
        (*(getattr(e, name) for name in _COLUMNS), *map(format_iso_time, (e.opens_at, e.closes_at)))
        for e in build_roster(request.base_url, study, repository.list_schedules(db, study))
    ]
    content = "".join(stream_csv([*_COLUMNS, "opens", "closes"], rows))
    return Response(content, 200, build_download_headers(f"{study.name} sessions.csv"), "text/csv")


@router.api_route("/sessions/{number}", methods=["GET", "POST"])
def edit_session(
    request: Request, db: Db, study: CurrentStudy, kind: SelectedKind, editor: Editor, number: int
) -> Response:
    """Shows the later session `number`, or saves its exits."""
    session_count, recruitment = repository.count_sessions(db, study), study.recruitment
    if not 2 <= number <= session_count:
        raise HTTPException(404, "The study has no such later session.")

    def save(exits: SessionExits) -> None:
        numbers = range(2, max(number, len(recruitment.later_exits) + 1) + 1)
        later = tuple(exits if n == number else recruitment.get_session_exits(n) for n in numbers)
        update_study(db, study, recruitment=recruitment.model_copy(update={"later_exits": later}))

    schedules = repository.list_schedules(db, study, kind)
    pending = [s for s in schedules if number in s.later and s.later[number].is_pending]
    pending.sort(key=lambda s: (s.later[number].status == "waiting", s.later[number].closes_at))
    roster = build_roster(request.base_url, study, pending[:MAX_LISTED_PARTICIPANTS])
    return editor.handle_form(
        "sessions",
        recruitment.get_session_exits(number),
        save,
        number=number,
        session_count=session_count,
        simulated=kind == "bot",
        has_bots=has_participants(db, study, "bot"),
        link=build_session_url(request.base_url, study, number),
        counts=repository.count_statuses(schedules).get(number, {}),
        pending=[entry for entry in roster if entry.session == number],
        pending_count=len(pending),
        due_ids=[
            first.recruiter_id
            for first, later in pending
            if first.recruiter_id and later[number].status == "due"
        ],
    )
