"""The layout of graph boards: the positions of the states, and the arrows between them."""

from cmath import pi, rect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, groupby
from math import sin
from typing import ClassVar, NamedTuple

from playprint.environment.graphs import GraphBoard
from playprint.environment.transitions import Action, Topology, TransitionTable
from playprint_app.designs.layout.arrows import Arrow, ArrowRouter, Box
from playprint_app.designs.layout.elements import (
    NODE_WIDTH,
    BoardDrawing,
    NodeDrawing,
    Point,
    ViewBox,
    compute_node_height,
    format_probability,
    label_outcomes,
)
from playprint_app.i18n.locales import ENGLISH, Locale

SURE_NODE_HEIGHT = 52
NAME_HEIGHT = 26
# The free space between nodes: along arrows, which carry labels, and across them.
ARROW_GAP = 90
LAYER_GAP = 140
SIBLING_GAP = 56
MAX_RING_NODES = 10
MAX_HORIZONTAL_LAYERS = 3
MAX_EXTENT = 4000
# With more actions than this, an arrow's label names its action, since line styles repeat.
STYLE_COUNT = 4
# The overview omits all but the likeliest outcome of each action if there are more others.
MAX_MINOR_ARROWS = 8
MAX_OVERVIEW_ARROWS = 120
MAX_LABEL_LENGTH = 12


class Transition(NamedTuple):
    """One outcome of an action, between two node indices."""

    source: int
    action: Action
    target: int
    probability: float


class TransitionDrawing(NamedTuple):
    """The arrow of a transition. `style` is the index of its action's line style."""

    transition: Transition
    style: int
    label: str
    arrow: Arrow


@dataclass(frozen=True, eq=False)
class GraphDrawing(BoardDrawing):
    """States and arrows.

    Attributes:
        overview: The arrows that are always shown. It is empty for a very large graph.
        is_complete: Whether `overview` has every transition.
        router: The router that drew `overview`.
        locale: The locale of the percentages on arrows.
    """

    kind: ClassVar[str] = "graph"

    overview: tuple[TransitionDrawing, ...]
    is_complete: bool
    router: ArrowRouter
    locale: Locale

    @property
    def legend(self) -> dict[Action, int]:
        """The line style of each action, or nothing if the labels name the actions."""
        actions = self.table.topology.actions
        return {a: style for style, a in enumerate(actions)} if len(actions) <= STYLE_COUNT else {}

    def list_transitions(self, node: NodeDrawing) -> dict[Action, list[Transition]]:
        """Return the outcomes of each action that `node` offers, likeliest first."""
        return _list_transitions(self.table, self.table.topology.nodes[node.location])

    def draw_transitions(self, node: NodeDrawing) -> Sequence[TransitionDrawing]:
        """Return the arrows of all transitions from `node`."""
        transitions = [t for group in self.list_transitions(node).values() for t in group]
        shown = {d.transition: d for d in self.overview if d.transition in transitions}
        others = (transition for transition in transitions if transition not in shown)
        drawings = _draw_transitions(self.table.topology, others, self.router.copy(), self.locale)
        return *shown.values(), *drawings

    def format_action_path(self, node: int, action: Action) -> str:
        """Return the arrow to the likeliest outcome of `action`, if the overview has it."""
        return self._action_paths.get((node, action), "")

    @cached_property
    def _action_paths(self) -> dict[tuple[int, Action], str]:
        return {
            (transition.source, transition.action): arrow.path + arrow.head
            for transition, *_, arrow in reversed(self.overview)
        }


def draw_graph(board: GraphBoard, scale: float, locale: Locale = ENGLISH) -> GraphDrawing:
    """Lay out `board`. `scale` is the absolute payoff with the darkest shade."""
    table = board.compile_transitions()
    topology = table.topology
    heights = [
        NAME_HEIGHT + compute_node_height(x, SURE_NODE_HEIGHT, True) for x in board.lotteries
    ]
    size = complex(NODE_WIDTH, max(heights))
    centres = _scale_positions(board.positions or (), size) or _compute_positions(topology, size)
    nodes = []
    for index, centre in enumerate(centres):
        corner = centre - complex(NODE_WIDTH, heights[index]) / 2
        outcomes = label_outcomes(board.lotteries[index], scale)
        values = round(corner.real), round(corner.imag), heights[index], centre, outcomes
        nodes.append(NodeDrawing(topology.locations[index], *values, name=board.state_names[index]))

    groups = [g for node in range(len(nodes)) for g in _list_transitions(table, node).values()]
    likeliest, others = [group[0] for group in groups], [t for group in groups for t in group[1:]]
    shown = likeliest + others * (len(others) <= MAX_MINOR_ARROWS)
    shown *= len(shown) <= MAX_OVERVIEW_ARROWS
    boxes = [Box(node.centre, complex(NODE_WIDTH, node.height)) for node in nodes]
    router = ArrowRouter(boxes)
    overview = _draw_transitions(topology, shown, router, locale)

    has_loops = any(node in targets for node, targets in enumerate(topology.successors))
    margin = 130 + 130j if has_loops and len(shown) < len(likeliest + others) else 32 + 32j
    extents = [Box(box.centre, box.size + margin) for box in boxes]
    extents += [Box(point, 16 + 16j) for drawing in overview for point in drawing.arrow.points]
    extents += [drawing.arrow.label_box for drawing in overview]
    is_complete = len(shown) == len(likeliest + others)
    view_box = _compute_view_box(extents)
    return GraphDrawing(table, tuple(nodes), view_box, False, overview, is_complete, router, locale)


def _compute_view_box(boxes: Iterable[Box]) -> ViewBox:
    corners = [box.centre + sign * box.size / 2 for box in boxes for sign in (-1, 1)]
    xs, ys = [round(c.real) for c in corners], [round(c.imag) for c in corners]
    return ViewBox(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def _list_transitions(table: TransitionTable, node: int) -> dict[Action, list[Transition]]:
    return {
        action: [
            Transition(node, action, *outcome)
            for outcome in sorted(table.get_outcomes(node, action), key=lambda pair: -pair[1])
        ]
        for action in table.topology.get_options(node)
    }


def _draw_transitions(
    topology: Topology, transitions: Iterable[Transition], router: ArrowRouter, locale: Locale
) -> tuple[TransitionDrawing, ...]:
    drawings = []
    for transition in transitions:
        source, action, target, probability = transition
        words = [action[:MAX_LABEL_LENGTH]] * (len(topology.actions) > STYLE_COUNT)
        percent = locale.localize_number(format_probability(probability))
        label = " ".join(words + [percent] * (probability < 1))
        arrow = router.add_arrow(source, target, 11 * len(label) + 16 if label else 0)
        style = topology.actions.index(action) % STYLE_COUNT
        drawings.append(TransitionDrawing(transition, style, label, arrow))
    return tuple(drawings)


def _scale_positions(positions: Sequence[tuple[float, float]], size: complex) -> list[Point]:
    """Scale `positions` until the closest nodes are apart. Return [] if some would overlap."""
    points = [complex(x, -y) for x, y in positions]
    if len(points) < 2:
        return []
    pitch = size + 0.75 * ARROW_GAP * (1 + 1j)
    offsets = [a - b for a, b in combinations(points, 2)]
    closest = min(max(abs(d.real) / pitch.real, abs(d.imag) / pitch.imag) for d in offsets)
    if max(map(abs, offsets)) >= closest * max(MAX_EXTENT, len(points) * abs(pitch)):
        return []
    return [(point - points[0]) / closest for point in points]


def _compute_positions(topology: Topology, size: complex) -> list[Point]:
    """Arrange an acyclic graph in layers, a small cyclic one on a ring, and others by distance."""
    count = len(topology.locations)
    predecessors: dict[int, set[int]] = {node: set() for node in range(count)}
    for node, targets in enumerate(topology.successors):
        for target in targets - {node}:
            predecessors[target].add(node)
    depths: dict[int, int] = {}
    try:
        for node in TopologicalSorter(predecessors).static_order():
            depths[node] = max((depths[other] + 1 for other in predecessors[node]), default=0)
    except CycleError:
        if count <= MAX_RING_NODES:
            spacing = max(size.real, size.imag) + ARROW_GAP
            radius = spacing / 2 / sin(pi / count)
            first_angle = -pi / 2 - pi / count * (count in (2, 4))
            return [rect(radius, first_angle + 2 * pi * node / count) for node in range(count)]
        unreachable_depth = max(topology.distances.values()) + 1
        depths = {node: topology.distances.get(node, unreachable_depth) for node in range(count)}
    return _arrange_layers(depths, predecessors, size)


def _arrange_layers(
    depths: dict[int, int], predecessors: dict[int, set[int]], size: complex
) -> list[Point]:
    """Order each layer by the mean offset of its nodes' predecessors, which avoids crossings."""
    offsets: dict[int, float] = defaultdict(float)
    nodes = sorted(range(len(depths)), key=depths.__getitem__)
    for _, members in groupby(nodes, depths.__getitem__):
        means = {
            node: sum(offsets[other] for other in predecessors[node])
            / (len(predecessors[node]) or 1)
            for node in members
        }
        for index, node in enumerate(sorted(means, key=means.__getitem__)):
            offsets[node] = index - (len(means) - 1) / 2
    if max(depths.values()) < MAX_HORIZONTAL_LAYERS:
        along, across = size.real + LAYER_GAP + 0j, 1j * (size.imag + SIBLING_GAP)
    else:
        along, across = 1j * (size.imag + ARROW_GAP), size.real + SIBLING_GAP + 0j
    return [depths[node] * along + offsets[node] * across for node in range(len(depths))]
