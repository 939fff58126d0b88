"""The job that creates the report of one design, or a comparison of several."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

import sqlalchemy as sa

from playprint.core.task_sequence import TaskList
from playprint.core.tasks import ResumableTask
from playprint.evaluation.report import DEFAULT_PLAYER_COUNT, Report, Reporting
from playprint.plots.reports import FIGURES
from playprint_app.db.database import Database, insert_if_new
from playprint_app.designs.repository import DesignRecord, find_comparison, get_design
from playprint_app.designs.tables import design_reports
from playprint_app.jobs.files import Files, store_files
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord, find_job, has_subject
from playprint_app.jobs.service import ensure_job


class RenderedReports(NamedTuple):
    """One report per design, and the figures and JSON files of the job."""

    reports: list[Report]
    files: Files


def get_report(db: Database, design_id: str) -> Report | None:
    """Return the stored report of `design_id`, or None. It is immutable, so all jobs reuse it."""
    content = db.fetch_scalar(sa.select(design_reports.c.content).filter_by(design_id=design_id))
    return None if content is None else Report.model_validate_json(content)


def start_report_job(db: Database, owner_id: int, records: list[DesignRecord]) -> str:
    """Enqueue a report on `records` unless it is done or active, and return the URL of its page."""
    ids, title = [r.id for r in records], " vs ".join(r.name for r in records)
    with db.write() as connection:
        ensure_job(connection, REPORT_JOB, owner_id, title, {"design_ids": ids}, " ".join(ids))
    return _get_report_url(ids)


def find_report_job(db: Database, owner_id: int, records: list[DesignRecord]) -> JobRecord | None:
    """Return the latest report job of `owner_id` for `records` in this order, or None."""
    return find_job(db, has_subject(REPORT_JOB.name, " ".join(r.id for r in records), owner_id))


def _get_report_url(design_ids: Sequence[str]) -> str:
    if len(design_ids) == 1:
        return f"/designs/{design_ids[0]}/report"
    return f"/designs/compare?{urlencode({'design': design_ids}, doseq=True)}"


def _create_task(db: Database, params: Json) -> ResumableTask[list[Report]]:
    def load(design_id: str) -> ResumableTask[Report] | Report:
        design, comparison = get_design(db, design_id), find_comparison(db, design_id)
        return get_report(db, design_id) or Reporting(design, DEFAULT_PLAYER_COUNT, 0, comparison)

    return TaskList(Report, [partial(load, design_id) for design_id in params["design_ids"]])


def _render_reports(reports: list[Report]) -> RenderedReports:
    files: dict[str, bytes] = {}
    for name, chart in FIGURES.items():
        files |= chart.render_files(name, reports)
    for number, report in enumerate(reports, 1):
        name = "report.json" if len(reports) == 1 else f"report-{number}.json"
        files[name] = report.model_dump_json().encode()
    return RenderedReports(reports, files)


def _save_reports(connection: sa.Connection, job: JobRecord, rendered: RenderedReports) -> str:
    design_ids = job.params["design_ids"]
    for design_id, report in zip(design_ids, rendered.reports, strict=True):
        insert = insert_if_new(connection, design_reports)
        connection.execute(insert.values(design_id=design_id, content=report.model_dump_json()))
    store_files(connection, job.id, rendered.files)
    return _get_report_url(design_ids)


REPORT_JOB = JobKind(
    name="report",
    label="Report",
    queue="short",
    build_task=_create_task,
    prepare_result=_render_reports,
    save_result=_save_reports,
)
