"""The features of every option that participants faced, read from the transition tables."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from playprint.acba.kernels import Floats, Ints
from playprint.acba.programs import Program, parse
from playprint.designs import Design
from playprint.environment.boards import BaseBoard, Move
from playprint.environment.graphs import GraphBoard
from playprint.environment.moves import group_by_board
from playprint.environment.transitions import TransitionTable

FEATURES = {
    "Payoff": "the average payoff",
    "Target": "the payoff aimed at",
    "Worst": "the worst case",
    "Best": "the best case",
    "Probability": "the chance of arriving as aimed",
    "LossChance": "the chance of a loss",
    "NextBest": "the best follow-up move",
    "Continuation": "the best total of all later moves",
    "Repeat": "the same action as last time",
    "LastPayoff": "the last payoff",
    "LastSign": "the sign of the last payoff",
    "MovesLeft": "the number of moves left",
}
"""The words for each feature. The last three are the same for all options of a move."""

_MAX_NAMED_ACTIONS = 8
_CONTEXT_FEATURES = ("LastPayoff", "LastSign", "MovesLeft")
_COMPOUND_TERMS = (
    "Payoff+Continuation", "Payoff+NextBest", "Probability*Target", "min(0,Worst)", "max(0,Best)",
    "min(0,Target)", "max(0,Target)",
)  # fmt: skip


class _Situation(NamedTuple):
    board: int
    move: int
    node: int
    last_action: str | None
    """None if the previous move on this board is not recorded."""


class Choices(NamedTuple):
    """Distinct choices: an index into the situations, the action's index, and its frequency."""

    situations: Ints
    actions: Ints
    counts: Floats


class OptionTable:
    """The candidate terms of a rule, for each option in each situation of `plays`.

    Attributes:
        words: The words for each feature by name, including an `Is...` feature for each action.
        terms: The features and their combinations that differ between options.
        values: The terms, divided by `scales`, of shape (situations, actions, terms).
        scales: The typical difference between options in each term.
        mask: Whether each action is offered, of shape (situations, actions).
    """

    def __init__(self, design: Design, plays: Mapping[str, Sequence[Move]]) -> None:
        blocked_moves = design.model.blocked_moves
        self._get_table = cache(lambda n: design.boards[n - 1].compile_transitions(blocked_moves))
        self._boards = design.boards
        situations = sorted(
            {situation for moves in plays.values() for situation, _ in self._list_choices(moves)},
            key=lambda s: (*s[:3], s.last_action or ""),
        )
        self._indices = {situation: index for index, situation in enumerate(situations)}
        topologies = [self._get_table(situation.board).topology for situation in situations]
        shape = len(situations), max(len(topology.actions) for topology in topologies)
        self._names, self.mask = np.full(shape, "", object), np.zeros(shape, bool)
        for row, (situation, topology) in enumerate(zip(situations, topologies, strict=True)):
            self._names[row, : len(topology.actions)] = topology.actions
            self.mask[row, : len(topology.actions)] = topology.mask[situation.node]
        self._actions: dict[str, str] = {}
        for action, _ in Counter(self._names[self.mask].tolist()).most_common(_MAX_NAMED_ACTIONS):
            name = "Is" + re.sub(r"\W", "", action.title())
            self._actions[name + f"_{len(self._actions)}" * (name in self._actions)] = action
        self.words = FEATURES | {name: f"“{action}”" for name, action in self._actions.items()}
        features, indicators = self.compute_features(), ["Repeat", *self._actions]
        terms = [
            *(Program(name) for name in features if name not in _CONTEXT_FEATURES),
            *map(parse, _COMPOUND_TERMS),
            *(
                Program("*", (Program(a), Program(b)))
                for a in _CONTEXT_FEATURES
                for b in indicators
            ),
        ]
        columns = {name: values.ravel() for name, values in features.items()}
        values = (
            np.array([term.evaluate(columns).reshape(self.mask.shape) for term in terms])
            * self.mask
        )
        values -= (values.sum(axis=2) / self.mask.sum(axis=1))[..., None] * self.mask
        scales = np.sqrt((values**2).sum(axis=(1, 2)) / self.mask.sum())
        distinct: dict[bytes, int] = {}
        for index in np.flatnonzero(scales > 1e-9).tolist():
            distinct.setdefault(((values[index] / scales[index]).round(6) + 0.0).tobytes(), index)
        kept = list(distinct.values())
        self.terms, self.scales = [terms[index] for index in kept], scales[kept]
        self.values = np.ascontiguousarray(values[kept].transpose(1, 2, 0) / self.scales)

    def encode(self, moves: Sequence[Move]) -> Choices:
        """Return one participant's `moves`, which must be whole boards from `plays`."""
        pairs = [
            (self._indices[situation], action) for situation, action in self._list_choices(moves)
        ]
        situations, actions = np.array(pairs, np.int32).T.copy()
        return Choices(situations, actions, np.ones(len(pairs)))

    def compute_features(self) -> dict[str, Floats]:
        """Return each feature in `words` by name, of shape (situations, actions)."""
        boards, moves, nodes = np.array([situation[:3] for situation in self._indices]).T
        features = {name: np.zeros(self.mask.shape) for name in FEATURES}
        for number in np.unique(boards).tolist():
            rows, table = np.flatnonzero(boards == number), self._get_table(number)
            by_name = _compute_board_features(
                self._boards[number - 1], table, moves[rows], nodes[rows]
            )
            for name, values in by_name.items():
                features[name][rows, : len(table.topology.actions)] = values
        last_actions = np.array([[situation.last_action] for situation in self._indices], object)
        matches = {"Repeat": last_actions, **self._actions}
        return features | {name: (self._names == action) * 1.0 for name, action in matches.items()}

    def _list_choices(self, moves: Sequence[Move]) -> list[tuple[_Situation, int]]:
        choices = []
        for path in group_by_board(moves):
            topology, actions = (
                self._get_table(path[0].board).topology,
                {m.move: m.action for m in path},
            )
            for move in path:
                node = topology.nodes[move.location]
                situation = _Situation(move.board, move.move, node, actions.get(move.move - 1))
                choices.append((situation, topology.actions.index(move.action)))
        return choices


def is_indicator(term: Program) -> bool:
    """Return whether `term` is a feature that is 1 for some actions and 0 for the others."""
    return term.text == "Repeat" or term.text.startswith("Is")


def pool_choices(choices: Sequence[Choices]) -> Choices:
    """Merge several participants' `choices`, counting equal ones together."""
    situations, actions, counts = map(np.concatenate, zip(*choices, strict=True))
    keys = situations.astype(np.int64) * (actions.max() + 1) + actions
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return Choices(situations[first], actions[first], np.bincount(inverse, counts))


def _compute_board_features(
    board: BaseBoard, table: TransitionTable, moves: np.ndarray, nodes: np.ndarray
) -> dict[str, Floats]:
    """Return the features of move number `moves` on `nodes`; they broadcast to (moves, actions)."""
    topology = table.topology
    width = max(len(ends) for by_action in topology.targets for ends in by_action)
    targets, probabilities = (
        np.array([[[*row, *[0] * (width - len(row))] for row in by_action] for by_action in nested])
        for nested in (topology.targets, table.probabilities)
    )
    means, lows, highs, loss_probabilities = np.array([
        (np.dot(x, p), min(x), max(x), np.dot(np.less(x, 0), p)) for x, p in board.lotteries
    ]).T  # fmt: skip
    # Row k is the greatest expected total of k further moves from each node.
    totals, mask = np.zeros((board.moves, len(means))), np.array(topology.mask)
    for count in range(1, board.moves):
        expected = (probabilities * (means + totals[count - 1])[targets]).sum(axis=2)
        totals[count] = np.where(mask.any(axis=1), np.where(mask, expected, -np.inf).max(axis=1), 0)
    targets, probabilities = targets[nodes], probabilities[nodes]
    # On a grid, outcome 0 is the intended one. On a graph, the most probable one stands for it.
    aimed = probabilities.argmax(axis=2) * isinstance(board, GraphBoard)
    aims = np.take_along_axis(targets, aimed[..., None], axis=2)
    is_possible = (probabilities > 0) | ~mask[nodes, :, None]
    later_counts = (board.moves - moves)[:, None, None]
    last_payoffs = (means[nodes] * (moves > 1))[:, None]
    return {
        "Payoff": (probabilities * means[targets]).sum(axis=2),
        "Target": means[aims[..., 0]],
        "Worst": np.where(is_possible, lows[targets], np.inf).min(axis=2),
        "Best": np.where(is_possible, highs[targets], -np.inf).max(axis=2),
        "Probability": (probabilities * (targets == aims)).sum(axis=2),
        "LossChance": (probabilities * loss_probabilities[targets]).sum(axis=2),
        "NextBest": (probabilities * totals[later_counts.clip(max=1), targets]).sum(axis=2),
        "Continuation": (probabilities * totals[later_counts, targets]).sum(axis=2),
        "LastPayoff": last_payoffs,
        "LastSign": np.sign(last_payoffs),
        "MovesLeft": later_counts[..., 0] + 1.0,
    }
