"""Combines a list of step kinds into the schema of a protocol."""

from functools import cache
from typing import Annotated, Any, Union

from pydantic import BaseModel, Field, create_model

from playprint_app.i18n.texts import Texts
from playprint_app.studies.classroom.messages import ProjectorTexts
from playprint_app.studies.messages import PageTexts, PaymentTexts, StudyTexts
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import Step


@cache
def build_protocol_type(step_kinds: tuple[type[Step], ...]) -> type[Protocol]:
    """Builds the model that validates and serializes protocols.

    Args:
        step_kinds: The available kinds. Their order determines that of the editor's buttons, the
            default steps and the wording keys in the stored JSON.

    Returns:
        A subclass of `Protocol` that accepts exactly these kinds and their wording keys.
    """
    groups: dict[str, list[type[Texts]]] = {"Pages": [PageTexts], "Payment": [PaymentTexts]}
    for title, texts in dict.fromkeys(pair for kind in step_kinds for pair in kind.wording):
        groups.setdefault(title, []).append(texts)
    groups["Projector"] = [ProjectorTexts]
    # Pydantic orders fields from the last base to the first, and a version's hash depends on it.
    bases = [texts for group in groups.values() for texts in reversed(group)]
    texts_type = _create_subclass(StudyTexts, *bases)
    any_step: Any = Annotated[Union[*step_kinds], Field(discriminator="kind")]
    steps_field = tuple[any_step, ...], Field(min_length=1, max_length=100)
    texts_field = texts_type, Field(default=texts_type(), validate_default=True)
    protocol_type = _create_subclass(Protocol, steps=steps_field, texts=texts_field)
    protocol_type.step_kinds = {kind.model_fields["kind"].default: kind for kind in step_kinds}
    protocol_type.wording_groups = {
        title: [key for texts in group for key in texts.model_fields]
        for title, group in groups.items()
    }
    return protocol_type


def _create_subclass[T: BaseModel](base: type[T], *mixins: Any, **fields: Any) -> type[T]:
    # Pydantic's mypy plugin treats a variable assigned from `create_model` as a class definition.
    return create_model(base.__name__, __base__=(base, *mixins), **fields)
