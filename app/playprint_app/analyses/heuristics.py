"""The analysis that explains board play with short scoring rules."""

from typing import Any

from playprint import acba
from playprint.core.schema import FrozenModel
from playprint.core.tasks import ResumableTask
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.population import Sample
from playprint_app.analyses.explanation import STARTUP_NOTICE, pack_result
from playprint_app.analyses.kinds import analysis_kind, start_analysis
from playprint_app.analyses.withdrawals import check_none_withdrew
from playprint_app.db.database import Database
from playprint_app.jobs.files import read_file
from playprint_app.jobs.kinds import Json
from playprint_app.jobs.repository import JobRecord

INPUT_FILE = "input.json"


class _StoredMoves(FrozenModel):
    """A job's input. It holds participant data, so it is a file and not a parameter."""

    design: Design
    moves: dict[str, list[Move]]
    groups: dict[str, str]


def _create_task(db: Database, params: Json) -> ResumableTask[Any]:
    stored = _StoredMoves.model_validate_json(read_file(db, params["job_id"], INPUT_FILE) or b"")
    is_simulated = params.get("kind") == "bot"
    return acba.MovesAnalysis(stored.design, stored.moves, stored.groups, simulated=is_simulated)


HEURISTICS = analysis_kind(
    "heuristics", "Board play as rules", _create_task, pack_result, STARTUP_NOTICE
)


def start_heuristics(
    db: Database,
    owner_id: int | None,
    source: str,
    sample: Sample,
    results: JobRecord | None = None,
) -> str:
    """Queue the search for rules in `sample`.

    Args:
        db: The database.
        owner_id: The job's owner.
        source: The name of the table or study, for the title.
        sample: The design, the moves and each participant's group.
        results: The study analysis that `sample` comes from. A withdrawal erases both jobs.

    Returns:
        The job id.

    Raises:
        InputError: If `sample` cannot be analysed. Nothing is stored.
    """
    title = f"{source} · {acba.MovesAnalysis(sample.design, sample.moves, sample.conditions).title}"
    groups = {name: group for name, group in sample.conditions.items() if name in sample.moves}
    stored = _StoredMoves(design=sample.design, moves=sample.moves, groups=groups)
    inputs = {INPUT_FILE: stored.model_dump_json().encode()}
    params = {key: results.params[key] for key in ("kind", "up_to")} if results else {}
    study_id = results.subject if results else None
    with db.write() as connection:
        if study_id:
            check_none_withdrew(connection, study_id, params["kind"], set(map(int, sample.moves)))
        return start_analysis(connection, HEURISTICS, owner_id, title, params, inputs, study_id)
