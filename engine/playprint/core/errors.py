"""The error for invalid input, with the path of the field that caused it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

type FieldPath = tuple[str | int, ...]


class InputError(ValueError):
    """Invalid input. Its string is one line: the label, the cause and, where known, the fix.

    A pydantic validator may raise it with a path relative to the validated value.

    >>> str(InputError("must be positive", ("boards", 0, "moves")))
    'boards[1].moves: must be positive'

    Args:
        message: The cause, without the name of the field.
        path: Field names and zero-based indexes that lead to the invalid value.
        label: The prefix of the string. Defaults to `path`, with indexes counted from 1.
        code: Pydantic's error type, if a built-in constraint failed.
        context: The parameters of that constraint, such as `{"ge": 1}`.
    """

    def __init__(
        self,
        message: str,
        path: FieldPath = (),
        *,
        label: str | None = None,
        code: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        if label is None:
            parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path)
            label = " ".join("".join(parts).lstrip(".").split())
        super().__init__(f"{label}: {message}" if label else message)
        self.message, self.path, self.label = message, path, label
        self.code, self.context = code, context or {}

    @classmethod
    def from_details(cls, details: Sequence[Mapping[str, Any]]) -> Self:
        """Convert the first error of a failed pydantic validation.

        Args:
            details: The result of the validation error's `errors()`.

        Returns:
            An error whose path includes that of an `InputError` raised by a validator.
        """
        first = details[0]
        # Tags of union members and markers of dictionary keys are not fields.
        path = tuple(part for part in first["loc"] if not str(part).startswith(("<", "[key]")))
        context = first.get("ctx", {})
        cause = context.get("error")
        if isinstance(cause, InputError):
            return cls(cause.message, path + cause.path, code=cause.code, context=cause.context)
        if isinstance(cause, ValueError):
            return cls(" ".join(str(cause).split()), path)
        return cls(" ".join(first["msg"].split()), path, code=first["type"], context=context)
