"""Manage invitations, passwords, sign-ins, API tokens and shares."""

import re
from datetime import timedelta
from hashlib import sha256
from threading import Semaphore

import sqlalchemy as sa
from pwdlib import PasswordHash

from playprint.core.errors import InputError
from playprint_app.accounts.repository import (
    SELECT_ENABLED_USERS,
    SELECT_USERS,
    User,
    find_enabled_user,
)
from playprint_app.accounts.tables import api_tokens, invitations, shares, sign_ins, users
from playprint_app.db.database import Database, generate_token, get_utc_now, insert_if_new

SIGN_IN_LIFETIME = timedelta(days=30)
INVITATION_LIFETIME = timedelta(days=7)
MIN_PASSWORD_LENGTH = 10
API_TOKEN_PREFIX = "pp_"

password_hasher = PasswordHash.recommended()
# Each hash takes 64 MB, so concurrent hashing is limited.
_hashing_semaphore = Semaphore(2)


def hash_token(token: str) -> str:
    """Return the SHA-256 hex digest under which `token` is stored."""
    return sha256(token.encode()).hexdigest()


def normalize_email(email: str) -> str:
    """Return `email` stripped and in lower case, as it is stored."""
    return email.strip().lower()


def has_users(db: Database) -> bool:
    """Return whether any account exists."""
    return db.fetch_row(sa.select(users.c.id).limit(1)) is not None


def get_user_by_email(db: Database, email: str) -> User:
    """Return the user with the address `email`, raising `InputError` if there is none."""
    user = db.fetch_record(SELECT_USERS.filter_by(email=normalize_email(email)), User)
    if user is None:
        raise InputError(f"No researcher here has the address {email.strip()}.")
    return user


def invite_user(
    connection: sa.Connection,
    is_admin: bool = False,
    note: str = "",
    created_by: int | None = None,
    token: str | None = None,
) -> str:
    """Insert a single-use invitation, and return its `token`, which is random by default."""
    token, expires_at = token or generate_token(), get_utc_now() + INVITATION_LIFETIME
    insert = invitations.insert().values(is_admin=is_admin, note=note, created_by=created_by)
    connection.execute(insert.values(token_hash=hash_token(token), expires_at=expires_at))
    return token


def invite_first_user(db: Database) -> str | None:
    """Replace all invitations with one for an admin and return its token; None if a user exists."""
    if has_users(db):
        return None
    with db.write() as connection:
        connection.execute(invitations.delete())
        return invite_user(connection, is_admin=True)


def has_open_invitation(db: Database, token: str) -> bool:
    """Return whether `token` belongs to an unused and unexpired invitation."""
    return db.fetch_row(sa.select(invitations).where(_is_open_invitation(token))) is not None


def _is_open_invitation(token: str) -> sa.ColumnElement[bool]:
    is_unexpired = invitations.c.expires_at > get_utc_now()
    return is_unexpired & (invitations.c.token_hash == hash_token(token))


def accept_invitation(db: Database, token: str, email: str, password: str) -> User:
    """Consume the invitation `token` and return a new user with `email` and `password`.

    Raises:
        InputError: If the invitation is not open, or the email address or password is rejected.
    """
    email = normalize_email(email)
    if len(email) > 254 or not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        raise InputError("Email: give an address such as you@example.org.")
    password_hash = _hash_new_password(password)
    with db.write() as connection:
        is_admin = connection.scalar(
            invitations.delete().where(_is_open_invitation(token)).returning(invitations.c.is_admin)
        )
        if is_admin is None:
            raise InputError("This link has been used or has expired.")
        user_id = connection.scalar(
            insert_if_new(connection, users)
            .values(email=email, password_hash=password_hash, is_admin=is_admin)
            .returning(users.c.id)
        )
        if user_id is None:
            raise InputError("Email: this address already has an account.")
    return User(user_id, email, is_admin)


def _hash_new_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InputError(f"Password: use at least {MIN_PASSWORD_LENGTH} characters.")
    with _hashing_semaphore:
        return password_hasher.hash(password)


def authenticate_password(db: Database, email: str, password: str) -> User | None:
    """Return the user with this `email` and `password`, or None.

    Raises:
        InputError: If they are correct, but the account is disabled.
    """
    row = db.fetch_row(sa.select(users).where(users.c.email == normalize_email(email)))
    with _hashing_semaphore:
        if row is None:
            # As slow as a wrong password, so that timing does not reveal which accounts exist.
            password_hasher.hash(password)
            return None
        if not password_hasher.verify(password, row.password_hash):
            return None
    if row.disabled_at:
        raise InputError("This account is disabled. An admin can enable it again.")
    return User(row.id, row.email, row.is_admin)


def change_password(db: Database, user: User, password: str, current_token: str = "") -> None:
    """Set the `password` of `user`, and revoke their API tokens and all other sign-ins."""
    update = users.update().filter_by(id=user.id).values(password_hash=_hash_new_password(password))
    with db.write() as connection:
        connection.execute(update)
        revoke_credentials(connection, user, current_token)


def revoke_credentials(connection: sa.Connection, user: User, current_token: str = "") -> None:
    """Delete the API tokens of `user`, and all their sign-ins except `current_token`."""
    connection.execute(delete_other_sign_ins(user, current_token))
    connection.execute(api_tokens.delete().filter_by(owner_id=user.id))


def delete_other_sign_ins(user: User, current_token: str) -> sa.Delete:
    """Return a DELETE statement for all sign-ins of `user` except `current_token`."""
    return sign_ins.delete().where(
        sign_ins.c.user_id == user.id, sign_ins.c.token_hash != hash_token(current_token)
    )


def sign_in(db: Database, user: User, device: str | None = None) -> str:
    """Record a sign-in of `user` on `device`, and return the token for its cookie."""
    token, now = generate_token(), get_utc_now()
    insert = sign_ins.insert().values(token_hash=hash_token(token), user_id=user.id, device=device)
    with db.write() as connection:
        connection.execute(sign_ins.delete().where(sign_ins.c.expires_at < now))
        connection.execute(insert.values(expires_at=now + SIGN_IN_LIFETIME))
    return token


def sign_out(db: Database, token: str) -> None:
    """Delete the sign-in whose cookie holds `token`."""
    db.execute_write(sign_ins.delete().where(sign_ins.c.token_hash == hash_token(token)))


def authenticate_cookie(db: Database, token: str) -> User | None:
    """Return the user of the unexpired sign-in whose cookie holds `token`, or None."""
    query = SELECT_ENABLED_USERS.join(sign_ins).where(sign_ins.c.token_hash == hash_token(token))
    return db.fetch_record(query.where(sign_ins.c.expires_at > get_utc_now()), User)


def issue_token(db: Database, user: User, name: str, token: str | None = None) -> str:
    """Store the hash of an API `token` called `name`, random by default, and return the token."""
    token = token or f"{API_TOKEN_PREFIX}{generate_token()}"
    insert = api_tokens.insert().values(owner_id=user.id, name=name, token_hash=hash_token(token))
    db.execute_write(insert)
    return token


def authenticate_token(db: Database, token: str) -> User | None:
    """Return the owner of the API token `token`, or None."""
    query = SELECT_ENABLED_USERS.join(api_tokens).where(
        api_tokens.c.token_hash == hash_token(token)
    )
    return db.fetch_record(query, User)


def share_item(db: Database, owner: User, item_id: str, email: str) -> None:
    """Grant the user with the address `email` access to the item `item_id` of `owner`.

    Raises:
        InputError: If `email` is unknown, is the owner's address or has a disabled account.
    """
    colleague = get_user_by_email(db, email)
    if colleague.id == owner.id:
        raise InputError("That is your own address.")
    if find_enabled_user(db, colleague.id) is None:
        raise InputError(f"The account {colleague.email} is disabled.")
    with db.write() as connection:
        values = {"user_id": colleague.id, "item_id": item_id, "owner_id": owner.id}
        connection.execute(insert_if_new(connection, shares), values)


def unshare_item(db: Database, item_id: str, user_id: int) -> None:
    """Revoke the access of the user `user_id` to the item `item_id`."""
    db.execute_write(shares.delete().filter_by(item_id=item_id, user_id=user_id))
