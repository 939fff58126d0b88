"""Renames a condition in every version of a study and for everyone assigned to it.

It edits stored JSON and imports no step kind, so that a restore can repeat a rename.
"""

import json
from itertools import chain

import sqlalchemy as sa
from pydantic import Field

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint_app.db.database import Row, get_utc_now
from playprint_app.erasure.tables import ledger_entries
from playprint_app.studies.fields import Condition
from playprint_app.studies.queries import lock_study, select_latest_version
from playprint_app.studies.tables import participants, versions, withdrawals


class ConditionRename(FrozenModel):
    """The current and the new name of a condition."""

    old_name: str = Field(title="Condition")
    new_name: Condition


def rename_condition(
    connection: sa.Connection, study_id: str, rename: ConditionRename, ledger_key: str = ""
) -> None:
    """Applies a rename to a study's steps, participants and withdrawal counts.

    Versions are immutable, so participants move to a renamed copy with the same number and terms.

    Args:
        connection: A write transaction.
        study_id: The study's id.
        rename: The names.
        ledger_key: The key of the rename in `ledger_entries`, if a restore is repeating it.

    Raises:
        InputError: Before any write, if the old name is not a condition or the new one is in use.
    """
    lock_study(connection, study_id)
    in_study = participants.c.study_id == study_id
    is_used = versions.c.id.in_(sa.select(participants.c.version_id).where(in_study))
    is_latest = versions.c.id.in_(select_latest_version(study_id).correlate(None))
    # The latest version is copied last, because new participants get the highest id.
    query = sa.select(versions).where(is_used | is_latest).order_by(versions.c.id)
    rows = connection.execute(query).all()
    names = [json.loads(row.protocol)["conditions"] for row in rows]
    if rename.old_name not in names[-1]:
        raise InputError(f"The study has no condition named {rename.old_name}.")
    counted_names = connection.scalars(
        sa.select(withdrawals.c.condition).filter_by(study_id=study_id)
    )
    if rename.new_name in chain(counted_names.all(), *names):
        raise InputError(f"The study has, or has had, a condition named {rename.new_name}.")
    for row, version_names in zip(rows, names, strict=True):
        if rename.old_name in version_names:
            _replace_version(connection, row, rename)
    for table in (participants, withdrawals):
        update = table.update().filter_by(study_id=study_id, condition=rename.old_name)
        connection.execute(update.values(condition=rename.new_name))
    key = ledger_key or f"{study_id} {get_utc_now():%Y-%m-%dT%H:%M:%S.%f}"
    entry = {"kind": "rename", "key": key, "details": rename.model_dump()}
    connection.execute(ledger_entries.insert(), entry)


def _replace_version(connection: sa.Connection, row: Row, rename: ConditionRename) -> None:
    protocol = json.loads(row.protocol)
    for settings in (protocol, *protocol["steps"]):
        names = settings["conditions"]
        settings["conditions"] = [rename.new_name if n == rename.old_name else n for n in names]
    text = json.dumps(protocol, ensure_ascii=False, separators=(",", ":"))
    values = row._asdict() | {"protocol": text}
    del values["id"]
    copy_id = connection.scalar(versions.insert().returning(versions.c.id), values)
    update = participants.update().filter_by(version_id=row.id)
    connection.execute(update.values(version_id=copy_id))
