"""The page that renders the API's OpenAPI document."""

from fastapi import APIRouter, Request, Response

from playprint_app.accounts.access import Researcher
from playprint_app.api.application import API_ROOT
from playprint_app.web.pages import render

router = APIRouter()


@router.get("/api")
def show_reference(request: Request, _user: Researcher) -> Response:
    """Show every operation of the API, and the schemas of their bodies."""
    document = request.app.state.api.openapi()
    api_url = str(request.base_url).removesuffix("/") + API_ROOT
    sections = sorted({path.split("/")[1] for path in document["paths"]})
    return render(
        request, "api/reference.html", document=document, sections=sections, api_url=api_url
    )
