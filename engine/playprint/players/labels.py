"""The names of traits as researchers read them."""

from collections.abc import Iterable
from typing import Protocol

from playprint.players.catalog import TRAITS, Trait
from playprint.players.configuration import Model


class ScaledSource(Protocol):
    """A model, or a result that was computed under one."""

    @property
    def payoff_scale(self) -> float:
        """The stake at which `loss_aversion` is the ratio of a loss to a gain."""


def format_trait_label(trait: Trait, source: ScaledSource | float | None) -> str:
    """Return the label of `trait`. That of loss aversion has the stake of `source`.

    Args:
        trait: Any trait.
        source: A `payoff_scale` or an object that has one. None if no single design is meant.

    Example:
        >>> format_trait_label("loss_aversion", 10), format_trait_label("noise", 10)
        ('Loss aversion at ±10 points', 'Noise')
    """
    specs = source.player.parameters if isinstance(source, Model) else TRAITS
    label = specs[trait].label
    if trait != "loss_aversion" or source is None:
        return label
    stake = source if isinstance(source, int | float) else source.payoff_scale
    return f"{label} at ±{stake:,.7g} point{'s' * (stake != 1)}"


def find_common_scale(sources: Iterable[ScaledSource]) -> float | None:
    """Return the `payoff_scale` of `sources`, or None unless they all have the same one."""
    scales = {source.payoff_scale for source in sources}
    return scales.pop() if len(scales) == 1 else None
