"""Multi-panel layouts, trait axes and legends."""

import math
from collections.abc import Callable, Sequence
from textwrap import fill
from typing import NamedTuple

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from playprint.players.catalog import Trait
from playprint.players.labels import ScaledSource, format_trait_label
from playprint.players.parameters import Range
from playprint.plots.style import MEDIA_TYPES, MUTED, SERIES, Format, escape_mathtext, to_bytes

MAX_COLUMNS = 3
PANEL_WIDTH = 2.5
# In inches: the width of a phone, or of one journal column.
NARROW_WIDTH = 3.3
LINE_HEIGHT = 0.17


class Chart[Subject](NamedTuple):
    """A figure's title, caption and drawing function.

    `draw(subject, narrow)` lays it out for a full page or, if `narrow`, for `NARROW_WIDTH`.
    """

    title: str
    caption: str
    draw: Callable[[Subject, bool], Figure]

    def render(self, subject: Subject, format: Format) -> bytes:
        """Return the full-page figure of `subject` as a file in `format`."""
        return to_bytes(self.draw(subject, False), format)

    def render_files(self, name: str, subject: Subject, heading: str = "") -> dict[str, bytes]:
        """Return `name` in every format, and `name`-narrow.svg, with `heading` above the figure."""
        wide, narrow = self.draw(subject, False), self.draw(subject, True)
        if heading:
            for figure in wide, narrow:
                width = int(figure.get_figwidth() * 13)
                lines = (fill(line, width) for line in escape_mathtext(heading).splitlines())
                figure.suptitle("\n".join(lines), color=MUTED, size=9)
        return render_formats(name, wide) | {f"{name}-narrow.svg": to_bytes(narrow, "svg")}


def render_formats(name: str, figure: Figure) -> dict[str, bytes]:
    """Return `figure` in every format, by file name with the stem `name`."""
    files = {}
    for extension in MEDIA_TYPES:
        files[f"{name}.{extension}"] = to_bytes(figure, extension)
        figure.set_layout_engine(None)  # the other formats reuse the first one's layout
    return files


def create_grid(
    titles: Sequence[str], narrow: bool, height: float = 2.5
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes: one per title, each `height` inches high unless `narrow`."""
    if narrow:
        columns, height = (1, min(height, 2.1)) if len(titles) <= MAX_COLUMNS else (2, 1.5)
    else:
        columns = 2 if len(titles) == 4 else min(MAX_COLUMNS, len(titles))
    width = NARROW_WIDTH if narrow else max(4.5, PANEL_WIDTH * columns)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(width, height * rows + 0.3))
    return figure, [
        figure.add_subplot(rows, columns, index, title=fill(title, int(10 * width / columns)))
        for index, title in enumerate(titles, 1)
    ]


def get_labels(traits: Sequence[Trait], source: ScaledSource | float | None) -> list[str]:
    """Return `format_trait_label` of each of `traits`."""
    return [format_trait_label(trait, source) for trait in traits]


def wrap_labels(texts: Sequence[str], narrow: bool) -> list[str]:
    """Wrap axis labels if the figure is `narrow`, to leave room for the data."""
    return [fill(text, 14) if narrow else text for text in texts]


def get_colour(index: int) -> str:
    """Return the colour of series `index`, cycling through those of the current style."""
    colours = rcParams["axes.prop_cycle"].by_key().get("color", SERIES)
    return to_hex(colours[index % len(colours)])


def set_trait_scale(axes: Axes, axis_names: str, trait_range: Range) -> None:
    """Set the scale and limits of the `axis_names` ("x", "y" or "xy") to `trait_range`."""
    for name in axis_names:
        if trait_range.is_log_scale:
            axes.set(**{f"{name}scale": "log"})
            axis: Axis = getattr(axes, f"{name}axis")
            low, high = trait_range.bounds
            axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set(**{f"{name}lim": (trait_range.interpolate(-0.02), trait_range.interpolate(1.02))})


def add_legend(figure: Figure) -> None:
    """Add one legend below all panels. Unlike Matplotlib's default, it keeps labels like `_x`."""
    lines = {
        str(line.get_label()): line
        for axes in figure.axes
        for line in axes.get_lines()
        if not str(line.get_label()).startswith(("_child", "_nolegend"))
    }
    line_length = int(figure.get_figwidth() * 12)
    columns = max(1, line_length // (max(map(len, lines)) + 8))
    names = [fill(name, line_length) for name in lines]
    rows = sum(name.count("\n") + 1 for name in names) / columns
    figure.set_figheight(figure.get_figheight() + max(0, rows - 1) * LINE_HEIGHT)
    figure.legend(lines.values(), names, loc="outside lower center", ncols=min(columns, len(lines)))
