"""The downloads of a design's plays, and the data page of a study."""

from fastapi import APIRouter, Request, Response

from playprint_app.accounts.access import Researcher
from playprint_app.designs.access import VisibleDesign
from playprint_app.exports.moves import stream_play_moves
from playprint_app.exports.study_downloads import Export, download_dataset, download_table
from playprint_app.exports.traits import stream_play_traits
from playprint_app.studies.repository import has_participants
from playprint_app.web.pages import Db, DbSnapshot, render, stream_csv

router = APIRouter()


@router.get("/designs/{design_id}/moves.csv")
def download_moves(db: DbSnapshot, user: Researcher, record: VisibleDesign) -> Response:
    """Download the moves of the user's plays of a design."""
    return stream_csv(f"{record.name} moves.csv", stream_play_moves(db, record.id, user.id))


@router.get("/designs/{design_id}/traits.csv")
def download_traits(db: DbSnapshot, user: Researcher, record: VisibleDesign) -> Response:
    """Download the trait estimates of the user's plays of a design."""
    return stream_csv(f"{record.name} traits.csv", stream_play_traits(db, record.id, user.id))


@router.get("/studies/{study_id}/data")
def show_data(request: Request, db: Db, export: Export) -> Response:
    """Show a study's tables and their columns."""
    context = {"export": export, "study": export.study, "simulated": export.kind == "bot"}
    has_bots = has_participants(db, export.study, "bot")
    return render(request, "studies/data.html", 200, has_bots=has_bots, **context)


router.get("/studies/{study_id}/tables/{name}.csv")(download_table)
router.get("/studies/{study_id}/dataset.zip")(download_dataset)
