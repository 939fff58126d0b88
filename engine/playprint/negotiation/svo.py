"""The six primary items of the SVO Slider and their scoring.

Murphy, Ackermann and Handgraaf (2011), "Measuring Social Value Orientation", Judgment and
Decision Making 6(8), CC BY.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from playprint.core.errors import InputError


class Allocation(NamedTuple):
    """One option of a slider item."""

    self_payoff: int
    other_payoff: int


_HIGH = (100, 98, 96, 94, 93, 91, 89, 87, 85)
_MIDDLE = (50, 54, 59, 63, 68, 72, 76, 81, 85)
ITEMS: tuple[tuple[Allocation, ...], ...] = tuple(
    tuple(map(Allocation, own, other, strict=True))
    for own, other in (
        ((85,) * 9, (85, 76, 68, 59, 50, 41, 33, 24, 15)),
        (_HIGH[::-1], (15, 19, 24, 28, 33, 37, 41, 46, 50)),
        (_MIDDLE, _HIGH),
        (_MIDDLE, (100, 89, 79, 68, 58, 47, 36, 26, 15)),
        ((100, 94, 88, 81, 75, 69, 63, 56, 50), (50, 56, 63, 69, 75, 81, 88, 94, 100)),
        (_HIGH, _MIDDLE),
    )
)
_MIN_ANGLES = {"altruistic": 57.15, "prosocial": 22.45, "individualistic": -12.04}


class Orientation(NamedTuple):
    """A social value orientation."""

    angle: float
    """In degrees: 0 weights only the participant's payoff, 45 weights both payoffs equally."""
    category: str
    """Altruistic, prosocial, individualistic or competitive, in lower case."""

    @property
    def group(self) -> str:
        """The binary classification: "prosocial" or "proself"."""
        return "prosocial" if self.category in ("altruistic", "prosocial") else "proself"


def score_choices(choices: Sequence[int]) -> Orientation:
    """Return the orientation for `choices`: the index of the option chosen in each of `ITEMS`."""
    if len(choices) != len(ITEMS) or not all(0 <= choice < 9 for choice in choices):
        raise InputError("choose one of the nine options in each of the six items")
    chosen = [item[choice] for item, choice in zip(ITEMS, choices, strict=True)]
    self_mean, other_mean = (sum(side) / len(chosen) - 50 for side in zip(*chosen, strict=True))
    angle = math.degrees(math.atan2(other_mean, self_mean))
    above = (name for name, min_angle in _MIN_ANGLES.items() if angle > min_angle)
    return Orientation(angle, next(above, "competitive"))
