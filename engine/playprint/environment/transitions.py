"""Transition tables: the form in which everything but the compiler sees a board's rules.

A *node* is a grid's cell or a graph's state, and an *outcome* is one node to which an action can
lead. On a grid, outcome 0 is the intended one and outcome 1 is the *slip*.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, compress
from typing import NamedTuple, Protocol

Action = str
type Location = tuple[int, int]
type ByNodeAndAction[Entry] = tuple[tuple[Entry, ...], ...]
type NodeSet = frozenset[int]

MAX_NODES = 1024
# The action to which `stay_bias` applies, on grids and on graphs.
STAY = "stay"


@dataclass(frozen=True, eq=False)
class Topology:
    """The part of a transition table that boards of one shape share.

    Attributes:
        actions: The name of each action.
        locations: The (row, col) of each node, as in a `Move`.
        targets: The node of each outcome, by node and action.
        mask: Whether the action is offered, by node and action.
        start: The node on which play starts.
    """

    actions: tuple[Action, ...]
    locations: tuple[Location, ...]
    targets: ByNodeAndAction[tuple[int, ...]]
    mask: ByNodeAndAction[bool]
    start: int = 0

    @cached_property
    def nodes(self) -> dict[Location, int]:
        """The node at each location."""
        return {location: node for node, location in enumerate(self.locations)}

    @cached_property
    def distances(self) -> dict[int, int]:
        """The minimum number of moves from the start to each reachable node."""
        return compute_distances(self, self.start)

    @cached_property
    def successors(self) -> tuple[NodeSet, ...]:
        """By node, the nodes on which one move can end."""
        return tuple(
            frozenset(chain.from_iterable(compress(targets, mask)))
            for targets, mask in zip(self.targets, self.mask, strict=True)
        )

    @cached_property
    def terminal_distances(self) -> dict[int, int]:
        """The `distances` of the nodes that offer no action."""
        return {node: count for node, count in self.distances.items() if not self.successors[node]}

    @cached_property
    def has_one_exit_per_action(self) -> bool:
        """Whether every action has at most one target besides the node from which it starts."""
        rows = enumerate(self.targets)
        return all(len(set(ends) - {node}) <= 1 for node, row in rows for ends in row)

    @cached_property
    def is_layered(self) -> bool:
        """Whether every move that leaves a node ends one move farther from the start."""
        return all(
            target == node or self.distances[target] == distance + 1
            for node, distance in self.distances.items()
            for target in self.get_options(node).values()
        )

    def get_options(self, node: int) -> dict[Action, int]:
        """Return outcome 0 of each action that is offered on `node`."""
        entries = zip(self.actions, self.targets[node], self.mask[node], strict=True)
        return {action: targets[0] for action, targets, is_offered in entries if is_offered}


# Topologies compare by identity, so equal ones must be the same object to be batched.
get_shared_topology = lru_cache(maxsize=256)(Topology)


class HasShape(Protocol):
    """A `BoardShape` or a `Grid`."""

    @property
    def topology(self) -> Topology: ...

    @property
    def moves(self) -> int: ...


class BoardShape(NamedTuple):
    """A board without its payoffs and probabilities."""

    topology: Topology
    moves: int


class TransitionTable(NamedTuple):
    """A compiled board.

    Attributes:
        topology: The targets and the mask.
        probabilities: The probability of each outcome, by node and action.
    """

    topology: Topology
    probabilities: ByNodeAndAction[tuple[float, ...]]

    @property
    def slip_probabilities(self) -> list[float]:
        """By node, the highest probability that an action misses its intended target."""
        return [
            max(
                sum(p for target, p in zip(ends, weights, strict=True) if target != ends[0])
                for ends, weights in zip(*by_action, strict=True)
            )
            for by_action in zip(self.topology.targets, self.probabilities, strict=True)
        ]

    def get_outcomes(self, node: int, action: str) -> list[tuple[int, float]]:
        """Return the target and the probability of each outcome of `action` on `node`."""
        index = self.topology.actions.index(action)
        targets = self.topology.targets[node][index]
        return list(zip(targets, self.probabilities[node][index], strict=True))

    def sample_target(self, node: int, action: str, draw: float) -> int:
        """Return the node on which `action` ends, given a uniform `draw`. Low draws slip."""
        (intended, _), *slips = self.get_outcomes(node, action)
        for target, probability in slips:
            if draw < probability:
                return target
            draw -= probability
        return intended


@lru_cache(maxsize=256)
def compute_distances(topology: Topology, source: int) -> dict[int, int]:
    """Return the minimum number of moves from `source` to each node that it can reach."""
    distances, queue = {source: 0}, [source]
    for node in queue:
        for target in topology.successors[node]:
            if target not in distances:
                distances[target] = distances[node] + 1
                queue.append(target)
    return distances


@lru_cache(maxsize=256)
def list_reachable_nodes(topology: Topology, source: int, move_count: int) -> tuple[NodeSet, ...]:
    """Return the nodes on which play from `source` can be after 0 to `move_count` moves."""
    reachable: list[NodeSet] = [frozenset([source])]
    following: dict[NodeSet, NodeSet] = {}
    for _ in range(move_count):
        if (nodes := reachable[-1]) not in following:
            following[nodes] = frozenset().union(*(topology.successors[node] for node in nodes))
        reachable.append(following[nodes])
    return tuple(reachable)


def can_reach(topology: Topology, source: int, target: int, move_count: int) -> bool:
    """Return whether play from `source` can be on `target` after exactly `move_count` moves."""
    if not move_count:
        return source == target
    if source in topology.successors[source]:  # any surplus moves can be spent on `source`
        return compute_distances(topology, source).get(target, move_count + 1) <= move_count
    return target in list_reachable_nodes(topology, source, move_count)[-1]
