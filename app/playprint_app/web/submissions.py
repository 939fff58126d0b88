"""Makes every form on a researcher's page idempotent.

`add_submission_keys` gives each rendered page a random key. The first request with a key and a
set of fields claims them in the database. If it ends in a redirect, as every completed action
does, a repetition gets the same redirect and its route does not run. Any other outcome releases
the claim. A request without a key, such as a script's, is never deduplicated.
"""

import asyncio
import re
from datetime import timedelta
from hashlib import file_digest, sha256

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, Headers
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playprint.core.errors import InputError
from playprint_app.db.database import (
    OUTAGE_ERRORS,
    Database,
    generate_token,
    get_utc_now,
    insert_if_new,
    log_outage,
)
from playprint_app.web.tables import form_submissions

KEY_FIELD = "submission_key"
CLAIM_LIFETIME = timedelta(days=7)
PENDING_TIMEOUT = timedelta(minutes=2)
POLL_SECONDS = 0.1

# Users' text is escaped, so only a template can produce this tag.
_POST_FORM_TAG = re.compile(r'<form\s[^>]*\bmethod="post"[^>]*>')


class _RepeatedSubmissionError(Exception):
    """An identical submission has already redirected to the URL in `args[0]`."""


def add_submission_keys(html: str) -> str:
    """Return `html` with one new random key in a hidden field of each POST form."""
    field = f'<input type="hidden" name="{KEY_FIELD}" value="{generate_token()}">'
    return _POST_FORM_TAG.sub(lambda tag: tag[0] + field, html)


async def claim_submission(request: Request, db: Database, user_id: int) -> None:
    """Return only if the route should run, after waiting for any identical request to end.

    Args:
        request: A request inside `SubmissionMiddleware`, which answers a repetition.
        db: The database.
        user_id: The authenticated researcher.

    Raises:
        InputError: If an identical request has no outcome after `PENDING_TIMEOUT`.
    """
    if request.method != "POST" or KEY_FIELD not in (form := await request.form()):
        return
    target = f"{user_id} {request.url.path}?{request.url.query}"
    digest = await run_in_threadpool(_compute_digest, target, form)
    while not await run_in_threadpool(_try_claim, db, digest):
        await asyncio.sleep(POLL_SECONDS)
    request.state.submission_digest = digest


def _compute_digest(target: str, form: FormData) -> str:
    fields = []
    for name, value in form.multi_items():
        if isinstance(value, str):
            fields.append((name, value))
        else:
            content_digest = file_digest(value.file, "sha256")  # type: ignore[call-overload]
            value.file.seek(0)
            fields.append((name, f"{value.filename} {content_digest.hexdigest()}"))
    return sha256(ascii((target, fields)).encode()).hexdigest()


def _try_claim(db: Database, digest: str) -> bool:
    """Return whether this request claimed `digest`, or False while another one holds it."""
    now, claims = get_utc_now(), form_submissions.c
    if claim := db.fetch_row(sa.select(form_submissions).filter_by(digest=digest)):
        if claim.location is not None:
            raise _RepeatedSubmissionError(claim.location)
        if now - claim.created_at > PENDING_TIMEOUT:
            raise InputError(
                "This form was sent before, and that request never finished. Go back and check "
                "whether it took effect."
            )
        return False
    with db.write() as connection:
        connection.execute(
            form_submissions.delete().where(claims.created_at < now - CLAIM_LIFETIME)
        )
        insert = insert_if_new(connection, form_submissions).values(digest=digest)
        return connection.scalar(insert.returning(claims.digest)) is not None


class SubmissionMiddleware:
    """Records the outcome of a claimed submission in `db`, and replays it for a repetition."""

    def __init__(self, app: ASGIApp, db: Database) -> None:
        self.app, self.db = app, db

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        state = scope.setdefault("state", {})

        async def resolve_claim(location: str | None) -> None:
            if digest := state.pop("submission_digest", None):
                await run_in_threadpool(self._store_outcome, digest, location)

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start" and "submission_digest" in state:
                await resolve_claim(Headers(raw=message["headers"]).get("location"))
            await send(message)

        try:
            await self.app(scope, receive, record_and_send)
        except _RepeatedSubmissionError as repetition:
            await RedirectResponse(repetition.args[0], 303)(scope, receive, send)
        finally:
            await resolve_claim(None)
        return None

    def _store_outcome(self, digest: str, location: str | None) -> None:
        update, delete = form_submissions.update(), form_submissions.delete()
        statement = delete if location is None else update.values(location=location)
        try:
            self.db.execute_write(statement.filter_by(digest=digest))
        except OUTAGE_ERRORS as error:  # the response must still report the route's outcome
            log_outage(error, "The outcome of a form submission could not be stored")
