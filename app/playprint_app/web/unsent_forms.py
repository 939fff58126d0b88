"""Carries a researcher's form through a sign-in or an outage, so that it can be sent again."""

from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from starlette.datastructures import FormData

from playprint_app.web.pages import redirect, render
from playprint_app.web.submissions import KEY_FIELD

PASSWORD_FIELDS = frozenset({"current", "password"})
# The sign-in form carries an unsent form's fields under these names.
TEXT_PREFIX = "unsent."
FILE_FIELD = "unsent_file"


class UnsentForm(NamedTuple):
    """A submission whose route has not completed.

    Attributes:
        url: The path and query that it was posted to.
        fields: Its text fields, as pairs of a name and a value.
        file_fields: The names of its file inputs that had a file, which must be selected again.
    """

    url: str
    fields: list[tuple[str, str]]
    file_fields: list[str]


def _get_relative_url(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.path}?{parts.query}" if parts.query else parts.path


def _get_referring_path(request: Request) -> str:
    """Return the path and query of the application's page that sent `request`, or else `/`."""
    referrer, base_url = request.headers.get("referer", ""), str(request.base_url)
    return "/" + referrer.removeprefix(base_url) if referrer.startswith(base_url) else "/"


async def store_unsent_form(request: Request) -> None:
    """Set `request.state.unsent_form` if a browser navigated with a form that has no password."""
    if request.method != "POST" or "text/html" not in request.headers.get("accept", ""):
        return
    form = await request.form()
    if KEY_FIELD in form and PASSWORD_FIELDS.isdisjoint(form):
        items = form.multi_items()
        request.state.unsent_form = UnsentForm(
            _get_relative_url(str(request.url)),
            [(name, value) for name, value in items if isinstance(value, str)],
            [name for name, value in items if not isinstance(value, str) and value.filename],
        )


def read_unsent_form(sign_in_form: FormData, url: str) -> UnsentForm | None:
    """Return the form for `url` that `sign_in_form` carries, or None if it carries none."""
    if "has_unsent_form" not in sign_in_form:
        return None
    fields = [
        (name.removeprefix(TEXT_PREFIX), str(value))
        for name, value in sign_in_form.multi_items()
        if name.startswith(TEXT_PREFIX)
    ]
    return UnsentForm(url, fields, [str(name) for name in sign_in_form.getlist(FILE_FIELD)])


def build_sign_in_response(request: Request) -> Response:
    """Answer an unauthenticated `request` with a sign-in that returns to its page or form."""
    if unsent_form := getattr(request.state, "unsent_form", None):
        values = {"email": "", "error": None, "unsent_form": unsent_form}
        return render(request, "accounts/sign_in.html", 401, **values)
    is_fragment = "hx-request" in request.headers
    is_page = request.method == "GET" and not is_fragment
    next_url = _get_relative_url(str(request.url)) if is_page else _get_referring_path(request)
    url = "/sign-in" if next_url == "/" else f"/sign-in?{urlencode({'next': next_url})}"
    return Response(status_code=401, headers={"HX-Redirect": url}) if is_fragment else redirect(url)
