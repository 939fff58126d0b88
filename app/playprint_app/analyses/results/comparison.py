"""The job that compares player models on the sample of a finished analysis.

It stores its files with that analysis, so they are downloaded and erased together.
"""

from typing import NamedTuple

import sqlalchemy as sa

from playprint.plots.population_files import FINDINGS_FILE, encode_table
from playprint.population import Findings, ModelComparison, Sample
from playprint.population.comparison import Comparing
from playprint_app.analyses.results.attrition import omits_flagged
from playprint_app.analyses.results.service import read_inputs
from playprint_app.db.database import Database
from playprint_app.jobs.files import read_file, store_files
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord, find_job, has_subject
from playprint_app.jobs.service import start_job
from playprint_app.jobs.tables import jobs
from playprint_app.studies.queries import lock_study

COMPARISON_FILE, TABLE_FILE = "models.json", "models.csv"


class ComparisonState(NamedTuple):
    """An analysis's model comparison if it is finished, and the latest job that was to make it."""

    result: ModelComparison | None
    job: JobRecord | None


def load_primary_sample(db: Database, results_id: str) -> Sample:
    """Return the sample behind the headline of the finished analysis `results_id`."""
    scope, snapshot = read_inputs(db, results_id)
    findings = Findings.model_validate_json(read_file(db, results_id, FINDINGS_FILE) or "")
    omitted = set(findings.flagged if omits_flagged(findings, scope) else ())
    return snapshot.load_samples(db)[0].select(lambda name: name not in omitted)


def _build_task(db: Database, params: Json) -> Comparing:
    sample = load_primary_sample(db, params["results_id"])
    return Comparing(
        sample.design,
        sample.moves,
        get_participant=sample.get_participant,
        has_hidden_outcomes=sample.has_hidden_outcomes,
    )


def _save_files(connection: sa.Connection, job: JobRecord, comparison: ModelComparison) -> str:
    files = {
        COMPARISON_FILE: comparison.model_dump_json().encode(),
        TABLE_FILE: encode_table(comparison.to_table()),
    }
    store_files(connection, job.params["results_id"], files)
    return f"/studies/{job.subject}/results/{job.params['results_id']}#models"


MODEL_COMPARISON = JobKind("models", "Model comparison", "long", _build_task, _save_files)


def match_comparisons(results: JobRecord) -> sa.ColumnElement[bool]:
    """Return the condition that selects the comparison jobs of the analysis `results`."""
    is_comparison = has_subject(MODEL_COMPARISON.name, results.subject or "", results.owner_id)
    return sa.and_(is_comparison, jobs.c.params["results_id"].as_string() == results.id)


def load_comparison(db: Database, results: JobRecord) -> ComparisonState:
    """Return the state of the model comparison of the analysis `results`."""
    content = read_file(db, results.id, COMPARISON_FILE)
    result = ModelComparison.model_validate_json(content) if content else None
    return ComparisonState(result, find_job(db, match_comparisons(results)))


def start_comparison(db: Database, results: JobRecord) -> None:
    """Queue the comparison of the finished analysis `results`, unless one is queued or done."""
    # The bounds on the participants let a withdrawal cancel this job too.
    params = {key: results.params[key] for key in ("kind", "up_to")} | {"results_id": results.id}
    is_live = match_comparisons(results) & jobs.c.status.not_in(["failed", "cancelled"])
    with db.write() as connection:
        lock_study(connection, results.subject or "")
        if not connection.scalar(sa.select(jobs.c.id).where(is_live).limit(1)):
            arguments = results.owner_id, results.title, params, results.subject
            start_job(connection, MODEL_COMPARISON, *arguments)
