"""Edits to a protocol's list of steps."""

from collections.abc import Mapping, Sequence
from typing import Literal

from playprint.core.errors import InputError
from playprint_app.studies.editor.merging import Values
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import Step, get_unused_name
from playprint_app.studies.translation import translate_step

Edit = Literal["up", "down", "remove", "vary"]


def create_step(protocol: Protocol, kind: str, design_id: str) -> Step:
    """Creates a default step in the language of `protocol`, with names that are unused in it.

    Args:
        protocol: The current protocol.
        kind: A key of `protocol.step_kinds`.
        design_id: The design to use, if the kind requires one.

    Returns:
        The step.
    """
    name = get_unused_name(kind, [step.name for step in protocol.steps])
    step = protocol.step_kinds[kind].create_default(name, design_id, protocol.steps)
    return translate_step(step, protocol.texts.locale)


def insert_steps(protocol: Protocol, *new_steps: Step) -> list[Step]:
    """Returns the steps of `protocol`, with `new_steps` of one kind at that kind's `placement`."""
    steps = protocol.steps
    is_first = new_steps[0].placement == "first"
    index = 0 if is_first else len(steps) - (steps[-1].placement == "last")
    return [*steps[:index], *new_steps, *steps[index:]]


def find_step_index(protocol: Protocol, original: Values) -> int | None:
    """Finds a step after other edits have moved or changed it.

    Args:
        protocol: The current protocol.
        original: The step's earlier settings, as JSON values.

    Returns:
        The step's index, or None if it has been removed, renamed or given other conditions.
    """
    identity = [original.get(field) for field in ("kind", "name", "conditions")]
    identities = [[step.kind, step.name, list(step.conditions)] for step in protocol.steps]
    return identities.index(identity) if identity in identities else None


def copy_for_each_condition(protocol: Protocol, step: Step) -> list[Step]:
    """Returns one copy of `step` for each condition that it applies to."""
    arms = step.conditions or protocol.arms
    return [step.model_copy(update={"conditions": (arm,) if arm else ()}) for arm in arms]


def find_renamed_conditions(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """Returns the new name of each condition in `old` that `new` replaces on the same line.

    >>> find_renamed_conditions(["a", "b", "c"], ["a", "x", "c", "d"])
    {'b': 'x'}
    """
    pairs = zip(old, new, strict=False)
    return {before: after for before, after in pairs if before not in new and after not in old}


def rename_conditions(protocol: Protocol, new_names: Mapping[str, str]) -> list[Step]:
    """Returns the steps of `protocol`, with each condition in `new_names` renamed."""
    return [
        step.model_copy(update={"conditions": tuple(new_names.get(c, c) for c in step.conditions)})
        for step in protocol.steps
    ]


def replace_step(protocol: Protocol, index: int, *steps: Step) -> list[Step]:
    """Returns the steps of `protocol`, with `steps` replacing the one at `index`."""
    return [*protocol.steps[:index], *steps, *protocol.steps[index + 1 :]]


def apply_edit(protocol: Protocol, index: int, edit: Edit) -> list[Step]:
    """Moves or removes a step, or replaces it with one copy per condition (`vary`).

    Args:
        protocol: The current protocol.
        index: The index of the step.
        edit: The operation.

    Returns:
        The new list of steps.
    """
    steps = list(protocol.steps)
    if edit == "remove":
        if len(steps) == 1:
            raise InputError("A study needs at least one step.")
        return replace_step(protocol, index)
    if edit == "vary":
        return replace_step(protocol, index, *copy_for_each_condition(protocol, steps[index]))
    steps.insert(max(0, index + (1 if edit == "down" else -1)), steps.pop(index))
    return steps
