"""Typed records and read queries for users, invitations, sign-ins, API tokens and shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from playprint_app.accounts.tables import api_tokens, invitations, shares, sign_ins, users
from playprint_app.db.database import Database, get_utc_now
from playprint_app.runtime.wiring import Shareable, ShareRule

SELECT_USERS = sa.select(*users.c["id", "email", "is_admin"])
SELECT_ENABLED_USERS = SELECT_USERS.where(users.c.disabled_at.is_(None))


@dataclass(frozen=True)
class User:
    """An authenticated researcher."""

    id: int
    email: str
    is_admin: bool
    # Attached when a request is authenticated. Without them, shares grant this user nothing.
    share_rules: tuple[ShareRule, ...] = field(default=(), compare=False, repr=False)


class Account(NamedTuple):
    """A user as the admin page lists them."""

    id: int
    email: str
    is_admin: bool
    created_at: datetime
    disabled_at: datetime | None


class Invitation(NamedTuple):
    """An unused invitation link. `note` is the admins' reminder of its recipient."""

    token_hash: str
    is_admin: bool
    expires_at: datetime
    note: str | None


class SignIn(NamedTuple):
    """One browser's session."""

    token_hash: str
    created_at: datetime
    device: str | None


class ApiToken(NamedTuple):
    """An API token without its secret."""

    id: int
    name: str
    created_at: datetime


class SharedItem(NamedTuple):
    """A design, study or analysis that another user has shared."""

    url: str
    noun: str
    name: str
    owner_email: str


def list_accounts(db: Database) -> list[Account]:
    """Return all accounts, ordered by email address."""
    return db.fetch_records(sa.select(*users.c[Account._fields]).order_by(users.c.email), Account)


def find_enabled_user(db: Database, user_id: int) -> User | None:
    """Return the user `user_id`, or None if the account is missing or disabled."""
    return db.fetch_record(SELECT_ENABLED_USERS.where(users.c.id == user_id), User)


def list_invitations(db: Database) -> list[Invitation]:
    """Return the unexpired invitations, newest first."""
    query = sa.select(*invitations.c[Invitation._fields]).order_by(invitations.c.created_at.desc())
    return db.fetch_records(query.where(invitations.c.expires_at > get_utc_now()), Invitation)


def list_sign_ins(db: Database, user: User) -> list[SignIn]:
    """Return the unexpired sign-ins of `user`, newest first."""
    query = sa.select(*sign_ins.c[SignIn._fields]).order_by(sign_ins.c.created_at.desc())
    is_open = sign_ins.c.expires_at > get_utc_now()
    return db.fetch_records(query.where(sign_ins.c.user_id == user.id, is_open), SignIn)


def list_api_tokens(db: Database, user: User) -> list[ApiToken]:
    """Return the API tokens of `user`, oldest first."""
    query = sa.select(*api_tokens.c[ApiToken._fields]).filter_by(owner_id=user.id)
    return db.fetch_records(query.order_by(api_tokens.c.id), ApiToken)


def list_colleagues(db: Database, item_id: str) -> list[User]:
    """Return the users with whom the item `item_id` is shared, ordered by email address."""
    query = SELECT_USERS.join(shares, shares.c.user_id == users.c.id)
    return db.fetch_records(query.where(shares.c.item_id == item_id).order_by(users.c.email), User)


def list_shared_items(db: Database, user: User, kinds: Iterable[Shareable]) -> list[SharedItem]:
    """Return the items shared with `user`, in the order of `kinds` and then newest first."""
    return [
        SharedItem(f"/{kind.section}/{item_id}", kind.noun, name, owner_email)
        for kind in kinds
        for item_id, name, owner_email in db.fetch_rows(
            sa.select(*kind.table.c["id", kind.name_column], users.c.email)
            .join_from(shares, kind.table, kind.table.c.id == shares.c.item_id)
            .join(users, users.c.id == shares.c.owner_id)
            .where(shares.c.user_id == user.id)
            .order_by(shares.c.created_at.desc())
        )
    ]
