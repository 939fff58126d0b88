"""The job that analyses a validation study. Its data is in its files, which a withdrawal erases."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.core.tasks import ResumableTask
from playprint.plots.population_files import encode_table
from playprint.population import validation_text
from playprint.population.validation import TimedPlay, Validation, ValidationSample
from playprint.population.validation_results import PlayName, ValidationResult
from playprint_app.analyses.kinds import SUMMARY_FILE, ConvertedTask, start_analysis
from playprint_app.analyses.results.selection import OMISSION_REASONS, find_game, find_omissions
from playprint_app.analyses.results.settings import ResultsSettings
from playprint_app.analyses.validation.template import ValidationTasks
from playprint_app.analyses.withdrawals import ERASED_MESSAGE, check_none_withdrew
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_named_design
from playprint_app.jobs.files import Files, read_file, store_files
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord, has_subject, list_jobs
from playprint_app.play.tables import moves
from playprint_app.preregistration.repository import list_registrations
from playprint_app.studies.monitoring.records import iter_records
from playprint_app.studies.queries import ParticipantKind, match_participants
from playprint_app.studies.repository import Study
from playprint_app.studies.tables import participants, step_plays

SNAPSHOT_FILE, RESULT_FILE, SAMPLE_FILE = "snapshot.json", "validation.json", "sample.txt"
# A longer response is an interruption, and counts as this long.
MAX_RESPONSE_MS = 60_000
_OMISSION_CLAUSES = {reason: clause for reason, (_, clause) in OMISSION_REASONS.items()} | {
    "not_played": "who made no move",
    "unfinished": "who have not finished all three tasks",
}


class ValidationSnapshot(FrozenModel):
    """The input of a validation: the ids of the designs, and the plays by participant number."""

    format: Literal[1] = 1
    tasks: ValidationTasks
    plays: dict[str, dict[PlayName, TimedPlay]]

    def create_task(self, db: Database) -> Validation:
        """Return the analysis of these plays, or raise `InputError` if there can be none."""
        game, gambles = (get_named_design(db, design_id) for design_id in self.tasks)
        return Validation(ValidationSample(game, gambles, self.plays))


def _create_task(db: Database, params: Json) -> ResumableTask[Files]:
    snapshot, sample = (read_file(db, params["job_id"], n) for n in (SNAPSHOT_FILE, SAMPLE_FILE))
    if snapshot is None or sample is None:
        raise InputError(ERASED_MESSAGE)
    task = ValidationSnapshot.model_validate_json(snapshot).create_task(db)
    return ConvertedTask(task, lambda result: _build_files(result, sample.decode()))


def _build_files(result: ValidationResult, sample_description: str) -> Files:
    paragraphs = [
        f"{result.game} against {result.gambles}. Intervals hold 95%.\n{sample_description}",
        *(
            "\n".join([k, *lines])
            for k, lines in validation_text.describe_validation(result).items()
        ),
    ]
    return {
        RESULT_FILE: result.model_dump_json().encode(),
        SUMMARY_FILE: ("\n\n".join(paragraphs) + "\n").encode(),
        "validation.csv": encode_table(validation_text.build_results_table(result)),
        "plays.csv": encode_table(validation_text.build_plays_table(result)),
    }


def _save_files(connection: sa.Connection, job: JobRecord, files: Files) -> str:
    store_files(connection, job.id, files)
    return build_validation_url(job.subject or "", job.params["kind"])


VALIDATION = JobKind("validation", "Validation", "long", _create_task, _save_files)


def build_validation_url(study_id: str, kind: ParticipantKind) -> str:
    """Return the URL of the newest validation of `kind` in the study `study_id`."""
    return f"/studies/{study_id}/validation{'?simulated=true' * (kind == 'bot')}"


def find_latest_job(db: Database, study: Study, kind: ParticipantKind) -> JobRecord | None:
    """Return the newest validation of the participants of `kind` in `study`, or None."""
    jobs = list_jobs(db, has_subject(VALIDATION.name, study.id, study.owner_id))
    return next((job for job in jobs if job.params["kind"] == kind), None)


def start_validation(
    db: Database, study: Study, kind: ParticipantKind, tasks: ValidationTasks
) -> None:
    """Snapshot those of `kind` who finished all three `tasks`, and queue their analysis.

    Excluded participants are left out, also under a registered protocol's rules.

    Raises:
        InputError: If they are too few, or the designs cannot be compared.
    """
    with db.open_snapshot() as reader:
        records, seconds = (
            list(iter_records(reader, study, kind)),
            _sum_seconds(reader, study, kind),
        )
    keys: dict[PlayName, str] = {
        "first": f"{tasks.game}:1",
        "second": f"{tasks.game}:2",
        "gambles": f"{tasks.gambles}:1",
    }
    rules = next((item.document.exclusions for item in list_registrations(db, study)), None)
    settings = ResultsSettings(game=keys["first"], only_finishers=True)
    omissions = find_omissions(records, list(keys.values()), settings, rules)
    plays = {
        str(record.id): {
            name: TimedPlay(game.moves, seconds.get(game.play_id))
            for name, key in keys.items()
            if (game := find_game(record, key))
        }
        for record in records
        if record.id not in omissions
    }
    snapshot = ValidationSnapshot(tasks=tasks, plays=plays)
    snapshot.create_task(db)  # validates
    description = _describe_sample(len(plays), list(omissions.values()), kind)
    files = {SNAPSHOT_FILE: snapshot.model_dump_json().encode(), SAMPLE_FILE: description.encode()}
    title, params = (
        f"{study.name}{' (simulated)' * (kind == 'bot')}",
        {"kind": kind, "up_to": records[-1].id},
    )
    with db.write() as connection:
        check_none_withdrew(connection, study.id, kind, set(map(int, plays)))
        start_analysis(connection, VALIDATION, study.owner_id, title, params, files, study.id)


def _sum_seconds(db: Database, study: Study, kind: ParticipantKind) -> dict[int, float]:
    """Return the summed response times of each play in which every move has one, by play id."""
    response_ms = moves.c.response_ms
    capped = sa.case((response_ms > MAX_RESPONSE_MS, MAX_RESPONSE_MS), else_=response_ms)
    query = sa.select(moves.c.play_id, sa.func.sum(capped)).group_by(moves.c.play_id)
    query = query.select_from(
        participants.join(step_plays).join(moves, moves.c.play_id == step_plays.c.play_id)
    )
    query = query.where(match_participants(study.id, kind, with_later_sessions=True))
    rows = db.fetch_rows(query.having(sa.func.count(response_ms) == sa.func.count()))
    return {play_id: float(total_ms) / 1000 for play_id, total_ms in rows}


def _describe_sample(count: int, omissions: Sequence[str], kind: ParticipantKind) -> str:
    parts = [f"{n} {_OMISSION_CLAUSES[reason]}" for reason, n in Counter(omissions).items()]
    noun = "simulated participants, who are not data" if kind == "bot" else "participants"
    return f"The analysis has {count} {noun}." + f" It omits {', '.join(parts)}." * bool(parts)
