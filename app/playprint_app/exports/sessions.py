"""The exported table of a study's sessions."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from playprint_app.exports.export_table import ExportTable, Rows
from playprint_app.studies.fields import format_iso_time
from playprint_app.studies.monitoring.records import ParticipantRecord
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.protocol import PARTICIPANT_COLUMNS
from playprint_app.studies.steps.base import Cells

ID_COLUMNS = {
    "recruiter_id": "The id from the recruiter, or the personal link's label",
    "recruiter_parameters": "The link's other parameters, as name=value",
}
_COLUMNS = {
    **{name: text for name, text in PARTICIPANT_COLUMNS.items() if name != "version"},
    "session": "The session's number, from 1",
    "status": "active, expired, completed, no_consent, failed_check or withdrawn; or for a "
    "session that was not started: waiting, due, missed, stopped or ineligible",
    "opens": "When the participant's window for the session opens (UTC)",
    "closes": "When that window closes (UTC)",
    "days": "Days from the end of the first session to the start of this one",
}


def get_session_cells(record: ParticipantRecord, row: ParticipantRow) -> Cells:
    """Return the cells that describe the steps, times, bonus and link of the session `row`."""
    draw = row.bonus_draw
    return {
        "step_order": " ".join(name for name in row.step_order if name not in record.skipped_steps),
        "started": format_iso_time(row.started_at),
        "ended": format_iso_time(row.ended_at),
        "seconds": row.seconds and round(row.seconds, 1),
        "bonus": None if row.bonus_cents is None else row.bonus_cents / 100,
        "bonus_move": draw["number"] if draw else None,
        "bonus_points": draw["payoff"] if draw else None,
        "recruiter_id": row.recruiter_id,
        "recruiter_parameters": " ".join(f"{k}={v}" for k, v in (row.parameters or {}).items()),
    }


def build_sessions_table(
    iter_records: Callable[[], Iterator[ParticipantRecord]], with_ids: bool
) -> ExportTable:
    """Build the table with a row for every session of each record, started or not."""
    columns = dict.fromkeys(("participant", "session"), "") | _COLUMNS
    columns |= ID_COLUMNS if with_ids else {}

    def iter_rows() -> Rows:
        for record in iter_records():
            for cells in _iter_session_cells(record):
                row = cells | {"participant": record.id, "condition": record.condition}
                yield [row.get(column) for column in columns]

    description = "One row per person and session: window, status, times and bonus."
    return ExportTable("sessions", description, columns, iter_rows)


def _iter_session_cells(record: ParticipantRecord) -> Iterator[Cells]:
    yield get_session_cells(record, record.row) | {"session": 1, "status": record.status}
    for session in record.later_sessions.values():
        cells: Cells = {
            "session": session.number,
            "status": session.status,
            "opens": format_iso_time(session.opens_at),
            "closes": format_iso_time(session.closes_at),
        }
        if session.row and session.row.started_at and record.row.ended_at:
            cells["days"] = round((session.row.started_at - record.row.ended_at) / timedelta(1), 3)
        yield cells | (get_session_cells(record, session.row) if session.row else {})
