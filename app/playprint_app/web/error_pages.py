"""Exception handlers that render error pages. They run in threads, since a page may run a query."""

from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from playprint.core.errors import InputError
from playprint_app.db.database import OUTAGE_ERRORS, get_outage_message, log_outage
from playprint_app.web.forms import label_error
from playprint_app.web.pages import render
from playprint_app.web.security import build_framing_policy
from playprint_app.web.unsent_forms import build_sign_in_response


class SignInRequiredError(Exception):
    """The request has no valid sign-in cookie. The handler redirects to the sign-in page."""

    pass


def render_error(request: Request, status: int, message: str) -> Response:
    """Return the error page for `request`, with the HTTP `status` and `message`."""
    for render_own_page in request.app.state.error_renderers:
        own_page: Response | None = render_own_page(request, status)
        if own_page:
            return own_page
    referrer = request.headers.get("referer", "")
    back_url = referrer if referrer.startswith(str(request.base_url)) else None
    return render(request, "error.html", status, code=status, message=message, back_url=back_url)


def add_outage_handlers(
    app: FastAPI, build_response: Callable[[Request, int, str], Response]
) -> None:
    """Make `app` answer database outages with `build_response(request, 503, message)`."""

    def handle_outage(request: Request, error: Exception) -> Response:
        log_outage(error)
        response = build_response(request, 503, get_outage_message(error))
        response.headers["Retry-After"] = "5"
        return response

    for error_type in OUTAGE_ERRORS:
        app.add_exception_handler(error_type, handle_outage)


def add_error_pages(app: FastAPI) -> None:
    """Register the handlers on `app` that turn exceptions into HTML responses."""

    @app.exception_handler(SignInRequiredError)
    async def handle_sign_in_required(request: Request, _error: SignInRequiredError) -> Response:
        return build_sign_in_response(request)

    @app.exception_handler(HTTPException)
    def handle_http_error(request: Request, error: HTTPException) -> Response:
        response = render_error(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(InputError)
    def handle_input_error(request: Request, error: InputError) -> Response:
        return render_error(request, 422, str(error))

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        cause = InputError.from_details(error.errors())
        # The path starts with the part of the request, such as "query".
        labels = {name: name.replace("_", " ").capitalize() for name in map(str, cause.path[1:2])}
        return render_error(request, 422, str(label_error(cause, labels)))

    add_outage_handlers(app, render_error)

    @app.exception_handler(Exception)
    def handle_server_error(request: Request, _error: Exception) -> Response:
        message = "This is a fault in Playprint. The server's log has details."
        response = render_error(request, 500, message)
        # Starlette sends this response from outside `SecurityMiddleware`.
        response.headers["Content-Security-Policy"] = build_framing_policy(request.scope)
        return response
