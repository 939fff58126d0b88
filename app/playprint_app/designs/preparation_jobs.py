"""The jobs that run for every saved design: scoring, comparison and posterior training."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from playprint.amortized.posterior import TrainedPosterior
from playprint.amortized.training import Training
from playprint.core.task_sequence import TaskList
from playprint.designs import Design
from playprint.designs.reference_designs import HANDMADE_GRID
from playprint.evaluation.comparison import ComparisonTask, GambleComparison
from playprint.evaluation.scores import DEFAULT_PLAYER_COUNT, Scores, ScoringTask
from playprint_app.db.database import Database, insert_if_new
from playprint_app.designs.repository import DesignRecord, get_design
from playprint_app.designs.tables import design_comparisons, design_scores, trained_posteriors
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import IS_ACTIVE, JobRecord, find_job, has_subject
from playprint_app.jobs.service import ensure_job
from playprint_app.jobs.tables import jobs

# Adaptive board selection is slow, so adaptive designs are scored on fewer simulated players.
ADAPTIVE_PLAYER_COUNT = 2000
# All 15 moves of the hand-made grid have too many histories for a model with latent state.
LATENT_BASELINE_MOVES = 5


def list_scoring_inputs(design: Design) -> list[tuple[Design, int]]:
    """Return `design` and the hand-made grid under its model, each with its player count."""
    (grid,) = HANDMADE_GRID.boards
    if design.model.player.has_latent_states:
        grid = grid.model_copy(update={"moves": LATENT_BASELINE_MOVES})
    baseline = Design(model=design.model, boards=(grid,))
    player_count = ADAPTIVE_PLAYER_COUNT if design.adaptive else DEFAULT_PLAYER_COUNT
    return [(design, player_count), (baseline, DEFAULT_PLAYER_COUNT)]


def _create_scoring_task(db: Database, params: Json) -> TaskList[Scores]:
    inputs = list_scoring_inputs(get_design(db, params["design_id"]))
    return TaskList(Scores, [partial(ScoringTask, *arguments) for arguments in inputs])


def _insert(connection: sa.Connection, table: sa.Table, job: JobRecord, **values: Any) -> str:
    connection.execute(insert_if_new(connection, table).values(design_id=job.subject, **values))
    return f"/designs/{job.subject}"


def _save_scores(connection: sa.Connection, job: JobRecord, results: list[Scores]) -> str:
    scores, baseline = (result.model_dump(mode="json") for result in results)
    return _insert(connection, design_scores, job, scores=scores, baseline=baseline)


def _save_comparison(connection: sa.Connection, job: JobRecord, result: GambleComparison) -> str:
    return _insert(connection, design_comparisons, job, content=result.model_dump(mode="json"))


def _save_weights(connection: sa.Connection, job: JobRecord, trained: TrainedPosterior) -> str:
    return _insert(connection, trained_posteriors, job, weights=trained.to_bytes())


SCORING_JOB = JobKind(
    name="scoring",
    label="Scoring",
    queue="short",
    build_task=_create_scoring_task,
    save_result=_save_scores,
)
COMPARISON_JOB = JobKind(
    name="gamble_comparison",
    label="Comparing with gambles",
    queue="short",
    build_task=lambda db, params: ComparisonTask(get_design(db, params["design_id"])),
    save_result=_save_comparison,
)
TRAINING_JOB = JobKind(
    name="training",
    label="Training the posterior",
    queue="long",
    build_task=lambda db, params: Training(get_design(db, params["design_id"])),
    save_result=_save_weights,
)
PREPARATION_JOBS = (SCORING_JOB, COMPARISON_JOB, TRAINING_JOB)
_RESULT_TABLES = (design_scores, design_comparisons, trained_posteriors)


def enqueue_preparation(
    connection: sa.Connection, design_id: str, owner_id: int | None, name: str
) -> None:
    """Enqueue each job for `design_id`, titled `name`, unless it is active or has a result."""
    for job_type, table in zip(PREPARATION_JOBS, _RESULT_TABLES, strict=True):
        if not connection.scalar(sa.select(table.c.design_id).filter_by(design_id=design_id)):
            ensure_job(connection, job_type, owner_id, name, {"design_id": design_id}, design_id)


def list_unfinished_jobs(db: Database, record: DesignRecord) -> list[JobRecord]:
    """Return the latest preparation jobs of `record` that are not done."""
    conditions = (has_subject(kind.name, record.id, record.owner_id) for kind in PREPARATION_JOBS)
    latest = (find_job(db, condition) for condition in conditions)
    return [job for job in latest if job and job.status != "done"]


def is_training(db: Database, design_id: str) -> bool:
    """Return whether a training job for `design_id` is active, or has just finished."""
    condition = (jobs.c.kind == TRAINING_JOB.name) & (jobs.c.subject == design_id)
    condition &= IS_ACTIVE | (jobs.c.status == "done")
    return db.fetch_scalar(sa.select(jobs.c.id).where(condition)) is not None
