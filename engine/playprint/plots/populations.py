"""The figures of a population analysis. `narrow` selects the layout for `NARROW_WIDTH`."""

from collections.abc import Sequence
from statistics import median_low
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import ndtr

from playprint.core.errors import InputError
from playprint.players.catalog import Trait
from playprint.plots import panels
from playprint.plots.panels import NARROW_WIDTH, Chart, get_colour
from playprint.plots.style import MUTED, Format, escape_mathtext, with_style
from playprint.population.findings import BoardFit, Findings, Interval

MAX_BOARDS = MAX_CONTRASTS = 11
MIN_VISITS = 5
MAX_WIDTH_RATIO = 3


@with_style
def draw_distributions(findings: Findings, narrow: bool = False) -> Figure:
    """Draw each trait's population density by condition, with the interval of its mean."""
    traits = _get_traits(findings)
    figure, grid = panels.create_grid(panels.get_labels(traits, findings), narrow, height=2.1)
    scores = np.linspace(-2.8, 2.8, 300)
    for trait, axes in zip(traits, grid, strict=True):
        trait_range, rows = findings.ranges[trait], findings.everyone.distributions
        values, peak = trait_range.interpolate(ndtr(scores)), 0.0
        for index, row in enumerate(row for row in rows if row.trait == trait):
            height = np.exp(scores**2 / 2 - ((scores - row.centre) / row.spread) ** 2 / 2)
            height /= row.spread
            # Mass near a bound gives a density spike there, which must not set the y limit.
            peak = max(peak, height[abs(scores) < 2].max())
            colour, name = get_colour(index), f"{_format_name(row.condition)} (n = {row.people})"
            axes.plot(values, height, color=colour, lw=1.3, label=name)
            axes.fill_between(values, height, color=colour, alpha=0.12, lw=0)
            level = 0.05 + 0.12 * index / len(rows) * len(traits)
            transform, mean = axes.get_xaxis_transform(), row.mean
            axes.plot([mean.low, mean.high], [level] * 2, color=colour, transform=transform)
            axes.plot(mean.estimate, level, "o", ms=4, color=colour, transform=transform)
        panels.set_trait_scale(axes, "x", trait_range)
        axes.set(yticks=[], ylim=(-0.25 * peak, 1.05 * peak))
        axes.spines["left"].set_visible(False)
    panels.add_legend(figure)
    return figure


@with_style
def draw_contrasts(findings: Findings, narrow: bool = False) -> Figure:
    """Draw the standardised difference of each condition from the baseline condition."""
    rows = findings.everyone.contrasts
    # In repeated measures the differences between groups on each occasion are left to the table.
    pairs = dict.fromkeys(
        (row.condition, row.baseline)
        for row in rows
        if (row.kind != "between" if row.kind else row.baseline == rows[0].baseline)
    )
    samples = {"Everyone": findings.everyone, "Without flagged players": findings.unflagged}
    series = {
        f"{_format_name(name)} − {_format_name(baseline)}"
        + (f", {sample.lower()}" if findings.unflagged else ""): {
            row.trait: row.standardised
            for row in estimates.contrasts
            if (row.condition, row.baseline) == (name, baseline)
        }
        for name, baseline in list(pairs)[:MAX_CONTRASTS]
        for sample, estimates in samples.items()
        if estimates
    }
    label = "Difference in means, in true standard deviations"
    intervals = [interval for by_trait in series.values() for interval in by_trait.values()]
    limits = _compute_axis_limits(intervals)
    return _draw_forest_plot(findings, _get_traits(findings), series, label, narrow, limits)


@with_style
def draw_associations(findings: Findings, narrow: bool = False) -> Figure:
    """Draw the correlation of each covariate with each trait."""
    series: dict[str, dict[Trait, Interval]] = {}
    for row in findings.associations:
        series.setdefault(escape_mathtext(row.covariate), {})[row.trait] = row.correlation
    label = "Correlation with the true trait"
    return _draw_forest_plot(findings, _get_traits(findings), series, label, narrow)


@with_style
def draw_agreement(findings: Findings, narrow: bool = False) -> Figure:
    """Draw the true and the observed correlation of each trait between two designs."""
    rows = {row.trait: row for row in findings.agreements}
    traits = [trait for trait in _get_traits(findings) if trait in rows]
    series = {"Between true traits": {trait: rows[trait].correlation for trait in traits}}
    label = f"Correlation with {_format_name(findings.second_design or '')}"
    figure = _draw_forest_plot(findings, traits, series, label, narrow)
    figure.legends.clear()
    observed = [rows[trait].observed for trait in traits]
    figure.axes[0].plot(observed, range(len(traits)), "x", color=MUTED, label="Between estimates")
    panels.add_legend(figure)
    return figure


@with_style
def draw_choices(findings: Findings, narrow: bool = False) -> Figure:
    """Draw observed against predicted choice frequencies, pooled and for some boards.

    Poorly fitted boards take priority, then the most played boards with several moves.
    """
    boards = findings.fit.boards
    shown = [board for board in boards if board.poor or board.choices[-1].move > 1]
    shown = sorted(shown, key=lambda board: (not board.poor, -board.players))[:MAX_BOARDS]
    shown = sorted(shown, key=lambda board: board.board) if len(boards) > 1 else []
    titles = [f"Board {board.board}{': poor fit' * board.poor}" for board in shown]
    figure, grid = panels.create_grid(["All boards", *titles], narrow, height=2.3 if shown else 3.8)
    for axes, subset in zip(grid, [boards, *([board] for board in shown)], strict=True):
        _draw_choice_scatter(axes, subset)
    figure.supxlabel("Predicted share of choices", color=MUTED, size="medium")
    figure.supylabel("Observed share", color=MUTED, size="medium")
    return figure


FIGURES: dict[str, Chart[Findings]] = {
    "distributions": Chart(
        "Traits in the population",
        "True traits, with measurement error taken out. Under each: the mean and its 95% interval.",
        draw_distributions,
    ),
    "contrasts": Chart(
        "Differences between conditions",
        "With 95% intervals; an arrowhead marks one that runs off the axis. Every trait is free to "
        "differ, so noise cannot pass for preference.",
        draw_contrasts,
    ),
    "associations": Chart(
        "Associations",
        "Within conditions and allowing for measurement error in the traits, with 95% intervals.",
        draw_associations,
    ),
    "agreement": Chart(
        "Agreement between designs",
        "In the same people, allowing for both designs' measurement error, with 95% intervals.",
        draw_agreement,
    ),
    "choices": Chart(
        "Observed against predicted choices",
        "Each dot is one action in one situation; larger dots were met by more players.",
        draw_choices,
    ),
}


def list_figures(findings: Findings) -> list[str]:
    """Return the names of the figures for which `findings` has data."""
    inputs = {
        "distributions": findings.everyone.distributions,
        "contrasts": findings.everyone.contrasts,
        "associations": findings.associations,
        "agreement": findings.agreements,
    }
    return [name for name in FIGURES if inputs.get(name, True)]


def figure(name: str, findings: Findings, format: Format = "svg") -> bytes:
    """Render one figure of a population analysis.

    Args:
        name: One of `list_figures(findings)`.
        findings: The result of `playprint.population.analyse`.
        format: "svg", "pdf" or "png".

    Returns:
        The content of the file.

    Raises:
        InputError: If `findings` has no figure called `name`.
    """
    if name not in list_figures(findings):
        raise InputError(f"there is no figure {name!r}; use {', '.join(list_figures(findings))}")
    return FIGURES[name].render(findings, format)


def _compute_axis_limits(intervals: Sequence[Interval]) -> tuple[float, float]:
    """Return limits that cover 0 and all `intervals` that are not far wider than the median one."""
    max_width = MAX_WIDTH_RATIO * median_low(i.high - i.low for i in intervals)
    ends = [end for i in intervals if i.high - i.low <= max_width for end in (i.low, i.high)]
    low, high = min(0, *ends), max(0, *ends)
    return low - 0.08 * (high - low), high + 0.08 * (high - low)


def _draw_forest_plot(
    findings: Findings,
    traits: list[Trait],
    series: dict[str, dict[Trait, Interval]],
    label: str,
    narrow: bool,
    limits: tuple[float, float] = (-1, 1),
) -> Figure:
    """Draw intervals by trait. One that passes the x `limits` ends in an arrowhead."""
    height = 1.1 + len(traits) * (0.25 + 0.1 * len(series))
    figure = Figure(figsize=(NARROW_WIDTH, 1.2 * height) if narrow else (6, height))
    axes = figure.subplots()
    axes.axvline(0, color=MUTED, lw=0.8)
    for index, (name, intervals) in enumerate(series.items()):
        rows = np.arange(len(traits)) + 0.7 * ((index + 0.5) / len(series) - 0.5)
        centres, lows, highs = np.array([[v for _, v in intervals[t]] for t in traits]).T
        axes.hlines(rows, lows, highs, color=get_colour(index), lw=1.3)
        axes.plot(centres, rows, "o", ms=4.5, color=get_colour(index), label=name)
        for limit, marker, is_cut in zip(
            limits, "<>", (lows < limits[0], highs > limits[1]), strict=True
        ):
            for row in rows[is_cut]:
                axes.plot(limit, row, marker, ms=5, color=get_colour(index), clip_on=False)
    axes.set_xlim(limits)
    axes.set_yticks(
        range(len(traits)), panels.wrap_labels(panels.get_labels(traits, findings), narrow)
    )
    axes.set(xlabel=fill(label, 30) if narrow else label, ylim=(len(traits) - 0.5, -0.5))
    axes.grid(axis="x")
    panels.add_legend(figure)
    return figure


def _draw_choice_scatter(axes: Axes, boards: Sequence[BoardFit]) -> None:
    max_visits = max(choice.visits for board in boards for choice in board.choices)
    dots = [
        (choice.predicted, choice.observed, 2 + 40 * choice.visits / max_visits, board.poor)
        for board in boards
        for choice in board.choices
        if choice.visits >= min(MIN_VISITS, max_visits)
    ]
    predicted, observed, sizes, is_poor = zip(*dots, strict=True)
    axes.plot([0, 1], [0, 1], color=MUTED, lw=0.8)
    axes.scatter(predicted, observed, sizes, list(map(get_colour, is_poor)), alpha=0.5, lw=0)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(3, steps=[5]))
        axis.set_major_formatter(PercentFormatter(1))


def _get_traits(findings: Findings) -> list[Trait]:
    traits = dict.fromkeys([*findings.targets, *findings.ranges])
    return [trait for trait in traits if trait not in findings.unmeasured]


def _format_name(name: str) -> str:
    return escape_mathtext(name if len(name) <= 40 else f"{name[:28]}…{name[-11:]}")
