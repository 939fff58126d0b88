"""Matplotlib figures of any result, for notebooks and for restyling."""

from collections.abc import Sequence
from functools import partial
from io import BytesIO

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.typing import RcStyleType

from playprint.core.errors import InputError
from playprint.evaluation.planner import Plan
from playprint.evaluation.report import Report
from playprint.plots import panels, populations, reports
from playprint.plots.fonts import add_fallback_fonts
from playprint.plots.style import MUTED, override_style, with_style
from playprint.population.findings import Findings

NOTEBOOK_DPI = 110

type Drawable = Findings | Plan | Report | Sequence[Report]


def list_figures(result: Drawable) -> list[str]:
    """Return the names of the figures that `draw_figure` can draw of `result`."""
    if isinstance(result, Findings):
        return populations.list_figures(result)
    if isinstance(result, Plan):
        return ["power"]
    _list_reports(result)  # validates
    return list(reports.FIGURES)


def draw_figure(
    result: Drawable, name: str | None = None, *, style: RcStyleType = (), narrow: bool = False
) -> Figure:
    """Draw one figure of `result`.

    Args:
        result: Findings, a plan, or one or more reports.
        name: One of `list_figures(result)`. The default is the first.
        style: A Matplotlib style's name, a dictionary of `rcParams`, or a list of these. It
            overrides Playprint's style, for this figure only.
        narrow: Whether to lay the figure out for one journal column.

    Returns:
        A figure that pyplot does not manage. A notebook shows it as the value of a cell.

    Raises:
        InputError: If `result` has no figure `name`.
    """
    names = list_figures(result)
    name = names[0] if name is None else name
    if name not in names:
        raise InputError(f"there is no figure {name!r}; use {', '.join(names)}")
    with override_style(style):
        if isinstance(result, Findings):
            figure = populations.FIGURES[name].draw(result, narrow)
        elif isinstance(result, Plan):
            figure = _draw_power(result, narrow)
        else:
            figure = reports.FIGURES[name].draw(_list_reports(result), narrow)
    add_fallback_fonts(figure)
    # IPython has no formatter for figures until pyplot has started its inline backend.
    vars(figure)["_repr_png_"] = partial(_render_png, figure)
    return figure


def _list_reports(result: Report | Sequence[Report]) -> Sequence[Report]:
    items = result if isinstance(result, Sequence) else [result]
    if others := [item for item in items if not isinstance(item, Report)]:
        raise InputError(f"expected Findings, a Plan or Reports, got {type(others[0]).__name__}")
    if not 1 <= len(items) <= reports.MAX_REPORTS:
        raise InputError(f"a figure compares 1 to {reports.MAX_REPORTS} reports, not {len(items)}")
    return items


@with_style
def _draw_power(plan: Plan, narrow: bool) -> Figure:
    figure, (axes,) = panels.create_grid(panels.get_labels([plan.question.trait], plan), narrow)
    axes.plot(*zip(*plan.curve, strict=True))
    axes.axhline(plan.question.power, color=MUTED, lw=0.8)
    if plan.participants:
        axes.plot(plan.participants, plan.question.power, "o", color=panels.get_colour(0))
    axes.set(xlabel="Participants", ylabel="Power", xlim=(0, None), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _render_png(figure: Figure) -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png", dpi=NOTEBOOK_DPI)
    return file.getvalue()
