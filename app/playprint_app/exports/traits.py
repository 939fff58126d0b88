"""The trait estimates of a design's plays, with one row per play."""

from collections.abc import Iterator

from playprint.inference.estimates import Estimate
from playprint.spreadsheets import stream_csv
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design, get_trained_posterior
from playprint_app.play.repository import list_plays, match_collected_plays
from playprint_app.play.tables import moves, plays
from playprint_app.studies.fields import format_iso_time
from playprint_app.studies.monitoring.records import RECORD_BATCH_SIZE, load_moves


def stream_play_traits(db: Database, design_id: str, owner_id: int) -> Iterator[str]:
    """Export the trait estimates of the plays of a design outside a study.

    Args:
        db: The database.
        design_id: The design.
        owner_id: The researcher who collected the plays.

    Returns:
        Chunks of CSV text with a row for each play that has a move. It has the exact estimates
        after the last move, and the trained estimates if the training has finished.
    """
    traits, trained = get_design(db, design_id).model.ranges, get_trained_posterior(db, design_id)
    names = [f"{trait}_{field}" for trait in traits for field in Estimate.model_fields]
    condition = match_collected_plays(design_id, owner_id) & moves.c.sequence.is_not(None)

    def iter_rows() -> Iterator[list[object]]:
        remaining = condition
        while batch := list_plays(db, remaining, plays.c.id, RECORD_BATCH_SIZE):
            moves_by_id = load_moves(db, [play.id for play in batch] if trained else [])
            prefixes = [moves_by_id[play.id][: play.sequence] for play in batch]
            summaries = trained.summarise_batch(prefixes) if trained else [None] * len(batch)
            for play, trained_summary in zip(batch, summaries, strict=True):
                assert play.summary is not None
                exact = play.summary.to_columns()
                yield [
                    play.id,
                    *(exact[name] for name in (*names, "type", "flags")),
                    *(play.kind, play.sequence, int(play.next_board is None)),
                    format_iso_time(play.created_at),
                    *map((trained_summary.to_columns() if trained_summary else {}).get, names),
                ]
            remaining = condition & (plays.c.id > batch[-1].id)

    header = ["participant", *names, "type", "flags", "kind", "moves", "finished", "started"]
    return stream_csv([*header, *(f"trained_{name}" for name in names)], iter_rows())
