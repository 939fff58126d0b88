"""Keeps a restore from undoing a password change or the disabling of an account."""

import sqlalchemy as sa

from playprint_app.accounts.tables import api_tokens, invitations, sign_ins, users


def merge_revocations(live: sa.Connection, backup: sa.Connection) -> None:
    """Give each account in `backup` its live password and state, and revoke what those revoked.

    Args:
        live: A transaction on the live database.
        backup: A write transaction on a scratch copy of the backup, at the latest revision.
    """
    changed_ids = []
    for user in live.execute(sa.select(users)).all():
        is_changed = (users.c.password_hash != user.password_hash) | (
            users.c.disabled_at.is_distinct_from(user.disabled_at)
        )
        update = users.update().filter_by(id=user.id, email=user.email, created_at=user.created_at)
        update = update.values(password_hash=user.password_hash, disabled_at=user.disabled_at)
        if backup.execute(update.where(is_changed)).rowcount:
            changed_ids.append(user.id)
    for user_column in (sign_ins.c.user_id, api_tokens.c.owner_id, invitations.c.created_by):
        table, is_affected = user_column.table, user_column.in_(changed_ids)
        live_hashes = live.scalars(sa.select(table.c.token_hash).where(is_affected)).all()
        backup.execute(sa.delete(table).where(is_affected, table.c.token_hash.not_in(live_hashes)))
