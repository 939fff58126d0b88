"""The job that runs a study's population analysis.

Participant data is only in the job's files and checkpoint, which a withdrawal erases, and never in
its parameters.
"""

import json

import sqlalchemy as sa
from pydantic import BaseModel

from playprint.core.errors import InputError
from playprint.core.tasks import ResumableTask
from playprint.designs import Design
from playprint.population import Analysis
from playprint_app.analyses.kinds import ConvertedTask, start_analysis
from playprint_app.analyses.results.covariates import Covariates, CovariateUpload, read_covariates
from playprint_app.analyses.results.files import build_result_files
from playprint_app.analyses.results.settings import ResultsSettings, load_options
from playprint_app.analyses.results.snapshot import ResultsScope, StudySnapshot, take_snapshot
from playprint_app.analyses.withdrawals import ERASED_MESSAGE, check_none_withdrew
from playprint_app.db.database import Database, get_utc_now
from playprint_app.designs.repository import get_design
from playprint_app.jobs.files import Files, read_file, store_files
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord, has_subject, list_jobs
from playprint_app.preregistration.repository import list_registrations
from playprint_app.preregistration.service import describe_registration
from playprint_app.studies.monitoring.records import iter_records
from playprint_app.studies.monitoring.repository import count_withdrawals
from playprint_app.studies.queries import PARTICIPANT_NUMBER, ParticipantKind, match_participants
from playprint_app.studies.repository import Study
from playprint_app.studies.tables import participants
from playprint_app.web.formatting import format_count

SNAPSHOT_FILE, SCOPE_FILE = "snapshot.json", "scope.json"


def _create_task(db: Database, params: Json) -> ResumableTask[Files]:
    scope, snapshot = read_inputs(db, params["job_id"])
    analysis, is_simulated = Analysis(*snapshot.load_samples(db)), params["kind"] == "bot"
    return ConvertedTask(
        analysis, lambda found: build_result_files(analysis.sample, found, scope, is_simulated)
    )


def _save_files(connection: sa.Connection, job: JobRecord, files: Files) -> str:
    store_files(connection, job.id, files)
    return f"/studies/{job.subject}/results/{job.id}"


RESULTS = JobKind("results", "Study results", "long", _create_task, _save_files)


def start_results(
    db: Database,
    study: Study,
    kind: ParticipantKind,
    settings: ResultsSettings,
    upload: CovariateUpload | None = None,
) -> str:
    """Snapshot a study's data and queue its analysis.

    Args:
        db: The database.
        study: The study to analyse.
        kind: Whether to analyse real or simulated participants.
        settings: The games, scores and exclusions.
        upload: An optional table of covariates.

    Returns:
        The job id.

    Raises:
        InputError: If the data cannot be analysed with `settings` and `upload`.
    """
    taken_at = get_utc_now()
    with db.open_snapshot() as reader:
        records = list(iter_records(reader, study, kind))
        withdrawn = count_withdrawals(reader, study, kind)
        options = load_options(reader, study, kind)
    uploaded = _load_kept_covariates(db, study, kind, settings)
    if upload:
        present = [record for record in records if record.status != "withdrawn"]
        try:
            uploaded |= read_covariates(upload, present, options.exported_columns)
        except InputError as error:
            raise InputError(str(error), ("table",), label="The covariate table") from None
    registration = next(iter(list_registrations(db, study)), None)
    rules = registration.document.exclusions if registration else None
    scope, snapshot = take_snapshot(db, records, withdrawn, options, settings, uploaded, rules)
    sentence = describe_registration(registration) if registration else ""
    scope = scope.model_copy(update={"taken_at": taken_at, "registration": sentence})
    return _enqueue(db, study, {"kind": kind, "up_to": records[-1].id}, scope, snapshot)


def read_scope(db: Database, job_id: str) -> ResultsScope | None:
    """Return the scope of the analysis `job_id`, or None if it has been erased."""
    content = read_file(db, job_id, SCOPE_FILE)
    return ResultsScope.model_validate_json(content) if content else None


def find_analysed_design(db: Database, job_id: str) -> Design | None:
    """Return the design that the analysis `job_id` is of, or None if it has been erased."""
    content = read_file(db, job_id, SNAPSHOT_FILE)
    return get_design(db, json.loads(content)["plays"][0]["design_id"]) if content else None


class _StoredCovariates(BaseModel):
    """A stored `StudySnapshot` without its moves, which are slow to validate."""

    covariates: Covariates


def load_uploaded_covariates(
    db: Database, study: Study, kind: ParticipantKind, job_id: str | None
) -> Covariates:
    """Return the uploaded covariates of `job_id`, if it is an analysis of `kind` in `study`."""
    if job_id is None or job_id not in (job.id for job in list_results_jobs(db, study, kind)):
        return {}
    scope, content = read_scope(db, job_id), read_file(db, job_id, SNAPSHOT_FILE)
    if not scope or not content:
        return {}
    stored = _StoredCovariates.model_validate_json(content).covariates
    return {name: values for name, values in stored.items() if name not in scope.choices.scores}


def _load_kept_covariates(
    db: Database, study: Study, kind: ParticipantKind, settings: ResultsSettings
) -> Covariates:
    stored = load_uploaded_covariates(db, study, kind, settings.covariates_from)
    if missing := [name for name in settings.kept_covariates if name not in stored]:
        message = f"The analysis that held {missing[0]} was erased. Upload its table again."
        raise InputError(message, ("table",), label="")
    return {name: stored[name] for name in settings.kept_covariates}


def rerun_results(db: Database, study: Study, job: JobRecord) -> str:
    """Queue the analysis of `job` again, on its stored data and covariates, unless one is queued.

    Returns:
        The id of the job that repeats it.
    """
    scope, snapshot = read_inputs(db, job.id)
    if scope.registration and not scope.rules:  # stored by version 0.1.0
        rules = list_registrations(db, study)[0].document.exclusions
        scope = scope.model_copy(update={"rules": rules})
    return _enqueue(db, study, job.params | {"rerun_of": job.id}, scope, snapshot)


def read_inputs(db: Database, job_id: str) -> tuple[ResultsScope, StudySnapshot]:
    """Return the stored inputs of the analysis `job_id`. Raises `InputError` if it was erased."""
    scope, snapshot = read_scope(db, job_id), read_file(db, job_id, SNAPSHOT_FILE)
    if snapshot is None or scope is None:
        raise InputError(ERASED_MESSAGE)
    return scope, StudySnapshot.model_validate_json(snapshot)


def _enqueue(
    db: Database, study: Study, params: Json, scope: ResultsScope, snapshot: StudySnapshot
) -> str:
    kind = params["kind"]
    title = f"{study.name}{' (simulated)' * (kind == 'bot')}"
    inputs = {SNAPSHOT_FILE: snapshot, SCOPE_FILE: scope}
    files = {name: model.model_dump_json().encode() for name, model in inputs.items()}
    with db.write() as connection:
        check_none_withdrew(connection, study.id, kind, set(map(int, snapshot.conditions)))
        return start_analysis(connection, RESULTS, study.owner_id, title, params, files, study.id)


def list_results_jobs(db: Database, study: Study, kind: str | None = None) -> list[JobRecord]:
    """Return the results jobs of `study`, newest first, optionally for one participant `kind`."""
    jobs = list_jobs(db, has_subject(RESULTS.name, study.id, study.owner_id))
    return [job for job in jobs if kind in (None, job.params["kind"])]


def describe_changes(db: Database, study: Study, job: JobRecord, scope: ResultsScope) -> list[str]:
    """Return a sentence for each kind of change to the participants since the snapshot of `job`."""
    taken_at, columns = scope.taken_at or job.created_at, participants.c
    is_first, is_later = columns.session == 1, job.params["up_to"] < PARTICIPANT_NUMBER
    has_finished = (columns.status == "completed") & (columns.ended_at > taken_at)
    changes = {
        "started": is_first & is_later & ~columns.is_test,
        "finished": is_first & ~is_later & has_finished & ~columns.is_test,
        "finished a later session": ~is_first & has_finished & ~columns.is_test,
        "had a test or exclusion mark changed": ~is_later & (columns.marked_at > taken_at),
    }
    query = sa.select(
        *(sa.func.count(PARTICIPANT_NUMBER.distinct()).filter(c) for c in changes.values())
    )
    is_match = match_participants(
        study.id, job.params["kind"], with_tests=True, with_later_sessions=True
    )
    (counts,) = db.fetch_rows(query.where(is_match))
    return [
        f"{format_count(count, 'participant')} {verb} after this analysis."
        for verb, count in zip(changes, counts, strict=True)
        if count
    ]
