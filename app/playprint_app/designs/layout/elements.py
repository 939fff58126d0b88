"""The elements of a board's drawing that all layouts share."""

from cmath import pi, rect
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, starmap
from math import ceil
from typing import ClassVar, NamedTuple

from playprint.environment.lotteries import PayoffDistribution
from playprint.environment.transitions import Action, Location, TransitionTable
from playprint_app.web.formatting import format_number

NODE_WIDTH = 92
SHADE_COUNT = 4
# Two outcomes are drawn around a pie where there is room. Otherwise each has a row with a bar.
PIE_NODE_HEIGHT = 186
PIE_RADIUS = 37
OUTCOME_ROW_HEIGHT = 40
MIN_ROWS_HEIGHT = 124

# A point is x + yj.
type Point = complex


class OutcomeLabel(NamedTuple):
    """A payoff and its probability, also formatted. `tone` is the CSS class of its colour."""

    payoff: float
    text: str
    tone: str
    probability: float
    percent: str


class NodeDrawing(NamedTuple):
    """A cell or a state.

    Attributes:
        location: Its (row, col), as in a `Move`.
        x: The left edge.
        y: The top edge.
        height: The height. The width is `NODE_WIDTH`.
        centre: The point at which lines to the node end.
        outcomes: Its payoffs, highest first.
        slip: The formatted slip probability of a cell, if it is positive.
        name: The name of a state.
    """

    location: Location
    x: int
    y: int
    height: int
    centre: Point
    outcomes: tuple[OutcomeLabel, ...]
    slip: str | None = None
    name: str | None = None

    @property
    def is_coin(self) -> bool:
        return [outcome.probability for outcome in self.outcomes] == [0.5, 0.5]

    @property
    def key(self) -> str:
        """Identifies the node's element on a page."""
        return "{}-{}".format(*self.location)

    def format_sectors(self) -> list[str]:
        """Return the SVG paths of a pie of two outcomes, each of which faces its label."""
        tip = -1j * rect(PIE_RADIUS, pi * (probability := self.outcomes[0].probability))
        left, right = (f"{sign * tip.real:z.2f} {tip.imag:z.2f}" for sign in (-1, 1))
        arc = f"A{PIE_RADIUS} {PIE_RADIUS} 0"
        return [
            f"M0 0L{left}{arc} {probability > 0.5:d} 1 {right}z",
            f"M0 0L{right}{arc} {probability < 0.5:d} 1 {left}z",
        ]


class ViewBox(NamedTuple):
    """The visible rectangle of a drawing."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class BoardDrawing:
    """A laid out board. `nodes` has the order of `table.topology.locations`."""

    # Selects the macros of `designs/_board.html`.
    kind: ClassVar[str]

    table: TransitionTable
    nodes: tuple[NodeDrawing, ...]
    view_box: ViewBox
    is_gamble: bool

    @property
    def start(self) -> NodeDrawing:
        return self.nodes[self.table.topology.start]

    @property
    def marks_coins(self) -> bool:
        """Whether lotteries are drawn as halves marked ½, instead of with percentages."""
        return False

    def get_corner_radius(self, node: NodeDrawing) -> int:
        """Return the corner radius of the outline of `node`."""
        return 20

    def get_node(self, location: Location) -> NodeDrawing:
        """Return the node at `location`."""
        return self.nodes[self.table.topology.nodes[location]]

    def format_polyline(self, locations: Iterable[Location], offset: float = 0) -> str:
        """Return the SVG path through `locations`, shifted by `offset` on both axes."""
        points = [self.get_node(location).centre + offset * (1 + 1j) for location in locations]
        return f"M{format_point(points[0])}" + "".join(starmap(self.format_link, pairwise(points)))

    def format_link(self, start: Point, end: Point) -> str:
        """Return the SVG path segment from the current point `start` to `end`."""
        return f"L{format_point(end)}"

    def format_links(self, sources: Iterable[int]) -> str:
        """Return the SVG path with a line from each node of `sources` to each of its successors."""
        return "".join(
            self.format_polyline([self.nodes[source].location, self.nodes[target].location])
            for source in sources
            for target in sorted(self.table.topology.successors[source])
        )

    def format_action_path(self, node: int, action: Action) -> str:
        """Return the SVG path that stands for `action` on `node` in the drawing of a policy."""
        raise NotImplementedError


def format_point(point: Point) -> str:
    """Format `point` for an SVG path."""
    return f"{point.real:z.0f} {point.imag:z.0f}"


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage, never rounding an uncertain event to 0% or 100%.

    >>> format_probability(1 / 3), format_probability(0.99999)
    ('33.33%', '99.999%')
    """
    decimals = 2 if 0.0001 <= probability <= 0.9999 else 10
    return f"{format_number(round(100 * probability, decimals))}%"


def label_outcomes(lottery: PayoffDistribution, scale: float) -> tuple[OutcomeLabel, ...]:
    """Label the outcomes of `lottery`, highest first, shaded by magnitude relative to `scale`."""
    labels = []
    for payoff, probability in sorted(zip(*lottery, strict=True), reverse=True):
        tone = "zero"
        if payoff:
            shade = max(1, ceil(SHADE_COUNT * abs(payoff) / scale))
            tone = f"gain-{shade}" if payoff > 0 else f"loss-{shade}"
        text = format_number(payoff, signed=True)
        percent = format_probability(probability)
        labels.append(OutcomeLabel(payoff, text, tone, probability, percent))
    return tuple(labels)


def compute_node_height(lottery: PayoffDistribution, sure_height: int, has_pie: bool) -> int:
    """Return the height that fits `lottery`, with two outcomes around a pie if `has_pie`."""
    if lottery.is_sure:
        return sure_height
    if has_pie and len(lottery.payoffs) == 2:
        return PIE_NODE_HEIGHT
    return max(MIN_ROWS_HEIGHT, len(lottery.payoffs) * OUTCOME_ROW_HEIGHT)
