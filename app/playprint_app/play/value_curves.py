"""A posterior's value function with its pointwise credible band, as SVG paths."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from playprint.core.caches import cache_per_design
from playprint.designs import Design
from playprint.inference.estimates import CREDIBLE_LEVEL
from playprint.players.priors import Positions, get_prior
from playprint.plots.svg import Axis
from playprint_app.designs.drawing import get_payoff_scale

DRAW_COUNT = 128
# The view box of `value_curve` in `play/_estimates.html`, without its margins.
LEFT, RIGHT, TOP, BOTTOM = 10, 190, 10, 180
# A band is cut off at this multiple of the medians' extent, which would otherwise look flat.
MAX_BAND_EXTENT = 2.5
# Payoffs as fractions of the largest. They are densest near 0, where a value function bends most.
_FRACTIONS = torch.linspace(-1, 1, 25) * torch.linspace(-1, 1, 25).abs()
_XS = (LEFT + (RIGHT - LEFT) * (_FRACTIONS + 1) / 2).tolist()
_POINTS = [f"{x:.1f} %.1f" for x in _XS]
_MEDIAN_PATH, _BAND_PATH = f"M{' '.join(_POINTS)}", f"M{' '.join(_POINTS + _POINTS[::-1])}z"
_QUANTILES = np.array([(1 - CREDIBLE_LEVEL) / 2, 0.5, (1 + CREDIBLE_LEVEL) / 2])

# The lower bound, the median and the upper bound of the value, in points.
type ValueBands = Float[np.ndarray, "*posteriors 3 payoffs"]


class ValueCurve(NamedTuple):
    """SVG paths of the `axes`, of value = payoff, and of a posterior, up to ±`max_payoff`."""

    axes: str
    identity: str
    band: str
    median: str
    max_payoff: float


def compute_value_bands(design: Design, positions: Positions) -> ValueBands:
    """Return the value function's quantiles over `positions`, [*posteriors, draws, traits]."""
    player, traits = design.model.player, get_prior(design).compute_traits(positions.flatten(0, -2))
    gaps = get_payoff_scale(design) * _FRACTIONS[:, None] - traits.get("reference", 0)
    values = player.compute_utility(gaps / player.payoff_scale, traits) * player.payoff_scale
    draws = values.expand(-1, positions[..., 0].numel()).unflatten(1, positions.shape[:-1])
    indices = (_QUANTILES * positions.shape[-2]).astype(int)
    bands: ValueBands = np.moveaxis(np.sort(draws.numpy())[..., indices], 0, -1)
    return bands


@cache_per_design
def has_value_curve(design: Design) -> bool:
    """Return whether a free trait of `design` changes the value of a sure payoff."""
    low, _, high = compute_value_bands(design, get_prior(design).draw_points(DRAW_COUNT))
    return bool((low < high).any())


def draw_value_curves(design: Design, bands: ValueBands) -> list[ValueCurve]:
    """Return the drawing of each of `bands`, all on the same axes."""
    max_payoff = get_payoff_scale(design) or 1
    limit = MAX_BAND_EXTENT * max(max_payoff, np.abs(bands[:, 1]).max())
    values = bands.clip(-limit, limit)
    low, high = min(-max_payoff, values.min()), max(max_payoff, values.max())
    y_axis = Axis([], float(low), float(high), BOTTOM, TOP)
    axes = f"M{LEFT} {y_axis.scale(0)}H{RIGHT}M{(LEFT + RIGHT) // 2} {TOP}V{BOTTOM}"
    identity = f"M{LEFT} {y_axis.scale(-max_payoff)}L{RIGHT} {y_axis.scale(max_payoff)}"
    curves = []
    for lower, median, upper in np.interp(values, (low, high), (BOTTOM, TOP)).tolist():
        paths = _BAND_PATH % (*lower, *upper[::-1]), _MEDIAN_PATH % tuple(median)
        curves.append(ValueCurve(axes, identity, *paths, max_payoff))
    return curves
