"""Request dependencies that authenticate a researcher, and row-level authorization."""

from dataclasses import replace
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, Form, HTTPException, Request

from playprint_app.accounts.repository import User, find_enabled_user
from playprint_app.accounts.service import authenticate_cookie
from playprint_app.accounts.tables import shares
from playprint_app.db.database import Database, Row
from playprint_app.web.error_pages import SignInRequiredError
from playprint_app.web.pages import Db
from playprint_app.web.submissions import claim_submission
from playprint_app.web.unsent_forms import store_unsent_form

SIGN_IN_COOKIE = "playprint_sign_in"

FormText = Annotated[str, Form(max_length=1000)]


def attach_share_rules(request: Request, user: User) -> User:
    """Return `user` with the share rules of the application that serves `request`."""
    return replace(user, share_rules=request.app.state.share_rules)


def _authenticate(request: Request, db: Db, _: Annotated[None, Depends(store_unsent_form)]) -> User:
    user = authenticate_cookie(db, request.cookies.get(SIGN_IN_COOKIE, ""))
    if user is None:
        raise SignInRequiredError
    request.state.user = user
    return attach_share_rules(request, user)


async def _require_researcher(
    request: Request, db: Db, user: Annotated[User, Depends(_authenticate)]
) -> User:
    await claim_submission(request, db, user.id)
    return user


Researcher = Annotated[User, Depends(_require_researcher)]


def _require_admin(user: Researcher) -> User:
    if not user.is_admin:
        raise HTTPException(403, "Only an admin can do this.")
    return user


Admin = Annotated[User, Depends(_require_admin)]


def is_visible_to(user: User, table: sa.Table) -> sa.ColumnElement[bool]:
    """Return the SQL condition that `user` may read a row of `table`.

    It holds for rows that `user` owns, rows shared with them, and ownerless library rows.
    """
    conditions = [rule.condition for rule in user.share_rules if rule.table is table]
    is_shared = sa.exists().where(
        shares.c.user_id == user.id,
        shares.c.owner_id == table.c.owner_id,
        sa.or_(sa.false(), *conditions),
    )
    return (table.c.owner_id == user.id) | table.c.owner_id.is_(None) | is_shared.correlate(table)


def has_access(request: Request, db: Database, user_id: int, table: sa.Table, row_id: str) -> bool:
    """Return whether the account `user_id` is enabled and may read the row `row_id` of `table`."""
    if (user := find_enabled_user(db, user_id)) is None:
        return False
    is_visible = is_visible_to(attach_share_rules(request, user), table)
    return db.fetch_row(sa.select(table.c.id).where(table.c.id == row_id, is_visible)) is not None


def get_light_columns(table: sa.Table) -> list[sa.ColumnElement[object]]:
    """Return the columns of `table` except those marked `info={"heavy": True}`, such as blobs."""
    return [column for column in table.c if not column.info.get("heavy")]


def load_row(
    db: Database, user: User, table: sa.Table, row_id: object, owner_only: bool = False
) -> Row:
    """Load one row and check that `user` may access it.

    Args:
        db: The database.
        user: The authenticated researcher.
        table: A table with `id` and `owner_id` columns.
        row_id: The row's `id`.
        owner_only: Whether to exclude shared rows and library rows.

    Returns:
        The row, without its heavy columns.

    Raises:
        HTTPException: 404, identically for a missing row and a forbidden one.
    """
    is_allowed = table.c.owner_id == user.id if owner_only else is_visible_to(user, table)
    row = db.fetch_row(sa.select(*get_light_columns(table)).where(table.c.id == row_id, is_allowed))
    if row is None:
        raise HTTPException(404, "It does not exist, or it belongs to someone else.")
    return row
