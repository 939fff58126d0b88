"""Serialisable summaries of one player's posterior."""

from collections.abc import Iterable, Sequence
from typing import Literal

lazy import pandas as pd

from playprint.core.display import Displayable, create_frame
from playprint.core.schema import FrozenModel
from playprint.players.catalog import Trait

CREDIBLE_LEVEL = 0.9

FlagKind = Literal["random", "one_key", "at_edge", "uninformed"]


class Estimate(FrozenModel):
    """A trait's posterior mean and standard deviation, and its central 90% interval."""

    mean: float
    sd: float
    low: float
    high: float


def create_estimates(
    names: Iterable[Trait], rows: Iterable[Sequence[float]]
) -> dict[Trait, Estimate]:
    """Return an `Estimate` for each of `names`, from `rows` of (mean, sd, low, high)."""
    return {
        name: Estimate(mean=mean, sd=sd, low=low, high=high)
        for name, (mean, sd, low, high) in zip(names, rows, strict=True)
    }


class Flag(FrozenModel):
    """A diagnostic warning about an estimate. The absence of flags does not validate the model."""

    kind: FlagKind
    trait: Trait | None = None

    @property
    def code(self) -> str:
        """The flag as written in a traits table: `kind` or `kind:trait`."""
        return f"{self.kind}:{self.trait}" if self.trait else self.kind


class Summary(Displayable, FrozenModel):
    """Estimates of every free trait, and each player type's probability."""

    traits: dict[Trait, Estimate]
    types: dict[str, float]
    flags: tuple[Flag, ...] = ()

    @property
    def nearest_type(self) -> str | None:
        """The most probable player type, or None if the model has no types."""
        return max(self.types, key=self.types.__getitem__, default=None)

    def to_frame(self) -> pd.DataFrame:
        """Return one row of estimates for each trait."""
        return create_frame({"trait": name, **dict(row)} for name, row in self.traits.items())

    def _get_headline(self) -> str:
        return f"Summary: posterior means with {CREDIBLE_LEVEL:.0%} intervals"

    def _build_overview(self) -> pd.DataFrame:
        return self.to_frame()

    def _list_notes(self) -> list[str]:
        types = [f"P({name}) = {probability:.2f}" for name, probability in self.types.items()]
        return [*types, *(f"Flag: {flag.code}" for flag in self.flags)]

    def to_numeric_columns(self, prefix: str = "") -> dict[str, float]:
        """Return the estimates by column name, `<prefix><trait>_<statistic>`.

        Values have six significant digits; further digits would be rounding noise.
        """
        return {
            f"{prefix}{trait}_{statistic}": float(f"{value:.6g}")
            for trait, estimate in self.traits.items()
            for statistic, value in estimate
        }

    def to_columns(self) -> dict[str, float | str]:
        """Return one row of a traits table, without the participant and the move count."""
        flags = " ".join(flag.code for flag in self.flags)
        return {**self.to_numeric_columns(), "type": self.nearest_type or "", "flags": flags}
