"""What a framed page needs from its request, and reports to the page around it."""

import re
from typing import Any

from fastapi import Request

from playprint_app.studies.exits import ResolvedExit
from playprint_app.studies.participation.step_runner import Participant
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.scores import load_shared_scores
from playprint_app.web.security import allow_framing

RESUME_KEY_PARAMETER = "resume_key"
_RESUME_KEY = re.compile(r"[\w-]{16,99}", re.ASCII)


def read_resume_key(request: Request, recruitment: Recruitment) -> str | None:
    """Returns the ticket that the framing page keeps, since a frame may have no storage."""
    key = request.query_params.get(RESUME_KEY_PARAMETER, "")
    is_shared_computer = recruitment.way == "open" and recruitment.shared_computer
    is_accepted = recruitment.embed_origins and not is_shared_computer
    return key if is_accepted and _RESUME_KEY.fullmatch(key) else None


def prepare_frame(
    request: Request, recruitment: Recruitment, values: dict[str, Any]
) -> dict[str, Any] | None:
    """Lets the study's origins frame the response to `request`.

    Args:
        request: A request for a participant's page.
        recruitment: The study's settings.
        values: The page's template variables. It reads `participant`, `notice` and `exit`.

    Returns:
        The data for `static/frame.js`, or None if no origin may frame the study.
    """
    if not recruitment.embed_origins:
        return None
    allow_framing(request, recruitment.embed_origins)
    participant: Participant | None = values.get("participant")
    frame: dict[str, Any] = {"origins": recruitment.embed_origins}
    if participant and participant.step:
        frame["progress"] = dict(zip(("step", "steps"), participant.progress, strict=True))
    if (notice := values.get("notice")) and notice != "expired":  # which can be resumed
        frame["result"] = _build_result(notice, participant, values.get("exit") or ResolvedExit())
    return frame


def _build_result(
    status: str, participant: Participant | None, exit: ResolvedExit
) -> dict[str, Any]:
    row = participant.row if participant else None
    if row and row.status == "completed":  # also on the notice that the next session is not due
        status = row.status
    result: dict[str, Any] = {
        "status": status,
        "participant": row and row.number,
        "condition": (row and row.condition) or None,
        "bonus": row.bonus_cents / 100 if row and row.bonus_cents is not None else None,
        "code": exit.code or None,
        "scores": {},
    }
    if participant and status == "completed" and participant.recruitment.share_scores:
        result["scores"] = load_shared_scores(participant.db, participant.row)
    return result
