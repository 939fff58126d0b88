"""The layout of a study file. These files are shared and deposited, so they must stay readable."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from playprint.core.schema import FrozenModel
from playprint_app.studies.media.service import MAX_ALT_TEXT_LENGTH, MAX_FILE_COUNT
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.steps.base import Step
from playprint_app.web.forms import get_schema

MANIFEST_PATH = "study.json"
DESIGN_PATH = "designs/{}.json"
MEDIA_PATH = "media/{}"


class Manifest(FrozenModel):
    """The content of `MANIFEST_PATH`.

    Attributes:
        protocol: The JSON of a `Protocol`, whose type depends on the server's step kinds. Each
            design id in it names a file at `DESIGN_PATH`.
        media: The alternative text of each file at `MEDIA_PATH`, by name.
    """

    format: Literal[1] = 1
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=120)]
    protocol: dict[str, Any]
    recruitment: Recruitment = Recruitment()
    media: dict[str, Annotated[str, Field(max_length=MAX_ALT_TEXT_LENGTH)]] = Field(
        default={}, max_length=MAX_FILE_COUNT
    )


def _get_design_fields(step: Step) -> dict[str, str]:
    nodes = get_schema(type(step))["properties"]
    return {key: getattr(step, key) for key in nodes if nodes[key].get("widget") == "design"}


def list_design_ids(protocol: Protocol) -> list[str]:
    """Returns the distinct design ids in the steps of `protocol`."""
    ids = (key for step in protocol.steps for key in _get_design_fields(step).values())
    return list(dict.fromkeys(ids))


def replace_design_ids(protocol: Protocol, new_ids: Mapping[str, str]) -> Protocol:
    """Returns `protocol` with each design id replaced by its item in `new_ids`."""
    steps = (
        step.model_copy(update={key: new_ids[old] for key, old in _get_design_fields(step).items()})
        for step in protocol.steps
    )
    return protocol.model_copy(update={"steps": tuple(steps)})
