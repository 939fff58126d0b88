"""Histories: sequences of recorded moves on one board.

A player with latent state chooses by what the moves table does not record. Given the history,
that state can be summed out, so on a space of histories every player model has an ordinary policy.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import torch

from playprint.core.errors import InputError
from playprint.environment.boards import Move
from playprint.environment.transitions import HasShape, Topology
from playprint.mdp.state_space import HistoryTree, Stage, StateSpace

MAX_HISTORIES = 4096


class HistorySpace(StateSpace):
    """One state for every history of a board's shape. Use `get_history_space`.

    Attributes:
        parents: By move, the index in its stage of the parent of each history that follows it.
    """

    def __init__(self, topology: Topology, move_count: int, device: torch.device) -> None:
        super().__init__(topology, move_count, True, device)
        slot_targets, mask = self.targets.tolist(), self.slot_mask.tolist()
        slots, stages, tree = [0], [], []
        # By stage, the index of the history that follows a history, an action and a slot.
        self._children: list[dict[tuple[int, int, int], int]] = []
        for _ in range(move_count):
            children: dict[tuple[int, int, int], int] = {}
            edges: list[tuple[int, int, int]] = []
            targets = []
            for history, slot in enumerate(slots):
                offered = [action for action, is_offered in enumerate(mask[slot]) if is_offered]
                for action in offered:
                    for outcome, target in enumerate(slot_targets[slot][action]):
                        if (history, action, target) not in children:
                            children[history, action, target] = len(edges)
                            edges.append((history, action, outcome))
                # A masked action takes the targets of the first offered one.
                actions = (a if a in offered else offered[0] for a in range(self.action_count))
                targets.append(
                    [[children[history, a, end] for end in slot_targets[slot][a]] for a in actions]
                )
            indices = torch.tensor(targets, device=device)
            stages.append(Stage(torch.tensor(slots, device=device), indices[:, 0, 0], indices))
            tree.append(torch.tensor(edges, device=device))
            self._children.append(children)
            slots = [target for _, _, target in children]
        self.history_tree, self.parents = tree[:-1], [edges[:, 0] for edges in tree]
        self._set_stages(stages, torch.tensor(slots, device=device))

    def get_state(self, move_number: int, node: int) -> int:
        raise TypeError("a node does not identify a state of a HistorySpace; use get_choices")

    def get_choices(self, path: Sequence[Move]) -> list[int]:
        validate_complete_path(path)
        choices, history, action = [], 0, 0
        for index, move in enumerate(path):
            if index:
                slot = self.slots[self.topology.nodes[move.location]]
                history = self._children[index - 1][history, action, slot]
            action = self.topology.actions.index(move.action)
            choices.append((self.first_states[index] + history) * self.action_count + action)
        return choices


def get_history_space(shape: HasShape, device: torch.device | str = "cpu") -> HistorySpace | None:
    """Return the cached space of `shape`, or None if it has more than `MAX_HISTORIES` states."""
    return _create_history_space(shape.topology, shape.moves, torch.device(device))


@lru_cache(maxsize=64)
def _create_history_space(
    topology: Topology, move_count: int, device: torch.device
) -> HistorySpace | None:
    counts, total = {topology.start: 1}, 1
    for _ in range(move_count - 1):
        previous, counts = counts, {}
        for node, count in previous.items():
            for targets, is_offered in zip(
                topology.targets[node], topology.mask[node], strict=True
            ):
                for target in set(targets) if is_offered else ():
                    counts[target] = counts.get(target, 0) + count
        if (total := total + sum(counts.values())) > MAX_HISTORIES:
            return None
    return HistorySpace(topology, move_count, device)


def build_path_tree(
    topology: Topology, paths: Iterable[Sequence[Move]]
) -> tuple[HistoryTree, list[list[int]]]:
    """Return the tree of the histories in `paths`, and each path's choices in that tree.

    A choice is `history * action count + action`, with the histories numbered move by move.
    """
    levels: list[dict[tuple[int, int, int], int]] = []
    steps_by_path = []
    for path in paths:
        validate_complete_path(path)
        history, steps = 0, []
        for index, move in enumerate(path):
            steps.append((history, action := topology.actions.index(move.action)))
            if index + 1 == len(path):
                break
            if index == len(levels):
                levels.append({})
            targets = topology.targets[topology.nodes[move.location]][action]
            edge = history, action, targets.index(topology.nodes[path[index + 1].location])
            history = levels[index].setdefault(edge, len(levels[index]))
        steps_by_path.append(steps)
    offsets = torch.tensor([0, 1, *map(len, levels)]).cumsum(0).tolist()
    choices = [
        [(offsets[index] + h) * len(topology.actions) + a for index, (h, a) in enumerate(steps)]
        for steps in steps_by_path
    ]
    return [torch.tensor(list(level)) for level in levels], choices


def validate_complete_path(path: Sequence[Move]) -> None:
    """Raise an `InputError` if a move before the last one of `path` is missing."""
    if path[-1].move != len(path):
        raise InputError(
            f"board {path[0].board} has {len(path)} of its first {path[-1].move} moves; "
            "this player model needs them all"
        )
