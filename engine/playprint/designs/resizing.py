"""Shorter and longer versions of a design."""

import random

from playprint.core.errors import InputError
from playprint.designs.pilots import derive_design, find_pilot
from playprint.designs.schema import MAX_PLAYABLE_BOARDS, Design


def resize_design(design: Design, boards: int) -> Design:
    """Return the version of `design` in which each participant plays `boards` boards.

    An adaptive design selects that many from its pool. A fixed design is repeated whole as often
    as fits, followed by a random subset of its boards that is the same on every call.

    Raises:
        InputError: If `boards` is below 1, or the result is too large to play.

    Example:
        >>> from playprint import GAMBLES
        >>> resize_design(GAMBLES, 30).total_moves
        30
    """
    if not 1 <= boards <= MAX_PLAYABLE_BOARDS:
        raise InputError(f"must be 1 to {MAX_PLAYABLE_BOARDS:,}, not {boards}", ("boards",))
    if boards == design.rounds:
        return design
    changes: dict[str, object]
    if design.adaptive:
        changes = {"adaptive": dict(design.adaptive) | {"rounds": boards}}
    else:
        count = design.form_size
        repeats, remainder = divmod(boards, count)
        subset = sorted(random.Random(0).sample(range(count), count)[:remainder])
        indices, starts = [*range(count)] * repeats + subset, range(0, len(design.boards), count)
        changes = {"boards": tuple(design.boards[start + i] for start in starts for i in indices)}
    suffix = f"{boards:,} board{'s' * (boards > 1)} each"
    resized = derive_design(design, suffix, find_pilot(design), **changes)
    resized.validate_playable()
    return resized
