"""Repeat in a backup the renames and marks that decide how a study's participants are counted."""

from contextlib import suppress

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.db.database import Row
from playprint_app.erasure.tables import ledger_entries
from playprint_app.studies.conditions import ConditionRename, rename_condition
from playprint_app.studies.tables import participants, withdrawals


def repeat_renames(live: sa.Connection, backup: sa.Connection, study_ids: set[str]) -> None:
    """Rename conditions in `backup` as in `live`, so that carried-over participants match them.

    Args:
        live: A transaction on the live database.
        backup: A write transaction on a scratch copy of the backup.
        study_ids: The studies of `backup`.
    """
    query = sa.select(ledger_entries).filter_by(kind="rename").order_by(ledger_entries.c.key)
    applied_keys = {entry.key for entry in backup.execute(query)}
    for _, key, details in live.execute(query).all():
        study_id = key.partition(" ")[0]
        if study_id in study_ids and key not in applied_keys:
            with suppress(InputError):  # the condition was added after the backup
                rename_condition(backup, study_id, ConditionRename(**details), key)


def merge_marks(backup: sa.Connection, stored: Row, participant: Row) -> None:
    """Give the row `stored` in `backup` the marks of the live `participant`, if they are later."""
    if participant.marked_at and not (
        stored.marked_at and stored.marked_at > participant.marked_at
    ):
        names = ("is_test", "exclusion_reason", "marked_at")
        marks = {name: getattr(participant, name) for name in names}
        backup.execute(participants.update().filter_by(id=stored.id).values(marks))


def merge_withdrawal_counts(live: sa.Connection, backup: sa.Connection, study_id: str) -> None:
    """Use the live counts of `study_id` if they are more complete than those in `backup`.

    A participant who was carried over as withdrawn has no condition for `backup` to count.
    """
    query = sa.select(withdrawals).filter_by(study_id=study_id)
    rows = live.execute(query).all()
    if sum(row.people for row in rows) > sum(row.people for row in backup.execute(query)):
        backup.execute(withdrawals.delete().filter_by(study_id=study_id))
        backup.execute(withdrawals.insert(), [row._asdict() for row in rows])
