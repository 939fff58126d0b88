"""The paper's figures: boards, with each player type's policy and sample paths."""

from typing import Literal, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from playprint.designs import Design
from playprint.environment.boards import Board
from playprint.environment.grid import Grid
from playprint.evaluation.example_policies import ExamplePolicy, compute_example_policies
from playprint.paper.published import (
    HAND_PATH,
    METHODS,
    PATH,
    SLIPPERY_GRID,
    DesignMethod,
    PaperCase,
)
from playprint.paper.results import PaperResults, with_noise
from playprint.plots.style import PAYOFFS, PROBABILITIES, SERIES, TEXT, with_style

Panel = Literal["policy", "paths"]
WIDTH = 10
MAX_PAYOFF = 5
JITTER = 0.3
MIN_ARROW_PROBABILITY = 0.03


class FigureSpec(NamedTuple):
    """A figure with one section per game, and in each section one row per panel."""

    caption: str
    games: list[tuple[PaperCase, DesignMethod]]
    panels: tuple[Panel, ...]


def _list_games(case: PaperCase) -> list[tuple[PaperCase, DesignMethod]]:
    return [(case, "variational"), (case, "exact")]


_PATHS: list[tuple[PaperCase, DesignMethod]] = [
    (PaperCase(HAND_PATH), "hand"),
    *_list_games(PaperCase(PATH)),
]
FIGURE_SPECS = {
    "figure-1": FigureSpec(
        "Figure 1. Hand-made and learnt payoffs on a path, and each type's policy. Arrows and "
        "dots grow with the chance of moving and of staying.",
        _PATHS,
        ("policy",),
    ),
    "figure-2": FigureSpec(
        "Figure 2. Simulated play on the paths of Figure 1. Moves run from top to bottom.",
        _PATHS,
        ("paths",),
    ),
    "figure-3": FigureSpec(
        "Figure 3. Paths with learnt payoffs: policies and simulated play.",
        _list_games(PaperCase(PATH)),
        ("policy", "paths"),
    ),
    "figure-4": FigureSpec(
        "Figure 4. Grids with learnt payoffs and slips: policies and simulated play. A dot marks "
        "where a play ends.",
        _list_games(PaperCase(SLIPPERY_GRID)),
        ("policy", "paths"),
    ),
    "figure-5": FigureSpec(
        "Figure 5. Simulated play on the grids of Figure 4 with noise 2.5.",
        _list_games(PaperCase(SLIPPERY_GRID, noise=2.5)),
        ("paths",),
    ),
    "figure-6": FigureSpec(
        "Figure 6. Simulated play on grids learnt for the diagonal prior.",
        _list_games(PaperCase(SLIPPERY_GRID, "diagonal")),
        ("paths",),
    ),
}


@with_style
def draw_figure(spec: FigureSpec, results: PaperResults) -> Figure:
    """Draw the figure `spec` from the designs in `results`."""
    is_path = spec.games[0][0].setting.rows == 1
    heights = [0.45 if is_path and panel == "policy" else 1.25 for panel in spec.panels]
    figure = Figure(figsize=(WIDTH, (sum(heights) + 0.3 * len(heights) + 0.3) * len(spec.games)))
    subfigures = figure.subfigures(len(spec.games), squeeze=False).flat
    for subfigure, (case, method) in zip(subfigures, spec.games, strict=True):
        title = METHODS.get(method, "Hand-made")
        subfigure.suptitle(title, x=0.005, ha="left", weight="bold", size=11)
        design = with_noise(results.get_game(case, method).design, case.noise)
        _draw_game(subfigure, design, spec.panels, heights)
    return figure


def _draw_game(
    figure: SubFigure, design: Design, panels: tuple[Panel, ...], heights: list[float]
) -> None:
    board, players = cast(Board, design.boards[0]), compute_example_policies(design)
    grid = board.get_grid(design.model.blocked_moves)
    no_ticks: dict[str, list[float]] = {"xticks": [], "yticks": []}  # hidden ticks are slow too
    axes = figure.subplots(
        len(panels), 1 + len(players), squeeze=False, height_ratios=heights, subplot_kw=no_ticks
    )
    _draw_values(axes[0, 0], board, "Payoffs")
    if len(panels) > 1 and board.slip:
        _draw_values(axes[1, 0], board, "Slip chances")
    for row, panel in zip(axes, panels, strict=True):
        row[0].set_axis_off()
        for ax, player, colour in zip(row[1:], players, SERIES, strict=False):
            ax.set_title(player.name, color=colour)
            if panel == "policy":
                _draw_policy(ax, board, grid, player)
            else:
                (_draw_paths if grid.rows > 1 else _draw_paths_over_time)(ax, board, player, colour)


def _get_payoffs(board: Board) -> np.ndarray:
    return np.reshape([lottery.payoffs[0] for lottery in board.lotteries], (board.rows, board.cols))


def _draw_cells(ax: Axes, colours: np.ndarray) -> None:
    """Draw `colours`, [rows, cols, RGBA], as cells centred on (col, row), counted from 1."""
    rows, cols, _ = colours.shape
    edges = np.arange(cols + 1) + 0.5, np.arange(rows + 1) + 0.5
    ax.pcolormesh(*edges, colours, edgecolor="white", linewidth=1.5)
    ax.set(aspect="equal", anchor="N", xlim=(0.5, cols + 0.5), ylim=(0.5, rows + 0.5))
    ax.set_axis_off()


def _compute_colours(board: Board, saturation: float) -> np.ndarray:
    return np.asarray(PAYOFFS(0.5 + saturation * _get_payoffs(board) / MAX_PAYOFF / 2))


def _draw_values(ax: Axes, board: Board, title: Literal["Payoffs", "Slip chances"]) -> None:
    if title == "Payoffs":
        values, colours = _get_payoffs(board), _compute_colours(board, 1)
    else:
        values = np.reshape(board.slips, (board.rows, board.cols))
        colours = np.asarray(PROBABILITIES(values))
    _draw_cells(ax, colours)
    ax.set_title(title)
    for (row, col), value in np.ndenumerate(values):
        text_colour = "white" if colours[row, col, :3].mean() < 0.55 else TEXT
        text = f"{value:g}".replace("-", "−")
        ax.text(col + 1, row + 1, text, ha="center", va="center", size=7.5, color=text_colour)


def _draw_policy(ax: Axes, board: Board, grid: Grid, player: ExamplePolicy) -> None:
    _draw_cells(ax, _compute_colours(board, 0.45))
    for cell, policy in enumerate(player.policy):
        row, col = grid.get_coordinates(cell)
        # A move into an edge is drawn as staying.
        moving = {
            target: policy[action]
            for action, target in grid.topology.get_options(cell).items()
            if target != cell
        }
        ax.scatter(col, row, s=45 * max(0, 1 - sum(moving.values())), color=TEXT, linewidth=0)
        for target, probability in moving.items():
            if probability > MIN_ARROW_PROBABILITY:
                dy, dx = 0.55 * probability * np.subtract(grid.get_coordinates(target), (row, col))
                size = 0.06 + 0.14 * probability
                ax.arrow(
                    *(col, row, dx, dy),
                    width=size / 4,
                    head_width=size,
                    head_length=min(size, 0.55 * probability),
                    length_includes_head=True,
                    color=TEXT,
                    linewidth=0,
                )


def _draw_paths(ax: Axes, board: Board, player: ExamplePolicy, colour: str) -> None:
    _draw_cells(ax, _compute_colours(board, 0.45))
    offsets = np.linspace(-JITTER, JITTER, len(player.paths))
    for path, offset in zip(player.paths, offsets, strict=True):
        rows, cols = np.transpose(path)
        ax.plot(cols - offset, rows + offset, "-o", c=colour, lw=0.7, ms=3, markevery=[-1])


def _draw_paths_over_time(ax: Axes, board: Board, player: ExamplePolicy, colour: str) -> None:
    edges = np.arange(board.cols + 1) + 0.5, [-0.5, board.moves + 0.5]
    ax.pcolormesh(*edges, _compute_colours(board, 0.45), edgecolor="white", linewidth=1.5)
    offsets = np.linspace(-JITTER, JITTER, len(player.paths))
    for path, offset in zip(player.paths, offsets, strict=True):
        cols = np.transpose(path)[1] + offset
        ax.plot(cols, range(len(path)), "-o", c=colour, lw=0.7, ms=3, markevery=[-1])
    ax.invert_yaxis()
    ax.set_axis_off()
