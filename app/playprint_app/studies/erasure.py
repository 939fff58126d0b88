"""Erases participants' data and identifiers. It imports no step kind and no PyTorch."""

from collections.abc import Sequence, Set
from typing import Any

import sqlalchemy as sa

from playprint_app.db.database import Database, Row, insert_if_new
from playprint_app.erasure.transactions import begin_erasure
from playprint_app.runtime.wiring import WithdrawalHandler
from playprint_app.studies.queries import (
    LISTING_PARAMETER,
    PARTICIPANT_NUMBER,
    delete_plays,
    lock_study,
    match_sessions,
)
from playprint_app.studies.tables import (
    entries,
    identity_keys,
    participants,
    personal_links,
    withdrawals,
)

IS_PURGED = participants.c.identity == participants.c.token
# A finisher keeps these, to be paid and to get the completion code on returning.
PAYEE_COLUMNS = ("recruiter_id", "ticket")
ERASED_COLUMNS = (
    "exclusion_reason",
    "parameters",
    "seed",
    "condition",
    "has_link_condition",
    "step_order",
    "position",
    "bonus_draw",
    "started_at",
    "seen_at",
    "ended_at",
    "closes_at",
    "form_offset",
    "shown_at",
)
# All exist since revision 0006, unlike some of `ERASED_COLUMNS`.
_WITHDRAWAL_INPUTS = ("id", "study_id", "kind", "status", "condition", "parameters", "bonus_cents")


def erase_identifiers(
    connection: sa.Connection, study_id: str, retained_values: Set[str] = frozenset()
) -> None:
    """Erase a study's recruiter ids, link parameters, tickets, hashes, keys and personal links.

    Args:
        connection: A write transaction, on the live database or a copy at revision 0006 or later.
        study_id: The study's id.
        retained_values: Participant tokens, link tokens and keys that were created after the
            purge, whose rows are left unchanged.
    """

    def list_purged_values(column: sa.Column[str]) -> list[dict[str, str]]:
        values = connection.scalars(sa.select(column).filter_by(study_id=study_id))
        return [{"value": value} for value in values if value not in retained_values]

    if tokens := list_purged_values(participants.c.token):
        erased = dict.fromkeys(("recruiter_id", "parameters", "ticket"))
        update = participants.update().where(participants.c.token == sa.bindparam("value"))
        connection.execute(update.values(identity=participants.c.token, **erased), tokens)
    for column in (personal_links.c.token, identity_keys.c.key):
        has_table = sa.inspect(connection).has_table(column.table.name)
        if has_table and (values := list_purged_values(column)):
            connection.execute(column.table.delete().where(column == sa.bindparam("value")), values)


def withdraw_participant(
    db: Database, participant_id: int, handlers: Sequence[WithdrawalHandler]
) -> None:
    """Runs `erase_participant` in its own erasure transaction.

    Only the fact of participation remains, and what is required to pay a bonus.

    Args:
        db: The database.
        participant_id: As for `erase_participant`.
        handlers: Each erases what a feature has derived from the participant.
    """
    with begin_erasure(db) as connection:
        erase_participant(connection, participant_id, handlers)


def erase_participant(
    connection: sa.Connection, participant_id: int, handlers: Sequence[WithdrawalHandler]
) -> None:
    """Apply a withdrawal within the caller's transaction. Repeating it changes nothing.

    Args:
        connection: A write transaction, on the live database or a copy at revision 0006 or later.
        participant_id: A row id in that database. A first session's id erases all of the
            participant's sessions, and a later session's id only that session.
        handlers: Each erases what a feature has derived from the participant.
    """
    is_match = participants.c.id == participant_id
    query = sa.select(*participants.c[_WITHDRAWAL_INPUTS])
    lock_study(connection, connection.execute(query.where(is_match)).one().study_id)
    stored_names = {column["name"] for column in sa.inspect(connection).get_columns("participants")}
    number = participant_id
    if "first_session_id" in stored_names:
        number = connection.execute(sa.select(PARTICIPANT_NUMBER).where(is_match)).scalar_one()
        is_match = match_sessions([participant_id])
    erased = dict.fromkeys(stored_names.intersection(ERASED_COLUMNS)) | {"status": "withdrawn"}
    rows = connection.execute(query.where(is_match).with_for_update()).all()
    if any(row.status != "withdrawn" for row in rows):
        for erase in handlers:
            erase(connection, number)
    for row in rows:
        if row.id == number:
            _count_withdrawal(connection, row)
        update = participants.update().filter_by(id=row.id)
        connection.execute(update.values(erased | _get_payee_columns(row)))
        connection.execute(entries.delete().where(entries.c.participant_id == row.id))
    delete_plays(connection, is_match)


def _get_payee_columns(row: Row) -> dict[str, Any]:
    """Returns the values that differ for a finisher, who keeps `PAYEE_COLUMNS` and the listing."""
    if row.bonus_cents is None:
        return dict.fromkeys(PAYEE_COLUMNS)
    listing_id = (row.parameters or {}).get(LISTING_PARAMETER)
    return {"parameters": {LISTING_PARAMETER: listing_id} if listing_id else None}


def _count_withdrawal(connection: sa.Connection, row: Row) -> None:
    if row.kind == "participant" and row.status != "withdrawn":
        key = {"study_id": row.study_id, "condition": row.condition}
        connection.execute(insert_if_new(connection, withdrawals), key | {"people": 0})
        increment = withdrawals.update().filter_by(**key).values(people=withdrawals.c.people + 1)
        connection.execute(increment)
