"""Serves the files in `static/`."""

import mimetypes

from fastapi.staticfiles import StaticFiles

from playprint_app.runtime.resources import STATIC_DIRECTORY

MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_static_app() -> StaticFiles:
    """Return the application for `/static`, whose media types do not depend on the host.

    `mimetypes` reads the Windows registry, which can map `.js` to `text/plain`. Browsers refuse
    scripts, stylesheets and SVG images of any other type.
    """
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    return StaticFiles(directory=STATIC_DIRECTORY)
