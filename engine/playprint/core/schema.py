"""The base class of validated, immutable values."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field


def create_omittable_field(default: Any = None, **constraints: Any) -> Any:
    """Return a field that is left out of every dump, and so of every hash, at its `default`."""
    return Field(default=default, exclude_if=lambda value: value == default, **constraints)


class FrozenModel(BaseModel):
    """An immutable value that rejects unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy without cached properties, which `update` would leave stale."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[cached]
        return copy
