"""The figures of design reports, with one series or panel per report.

`narrow` selects the layout for `NARROW_WIDTH`.
"""

from collections.abc import Sequence
from textwrap import fill, shorten

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from playprint.core.errors import InputError
from playprint.evaluation.misspecification import PLAYER_KINDS
from playprint.evaluation.report import Report
from playprint.inference.estimates import CREDIBLE_LEVEL
from playprint.players.catalog import Trait
from playprint.players.labels import find_common_scale, format_trait_label
from playprint.players.parameters import Range
from playprint.plots import panels
from playprint.plots.panels import NARROW_WIDTH, Chart, get_colour
from playprint.plots.style import LINE, MUTED, PAYOFFS, TEXT, Format, escape_mathtext, with_style

MAX_REPORTS = 6
Reports = Sequence[Report]


@with_style
def draw_recovery(reports: Reports, narrow: bool = False) -> Figure:
    """Draw posterior means against true values, with one panel per target."""
    traits = _get_targets(reports)
    figure, grid = panels.create_grid(panels.get_labels(traits, find_common_scale(reports)), narrow)
    for trait, axes in zip(traits, grid, strict=True):
        selected = _select_reports(reports, trait)
        for line, (index, report, label) in enumerate(selected):
            colour, column = get_colour(index), list(report.ranges).index(trait)
            pairs = np.array([(case.true[column], case.estimated[column]) for case in report.cases])
            axes.plot(*pairs.T, ".", color=colour, ms=4, mew=0, alpha=0.45)
            axes.plot([], [], "o", color=colour, label=label)
            score = f"r = {report.recovery.correlation[trait]:.2f}"
            offset = 5, -11 * (line + 1)
            axes.annotate(score, (0, 1), offset, "axes fraction", "offset points", color=colour)
        ranges = [report.ranges[trait] for _, report, _ in selected]
        bounds = min(r.bounds[0] for r in ranges), max(r.bounds[1] for r in ranges)
        is_log = all(r.is_log_scale for r in ranges)
        union = Range(log_uniform=bounds) if is_log else Range(uniform=bounds)
        panels.set_trait_scale(axes, "xy", union)
        axes.plot(bounds, bounds, color=MUTED, lw=0.8)
        axes.set(xlabel="True", ylabel="Recovered")
    panels.add_legend(figure)
    return figure


@with_style
def draw_calibration(reports: Reports, narrow: bool = False) -> Figure:
    """Draw empirical against nominal coverage, with a band of two binomial standard errors."""
    traits = _get_targets(reports)
    figure, grid = panels.create_grid(panels.get_labels(traits, find_common_scale(reports)), narrow)
    for trait, axes in zip(traits, grid, strict=True):
        levels = np.linspace(0, 1)
        margin = 2 * np.sqrt(levels * (1 - levels) / min(r.calibration.players for r in reports))
        axes.fill_between(levels, levels - margin, levels + margin, color=LINE, lw=0)
        for index, report, label in _select_reports(reports, trait):
            curve = report.calibration.levels, report.calibration.curves[trait]
            axes.plot(*curve, ".-", color=get_colour(index), lw=1, label=label)
        axes.set(xlabel="Interval", ylabel="Holds the truth", xlim=(0, 1), ylim=(0, 1))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(PercentFormatter(1))
    panels.add_legend(figure)
    return figure


@with_style
def draw_confusion(reports: Reports, narrow: bool = False) -> Figure:
    """Draw the correlation matrix of the traits' errors."""
    columns = 1 if narrow else min(2, len(reports))
    rows = -(-len(reports) // columns)
    figure = Figure(figsize=(NARROW_WIDTH, 3 * rows) if narrow else (4.8 * columns, 4 * rows))
    size = 7.5 if narrow else None
    for index, (report, label) in enumerate(zip(reports, _label_reports(reports), strict=True)):
        title = fill(label, 28) if narrow else label
        axes = figure.add_subplot(rows, columns, index + 1, title=title)
        values = np.array([list(row.values()) for row in report.recovery.confusion.values()])
        masked = np.ma.masked_where(np.eye(len(values), dtype=bool), values)
        axes.pcolormesh(masked, cmap=PAYOFFS, vmin=-1, vmax=1, edgecolor="white")
        for (row, col), value in np.ndenumerate(values):
            text = f"{value:z.2f}".replace("-", "−") if row != col else "·"
            axes.text(col + 0.5, row + 0.5, text, ha="center", va="center", color=TEXT, size=size)
        names = panels.wrap_labels(panels.get_labels(list(report.ranges), report), narrow)
        centres, alignment = np.arange(len(values)) + 0.5, "center" if narrow else "right"
        axes.set_xticks(centres, names, rotation=90 if narrow else 35, ha=alignment)
        axes.set_yticks(centres, names)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, labelsize=size)
    return figure


@with_style
def draw_precision(reports: Reports, narrow: bool = False) -> Figure:
    """Draw unexplained variance against moves, with optimised and classic gambles."""
    traits = _get_targets(reports)
    figure, grid = panels.create_grid(panels.get_labels(traits, find_common_scale(reports)), narrow)
    for trait, axes in zip(traits, grid, strict=True):
        selected = _select_reports(reports, trait)
        for index, report, label in selected:
            curve = zip(*((m.moves, m.by_trait[trait]) for m in report.precision), strict=True)
            axes.plot(*curve, ".-", color=get_colour(index), label=label)
        _, first, label = selected[0]
        same_ranges = all(report.ranges == first.ranges for report in reports)
        baselines = [("Classic gambles", ":", first.gambles)]
        if first.comparison and not first.comparison.is_self_comparison:
            baselines.insert(0, (first.comparison.baseline.name, "--", first.comparison.baseline))
        for name, style, baseline in baselines:
            curve = zip(*((m.moves, m.by_trait[trait]) for m in baseline.precision), strict=True)
            name += "" if same_ranges else f", modelled as in {label}"
            axes.plot(*curve, style, color=MUTED, lw=1, label=name)
        axes.set(xlabel="Moves", ylabel="Unexplained", xlim=0, ylim=(0, 1.05))
        axes.grid(axis="y")
    panels.add_legend(figure)
    return figure


@with_style
def draw_robustness(reports: Reports, narrow: bool = False) -> Figure:
    """Draw unexplained variance and coverage for each kind of player."""
    traits = _get_targets(reports)
    kinds = [k for k in PLAYER_KINDS if any(t.kind == k for r in reports for t in r.robustness)]
    height = 1.8 + len(kinds) * (0.4 + 0.12 * len(reports))
    if narrow:
        figure = Figure(figsize=(NARROW_WIDTH, 0.5 + len(traits) * (0.3 + height / 2)))
        grid = figure.subplots(len(traits), 2, sharex="col", sharey=True, squeeze=False).T
    else:
        figure = Figure(figsize=(1.2 + 2.1 * max(2, len(traits)), height))
        grid = figure.subplots(2, len(traits), sharex="row", sharey=True, squeeze=False)
    coverage_label = f"{CREDIBLE_LEVEL:.0%} interval holds the truth"
    titles = [fill(label, 22) for label in panels.get_labels(traits, find_common_scale(reports))]
    for trait, title, (errors, coverages) in zip(traits, titles, grid.T, strict=True):
        coverages.axvline(CREDIBLE_LEVEL, color=MUTED, lw=0.8, ls="--")
        for index, report, label in _select_reports(reports, trait):
            results, offset = report.robustness, (index - (len(reports) - 1) / 2) / 8
            rows = [kinds.index(result.kind) + offset for result in results]
            for axes, scores in (
                (errors, [result.recovery.unexplained_by_trait[trait] for result in results]),
                (coverages, [result.calibration.coverage[trait] for result in results]),
            ):
                values, margins = np.array([(s.value, 2 * s.se) for s in scores]).T
                axes.hlines(rows, values - margins, values + margins, color=get_colour(index), lw=1)
                axes.plot(values, rows, "o", ms=4, color=get_colour(index), label=label)
                axes.grid(True, axis="x")
                axes.tick_params(labelbottom=True)
        title, xlabel = panels.wrap_labels([title, coverage_label], narrow)
        errors.set(title=title, xlabel="Unexplained")
        coverages.set(xlabel=xlabel, xlim=(0, 1.02))
        coverages.xaxis.set_major_formatter(PercentFormatter(1))
    grid[0, 0].set(xlim=0, ylim=(len(kinds) - 0.5, -0.5))
    names = panels.wrap_labels([PLAYER_KINDS[kind].label for kind in kinds], narrow)
    grid[0, 0].set_yticks(range(len(kinds)), names)
    panels.add_legend(figure)
    return figure


@with_style
def draw_earnings(reports: Reports, narrow: bool = False) -> Figure:
    """Draw the bounds, the central 90% and the median of the total payoff."""
    figure = Figure(figsize=(NARROW_WIDTH if narrow else 7.5, 0.8 + 0.6 * len(reports)))
    axes = figure.subplots()
    for index, points in enumerate(report.earnings for report in reports):
        axes.plot([points.lowest, points.highest], [index] * 2, "|-", color=get_colour(index), lw=1)
        axes.hlines(index, points.low, points.high, color=get_colour(index), lw=9)
        axes.plot(points.median, index, "|", color="white", ms=9, mew=2)
        for value, offset, side in (
            (points.lowest, (-5, 0), "right"),
            (points.median, (0, 12), "center"),
            (points.highest, (5, 0), "left"),
        ):
            text = f"{value:z,.{0 if abs(value) >= 10 else 1}f}".replace("-", "−")
            axes.annotate(
                text, (value, index), offset, "data", "offset points", ha=side, va="center"
            )
    axes.set_yticks(range(len(reports)), panels.wrap_labels(_label_reports(reports), narrow))
    axes.margins(x=0.35 if narrow else 0.12)
    axes.set(xlabel="Points at the end", ylim=(len(reports) - 0.5, -0.6))
    return figure


FIGURES: dict[str, Chart[Reports]] = {
    "recovery": Chart(
        "True against recovered traits",
        "Each dot is a simulated player. On the line, the estimate is the truth.",
        draw_recovery,
    ),
    "calibration": Chart(
        "Calibration",
        "How often intervals hold the true value. Honest ones stay in or near the grey band.",
        draw_calibration,
    ),
    "confusion": Chart(
        "Which traits get confused",
        "Correlations between errors. Far from 0, one trait's error goes with the other's.",
        draw_confusion,
    ),
    "precision": Chart(
        "Precision against number of moves",
        "The share of the prior's variance left. A move may take longer than a gamble.",
        draw_precision,
    ),
    "robustness": Chart(
        "Players unlike the model",
        "Error and coverage when the model is wrong. Lines are two standard errors each way.",
        draw_robustness,
    ),
    "earnings": Chart(
        "Points",
        "The line spans all that is possible; the bar holds 90% of simulated players.",
        draw_earnings,
    ),
}


def figure(name: str, reports: Report | Reports, format: Format = "svg") -> bytes:
    """Render one figure of one or more design reports.

    Args:
        name: A key of `FIGURES`.
        reports: One report, or up to `MAX_REPORTS` to compare.
        format: "svg", "pdf" or "png".

    Returns:
        The content of the file.

    Raises:
        InputError: If `name` is unknown or the number of reports is out of range.
    """
    reports = [reports] if isinstance(reports, Report) else reports
    if name not in FIGURES:
        raise InputError(f"there is no figure {name!r}; use {', '.join(FIGURES)}")
    if not 1 <= len(reports) <= MAX_REPORTS:
        raise InputError(f"a figure compares 1 to {MAX_REPORTS} reports, not {len(reports)}")
    return FIGURES[name].render(reports, format)


def _get_targets(reports: Reports) -> list[Trait]:
    return list(dict.fromkeys(trait for report in reports for trait in report.targets))


def _select_reports(reports: Reports, trait: Trait) -> list[tuple[int, Report, str]]:
    """Return the index, the report and the label of each report in which `trait` is free."""
    labels = _label_reports(reports)
    if find_common_scale(reports) is None:  # the panel's title cannot give the stake
        labels = [
            f"{label}: {format_trait_label('loss_aversion', report).lower()}"
            if "loss_aversion" in report.targets
            else label
            for label, report in zip(labels, reports, strict=True)
        ]
    return [(i, report, labels[i]) for i, report in enumerate(reports) if trait in report.ranges]


def _label_reports(reports: Reports) -> list[str]:
    """Return each report's shortened name, numbered if another report has the same one."""
    names = [escape_mathtext(shorten(report.name, 44, placeholder="…")) for report in reports]
    return [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]
