"""The field type of the origins that may frame a study."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, HttpUrl, ValidationError

# The hosts that a Content-Security-Policy can name, without its wildcard: anyone can get a
# subdomain of a survey platform.
_HOST_AND_PORT = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*(:\d+)?")


def parse_origin(url: str) -> str:
    """Returns the origin of `url` as browsers write it, or raises `ValueError`.

    >>> parse_origin("https://Lab.Qualtrics.com:443/jfe/form/SV_1?a=b")
    'https://lab.qualtrics.com'
    """
    with suppress(ValidationError):
        parts = urlsplit(str(HttpUrl(url.strip())))
        if _HOST_AND_PORT.fullmatch(parts.netloc):
            return f"{parts.scheme}://{parts.netloc}"
    raise ValueError(
        f"“{url[:80]}” is not the address of one site. Give it in full and without *, as in "
        "https://lab.qualtrics.com"
    )


Origin = Annotated[str, AfterValidator(parse_origin)]
