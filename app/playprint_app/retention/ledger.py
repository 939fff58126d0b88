"""Read a database's withdrawals, purges and payments, and apply them to another database.

Participants are matched by token and bonus files by creation time, never by row id: two databases
with a common history can assign one id to different rows.
"""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from playprint_app.erasure.tables import ledger_entries
from playprint_app.runtime.wiring import WithdrawalHandlers
from playprint_app.studies.erasure import IS_PURGED, erase_identifiers, erase_participant
from playprint_app.studies.queries import expire_participants
from playprint_app.studies.tables import (
    bonus_files,
    identity_keys,
    participants,
    personal_links,
    studies,
)


class LedgerPayment(BaseModel):
    """A bonus that is in a bonus file. `created_at` and `paid_at` are the file's."""

    bonus_cents: int
    created_at: datetime
    paid_at: datetime | None


@dataclass(frozen=True)
class Ledger:
    """What a restore must preserve.

    Attributes:
        withdrawals: The tokens of withdrawn participants.
        purges: By study id, the tokens and keys created since the purge, which it does not cover.
        payments: By participant token, the bonus and its file.
    """

    withdrawals: set[str]
    purges: dict[str, set[str]]
    payments: dict[str, LedgerPayment]


def read_ledger(connection: sa.Connection) -> Ledger:
    """Combine `ledger_entries` with what the participants' rows show.

    Args:
        connection: A connection to a database at the latest revision.

    Returns:
        The database's ledger.
    """
    ledger = Ledger(set(), {}, {})
    for kind, key, details in connection.execute(sa.select(ledger_entries)).all():
        if kind == "withdrawal":
            ledger.withdrawals.add(key)
        elif kind == "payment":
            ledger.payments[key] = LedgerPayment.model_validate(details)
        elif kind == "purge":
            ledger.purges[key] = _list_values_since_purge(connection, key)
    withdrawn_tokens = sa.select(participants.c.token).filter_by(status="withdrawn")
    ledger.withdrawals.update(connection.scalars(withdrawn_tokens))
    columns = (*participants.c["token", "bonus_cents"], *bonus_files.c["created_at", "paid_at"])
    for row in connection.execute(sa.select(*columns).outerjoin_from(participants, bonus_files)):
        ledger.payments.pop(row.token, None)  # a row supersedes an entry: a test leaves its file
        if row.created_at:
            ledger.payments[row.token] = LedgerPayment.model_validate(row, from_attributes=True)
    return ledger


def _list_values_since_purge(connection: sa.Connection, study_id: str) -> set[str]:
    query = sa.union(
        sa.select(participants.c.token).filter_by(study_id=study_id).where(~IS_PURGED),
        sa.select(personal_links.c.token).filter_by(study_id=study_id),
        sa.select(identity_keys.c.key).filter_by(study_id=study_id),
    )
    return set(connection.scalars(query))


def apply_erasures(connection: sa.Connection, ledger: Ledger, handlers: WithdrawalHandlers) -> None:
    """Repeat a ledger's withdrawals and purges.

    Args:
        connection: A write transaction on a database at revision 0006 or later.
        ledger: The ledger of the live database.
        handlers: The features' withdrawal handlers.
    """
    for row in connection.execute(sa.select(*participants.c["id", "token"])).all():
        if row.token in ledger.withdrawals:
            erase_participant(connection, row.id, handlers)
    for study_id, retained_values in ledger.purges.items():
        erase_identifiers(connection, study_id, retained_values)
        # Without the hashes, participants could enrol twice.
        connection.execute(studies.update().filter_by(id=study_id).values(state="closed"))
        expire_participants(connection, study_id)


def apply_payments(connection: sa.Connection, ledger: Ledger) -> None:
    """Put each bonus into its bonus file. A bonus that either database marks as paid stays paid.

    Args:
        connection: A write transaction on a database at the latest revision.
        ledger: The ledger of the live database.
    """
    file_times = {payment.created_at for payment in ledger.payments.values()}
    columns = *participants.c["id", "token", "study_id"], *bonus_files.c["created_at", "paid_at"]
    query = sa.select(*columns).outerjoin_from(participants, bonus_files)
    for row in connection.execute(query.where(bonus_files.c.paid_at.is_(None))).all():
        update = participants.update().filter_by(id=row.id)
        if payment := ledger.payments.get(row.token):
            file_id = ensure_bonus_file(connection, row.study_id, payment.created_at)
            connection.execute(
                update.values(bonus_file_id=file_id, bonus_cents=payment.bonus_cents)
            )
            if payment.paid_at:
                file_update = bonus_files.update().filter_by(id=file_id)
                connection.execute(file_update.values(paid_at=payment.paid_at))
            else:  # an unpaid file holds no test, so any mark has been removed since
                connection.execute(update.values(is_test=False))
        elif row.created_at in file_times:  # they left the file as a test, so it does not pay them
            connection.execute(update.values(bonus_file_id=None))


def ensure_bonus_file(connection: sa.Connection, study_id: str, created_at: datetime) -> int:
    """Return the id of the file with this `study_id` and `created_at`, inserting it if new."""
    key = {"study_id": study_id, "created_at": created_at}
    file_id = connection.scalar(sa.select(bonus_files.c.id).filter_by(**key))
    insert = bonus_files.insert().returning(bonus_files.c.id)
    return int(file_id or connection.execute(insert, key).scalar_one())


def store_ledger(connection: sa.Connection, ledger: Ledger) -> None:
    """Store the entries that the participants' rows do not show, for a later restore to apply.

    Args:
        connection: A write transaction on a database to which `ledger` has been applied.
        ledger: The ledger of the live database.
    """
    stored = read_ledger(connection)
    entries: list[tuple[str, str, object]] = [
        *(("purge", study_id, None) for study_id in ledger.purges.keys() - stored.purges.keys()),
        *(("withdrawal", token, None) for token in ledger.withdrawals - stored.withdrawals),
        *(
            ("payment", token, payment.model_dump(mode="json"))
            for token, payment in ledger.payments.items()
            if token not in stored.payments
            or (payment.paid_at and not stored.payments[token].paid_at)
        ),
    ]
    for kind, key, details in entries:
        connection.execute(ledger_entries.delete().filter_by(kind=kind, key=key))
        connection.execute(ledger_entries.insert().values(kind=kind, key=key, details=details))
