"""The job that searches for a design."""

import sqlalchemy as sa

from playprint.designs import Design
from playprint.designs.requests import DesignRequest
from playprint.search.start import Search, start_search
from playprint_app.db.database import Database
from playprint_app.designs.service import save_design
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord
from playprint_app.jobs.service import start_job

MAX_PREVIEW_BOARDS = 8
MAX_CURVE_POINTS = 200


def _build_preview(search: Search) -> Json:
    """Return the best boards so far and the score curve, subsampled to keep its last point."""
    curve, boards = search.curve, search.get_best_boards()[:MAX_PREVIEW_BOARDS]
    stride = len(curve) // MAX_CURVE_POINTS + 1
    return {
        "measure": search.score_label,
        "curve": curve[::-stride][::-1],
        "boards": [board.model_dump(mode="json") for board in boards],
    }


def _save_result(connection: sa.Connection, job: JobRecord, design: Design) -> str:
    assert job.owner_id is not None
    return f"/designs/{save_design(connection, design, job.owner_id)}"


SEARCH_JOB = JobKind(
    name="search",
    label="Designing",
    queue="long",
    build_task=lambda db, params: start_search(DesignRequest.model_validate(params)),
    save_result=_save_result,
    get_view=_build_preview,
    template="designs/_search.html",
)


def start_search_job(db: Database, owner_id: int, request: DesignRequest) -> str:
    """Enqueue the search `request` for `owner_id`, and return the job id."""
    params = request.model_dump(mode="json", exclude_none=True)
    with db.write() as connection:
        return start_job(connection, SEARCH_JOB, owner_id, request.title, params)
