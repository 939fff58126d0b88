"""Limits the size of request bodies, and states the limit when it rejects one."""

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY, RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playprint_app.web.error_pages import render_error


class BodyLimitMiddleware:
    """Replaces Starlette's bare 413 response. A route's `max_body_size` overrides this one."""

    def __init__(self, app: ASGIApp, max_body_size: int) -> None:
        self.app = RequestBodyLimitMiddleware(app, max_body_size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, is_replaced = Request(scope) if scope["type"] == "http" else None, False

        async def send_or_replace(message: Message) -> None:
            nonlocal is_replaced
            if request and message.get("status") == 413:
                is_replaced = True
                await _build_response(request)(scope, receive, send)
            elif not is_replaced:
                await send(message)

        await self.app(scope, receive, send_or_replace)


def _build_response(request: Request) -> Response:
    limit = request.scope[MAX_BODY_SIZE_SCOPE_KEY] // 10**6
    message = f"The upload is larger than the limit of {limit} MB. Nothing was saved."
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": message}, 413)
    return render_error(request, 413, message)
