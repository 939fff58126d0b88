"""Field types of a study's settings. Titles and descriptions label the editor's forms."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name):
        raise ValueError("use up to 30 small letters, digits and _, starting with a letter")
    return name


def _validate_condition(name: str) -> str:
    # Exports rely on this: such a name needs no quotes in a CSV file and is never a formula.
    if not re.fullmatch(r"[^\W\d_][\w -]{0,39}", name):
        raise ValueError("start with a letter, and use up to 40 letters, digits, spaces, - and _")
    return name


def format_iso_time(time: datetime | None) -> str | None:
    """Formats a UTC `time` as ISO 8601 in whole seconds, or returns None for None."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None


def use_widget(name: str) -> Any:
    """Returns field metadata that selects the form widget `name`."""
    return Field(json_schema_extra={"widget": name})


def use_labels(**labels: str) -> Any:
    """Returns field metadata that maps each value of a `Literal` to its display label."""
    return Field(json_schema_extra={"labels": dict(labels)})


Name = Annotated[str, AfterValidator(_validate_name)]
Condition = Annotated[str, AfterValidator(_validate_condition)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Lines = Annotated[tuple[Line, ...], Field(max_length=200)]
Prose = Annotated[str, Field(max_length=50_000), use_widget("prose")]
Money = Annotated[float, Field(ge=0, le=100_000)]
