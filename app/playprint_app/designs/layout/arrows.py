"""Routes the arrows of a graph as Bézier curves that avoid its nodes, and places their labels."""

from cmath import rect
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from playprint_app.designs.layout.elements import Point, format_point

# Offsets of a curve's control point from the straight line, in order of preference.
BENDS = (0, 56, -56, 112, -112, 190, -190, 280, -280)
SAMPLES = tuple(index / 16 for index in range(1, 16))
# The fractions of a curve at which its label is tried, in order of preference.
LABEL_POSITIONS = (0.35, 0.5, 0.22, 0.62, 0.42, 0.72, 0.8, 0.12)
LABEL_HEIGHT = 26
HEAD_LENGTH = 15


class Box(NamedTuple):
    """A rectangle, given by its centre and by its width + height j."""

    centre: Point
    size: complex

    def contains(self, point: Point, margin: complex = 0j) -> bool:
        """Return whether `point` is inside the box after its size is increased by `margin`."""
        offset, size = point - self.centre, self.size + margin
        return abs(offset.real) < size.real / 2 and abs(offset.imag) < size.imag / 2


class Arrow(NamedTuple):
    """A curve and its head as SVG paths, the box of its label, and points along the curve."""

    path: str
    head: str
    label_box: Box
    points: tuple[Point, ...]


class ArrowRouter:
    """Adds arrows one at a time, keeping each clear of the nodes and of the earlier labels.

    Args:
        nodes: The box of each node.
    """

    def __init__(self, nodes: Sequence[Box]) -> None:
        self._nodes = nodes
        self._centroid = sum((node.centre for node in nodes), 0j) / len(nodes)
        self._label_boxes: list[Box] = []
        self._use_counts: Counter[tuple[int, int, int]] = Counter()

    def copy(self) -> Self:
        """Return a router that continues from the arrows so far, without affecting this one."""
        router = type(self)(self._nodes)
        router._label_boxes, router._use_counts = self._label_boxes.copy(), self._use_counts.copy()
        return router

    def add_arrow(self, source: int, target: int, label_width: float) -> Arrow:
        """Return the arrow between two nodes. `label_width` is 0 if it has no label."""
        is_loop = source == target
        controls = self._route_loop(source) if is_loop else self._route_curve(source, target)
        size = complex(label_width, LABEL_HEIGHT)
        positions = (0.5,) if is_loop else LABEL_POSITIONS
        label_box = Box(_evaluate_curve(controls, positions[0]), size)
        if label_width:
            candidates = (Box(_evaluate_curve(controls, t), size) for t in positions)
            label_box = min(candidates, key=self._count_overlaps)
            self._label_boxes.append(label_box)
        tip, direction = controls[-1], _normalise(controls[-1] - controls[-2])
        corners = (tip + direction * complex(-HEAD_LENGTH, side) for side in (8, -8))
        start, *others = map(format_point, [*controls[:-1], tip - direction * (HEAD_LENGTH - 2)])
        return Arrow(
            path=f"M{start}{'C' if is_loop else 'Q'}{' '.join(others)}",
            head="M{}L{}L{}z".format(*map(format_point, [tip, *corners])),
            label_box=label_box,
            points=tuple(_evaluate_curve(controls, t) for t in (0.25, 0.5, 0.75)),
        )

    def _count_overlaps(self, label: Box) -> int:
        boxes = *self._label_boxes, *self._nodes
        return sum(box.contains(label.centre, label.size + 4 + 4j) for box in boxes)

    def _route_curve(self, source: int, target: int) -> tuple[Point, ...]:
        """Return the control points of a quadratic curve between the borders of two nodes."""
        start, end = self._nodes[source].centre, self._nodes[target].centre
        middle, normal = (start + end) / 2, 1j * _normalise(end - start)
        # Both directions between two nodes share the normal, which points away from the centroid.
        normal *= 1 if source < target else -1
        normal *= 1 if ((middle - self._centroid) / normal).real > -1 else -1
        pair = min(source, target), max(source, target)
        obstacles = [
            node
            for index, node in enumerate(self._nodes)
            if index not in pair and abs(node.centre - middle) < abs(end - middle) + max(BENDS) / 2
        ]
        costs: dict[int, int] = {}
        for bend in BENDS:
            points = [_evaluate_curve((start, middle + bend * normal, end), t) for t in SAMPLES]
            hits = sum(any(box.contains(p, 16 + 16j) for p in points) for box in obstacles)
            costs[bend] = hits + 2 * self._use_counts[*pair, bend]
            if not costs[bend]:
                break
        bend = min(costs, key=costs.__getitem__)
        self._use_counts[*pair, bend] += 1
        curve = start, middle + bend * normal, end
        low = _find_exit(curve, self._nodes[source])
        high = 1 - _find_exit(curve[::-1], self._nodes[target])
        # The control points of the part from `low` to `high` are values of the curve's blossom.
        return tuple(_evaluate_blossom(curve, ts) for ts in ((low, low), (low, high), (high, high)))

    def _route_loop(self, node: int) -> tuple[Point, ...]:
        """Return the control points of a cubic loop on the outer side of `node`."""
        box, key = self._nodes[node], (node, node, 0)
        direction = _normalise(box.centre - self._centroid) * rect(1, 1.1 * self._use_counts[key])
        self._use_counts[key] += 1
        ends = []
        for angle in (-0.3, 0.3):
            ray = box.centre, box.centre + 2 * abs(box.size) * direction * rect(1, angle)
            ends.append(_evaluate_curve(ray, _find_exit(ray, box)))
        first, last = ends
        return first, first + direction * (70 - 30j), last + direction * (70 + 30j), last


def _normalise(vector: complex) -> complex:
    return vector / abs(vector) if vector else -1j


def _evaluate_blossom(controls: Sequence[Point], parameters: Sequence[float]) -> Point:
    """Run de Casteljau's algorithm with one of `parameters` at each level."""
    for t in parameters:
        controls = [a + t * (b - a) for a, b in pairwise(controls)]
    return controls[0]


def _evaluate_curve(controls: Sequence[Point], t: float) -> Point:
    return _evaluate_blossom(controls, [t] * (len(controls) - 1))


def _find_exit(controls: Sequence[Point], box: Box) -> float:
    """Return the parameter, at most 0.5, at which a curve that starts in `box` has left it."""
    low, high = 0.0, 0.5
    for _ in range(8):
        middle = (low + high) / 2
        is_inside = box.contains(_evaluate_curve(controls, middle), 8 + 8j)
        low, high = (middle, high) if is_inside else (low, middle)
    return high
