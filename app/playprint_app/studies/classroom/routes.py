"""The page on which participants enter a join code, and the researcher's projector view."""

from typing import Any

from fastapi import APIRouter, Request, Response

from playprint_app.accounts.throttle import get_client_ip
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.classroom import join_codes
from playprint_app.studies.classroom.join_codes import GuessThrottle
from playprint_app.studies.classroom.projector import MIN_GROUP_SIZE, list_projector_panels
from playprint_app.studies.participation.visitors import get_visitor_texts
from playprint_app.web.pages import Db, redirect, render

router = APIRouter()


@router.get("/go")
@router.get("/go/{code}")
def join_study(request: Request, db: Db, code: str = "") -> Response:
    """Redirects to the study of `code`, or else shows the form in the browser's language."""
    throttle: GuessThrottle = request.app.state.guess_throttle
    client_ip, status, error = get_client_ip(request), 200, ""
    if parsed_code := join_codes.parse_code(code):
        if not throttle.allow_attempt(client_ip, parsed_code):
            status, error = 429, "join_throttled"
        elif study := join_codes.find_study_by_code(db, parsed_code):
            throttle.mark_known(client_ip, parsed_code)
            return redirect(f"/study/{study.token}")
    if code and not error:
        status, error = 404, "join_unknown"
    values = {"texts": get_visitor_texts(request), "code": code, "error": error}
    return render(request, "studies/classroom/join.html", status, **values)


@router.get("/studies/{study_id}/projector")
def show_projector(
    request: Request, db: Db, study: CurrentStudy, kind: SelectedKind, reveal: bool = False
) -> Response:
    """Shows how to join and how many have. With `reveal`, it adds the current estimates.

    Only the counts are polled: a dot that appeared as someone finished would identify them.
    """
    values: dict[str, Any] = {
        "study": study,
        "texts": study.protocol.texts,
        "panels": list_projector_panels(db, study, kind, with_groups=reveal),
        "simulated": kind == "bot",
    }
    if "hx-request" in request.headers:
        return render(request, "studies/classroom/_counts.html", **values)
    code = join_codes.get_or_create_code(db, study) if join_codes.accepts_code(study) else None
    if code:  # the class probably shares the projector's address
        request.app.state.guess_throttle.mark_known(get_client_ip(request), code)
    values |= {"code": code, "is_revealed": reveal, "min_group_size": MIN_GROUP_SIZE}
    return render(request, "studies/classroom/projector.html", **values)
