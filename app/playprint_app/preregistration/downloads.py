"""The handler that serves a protocol file, for the pages and the API."""

from fastapi import HTTPException, Response

from playprint_app.preregistration.repository import list_registrations
from playprint_app.studies.access import CurrentStudy
from playprint_app.web.pages import (
    Db,
    build_download_headers,
)


def download_protocol(db: Db, study: CurrentStudy, digest: str) -> Response:
    """Download the protocol file whose SHA-256 is `digest`."""
    for registration in list_registrations(db, study):
        if registration.hash == digest:
            headers = build_download_headers(f"protocol-{digest[:12]}.json")
            return Response(registration.content, 200, headers, "application/json")
    raise HTTPException(404, "This study has no protocol with that hash.")
