"""Serves the application under the path of its public URL, such as `/lab`.

Routes, templates and the database use paths that start at the application's root. The prefix is
removed from each request, and added to response headers and to the URL attributes of templates.
"""

import re

import jinja2.ext
from markupsafe import Markup
from starlette.types import ASGIApp, Message, Receive, Scope, Send

URL_ATTRIBUTE_NAME = (
    r"href|src|srcset|poster|action|formaction|hx-(?:get|post|put|patch|delete)|data-[\w-]*url"
)
JINJA_TAG = r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}"
# The first alternative skips Jinja tags, whose strings may look like attributes.
_URL_ATTRIBUTE = re.compile(
    rf'{JINJA_TAG}|(?<![\w-])({URL_ATTRIBUTE_NAME})="((?=[/{{])(?>{JINJA_TAG}|[^"])*)"', re.DOTALL
)
_COOKIE_PATH = re.compile(r"(?<=; Path=)/[^;]*")


def add_prefix(prefix: str, url: str) -> str:
    """Return `url` under `prefix` if it is a path from the root, and otherwise unchanged."""
    return prefix + url if url.startswith("/") and not url.startswith("//") else url


def install_url_prefix(templates: jinja2.Environment, prefix: str) -> None:
    """Make the URL attributes of `templates`, which must autoescape, render under `prefix`."""
    templates.filters["add_prefix"] = lambda html: Markup(add_prefix(prefix, str(html)))
    templates.add_extension(_UrlAttributeExtension)


class _UrlAttributeExtension(jinja2.ext.Extension):
    """Filters the URL attributes in a template's source, which never contains users' text."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        wrapped = r'\1="{% filter add_prefix %}\2{% endfilter %}"'
        return _URL_ATTRIBUTE.sub(lambda m: m.expand(wrapped) if m[1] else m[0], source)


class SubPathMiddleware:
    """Removes `prefix` from requests, and adds it to redirects and to the paths of cookies.

    A request without the prefix, such as a health check, is served as it is. Inside `app`,
    `request.url` lacks the prefix and `request.base_url` includes it.
    """

    def __init__(self, app: ASGIApp, origin: str, prefix: str) -> None:
        self.app, self.origin, self.prefix = app, origin, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if f"{scope['path']}/".startswith(f"{self.prefix}/"):
            scope["path"] = scope["path"].removeprefix(self.prefix) or "/"
        scope["app_root_path"] = self.prefix

        async def send_with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, self._rewrite_header(name, value, message["status"]))
                    for name, value in message.get("headers", ())
                ]
            await send(message)

        return await self.app(scope, receive, send_with_prefix)

    def _rewrite_header(self, name: bytes, value: bytes, status: int) -> bytes:
        text = value.decode("latin-1")
        if name == b"set-cookie":
            text = _COOKIE_PATH.sub(lambda path: self.prefix + path[0].removesuffix("/"), text)
        elif name in (b"location", b"hx-redirect"):
            # Starlette removes a trailing slash with a 307 redirect to an absolute URL.
            text = add_prefix(
                self.prefix, text.removeprefix(self.origin) if status == 307 else text
            )
        return text.encode("latin-1")
