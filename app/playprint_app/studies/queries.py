"""SQL that several features share. It imports no step kind and no PyTorch."""

from collections.abc import Collection
from typing import Literal

import sqlalchemy as sa

from playprint_app.erasure.tables import ledger_entries
from playprint_app.play.tables import plays
from playprint_app.studies.tables import bonus_files, participants, step_plays, studies, versions

StudyState = Literal["draft", "open", "paused", "closed"]
ParticipantKind = Literal["participant", "preview", "bot"]

# The link parameter that identifies a listing at Prolific, whose bonuses are paid separately.
LISTING_PARAMETER = "STUDY_ID"
IS_EXCLUDED = participants.c.exclusion_reason.is_not(None)
# The participant's number, which is the same in the rows of all their sessions.
PARTICIPANT_NUMBER = sa.func.coalesce(participants.c.first_session_id, participants.c.id)


def select_latest_version(study_id: str) -> sa.Select[int]:
    """Builds a query for the id of the latest version of the study `study_id`."""
    return sa.select(sa.func.max(versions.c.id)).where(versions.c.study_id == study_id)


def match_participants(
    study_id: str | sa.ColumnElement[str],
    kind: ParticipantKind = "participant",
    *,
    with_tests: bool = False,
    with_later_sessions: bool = False,
) -> sa.ColumnElement[bool]:
    """Builds the condition that a row of `participants` has this `study_id` and `kind`.

    Rows that are marked as tests match only `with_tests`. Excluded participants match, because
    they occupy a slot and are exported and paid; an analysis omits those with `IS_EXCLUDED`.
    One row matches per participant, unless `with_later_sessions` is set.
    """
    is_match = (participants.c.study_id == study_id) & (participants.c.kind == kind)
    if not with_later_sessions:
        is_match &= participants.c.session == 1
    return is_match if with_tests else is_match & ~participants.c.is_test


def match_sessions(numbers: Collection[int]) -> sa.ColumnElement[bool]:
    """Builds the condition that a row is any session of the participants with these `numbers`."""
    return participants.c.id.in_(numbers) | participants.c.first_session_id.in_(numbers)


def lock_study(connection: sa.Connection, study_id: str) -> StudyState:
    """Blocks other enrolments in a study, and changes to it, until the transaction ends.

    Args:
        connection: A write transaction.
        study_id: The study's id.

    Returns:
        The study's current state.
    """
    query = sa.select(studies.c.state).where(studies.c.id == study_id)
    state: StudyState = connection.execute(query.with_for_update(key_share=True)).scalar_one()
    return state


def select_is_purged(study_id: str) -> sa.Select[bool]:
    """Builds a query for whether the recruiter ids of the study `study_id` have been purged."""
    is_purge = (ledger_entries.c.kind == "purge") & (ledger_entries.c.key == study_id)
    return sa.select(sa.exists().where(is_purge))


def release_test_bonuses(connection: sa.Connection, study_id: str) -> None:
    """Removes the tests of `study_id` from its unpaid bonus files. A paid file never changes.

    Later sessions first take the test mark of their participant's first session.
    """
    first = participants.alias()
    is_test = sa.select(first.c.is_test).where(first.c.id == participants.c.first_session_id)
    later = participants.update().filter_by(study_id=study_id).where(participants.c.session > 1)
    connection.execute(later.values(is_test=is_test.scalar_subquery()))
    unpaid_ids = sa.select(bonus_files.c.id).filter_by(study_id=study_id, paid_at=None)
    update = participants.update().filter_by(study_id=study_id, is_test=True)
    update = update.where(participants.c.bonus_file_id.in_(unpaid_ids))
    connection.execute(update.values(bonus_file_id=None))


def expire_participants(
    connection: sa.Connection, study_id: str, *filters: sa.ColumnElement[bool]
) -> None:
    """Stops the active real participants of `study_id` that match `filters`, tests included."""
    update = participants.update().filter_by(study_id=study_id, kind="participant", status="active")
    connection.execute(update.where(*filters).values(status="expired"))


def delete_plays(connection: sa.Connection, where: sa.ColumnElement[bool]) -> None:
    """Deletes the plays, with their moves, of the participants that match `where`."""
    play_ids = sa.select(step_plays.c.play_id).join(participants).where(where)
    connection.execute(plays.delete().where(plays.c.id.in_(play_ids)))
