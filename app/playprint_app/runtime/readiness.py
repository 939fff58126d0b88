"""Liveness and readiness endpoints for process supervisors and load balancers."""

import shutil

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from playprint_app.db.database import DISK_FULL_MESSAGE, OUTAGE_ERRORS, get_outage_message
from playprint_app.db.migrations import get_latest_revision, get_revision
from playprint_app.jobs.heartbeat import count_live_workers
from playprint_app.web.pages import Db

MIN_FREE_BYTES = 1_000_000

router = APIRouter()


@router.get("/health")
async def check_health() -> dict[str, str]:
    """Report liveness. The database is not checked, because a restart would not repair it."""
    return {"status": "ok"}


@router.get("/ready")
def check_readiness(db: Db) -> JSONResponse:
    """Report readiness. Zero workers is not a failure: participants can play while jobs wait."""
    try:
        if get_revision(db) != get_latest_revision():
            return _report_not_ready("Another version of Playprint has upgraded the database.")
        if db.file and shutil.disk_usage(db.file.parent).free < MIN_FREE_BYTES:
            return _report_not_ready(DISK_FULL_MESSAGE)
        return JSONResponse({"status": "ready", "workers": count_live_workers(db)})
    except OUTAGE_ERRORS as error:
        return _report_not_ready(get_outage_message(error))


def _report_not_ready(reason: str) -> JSONResponse:
    return JSONResponse({"status": "not ready", "reason": reason}, 503)
