"""A study's finished negotiations, with the groupings to compare them by."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from playprint import acba
from playprint.acba.request import MAX_GROUPINGS
from playprint.core.errors import InputError
from playprint.players.labels import format_trait_label
from playprint.spreadsheets import InputTable, read_table, stream_csv
from playprint_app.analyses.explanation import EXPLANATION, build_title
from playprint_app.analyses.kinds import start_analysis
from playprint_app.analyses.uploads import ID_COLUMNS, MatchedTable
from playprint_app.analyses.withdrawals import check_none_withdrew
from playprint_app.designs.repository import get_design
from playprint_app.exports.study_export import StudyExport
from playprint_app.jobs.kinds import Json
from playprint_app.negotiation.step import NegotiationStep
from playprint_app.negotiation.svo_step import SvoStep
from playprint_app.studies.monitoring.records import ParticipantRecord, iter_records
from playprint_app.studies.monitoring.repository import list_cohorts
from playprint_app.studies.steps.base import Cells, Columns
from playprint_app.studies.tables import participants

INPUT_FILE_NAME = "input.csv"
UPLOAD_LABEL = "Your own table"
EXCLUDED_STATUSES = ("no_consent", "failed_check")
_RESERVED_COLUMN_PATTERN = re.compile(
    "negotiationid|step|sequence|round|opponent|responsems|lostfocus|time|(own|other|group).*"
)


class OfferData(NamedTuple):
    """A CSV `table` of offers, its grouping columns, and the ids of the participants in it."""

    table: bytes
    groups: tuple[str, ...]
    participant_ids: set[int]
    no_offer_count: int
    """The number of finished negotiations that have no row, because they had no offer."""


def get_negotiation_names(export: StudyExport) -> list[str]:
    """Return the distinct names of the negotiation steps in all versions of `export`."""
    return list(dict.fromkeys(s.name for s in NegotiationStep.filter_steps(export.steps)))


def get_groupings(export: StudyExport) -> dict[str, Columns]:
    """Return the descriptions of the grouping columns of `export`, by form heading and name."""
    study_columns = {}
    if any(version.protocol.conditions for version in export.versions):
        study_columns["condition"] = "The condition that the participant was assigned to"
    if len({s.rules.opponent for s in NegotiationStep.filter_steps(export.steps)}) > 1:
        study_columns["opponent"] = "The computer's schedule and values"
    if len(get_negotiation_names(export)) > 1:
        study_columns["step"] = "Which of a person's negotiations it was"

    sections: dict[str, Columns] = {"Social value orientation": {}, "The study": study_columns}
    for slider in SvoStep.filter_steps(export.steps):
        sections["Social value orientation"] |= slider.get_summary_columns()
    for step in export.steps:
        if step.grouping_title:
            section = sections.setdefault(step.grouping_title, {})
            section |= {_escape_column_name(k): v for k, v in step.get_summary_columns().items()}
    models = {g.name: get_design(export.db, g.design).model for g in export.games.values()}
    sections["Traits shown on the boards"] = {
        f"{name}_{trait}_mean": f"{format_trait_label(trait, model)}, among those who finished"
        for name, model in models.items()
        for trait in model.targets
    }
    return {heading: columns for heading, columns in sections.items() if columns}


def count_finished_negotiations(export: StudyExport) -> list[int]:
    """Return the number of finished negotiations of each participant of `export` who has any."""
    incomplete = _load_finished(export, participants.c.status != "completed")
    counts = [len(names) for _, names in incomplete]
    # Completing the study implies finishing all its negotiations, so no entries are loaded.
    for cohort in list_cohorts(export.db, export.study, export.kind):
        count = len(NegotiationStep.filter_steps(cohort.steps))
        if count and cohort.status == "completed":
            counts += [count] * cohort.participant_count
    return counts


def _load_finished(
    export: StudyExport, *filters: sa.ColumnElement[bool]
) -> list[tuple[ParticipantRecord, list[str]]]:
    """Return each participant with a finished negotiation, and the names of those steps."""
    finished = []
    records = iter_records(export.db, export.study, export.kind, with_moves=False, filters=filters)
    for record in records:
        steps = NegotiationStep.filter_steps(record.steps)
        names = [step.name for step in steps if step.get_state(record.entries[step.name]).outcome]
        if names and record.status not in EXCLUDED_STATUSES and not record.row.exclusion_reason:
            finished.append((record, names))
    return finished


def collect_offers(
    export: StudyExport,
    steps: Sequence[str],
    groups: Sequence[str],
    upload: bytes = b"",
    uploaded_columns: Sequence[str] = (),
) -> OfferData:
    """Build the input table of an analysis from the finished negotiations.

    Args:
        export: The study's data.
        steps: The names of the negotiation steps to include.
        groups: Column names from `get_groupings`.
        upload: An optional spreadsheet with one row per participant.
        uploaded_columns: The columns of `upload` to group by. Other columns are discarded.

    Returns:
        The offers, joined with the grouping columns.

    Raises:
        InputError: If a grouping or `upload` is invalid, or there are no offers.
    """
    valid_names = {name for columns in get_groupings(export).values() for name in columns}
    if unknown := set(groups) - valid_names:
        raise InputError(f"This study has nothing named {min(unknown)} to compare by.")
    finished = _load_finished(export)
    selected = {(record.id, name) for record, names in finished for name in names if name in steps}
    cells_by_id = {record.id: _get_participant_cells(record) for record, _ in finished}
    if upload or uploaded_columns:
        records = [record for record, _ in finished]
        uploaded = _read_uploaded_cells(upload, uploaded_columns, records)
        groups = [*groups, *(f"uploaded_{column}" for column in uploaded_columns)]
        cells_by_id = {key: cells | uploaded[key] for key, cells in cells_by_id.items()}

    offers = export.build_tables().get(NegotiationStep.table.name)
    all_rows = (
        (dict(zip(offers.columns, r, strict=True)) for r in offers.iter_rows()) if offers else ()
    )
    rows = [row for row in all_rows if (row["participant"], row["step"]) in selected]
    if len(groups) > MAX_GROUPINGS:
        raise InputError(f"Compare by at most {MAX_GROUPINGS} things at a time.")
    if not rows:
        raise InputError("Nobody has made an offer in a finished negotiation of these steps yet.")
    row_ids = [int(str(row["participant"])) for row in rows]
    columns = list(dict.fromkeys([*rows[0], *groups]))
    joined = (cells_by_id[key] | row for key, row in zip(row_ids, rows, strict=True))
    table = "".join(stream_csv(columns, ([*map(row.get, columns)] for row in joined))).encode()
    no_offer_count = len(selected - {(row["participant"], row["step"]) for row in rows})
    return OfferData(table, tuple(dict.fromkeys(groups)), set(row_ids), no_offer_count)


def start_offers_analysis(export: StudyExport, offers: OfferData, search: acba.Request) -> str:
    """Validate the table and enqueue an explanation job for the study's owner.

    Args:
        export: The study's data.
        offers: A result of `collect_offers`.
        search: The search options.

    Returns:
        The job id.
    """
    study, is_simulated = export.study, export.kind == "bot"
    overrides = {"groups": offers.groups, "person": "participant", "simulated": is_simulated}
    request = search.model_copy(update=overrides | {"no_offer_count": offers.no_offer_count})
    title = build_title(f"{study.name}{' (simulated)' * is_simulated}", request, offers.table)
    params: Json = {"request": request.model_dump(mode="json"), "table": INPUT_FILE_NAME}
    params |= {"kind": export.kind, "up_to": max(offers.participant_ids)}
    with export.db.write() as connection:
        check_none_withdrew(connection, study.id, export.kind, offers.participant_ids)
        inputs = {INPUT_FILE_NAME: offers.table}
        return start_analysis(
            connection, EXPLANATION, study.owner_id, title, params, inputs, study.id
        )


def _escape_column_name(name: str) -> str:
    """Prefix a column name that would collide with a column of the offers table."""
    return f"answer_{name}" if _RESERVED_COLUMN_PATTERN.fullmatch(name.replace("_", "")) else name


def _get_participant_cells(record: ParticipantRecord) -> Cells:
    cells = record.summary_cells
    cells = cells | {_escape_column_name(name): cell for name, cell in cells.items()}
    for name, game in record.games.items():
        if game.is_finished and game.summary:
            cells |= game.summary.to_numeric_columns(f"{name}_")
    return cells


def _read_uploaded_cells(
    upload: bytes, columns: Sequence[str], records: Sequence[ParticipantRecord]
) -> dict[int, Cells]:
    from playprint.acba.dataset import is_score_column  # slow to import, and seldom needed

    if not upload or not columns:
        message = "choose its file, and name the columns to compare by."
        raise InputError(message, ("file",), label=UPLOAD_LABEL)
    cells_by_id: dict[int, Cells] = {record.id: {} for record in records}
    try:
        table = read_table(upload, columns)
        matched = MatchedTable(table, _find_id_column(table), records)
        for column in columns:
            is_score = is_score_column(table.get_text(column))
            read = matched.read_numbers if is_score else matched.read_texts
            for participant_id, cell in read(column).items():
                cells_by_id[participant_id][f"uploaded_{column}"] = cell
    except InputError as error:
        raise InputError(str(error), ("file",), label=UPLOAD_LABEL) from None
    return cells_by_id


def _find_id_column(table: InputTable) -> str:
    """Prefer the recruiter id, because unrelated participant numbers can match by accident."""
    for name in reversed(ID_COLUMNS):
        if name in table and table.get_text(name).any():
            return name
    raise InputError(f"it needs a column named {' or '.join(reversed(ID_COLUMNS))}")
