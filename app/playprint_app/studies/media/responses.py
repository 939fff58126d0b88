"""Serves a media file, or a byte range of it."""

import re

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from playprint_app.db.database import Database
from playprint_app.studies.media.formats import get_media_type
from playprint_app.studies.media.repository import find_file, iter_bytes

# An SVG file that is opened directly is a document. This gives it no script and no origin.
_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src 'self'; "
    "frame-ancestors 'none'"
)
_SINGLE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})", re.IGNORECASE)


def parse_range(header: str, size: int) -> range | None:
    """Returns the offsets that a Range `header` selects in a file of `size` bytes.

    An empty result is unsatisfiable. None means that the header is to be ignored, which RFC 9110
    permits for a malformed one and for multiple ranges.

    >>> parse_range("bytes=2-", 10), parse_range("bytes=-3", 10), parse_range("bytes=0-1,4-5", 10)
    (range(2, 10), range(7, 10), None)
    """
    match = _SINGLE_RANGE.fullmatch(header.strip())
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)


def build_media_response(request: Request, db: Database, study_id: str, name: str) -> Response:
    """Streams the file `name` of `study_id`. The caller must have authorized `request`."""
    if (file := find_file(db, study_id, name)) is None:
        raise HTTPException(404, "The study has no such file.")
    offsets = parse_range(request.headers.get("range", ""), file.size)
    headers = {
        "Accept-Ranges": "bytes",
        "Cache-Control": "private, max-age=86400, immutable",
        "Content-Security-Policy": _POLICY,
        "ETag": f'"{file.sha256}"',
    }
    if offsets is None:
        status, offsets = 200, range(file.size)
    elif offsets:
        status, headers["Content-Range"] = 206, f"bytes {offsets.start}-{offsets[-1]}/{file.size}"
    else:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{file.size}"})
    headers["Content-Length"] = str(len(offsets))
    is_head = request.method == "HEAD"
    chunks = () if is_head else iter_bytes(db, study_id, name, offsets.start, offsets.stop)
    return StreamingResponse(chunks, status, headers, get_media_type(name))
