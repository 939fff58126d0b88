"""Describes every field that is stored about a participant, for the ethics pack."""

from typing import NamedTuple

import sqlalchemy as sa

from playprint_app.play.tables import moves, plays
from playprint_app.preregistration.screens import StepScreens
from playprint_app.studies.erasure import ERASED_COLUMNS, PAYEE_COLUMNS
from playprint_app.studies.tables import entries, participants, personal_links, step_plays

TABLES = {
    "For each participant": participants,
    "For each personal link, if the study uses them": personal_links,
    "For each submission to a step": entries,
    "For each game": plays,
    "To tie a game to its player": step_plays,
    "For each move in a game": moves,
}
COLUMN_DESCRIPTIONS = {
    "id": "A running number",
    "study_id": "The study",
    "version_id": "The version of the study that they got",
    "kind": "Whether this is a person, a preview or a simulated participant",
    "token": "The random part of the address of their pages",
    "identity": "A keyed hash of the link or id that they came with, so that nobody takes part "
    "twice. Purging the ids deletes it and its key",
    "status": "Under way, abandoned, completed, no consent, failed a check, or withdrawn",
    "is_test": "Whether the researcher marked this as a test",
    "exclusion_reason": "Why the researcher excluded them from analyses, if they did",
    "marked_at": "When either mark last changed",
    "recruiter_id": "The recruiter's id for them, or their personal link's label. It can identify "
    "them, and is exported only on request",
    "bonus_cents": "The bonus earned",
    "bonus_file_id": "The payment file that their bonus went into",
    "parameters": "The other ids in a recruiter's link",
    "ticket": "A random key, or a hash of the link, that lets a recruiter's link resume",
    "seed": "A random number that decides orders, coins and the bonus draw",
    "condition": "The condition that they were assigned to",
    "has_link_condition": "Whether their link set that condition, instead of chance",
    "step_order": "The order of their steps",
    "position": "The step that they have reached",
    "bonus_draw": "The move drawn for the bonus, and its points",
    "started_at": "When they started",
    "seen_at": "When they last answered",
    "ended_at": "When they finished or were sent away",
    "session": "The session's number. Each session that they start has these fields",
    "first_session_id": "In a later session, their participant number",
    "is_id_only": "In a later session, whether they were recognised by their recruiter id alone",
    "closes_at": "In a later session, the end of their window for it",
    "form_offset": "Which parallel form they got first, if the study has any",
    "shown_at": "When their current page was first shown, if it has a time limit",
    "label": "What the researcher called the link, which may be a name",
    "participant_id": "The participant's number",
    "step": "The step's name",
    "sequence": "Its place in the order",
    "data": "What they answered, as listed under each step",
    "response_ms": "How long they took, in milliseconds",
    "lost_focus": "Whether they left the window meanwhile",
    "created_at": "When it was stored",
    "design_id": "The design played",
    "owner_id": "The researcher whose data this is",
    "first_board": "The first board shown",
    "board_order": "The order of the boards, if they were shuffled",
    "play_id": "The game's number",
    "board": "The board",
    "move": "The move's number on its board",
    "row": "The row before the move",
    "col": "The column before the move; on a graph, the number of the state",
    "action": "The move chosen",
    "end_row": "The row after the move",
    "end_col": "The column after the move; on a graph, the number of the state",
    "payoff": "The points that it gave",
    "slipped": "Whether it slipped",
    "next_board": "The board of the next move",
    "summary": "Traits inferred from the moves so far, and flags for play that looks random",
    "estimates": "The same estimates, as they are exported",
}


class StoredField(NamedTuple):
    """A column, its description, and whether withdrawal keeps or erases it."""

    name: str
    description: str
    on_withdrawal: str


def describe_stored_fields() -> dict[str, list[StoredField]]:
    """Return the fields of each table by heading. They come from the schema, so none is missed."""
    return {
        heading: [_describe_column(table, column.name) for column in table.c]
        for heading, table in TABLES.items()
    }


def _describe_column(table: sa.Table, name: str) -> StoredField:
    is_kept = table is personal_links or (table is participants and name not in ERASED_COLUMNS)
    retention = "Kept" if is_kept else "Erased"
    if name in PAYEE_COLUMNS:
        retention = "Kept only for finishers, to pay them"
    return StoredField(name, COLUMN_DESCRIPTIONS.get(name, ""), retention)


def describe_step_fields(section: StepScreens) -> dict[str, str]:
    """Return a description of each field that the step of `section` stores or derives."""
    step = section.step
    rows = [cells for _, cells in step.get_export_rows(section.entries)]
    if rows and all("item" in row and "question" in row for row in rows):
        fields = {str(row["item"]): f"The answer to: {row['question']}" for row in rows}
    elif rows:
        fields = step.get_export_columns()
    else:
        fields = {key: "As submitted" for entry in section.entries for key in entry.data}
    derived = step.get_summary_columns() | step.get_paradata_columns()
    return fields | {name: text for name, text in derived.items() if name not in fields}
