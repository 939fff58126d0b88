"""The error page of participants' URLs, in the study's wording."""

import re
from contextlib import suppress

from fastapi import Request, Response

from playprint_app.db.database import OUTAGE_ERRORS, Database
from playprint_app.studies.embedding.frames import prepare_frame
from playprint_app.studies.participation.links import resolve_link
from playprint_app.studies.participation.step_runner import load_participant
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.recruitment import Recruitment
from playprint_app.web.pages import render


def render_participant_error(request: Request, status: int) -> Response | None:
    """Renders an error with a link to the participant's current page.

    Args:
        request: The request that failed.
        status: The HTTP status of the response.

    Returns:
        The page, or None if the URL belongs to no study or the database is unavailable.
    """
    section, _, rest = request.url.path.removeprefix("/").partition("/")
    token, settings = rest.partition("/")[0], None
    is_transient = status >= 500 or status == 429
    # submit.js retries a transient error without showing the page.
    if token.isprintable() and not (is_transient and "x-fragment" in request.headers):
        with suppress(*OUTAGE_ERRORS):
            settings = _find_settings(request.app.state.db, section, token)
    if settings is None:
        return None
    protocol, recruitment = settings
    query = f"?{request.url.query}" if section == "study" and request.url.query else ""
    session = match[0] if (match := re.search(r"/session/\d+$", rest)) and status != 404 else ""
    return render(
        request,
        "studies/participation/notice.html",
        status,
        notice="server_error" if is_transient else "request_error",
        back_url=f"/{section}/{token}{session}{query}",
        frame=prepare_frame(request, recruitment, {}),
        participant=None,
        protocol=protocol,
        texts=protocol.texts,
    )


def _find_settings(db: Database, section: str, token: str) -> tuple[Protocol, Recruitment] | None:
    if section == "part" and (participant := load_participant(db, token)):
        return participant.version.protocol, participant.recruitment
    if section == "study" and (resolved := resolve_link(db, token)):
        return resolved[0].protocol, resolved[0].recruitment
    return None
