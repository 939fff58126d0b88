"""Request dependencies and response builders that all routes use."""

from collections.abc import Iterator, MutableMapping
from functools import cache
from hashlib import sha256
from typing import Annotated, Any
from urllib.parse import quote

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.datastructures import FormData

from playprint_app.db.database import Database
from playprint_app.runtime.resources import STATIC_DIRECTORY
from playprint_app.web.submissions import add_submission_keys


async def _get_database(request: Request) -> Database:
    db: Database = request.app.state.db
    return db


async def _read_form(request: Request) -> FormData:
    return await request.form()


Db = Annotated[Database, Depends(_get_database)]
PostedForm = Annotated[FormData, Depends(_read_form)]


def _open_snapshot(db: Db) -> Iterator[Database]:
    with db.open_snapshot() as snapshot:
        yield snapshot


# Stays open until the response has been streamed, or the client has disconnected.
DbSnapshot = Annotated[Database, Depends(_open_snapshot)]


class TemplateEnvironment(jinja2.Environment):
    """Copies `globals` when it loads a template, so they must be complete by then."""

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Return a `dict`, since flattening Jinja's `ChainMap` takes a tenth of a move's time."""
        return {**self.globals, **(d or {})}


def get_templates(request: Request) -> jinja2.Environment:
    """Return the template environment of the application that serves `request`."""
    templates: jinja2.Environment = request.app.state.templates
    return templates


def render(request: Request, template: str, /, status: int = 200, **values: Any) -> HTMLResponse:
    """Return `template` rendered with `request`, `user` and `values`, under the HTTP `status`."""
    user = getattr(request.state, "user", None)
    page = (
        get_templates(request).get_template(template).render(request=request, user=user, **values)
    )
    return HTMLResponse(add_submission_keys(page) if user else page, status)


def redirect(url: str) -> RedirectResponse:
    """Return a 303 redirect to `url`."""
    return RedirectResponse(url, 303)


def build_download_headers(name: str) -> dict[str, str]:
    """Return the headers that download a response as the file `name`, which may be any text."""
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def stream_csv(name: str, lines: Iterator[str]) -> Response:
    """Return a response that streams `lines` as a CSV download called `name`."""
    return StreamingResponse(lines, headers=build_download_headers(name), media_type="text/csv")


@cache
def get_static_url(name: str) -> str:
    """Return the URL of the static file `name`, with a content hash for cache invalidation."""
    return f"/static/{name}?v={sha256((STATIC_DIRECTORY / name).read_bytes()).hexdigest()[:8]}"
