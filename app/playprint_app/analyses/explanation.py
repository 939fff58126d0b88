"""The analysis that explains a table of behaviour with ACBA programs."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from playprint import acba
from playprint.acba.request import SLIDE_CONSTANTS
from playprint.core.errors import InputError
from playprint.core.tasks import ResumableTask
from playprint_app.analyses.kinds import AnalysisOutput, analysis_kind, start_analysis
from playprint_app.analyses.uploads import guess_extension
from playprint_app.db.database import Database
from playprint_app.jobs.files import read_file
from playprint_app.jobs.kinds import Json
from playprint_app.jobs.repository import JobRecord
from playprint_app.jobs.tables import job_files, jobs
from playprint_app.studies.queries import lock_study

# Absent from outdated results, whose group tests depended on the opponent's replies.
METHOD_FILE = "method.json"
MAX_TITLE_LENGTH = 200
STARTUP_NOTICE = "The first run on a server compiles the search, which takes about a minute."

LABELS = {
    "groups": "Compare by",
    "person": "Person column",
    "target": "Target column",
    "features": "Feature columns",
    "sequence": "Sequence column",
    "method": "Method",
    "compare": "Programs to compare",
    "constants": "Constants",
    "max_length": "Longest program",
    "effort": "Effort",
    "min_rounds": "Fewest rounds",
    "shuffles": "Shuffles",
    "seed": "Seed",
}
CONSTANTS_HINT = (
    "Leave empty to fit them. The slides' list is " + ", ".join(map(str, SLIDE_CONSTANTS)) + "."
)


def _create_task(db: Database, params: Json) -> ResumableTask[Any]:
    table = read_file(db, params["job_id"], params["table"]) or b""
    return acba.Analysis(acba.Request.model_validate(params["request"]), table)


def pack_result(result: "acba.AcbaResult | acba.MovesResult") -> AnalysisOutput:
    """Return the files and the summary of `result`."""
    return AnalysisOutput(result.files, result.findings.summary())


EXPLANATION = analysis_kind(
    "explanation", "Behaviour as programs", _create_task, pack_result, STARTUP_NOTICE
)


def build_title(source: str, request: acba.Request, table: bytes) -> str:
    """Return a job title that names `source` and what is compared.

    Raises:
        InputError: If `table` does not fit `request`.
    """
    return f"{source} · {acba.Analysis(request, table).title}"[:MAX_TITLE_LENGTH]


def start_explanation(
    db: Database,
    owner_id: int,
    title: str,
    table: bytes,
    request: acba.Request,
) -> str:
    """Validate `table`, store it as `input.csv` or `input.xlsx`, and queue its job.

    Returns:
        The job id.

    Raises:
        InputError: If `table` does not fit `request`. Nothing is stored.
    """
    title = build_title(title, request, table)
    name = f"input.{guess_extension(table)}"
    params = {"request": request.model_dump(mode="json"), "table": name}
    with db.write() as connection:
        return start_analysis(connection, EXPLANATION, owner_id, title, params, {name: table})


def find_outdated_ids(db: Database, job_ids: Iterable[str]) -> set[str]:
    """Return the finished explanations among `job_ids` that have no `METHOD_FILE`."""
    is_current = sa.exists().where(job_files.c.job_id == jobs.c.id, job_files.c.name == METHOD_FILE)
    query = sa.select(jobs.c.id).where(
        jobs.c.id.in_(list(job_ids)),
        jobs.c.kind == EXPLANATION.name,
        jobs.c.status == "done",
        ~is_current,
    )
    return {row.id for row in db.fetch_rows(query)}


def rerun_explanation(db: Database, job: JobRecord) -> str:
    """Queue a new explanation with the table and settings of `job`, which is kept.

    Returns:
        The id of the new job, or of the one already queued or finished for `job`.

    Raises:
        InputError: If the table has been erased.
    """
    with db.write() as connection:
        if job.subject and "up_to" in job.params:
            # Serialises with withdrawals, which erase either the source table or both jobs.
            lock_study(connection, job.subject)
        name = job.params["table"]
        is_table = (job_files.c.job_id == job.id) & (job_files.c.name == name)
        table = connection.scalar(sa.select(job_files.c.content).where(is_table))
        if table is None:
            raise InputError("The table of this analysis was erased, so it cannot be run again.")
        params = job.params | {"rerun_of": job.id}
        return start_analysis(
            connection, EXPLANATION, job.owner_id, job.title, params, {name: table}, job.subject
        )
