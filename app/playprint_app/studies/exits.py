"""Exits: the completion code and the URL template with which a participant leaves a study."""

import re
from collections.abc import Container, Mapping
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import AfterValidator, Field, model_validator

from playprint.core.schema import FrozenModel

ExitName = Literal["completed", "no_consent", "failed_check", "full"]

_URL = re.compile(r"https?://[^\s/{}]+\S*")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# The placeholder syntax of this and other platforms. `%C3%A9` is percent-encoding, not a name.
_ANY_PLACEHOLDER = re.compile(
    r"\$?\{+[^{}&]*\}*|\}|%7B\w+%7D|%\w+%(?![0-9a-f]{2})"
    r"|(?<==)(?:\[[^\]&]+\]|<[^>&]+>|\$\w+|X{3,})(?![^&#])",
    re.IGNORECASE,
)


def _validate_url(url: str) -> str:
    if url.strip() and not _URL.fullmatch(url.strip()):
        raise ValueError("give a full address, starting with https://")
    return url.strip()


class Exit(FrozenModel):
    code: str = Field(default="", max_length=100)
    url: Annotated[str, AfterValidator(_validate_url)] = Field(
        default="", max_length=2000, title="Address to return to"
    )
    redirect: bool = Field(default=False, title="Go there without a click")

    @property
    def is_empty(self) -> bool:
        """Whether the exit has neither a code nor a URL."""
        return not (self.code or self.url)

    @model_validator(mode="before")
    @classmethod
    def _move_url_from_code(cls, values: Any) -> Any:
        """Recruiters show the code next to a URL that contains it, so either can be pasted."""
        if isinstance(values, dict) and isinstance(code := values.get("code"), str):
            if _URL.fullmatch(code.strip()) and not values.get("url"):
                return values | {"code": "", "url": code}
            return values | {"code": code.strip()}
        return values


class SessionExits(FrozenModel):
    """The exits of a later session, which is a listing of its own at a recruiter."""

    completed: Exit = Field(default=Exit(), title="Exit: completed")
    no_consent: Exit = Field(default=Exit(), title="Exit: no consent")
    failed_check: Exit = Field(default=Exit(), title="Exit: failed the check")
    full: Exit = Field(default=Exit(), title="Exit: too early, too late or not eligible")


class ResolvedExit(NamedTuple):
    """What a participant's last page offers. Any field may be empty, but not all.

    Attributes:
        code: The completion code.
        url: The URL to leave by, with its placeholders substituted.
        advice: The wording key of an instruction, for an exit that is not configured.
        recruiter: The value of `$recruiter` in that instruction.
        redirect: Whether the page goes to `url` by itself.
    """

    code: str = ""
    url: str = ""
    advice: Literal["", "return_submission", "may_close", "lost_exit"] = ""
    recruiter: str = ""
    redirect: bool = False


def fill_url(template: str, values: Mapping[str, str]) -> str:
    """Replaces each `{name}` in `template` with its percent-encoded value, or with nothing.

    >>> fill_url("https://example.org/?r={id}", {"id": "a&b"})
    'https://example.org/?r=a%26b'
    """
    return _PLACEHOLDER.sub(lambda match: quote(values.get(match[1], ""), safe=""), template)


def find_unknown_placeholder(template: str, names: Container[str]) -> str | None:
    """Returns the first placeholder in `template` that is not `{name}` for one of `names`.

    >>> find_unknown_placeholder("https://example.org/%C3%A9?a={id}&b=%CODE%", ["id"])
    '%CODE%'
    """
    for placeholder in _ANY_PLACEHOLDER.findall(template):
        match = _PLACEHOLDER.fullmatch(placeholder)
        if not match or match[1] not in names:
            return str(placeholder)
    return None
