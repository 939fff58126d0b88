"""The job that analyses a choice table. Until its columns are confirmed, it is a draft."""

from pathlib import PurePath
from typing import Any

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.core.tasks import ResumableTask
from playprint.designs import Design
from playprint.plots.population_files import build_table_files
from playprint.population import Analysis, Findings, Sample, read_sample
from playprint.population.samples import check_sample
from playprint.spreadsheets import stream_csv
from playprint.tables.choices.columns import ChoiceFormat, open_choice_table
from playprint.tables.choices.conversion import (
    DESIGN_FILE,
    MOVES_FILE,
    ImportedChoices,
    parse_choices,
)
from playprint_app.analyses.kinds import AnalysisJobType, ConvertedTask
from playprint_app.analyses.uploads import guess_extension
from playprint_app.db.database import Database, generate_id
from playprint_app.jobs.files import Files, read_file, store_files
from playprint_app.jobs.kinds import Json
from playprint_app.jobs.repository import JobRecord
from playprint_app.jobs.service import start_job
from playprint_app.jobs.tables import jobs

NOTES_FILE = "import.txt"
DRAFT_STATUS = "draft"
# Building more boards takes seconds, so the job then validates the groups and covariates instead.
MAX_PREVALIDATED_GAMBLES = 5000


class ChoiceSettings(FrozenModel):
    """How to read a table, and its columns of groups and occasions ("" for none) and covariates.

    With `is_adjusted`, one more fit adjusts for all `covariates` together.
    """

    format: ChoiceFormat = ChoiceFormat(columns={})
    condition: str = ""
    covariates: tuple[str, ...] = ()
    time: str = ""
    is_adjusted: bool = False


def read_input(db: Database, job_id: str, params: Json) -> bytes:
    """Return the uploaded table of the job `job_id`, whose parameters are `params`."""
    return read_file(db, job_id, params["table"]) or b""


def find_imported_design(db: Database, job_id: str) -> Design | None:
    """Return the design of the job `job_id`, or None until the job is done."""
    content = read_file(db, job_id, DESIGN_FILE)
    return Design.from_json(content) if content else None


def _read_sample(imported: ImportedChoices, settings: ChoiceSettings) -> Sample:
    if settings.is_adjusted and not settings.covariates:
        raise InputError("tick the columns to adjust for, or untick the adjustment")
    return read_sample(
        imported.design,
        imported.moves,
        condition=settings.condition,
        covariates=settings.covariates,
        time=settings.time,
        adjust_for=settings.covariates if settings.is_adjusted else (),
    )


def _create_task(db: Database, params: Json) -> ResumableTask[Any]:
    content = read_input(db, params["job_id"], params)
    settings = ChoiceSettings.model_validate(params["settings"])
    imported = parse_choices(content, settings.format).convert(params["name"])
    sample = _read_sample(imported, settings)

    def build_files(findings: Findings) -> Files:
        moves = stream_csv(list(imported.moves.columns), imported.moves.itertuples(index=False))
        return build_table_files(sample, findings) | {
            DESIGN_FILE: imported.design.to_json().encode(),
            MOVES_FILE: "".join(moves).encode(),
            NOTES_FILE: "".join(f"{note}\n" for note in imported.notes).encode(),
        }

    return ConvertedTask(Analysis(sample), build_files)


def _save_files(connection: sa.Connection, job: JobRecord, files: Files) -> str:
    store_files(connection, job.id, files)
    return f"/analyses/choices/{job.id}"


CHOICE_ANALYSIS = AnalysisJobType("choices", "Choice table", "long", _create_task, _save_files)


def create_draft(db: Database, owner_id: int, file_name: str, content: bytes) -> str:
    """Store the table `content` as a draft job titled `file_name`, and return the job's id.

    Raises:
        InputError: If `content` is not a table. Nothing is stored.
    """
    open_choice_table(content, {})  # validates
    job_id, extension = generate_id(), guess_extension(content)
    params = {"table": f"input.{extension}", "name": PurePath(file_name).stem}
    insert = jobs.insert().values(
        id=job_id,
        owner_id=owner_id,
        kind=CHOICE_ANALYSIS.name,
        queue=CHOICE_ANALYSIS.queue,
        title=file_name,
        params=params,
        status=DRAFT_STATUS,
        result_url=f"/analyses/choices/{job_id}",
    )
    with db.write() as connection:
        connection.execute(insert)
        store_files(connection, job_id, {params["table"]: content})
    return job_id


def start_choice_analysis(
    db: Database, owner_id: int, source: JobRecord, settings: ChoiceSettings
) -> str:
    """Queue an analysis of the table of the job `source`, and return its id.

    It replaces `source` if that is a draft of `owner_id`. Otherwise `source` is kept.

    Raises:
        InputError: If the table cannot be analysed with `settings`.
    """
    content = read_input(db, source.id, source.params)
    parsed = parse_choices(content, settings.format)
    if len(parsed.gambles) <= MAX_PREVALIDATED_GAMBLES:
        check_sample(_read_sample(parsed.convert(source.params["name"]), settings))
    delete = jobs.delete().filter_by(id=source.id, owner_id=owner_id, status=DRAFT_STATUS)
    with db.write() as connection:
        job_id = connection.scalar(delete.returning(jobs.c.id)) or generate_id()
        params = source.params | {"job_id": job_id, "settings": settings.model_dump(mode="json")}
        start_job(connection, CHOICE_ANALYSIS, owner_id, source.title, params, job_id=job_id)
        store_files(connection, job_id, {source.params["table"]: content})
    return job_id
