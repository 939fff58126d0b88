"""The exported tables of a study."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design, get_trained_posterior
from playprint_app.exports.export_table import ExportTable, Rows
from playprint_app.exports.moves import TIMING_COLUMNS, build_moves_table, get_estimate_columns
from playprint_app.exports.sessions import ID_COLUMNS, build_sessions_table, get_session_cells
from playprint_app.studies.fields import format_iso_time
from playprint_app.studies.monitoring.records import (
    RECORD_BATCH_SIZE,
    GameRecord,
    ParticipantRecord,
    iter_records,
)
from playprint_app.studies.protocol import GAME_COLUMNS, PARTICIPANT_COLUMNS, PRESENTATION_COLUMNS
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study, get_used_versions
from playprint_app.studies.steps.base import ANSWER_COLUMNS, Cell, EntryTable, GameSpec, get_games
from playprint_app.studies.steps.context import Entry

CONDITION_SOURCE_COLUMN = "condition_source"
EXCLUSION_COLUMN = "exclusion_reason"
FORM_COLUMN = "parallel_form"
_ENTRY_COLUMNS = {
    "participant": PARTICIPANT_COLUMNS["participant"],
    "condition": PARTICIPANT_COLUMNS["condition"],
    "step": "The step's name",
    "sequence": "The number of the move or submission within its step, from 1",
}


class StudyExport:
    """The tables of a study, whose columns cover every version that has participants.

    Args:
        db: The database.
        study: The study.
        kind: Which participants to include.
        with_ids: Whether to include the recruiter's ids and link parameters.
    """

    def __init__(
        self, db: Database, study: Study, kind: ParticipantKind, with_ids: bool = False
    ) -> None:
        self.db, self.study, self.kind, self.with_ids = db, study, kind, with_ids
        self.versions = get_used_versions(db, study, kind)
        self.steps = [step for version in self.versions for step in version.protocol.steps]
        self.has_sessions = any(version.protocol.session_count > 1 for version in self.versions)
        games = {(s.name, s.design): s for s in get_games(self.steps)}
        # Keyed by a unique label for file names, because versions of a step can differ in design.
        self.games: dict[str, GameSpec] = {}
        for (name, _), game in games.items():
            name_count = sum(other.name == name for other in self.games.values())
            self.games[f"{name}-{name_count + 1}" if name_count else name] = game

    def build_tables(self) -> dict[str, ExportTable]:
        """Return the participants table, the moves tables and the entry tables, by name."""
        tables = [self._build_participants_table()]
        if self.has_sessions:
            tables.append(build_sessions_table(self._iter_records, self.with_ids))
        for label, game in self.games.items():
            name = "moves" if len(self.games) == 1 else f"moves-{label}"
            tables.append(build_moves_table(self.db, self.study, self.kind, game, name))
        entry_tables = {EntryTable.name: EntryTable()} | {s.table.name: s.table for s in self.steps}
        tables += map(self._build_entry_table, entry_tables.values())
        return {table.name: table for table in tables}

    def build_seeds_table(self) -> ExportTable:
        """Return the table of the seeds of participants and their plays."""

        def iter_rows() -> Rows:
            for record in self._iter_records():
                if record.row.seed:
                    yield record.id, None, record.row.seed
                yield from ((record.id, name, game.seed) for name, game in record.games.items())

        columns = {name: _ENTRY_COLUMNS[name] for name in ("participant", "step")}
        text = "A game's seed gives its slips and coins; a person's, orders and the bonus draw"
        return ExportTable("seeds", text, columns | {"seed": text}, iter_rows)

    def _iter_records(self, with_moves: bool = False) -> Iterator[ParticipantRecord]:
        """Skip participants of versions that are newer than the columns of this export."""
        version_ids = {version.id for version in self.versions}
        records = iter_records(self.db, self.study, self.kind, with_moves)
        return (record for record in records if record.version.id in version_ids)

    def _add_prefix[Value](self, step_name: str, values: dict[str, Value]) -> dict[str, Value]:
        """Prefix the keys of `values` with `step_name` if the study has several game steps."""
        prefix = f"{step_name}_" if len({game.name for game in self.games.values()}) > 1 else ""
        return {prefix + column: value for column, value in values.items()}

    def _build_participants_table(self) -> ExportTable:
        columns = PARTICIPANT_COLUMNS | (ID_COLUMNS if self.with_ids else {})
        if any(any(version.protocol.presentation) for version in self.versions):
            columns |= PRESENTATION_COLUMNS
        for game in self.games.values():
            model = get_design(self.db, game.design).model
            game_columns = GAME_COLUMNS | get_estimate_columns(model)
            game_columns |= get_estimate_columns(model, trained=True)
            if get_design(self.db, game.design).forms > 1:
                game_columns[FORM_COLUMN] = "The parallel form that was played, from 1"
            columns |= self._add_prefix(game.name, game_columns)
        for step in self.steps:
            columns |= step.get_summary_columns() | step.get_paradata_columns()
            if step.is_conditional:
                columns[f"{step.name}_shown"] = (
                    f"1 if step {step.name} was reached, 0 if a display rule skipped it"
                )
        # A question may have these names, but no name may start with an underscore.
        source_column = "_" * (CONDITION_SOURCE_COLUMN in columns) + CONDITION_SOURCE_COLUMN
        if any(version.protocol.conditions for version in self.versions):
            columns[source_column] = "random, or link if the link set the condition: not randomised"
        reason_column = "_" * (EXCLUSION_COLUMN in columns) + EXCLUSION_COLUMN
        columns[reason_column] = "Why the researcher excluded the participant from analyses"

        def iter_rows() -> Rows:
            records = self._iter_records(with_moves=True)
            while batch := list(islice(records, RECORD_BATCH_SIZE)):
                trained = self._compute_trained_cells(batch)
                for record in batch:
                    cells = _get_participant_cells(record) | record.summary_cells
                    cells[reason_column] = record.row.exclusion_reason
                    if record.condition:
                        cells[source_column] = "link" if record.row.has_link_condition else "random"
                    for name, game in record.games.items():
                        game_cells = _get_game_cells(self.db, game) | trained[game.play_id]
                        cells |= self._add_prefix(name, game_cells)
                    yield [cells.get(column) for column in columns]

        description = "One row per person: status, condition, final estimates, flags and scores."
        description += " Status, times and bonus are the first session's." * self.has_sessions
        return ExportTable("participants", description, columns, iter_rows)

    def _compute_trained_cells(self, batch: list[ParticipantRecord]) -> dict[int, dict[str, float]]:
        """Return the trained estimates by play id. The network is much faster on a batch."""
        cells: dict[int, dict[str, float]] = defaultdict(dict)
        started_games = [game for record in batch for game in record.games.values() if game.moves]
        for design_id in {game.design_id for game in started_games}:
            if trained := get_trained_posterior(self.db, design_id):
                games = [game for game in started_games if game.design_id == design_id]
                summaries = trained.summarise_batch([game.moves for game in games])
                for game, summary in zip(games, summaries, strict=True):
                    cells[game.play_id] = summary.to_numeric_columns("trained_")
        return cells

    def _build_entry_table(self, table: EntryTable) -> ExportTable:
        columns = _ENTRY_COLUMNS | (ANSWER_COLUMNS if table.name == EntryTable.name else {})
        for step in (step for step in self.steps if step.table.name == table.name):
            columns |= step.get_export_columns()
        columns = table.extend_columns(columns | TIMING_COLUMNS, self.steps)

        def iter_rows() -> Rows:
            for record in self._iter_records():
                for step in (step for step in record.steps if step.table.name == table.name):
                    extra_cells = table.get_extra_cells(record, step)
                    for entry, cells in step.get_export_rows(record.entries[step.name]):
                        row = extra_cells | cells | _get_entry_cells(record, step.name, entry)
                        yield [row.get(column) for column in columns]

        return ExportTable(table.name, table.description, columns, iter_rows)


def _get_entry_cells(record: ParticipantRecord, step_name: str, entry: Entry) -> dict[str, Cell]:
    lost_focus = None if entry.lost_focus is None else int(entry.lost_focus)
    keys = record.id, record.condition, step_name, entry.sequence
    timing = entry.response_ms, lost_focus, format_iso_time(entry.created_at)
    return dict(zip(_ENTRY_COLUMNS | TIMING_COLUMNS, keys + timing, strict=True))


def _get_participant_cells(record: ParticipantRecord) -> dict[str, Cell]:
    return get_session_cells(record, record.row) | {
        **{f"{name}_shown": int(is_shown) for name, is_shown in record.step_visibility.items()},
        "participant": record.id,
        "condition": record.condition,
        "status": record.status,
        "version": record.version.number,
        **{name: int(getattr(record.version.protocol, name)) for name in PRESENTATION_COLUMNS},
    }


def _get_game_cells(db: Database, game: GameRecord) -> dict[str, Cell]:
    design = get_design(db, game.design_id)
    has_form = design.forms > 1 and game.moves
    return {
        **({FORM_COLUMN: design.get_form(game.moves[0].board)} if has_form else {}),
        **(game.summary.to_columns() if game.summary else {}),
        "design": game.design_id,
        "moves": game.move_count,
        "finished": int(game.is_finished),
        "board_order": " ".join(dict.fromkeys(str(move.board) for move in game.moves)),
        "flags": " ".join(game.flags),
    }
