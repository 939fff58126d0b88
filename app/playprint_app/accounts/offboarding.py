"""Disable and enable accounts, and hand a disabled account's work over to another."""

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.accounts.repository import User
from playprint_app.accounts.service import revoke_credentials
from playprint_app.accounts.tables import api_tokens, invitations, shares, users
from playprint_app.db.database import Database, get_utc_now, metadata


def disable_account(db: Database, admin: User, user: User) -> None:
    """Stop `user` from signing in, and revoke their sign-ins, API tokens and invitations.

    Raises:
        InputError: If `user` is `admin`, or `admin` has been disabled meanwhile. Either could leave
            the server without an admin.
    """
    if user.id == admin.id:
        raise InputError("You cannot disable your own account. Ask another admin.")
    with db.write() as connection:
        if admin.id not in _lock_enabled_accounts(connection, admin, user):
            raise InputError("Your own account has just been disabled.")
        update = users.update().filter_by(id=user.id, disabled_at=None)
        connection.execute(update.values(disabled_at=get_utc_now()))
        revoke_credentials(connection, user)
        connection.execute(invitations.delete().filter_by(created_by=user.id))


def enable_account(db: Database, user: User) -> None:
    """Let `user` sign in again with their password."""
    db.execute_write(users.update().filter_by(id=user.id).values(disabled_at=None))


def list_owner_ids(db: Database) -> set[int]:
    """Return the ids of the users who have work to hand over."""
    query = sa.union(*(sa.select(table.c.owner_id) for table in _get_owned_tables()))
    return {row.owner_id for row in db.fetch_rows(query)}


def _get_owned_tables() -> list[sa.Table]:
    """Return every feature's tables that have an `owner_id`, except that of API tokens."""
    return [t for t in metadata.sorted_tables if "owner_id" in t.c and t is not api_tokens]


def transfer_ownership(db: Database, user: User, successor: User) -> None:
    """Give `successor` everything that `user` owns. Colleagues keep their access.

    Raises:
        InputError: If `user` is enabled, or `successor` is disabled.
    """
    with db.write() as connection:
        enabled_ids = _lock_enabled_accounts(connection, user, successor)
        if user.id in enabled_ids:
            raise InputError(f"Disable the account {user.email} before handing its work over.")
        if successor.id not in enabled_ids:
            raise InputError(f"The account {successor.email} is disabled too.")
        connection.execute(shares.delete().filter_by(owner_id=user.id, user_id=successor.id))
        for table in _get_owned_tables():
            update = table.update().where(table.c.owner_id == user.id)
            if table.c.owner_id.primary_key:  # the successor's own row takes precedence
                other = table.alias()
                same_key = [other.c[c.name] == c for c in table.primary_key if c.name != "owner_id"]
                is_duplicate = sa.exists().where(other.c.owner_id == successor.id, *same_key)
                connection.execute(table.delete().where(table.c.owner_id == user.id, is_duplicate))
            connection.execute(update.values(owner_id=successor.id))


def _lock_enabled_accounts(connection: sa.Connection, *accounts: User) -> set[int]:
    """Lock the rows of `accounts` until the transaction ends, and return the enabled ids."""
    query = sa.select(users).where(users.c.id.in_([account.id for account in accounts]))
    rows = connection.execute(query.order_by(users.c.id).with_for_update(key_share=True))
    return {row.id for row in rows if row.disabled_at is None}
