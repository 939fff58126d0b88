"""Cross-site request forgery protection, security headers and the public origin."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def allow_framing(request: Request, origins: Sequence[str]) -> None:
    """Let pages of `origins` frame the response to `request`. By default no page may."""
    request.state.frame_ancestors = origins


def build_framing_policy(scope: Scope) -> str:
    """Return the `frame-ancestors` directive for the response to the request `scope`."""
    origins = scope.get("state", {}).get("frame_ancestors") or ["'none'"]
    return f"frame-ancestors {' '.join(origins)}"


class SecurityMiddleware:
    """Rejects cross-site writes, and sets the security headers.

    Args:
        app: The application to wrap.
        htmx_url: The only script that pages may load from another origin.
        origin: If set, the scheme and host that `app` sees in every request, whatever a proxy sent.
    """

    def __init__(self, app: ASGIApp, htmx_url: str, origin: str | None = None) -> None:
        self.app, self.origin = app, origin
        htmx = urlsplit(htmx_url)
        scripts = f"'self' {htmx._replace(query='').geturl()}" if htmx.netloc else "'self'"
        self.policy = (
            f"default-src 'none'; script-src {scripts}; style-src 'self'; img-src 'self'; "
            "media-src 'self'; connect-src 'self'; base-uri 'none'"
        )
        self.headers = [
            (b"x-content-type-options", b"nosniff"),
            (b"referrer-policy", b"same-origin"),  # URLs contain tokens
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        cache_control = b"max-age=86400" if scope["path"].startswith("/static/") else b"no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                route_headers = message.get("headers", ())
                # Browsers enforce every policy they get, so a route's replaces the default.
                names = {name for name, _ in route_headers}
                policy = f"{self.policy}; {build_framing_policy(scope)}".encode()
                defaults = (b"content-security-policy", policy), (b"cache-control", cache_control)
                missing = (
                    header for header in (*defaults, *self.headers) if header[0] not in names
                )
                message["headers"] = [*route_headers, *missing]
            await send(message)

        app = self.app
        is_write = scope["method"] not in ("GET", "HEAD")
        if is_write and _is_cross_site(Headers(scope=scope), self.origin):
            app = PlainTextResponse("This request came from another site and was refused.", 403)
        if self.origin:
            scope["scheme"], _, MutableHeaders(scope=scope)["host"] = self.origin.partition("://")
        return await app(scope, receive, send_with_headers)


def _is_cross_site(headers: Headers, public_origin: str | None) -> bool:
    """Check headers that browsers set and scripts cannot forge.

    A request without them is not from a browser, so it carries no other user's cookie.
    """
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    if origin is None or origin == public_origin:
        return False
    return origin.partition("://")[2] != headers.get("host")
