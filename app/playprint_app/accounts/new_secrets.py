"""Shows a new API token or invitation after a redirect, although only its hash is stored.

The secret is an HMAC of a nonce in the redirect's URL, keyed by the sign-in cookie. So a reload
creates no second secret, and neither the URL nor the database reveals it.
"""

import hmac
from base64 import urlsafe_b64encode
from datetime import timedelta

import sqlalchemy as sa
from fastapi import Request

from playprint_app.accounts.access import SIGN_IN_COOKIE
from playprint_app.accounts.service import hash_token
from playprint_app.db.database import Database, get_utc_now

DISPLAY_PERIOD = timedelta(minutes=5)


def derive_secret(request: Request, nonce: str, prefix: str = "") -> str:
    """Return `prefix` followed by the secret that `nonce` has in the sign-in of `request`."""
    digest = hmac.digest(request.cookies[SIGN_IN_COOKIE].encode(), nonce.encode(), "sha256")
    return prefix + urlsafe_b64encode(digest[:18]).decode()


def is_new_secret(db: Database, table: sa.Table, secret: str) -> bool:
    """Return whether `table` has a row for `secret` that is younger than `DISPLAY_PERIOD`."""
    is_recent = table.c.created_at > get_utc_now() - DISPLAY_PERIOD
    query = sa.select(table).where(table.c.token_hash == hash_token(secret), is_recent)
    return db.fetch_row(query) is not None
