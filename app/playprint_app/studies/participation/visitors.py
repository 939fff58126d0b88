"""Participants' pages for which no study is known. They are in the browser's language."""

from fastapi import Request, Response

from playprint_app.i18n.locales import negotiate_locale
from playprint_app.studies.messages import PageTexts
from playprint_app.web.pages import render

_SECTIONS = "go", "part", "study"


class VisitorTexts(PageTexts, frozen=True):
    """These messages belong to no protocol, so researchers cannot reword them."""

    not_found: str = "There is no such page. Check that the link is complete."
    join_heading: str = "Enter the code"
    join_unknown: str = "No study has this code. Please check its six letters."
    join_throttled: str = "Too many wrong codes. Please wait five minutes, or scan the QR code."


def get_visitor_texts(request: Request) -> VisitorTexts:
    """Returns the messages in the shipped language that the browser of `request` prefers."""
    return VisitorTexts().localize(negotiate_locale(request.headers.get("accept-language", "")))


def render_visitor_error(request: Request, status: int) -> Response | None:
    """Renders an error at a participant's URL whose study is unknown or cannot be loaded.

    Args:
        request: The request that failed.
        status: The HTTP status of the response.

    Returns:
        The page, or None if the URL is not one for participants.
    """
    section, _, rest = request.url.path.removeprefix("/").partition("/")
    if section not in _SECTIONS:
        return None
    notice = "server_error" if status >= 500 or status == 429 else "request_error"
    back_url = f"/{section}/{rest.partition('/')[0]}?{request.url.query}".rstrip("/?")
    if status == 404:
        notice, back_url = "not_found", ""
    values = {"texts": get_visitor_texts(request), "notice": notice, "back_url": back_url}
    return render(request, "studies/participation/visitor_error.html", status, **values)
