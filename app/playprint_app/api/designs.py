"""API routes for designs, their plays and their reports."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Response
from pydantic import BaseModel

from playprint.designs import Design
from playprint.designs.schema import MAX_FILE_BYTES
from playprint.plots.reports import MAX_REPORTS
from playprint_app.accounts.access import Researcher
from playprint_app.api.jobs import JobInfo
from playprint_app.designs.access import OwnedDesign, VisibleDesign, load_design_record
from playprint_app.designs.report_job import find_report_job, start_report_job
from playprint_app.designs.repository import get_named_design, list_visible_designs
from playprint_app.designs.service import DesignChanges, save_design, update_design
from playprint_app.play import repository as play_repository
from playprint_app.play.repository import PlayId
from playprint_app.play.tables import plays
from playprint_app.web.pages import Db

router = APIRouter()


class DesignInfo(BaseModel):
    """A saved design. `scores` is null until it has been scored."""

    id: str
    name: str
    created_at: datetime
    is_archived: bool
    scores: dict[str, object] | None = None


class PlayInfo(BaseModel):
    """A playtest or a play from a share link. `id` is `participant` in the design's CSV files."""

    id: int
    kind: str
    created_at: datetime
    moves: int
    is_finished: bool


@router.get("/designs")
def list_designs(db: Db, user: Researcher) -> list[DesignInfo]:
    """List your designs, those shared with you and the library's."""
    return [DesignInfo(**record._asdict()) for record in list_visible_designs(db, user)]


@router.post("/designs", status_code=201, max_body_size=MAX_FILE_BYTES)
def import_design(db: Db, user: Researcher, design: Design) -> DesignInfo:
    """Save a design file."""
    with db.write() as connection:
        design_id = save_design(connection, design, user.id)
    return DesignInfo(**load_design_record(db, user, design_id)._asdict())


@router.get("/designs/{design_id}", response_model=Design)
def fetch_design(db: Db, record: VisibleDesign) -> Response:
    """Get a design file."""
    return Response(get_named_design(db, record.id).to_json(), media_type="application/json")


@router.patch("/designs/{design_id}")
def change_design(db: Db, user: Researcher, record: OwnedDesign, body: DesignChanges) -> DesignInfo:
    """Rename, archive or unarchive one of your designs."""
    update_design(db, record.id, body)
    return DesignInfo(**load_design_record(db, user, record.id)._asdict())


@router.get("/designs/{design_id}/plays")
def list_plays(db: Db, user: Researcher, record: VisibleDesign) -> list[PlayInfo]:
    """List your playtests of a design and the plays from your share link, oldest first."""
    condition = play_repository.match_collected_plays(record.id, user.id)
    return [
        PlayInfo(**dict(play), moves=play.sequence or 0, is_finished=play.is_finished)
        for play in play_repository.list_plays(db, condition, plays.c.id, None)
    ]


@router.delete("/designs/{design_id}/plays/{play_id}", status_code=204)
def delete_play(db: Db, user: Researcher, record: VisibleDesign, play_id: PlayId) -> None:
    """Delete a play and its moves."""
    if not play_repository.delete_plays(db, record.id, user.id, [play_id]):
        raise HTTPException(404, f"You have no play {play_id} of this design.")


@router.post("/reports", status_code=202)
def start_report(
    db: Db,
    user: Researcher,
    designs: Annotated[list[str], Body(embed=True, min_length=1, max_length=MAX_REPORTS)],
) -> JobInfo:
    """Start the report of one design, or the comparison of several, unless it exists."""
    records = [load_design_record(db, user, design_id) for design_id in dict.fromkeys(designs)]
    start_report_job(db, user.id, records)
    job = find_report_job(db, user.id, records)
    assert job is not None
    return JobInfo(**job._asdict())
