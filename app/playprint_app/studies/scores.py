"""The scores that a study can pass to another site, named as in the participants table."""

from dataclasses import replace

from playprint.inference.estimates import Estimate
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.studies.monitoring.records import load_record
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.repository import find_study
from playprint_app.studies.steps.base import Cell
from playprint_app.studies.tables import studies


def _get_prefix(protocol: Protocol, step_name: str) -> str:
    return f"{step_name}_" if len({game.name for game in protocol.games}) > 1 else ""


def list_shared_scores(db: Database, protocol: Protocol) -> list[str]:
    """Returns every name that `load_shared_scores` can give a participant of `protocol`."""
    estimates = [
        f"{_get_prefix(protocol, game.name)}{trait}_{statistic}"
        for game in protocol.games
        for trait in get_design(db, game.design).model.ranges
        for statistic in Estimate.model_fields
    ]
    return list(dict.fromkeys([*estimates, *protocol.score_names]))


def load_shared_scores(db: Database, row: ParticipantRow) -> dict[str, Cell]:
    """Returns the exact estimates and other scores in all sessions that `row` may read."""
    study = find_study(db, studies.c.id == row.study_id)
    assert study is not None
    record = load_record(db, study, row.number)
    if row.is_id_only:
        steps = [step for step in record.steps if step.name in row.step_order]
        games = {name: game for name, game in record.games.items() if name in row.step_order}
        record = replace(record, steps=steps, games=games)
    protocol, scores = record.version.protocol, dict[str, Cell]()
    for step_name, game in record.games.items():
        if game.summary:
            scores |= game.summary.to_numeric_columns(_get_prefix(protocol, step_name))
    cells = record.summary_cells
    return scores | {name: cells[name] for name in protocol.score_names if name in cells}
