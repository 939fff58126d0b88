"""A three-way merge of a submitted form with the settings that were saved since it was opened."""

from typing import Any, NamedTuple

from playprint.core.errors import FieldPath

type Values = dict[str, Any]


class Conflict(NamedTuple):
    """A field that both sides changed to different values. `stored` is the other side's value."""

    path: FieldPath
    stored: Any


def merge_values(
    original: Values, submitted: Values, stored: Values, path: FieldPath = ()
) -> tuple[Values, list[Conflict]]:
    """Combines two edits of the same settings. A list is one value.

    >>> merge_values({"a": 1, "b": 1, "c": 1}, {"a": 2, "b": 1, "c": 2}, {"a": 1, "b": 3, "c": 3})
    ({'a': 2, 'b': 3, 'c': 2}, [Conflict(path=('c',), stored=3)])

    Args:
        original: The settings that the form was opened with. A missing key counts as changed.
        submitted: The form's settings.
        stored: The current settings.
        path: The path of these values within the settings.

    Returns:
        The merged settings, which have the submitted value at each conflict, and the conflicts.
    """
    merged, conflicts = {}, []
    for key, value in submitted.items():
        original_value, stored_value = original.get(key, ...), stored[key]
        if isinstance(value, dict) and isinstance(original_value, dict):
            merged[key], nested = merge_values(original_value, value, stored_value, (*path, key))
            conflicts += nested
        elif value == original_value:
            merged[key] = stored_value
        else:
            merged[key] = value
            if stored_value not in (original_value, value):
                conflicts.append(Conflict((*path, key), stored_value))
    return merged, conflicts
