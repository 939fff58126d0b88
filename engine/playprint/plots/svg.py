"""Inline SVG charts for pages and reports. Unlike the other plots, they need no matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.environment import TemplateModule
from numpy.typing import ArrayLike

lazy from playprint.players.parameters import Range

HEATMAP_LEVELS = 16
# Full opacity needs at least this many times the uniform mass, so a flat posterior looks pale.
MIN_PEAK_RATIO = 4


@cache
def load_macros() -> TemplateModule:
    """Return the macros of `svg.html`, for use as a global of another Jinja environment."""
    environment = Environment(
        loader=PackageLoader("playprint.plots", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    functions = {"build_axis": build_axis, "zip": zip}
    return environment.get_template("svg.html", globals=functions).module


@dataclass(frozen=True)
class Axis:
    """A linear map from the values `low` to `high` onto the SVG coordinates `start` to `end`."""

    ticks: list[float]
    low: float
    high: float
    start: float
    end: float

    def scale(self, value: float) -> float:
        """Return the coordinate of `value`, clamped to the axis."""
        fraction = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + fraction * (self.end - self.start), 1)


def build_axis(values: ArrayLike, start: float, end: float, is_integer: bool = False) -> Axis:
    """Build an axis with a few round ticks.

    Args:
        values: The data to cover, of any shape. Values that are not finite are ignored.
        start: The SVG coordinate of the lower limit.
        end: The SVG coordinate of the upper limit.
        is_integer: Whether ticks are integers. If so, the limits are not extended to ticks.

    Returns:
        The axis.
    """
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if high - low <= 1e-6 * abs(high):
        low, high = low and low - max(1, abs(low) / 50), high + max(1, abs(high) / 50)
    min_step = max((high - low) / (7 if is_integer else 4), 1 if is_integer else 0)
    steps = 10 ** np.floor(np.log10(min_step)) * np.array([1, 2, 5, 10])
    step = steps[steps >= min_step][0]
    if not is_integer:
        low, high = np.floor(low / step + 1e-6) * step, np.ceil(high / step - 1e-6) * step
    ticks = np.arange(np.ceil(low / step - 1e-6), high / step + 1e-6) * step + 0.0
    return Axis(ticks.tolist(), float(low), float(high), start, end)


def build_heatmap_paths(masses: Sequence[Sequence[float]]) -> list[tuple[float, str]]:
    """Return one (opacity, SVG path) per level of `masses`, whose first row is the bottom one."""
    peak = max(*map(max, masses), MIN_PEAK_RATIO / sum(map(len, masses)))
    squares: dict[int, list[str]] = {}
    for y, row in enumerate(reversed(masses)):
        for x, mass in enumerate(row):
            if level := ceil(HEATMAP_LEVELS * mass / peak - 0.25):
                squares.setdefault(level, []).append(f"M{x} {y}h1v1h-1z")
    return [(round(level / HEATMAP_LEVELS, 2), "".join(path)) for level, path in squares.items()]


def to_range_percent(value: float, prior: Range) -> float:
    """Return the position of `value` in `prior` as a percentage, on the range's own scale."""
    low, high = prior.bounds
    return round(100 * float(prior.compute_position(min(max(value, low), high))), 1)
