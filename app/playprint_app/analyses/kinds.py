"""Defines, starts and deletes analyses: jobs that store files and a short summary."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from playprint.core.tasks import ResumableTask
from playprint_app.db.database import Database, generate_id
from playprint_app.erasure.transactions import begin_erasure
from playprint_app.jobs.files import Files, store_files
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord
from playprint_app.jobs.service import start_job
from playprint_app.jobs.tables import ACTIVE_STATUSES, jobs

REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.txt"


class AnalysisOutput(NamedTuple):
    """An analysis's files and summary sentences. `REPORT_FILE` must be self-contained HTML."""

    files: Files
    summary: Sequence[str] = ()


class AnalysisJobType(JobKind):
    """A job type whose jobs appear on the analyses pages."""


class ConvertedTask[Source, Result]:
    """A `ResumableTask` that runs `task` and returns `convert` of its result."""

    def __init__(self, task: ResumableTask[Source], convert: Callable[[Source], Result]) -> None:
        self.task, self.convert = task, convert

    @property
    def progress(self) -> float:
        return self.task.progress

    def advance(self) -> None:
        self.task.advance()

    def checkpoint(self) -> bytes:
        return self.task.checkpoint()

    def restore(self, checkpoint: bytes) -> None:
        self.task.restore(checkpoint)

    def result(self) -> Result:
        return self.convert(self.task.result())


def analysis_kind(
    name: str,
    label: str,
    create_task: Callable[[Database, Json], ResumableTask[Any]],
    pack_result: Callable[[Any], AnalysisOutput],
    startup_notice: str = "",
) -> JobKind:
    """Return a job type that the analyses pages list.

    Args:
        name: The stored name of the job type.
        label: Its display name.
        create_task: Builds the task from the job's parameters.
        pack_result: Converts the task's result to the files and summary to store.
        startup_notice: Explains why the job may show no progress at first.
    """
    return AnalysisJobType(
        name, label, "long", create_task, _save_output, pack_result, startup_notice=startup_notice
    )


def get_analysis_names(job_types: Mapping[str, JobKind]) -> list[str]:
    """Return the names of the analyses among `job_types`."""
    return [name for name, job_type in job_types.items() if isinstance(job_type, AnalysisJobType)]


def start_analysis(
    connection: sa.Connection,
    job_type: JobKind,
    owner_id: int | None,
    title: str,
    params: Json,
    inputs: Files | None = None,
    subject: str | None = None,
) -> str:
    """Queue a job with its input files, in the transaction of `connection`.

    The arguments are those of `start_job`. The task can read `inputs` with
    `read_file(db, params["job_id"], name)`.

    Returns:
        The job id. If `params["rerun_of"]` names a job that already has an active or finished
        rerun, nothing is queued and the id is that rerun's.
    """
    if "rerun_of" in params:
        query = sa.select(jobs.c.id).where(
            jobs.c.owner_id == owner_id,
            jobs.c.status.in_([*ACTIVE_STATUSES, "done"]),
            jobs.c.params["rerun_of"].as_string() == params["rerun_of"],
        )
        if existing_id := connection.scalar(query):
            return str(existing_id)
    job_id = generate_id()
    start_job(connection, job_type, owner_id, title, params | {"job_id": job_id}, subject, job_id)
    store_files(connection, job_id, inputs or {})
    return job_id


def delete_analysis_job(db: Database, job_id: str) -> None:
    """Erase the job `job_id` and its files. A worker that is running it saves nothing."""
    with begin_erasure(db) as connection:
        connection.execute(jobs.delete().where(jobs.c.id == job_id))


def _save_output(connection: sa.Connection, job: JobRecord, output: AnalysisOutput) -> str:
    lines = "".join(f"{' '.join(sentence.split())}\n" for sentence in output.summary)
    store_files(connection, job.id, {**output.files, SUMMARY_FILE: lines.encode()})
    return f"/analyses/{job.id}"
