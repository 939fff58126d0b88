"""The payoff of a cell or a state: a number, a fair coin or a lottery."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Discriminator, Field, PlainSerializer, Tag, model_validator

from playprint.core.schema import FrozenModel

MAX_PAYOFF = 1_000_000
# The limit applies to the payoffs of a lottery and to the next states of an action.
MAX_OUTCOMES = 32
PROBABILITY_TOLERANCE = 1e-6

_integer_if_whole = PlainSerializer(lambda number: number if number % 1 else int(number))
Payoff = Annotated[float, Field(strict=True, ge=-MAX_PAYOFF, le=MAX_PAYOFF), _integer_if_whole]
Probability = Annotated[float, Field(strict=True, ge=0, le=1), _integer_if_whole]


class Lottery(FrozenModel):
    """Payoffs with their probabilities. One payoff is drawn on every visit."""

    payoffs: Annotated[tuple[Payoff, ...], Field(min_length=1, max_length=MAX_OUTCOMES)]
    probabilities: Annotated[tuple[Probability, ...], Field(max_length=MAX_OUTCOMES)]

    @model_validator(mode="after")
    def _validate_probabilities(self) -> Self:
        if len(self.probabilities) != len(self.payoffs):
            raise ValueError(
                f"there are {len(self.payoffs)} payoffs but {len(self.probabilities)} probabilities"
            )
        validate_total_probability(self.probabilities)
        return self


def _get_cell_tag(cell: Any) -> str:
    if isinstance(cell, dict | Lottery):
        return "<lottery>"
    return "<coin>" if isinstance(cell, list | tuple) else "<sure>"


Cell = Annotated[
    Annotated[Payoff, Tag("<sure>")]
    | Annotated[tuple[Payoff, Payoff], Tag("<coin>")]
    | Annotated[Lottery, Tag("<lottery>")],
    Discriminator(_get_cell_tag),
]


class PayoffDistribution(NamedTuple):
    """The distinct payoffs of a `Cell` that have a positive probability, in the order written."""

    payoffs: tuple[float, ...]
    probabilities: tuple[float, ...]

    @classmethod
    def from_cell(cls, cell: Cell) -> Self:
        """Normalise a number, a coin or a lottery."""
        if isinstance(cell, tuple):
            return cls(cell, (0.5, 0.5)) if cell[0] != cell[1] else cls(cell[:1], (1.0,))
        if not isinstance(cell, Lottery):
            return cls((cell,), (1.0,))
        merged: dict[float, float] = {}
        for payoff, probability in zip(cell.payoffs, cell.probabilities, strict=True):
            if probability:
                merged[payoff] = merged.get(payoff, 0) + probability
        return cls(tuple(merged), normalise_probabilities(merged.values()))

    @property
    def is_sure(self) -> bool:
        return len(self.payoffs) == 1

    @property
    def is_fair_coin(self) -> bool:
        return self.probabilities == (0.5, 0.5)

    def to_cell(self) -> Cell:
        """Return the shortest `Cell` with this distribution."""
        if self.is_sure:
            return self.payoffs[0]
        if self.is_fair_coin:
            return self.payoffs[0], self.payoffs[1]
        return Lottery(payoffs=self.payoffs, probabilities=self.probabilities)

    def sample_payoff(self, draw: float) -> float:
        """Return the payoff for a uniform `draw` from [0, 1). Low draws give the first payoffs."""
        for payoff, probability in zip(self.payoffs, self.probabilities, strict=True):
            if (draw := draw - probability) < 0:
                return payoff
        return self.payoffs[-1]

    def __str__(self) -> str:
        """Format a coin as `+8/-5`, and any other lottery as `+8@30%/-5@70%`."""
        texts = [f"{payoff:+g}" if payoff else "0" for payoff in self.payoffs]
        if not (self.is_sure or self.is_fair_coin):
            texts = [f"{t}@{100 * p:g}%" for t, p in zip(texts, self.probabilities, strict=True)]
        return "/".join(texts)


def validate_total_probability(probabilities: Iterable[float]) -> None:
    """Raise a `ValueError` unless `probabilities` sum to 1 within `PROBABILITY_TOLERANCE`."""
    if round(abs((total := math.fsum(probabilities)) - 1), 12) > PROBABILITY_TOLERANCE:
        raise ValueError(f"the probabilities sum to {total:.7g}, not 1")


def normalise_probabilities(probabilities: Iterable[float]) -> tuple[float, ...]:
    """Rescale `probabilities` to sum to 1. A sum that is 1 up to rounding error changes nothing."""
    values = tuple(probabilities)
    total = round(math.fsum(values), 12)
    return tuple(value / total for value in values)
