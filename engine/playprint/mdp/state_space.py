"""A topology as index tensors, and batches of boards that share a topology."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.core.errors import InputError
from playprint.environment.boards import BaseBoard, Move
from playprint.environment.transitions import HasShape, NodeSet, Topology, list_reachable_nodes

# The probability of every outcome but the first, in the order of `StateSpace.branches`.
type SlipProbabilities = Float[Tensor, "branches slots boards"]
# A slice stands for the indices that it selects.
type Indices = slice | Int[Tensor, " states"]
# For each move but the last, the parent history, action and outcome of each history that follows.
type HistoryTree = list[Int[Tensor, "histories 3"]]


class UnsupportedBoardError(InputError):
    """A solver or a player model cannot handle a board."""


class Stage(NamedTuple):
    """The states in which one move is chosen.

    An *afterstate* is the result of an action before its payoff is drawn.

    Attributes:
        slots: The slot of each state.
        baseline: For each state, the afterstate of outcome 0 of action 0.
        targets: The afterstate of each outcome. An action with fewer outcomes repeats its last.
        successors: The next stage's state after each payoff, by afterstate. None if the
            afterstates are the next stage's states.
        afterstate_slots: The slot of each afterstate, if there are `successors`.
    """

    slots: Indices
    baseline: Indices
    targets: Int[Tensor, "states actions outcomes"]
    successors: Int[Tensor, "afterstates payoffs"] | None = None
    afterstate_slots: Int[Tensor, " afterstates"] | None = None


class StateSpace:
    """The states of a player who attends to the node and, with a finite horizon, to the move.

    Reachable nodes are sorted into *slots* by distance from the start. With a finite horizon, each
    move has one state per slot on which play can then be. A *choice* is
    `state * action_count + action`.

    Args:
        topology: The targets and the mask of the boards.
        move_count: The number of moves on a board.
        is_finite: Whether the planning horizon ends with the last move.
        device: The device of the index tensors.

    Attributes:
        nodes: The node of each slot. `slots` is its inverse.
        layer_sizes: The number of slots at each distance from the start.
        reachable_counts: The number of slots on which play can be after 0 to `move_count` moves.
            With an idle action, those slots are a prefix.
        targets: The slot of each outcome, [slots, actions, outcomes], with at least 2 outcomes.
        slot_mask: Whether each action is offered, [slots, actions]. A terminal slot offers action
            0 as a placeholder.
        continues: 0 for terminal slots and otherwise 1, [slots, 1, 1]. None if none is terminal.
        branches: The action and the outcome of each row of `BoardTensors.slip`.
        stochastic_actions: The actions that have more than one outcome.
        slips_in_place: Whether every outcome but the first ends on the node that it started from.
        has_idle_action: Whether action 0 is always offered and never leaves the node.
            Solvers are faster if so.
        stationary_stage: The stage whose states and afterstates are all slots.
        history_tree: The states' parents if a state identifies all earlier moves, or else None.
    """

    def __init__(
        self, topology: Topology, move_count: int, is_finite: bool, device: torch.device
    ) -> None:
        self.topology, self.move_count, self.is_finite = topology, move_count, is_finite
        self.action_count = len(topology.actions)
        self.nodes = sorted(sorted(topology.distances), key=topology.distances.__getitem__)
        self.slots = {node: slot for slot, node in enumerate(self.nodes)}
        distances = sorted(topology.distances.values())
        self.layer_sizes = [distances.count(distance) for distance in range(distances[-1] + 1)]
        self.history_tree: HistoryTree | None = [] if is_finite and move_count == 1 else None
        self._compile_slots(device)

        reachable = list_reachable_nodes(topology, topology.start, move_count)
        self.reachable_counts = list(map(len, reachable))
        if not is_finite:
            self._state_offsets = [self.slots] * move_count
            self._set_stages([self.stationary_stage], slice(0))
            return

        @cache
        def get_offsets(nodes: NodeSet) -> dict[int, int]:
            return {
                node: index for index, node in enumerate(sorted(nodes, key=self.slots.__getitem__))
            }

        @cache
        def get_slots(nodes: NodeSet) -> Indices:
            slots = [self.slots[node] for node in get_offsets(nodes)]
            if slots[-1] - slots[0] == len(slots) - 1:
                return slice(slots[0], slots[-1] + 1)
            return torch.tensor(slots, device=device)

        @cache
        def create_stage(nodes: NodeSet, following: NodeSet) -> Stage:
            afterstates = torch.zeros(len(self.nodes), dtype=torch.long, device=device)
            afterstates[get_slots(following)] = torch.arange(len(following), device=device)
            targets = afterstates[self.targets[slots := get_slots(nodes)]]
            return Stage(slots, slots if self.has_idle_action else targets[:, 0, 0], targets)

        self._state_offsets = list(map(get_offsets, reachable[:-1]))
        self._set_stages([create_stage(*p) for p in pairwise(reachable)], get_slots(reachable[-1]))

    def _compile_slots(self, device: torch.device) -> None:
        """Set the attributes that do not depend on the horizon."""
        mask = [list(self.topology.mask[node]) for node in self.nodes]
        # Masked actions become self-loops, so that all their targets have slots.
        targets = [
            [
                [self.slots[target] for target in ends] if is_offered else [slot]
                for ends, is_offered in zip(self.topology.targets[node], mask[slot], strict=True)
            ]
            for slot, node in enumerate(self.nodes)
        ]
        counts = [max(map(len, by_slot)) for by_slot in zip(*self.topology.targets, strict=True)]
        self.branches = [(a, outcome) for a, n in enumerate(counts) for outcome in range(1, n)]
        self.stochastic_actions = [action for action, count in enumerate(counts) if count > 1]
        self.slips_in_place = max(counts) <= 2 and all(
            ends[1:] in ([], [slot]) for slot, row in enumerate(targets) for ends in row
        )
        self.has_idle_action = (self.action_count > 1 and counts[0] == 1) and all(
            mask[slot][0] and row[0] == [slot] for slot, row in enumerate(targets)
        )
        width = max(2, *counts)
        padded = [[ends + ends[-1:] * (width - len(ends)) for ends in row] for row in targets]
        self.targets = torch.tensor(padded, device=device)
        self.slot_mask = torch.tensor(mask, device=device)
        continues = self.slot_mask.any(1)
        self.slot_mask[:, 0] |= ~continues
        self.continues = None if all(map(any, mask)) else continues.float()[:, None, None]
        baseline = slice(None) if self.has_idle_action else self.targets[:, 0, 0]
        self.stationary_stage = Stage(slice(None), baseline, self.targets)

    def _set_stages(self, stages: list[Stage], final_slots: Indices) -> None:
        """Number the states stage by stage. The states after the last move follow all others."""
        self.stages = stages
        self.slots_by_move = [*(stage.slots for stage in stages), final_slots]
        *starts, self.state_count = accumulate((len(s.targets) for s in stages), initial=0)
        self.first_states = starts if self.is_finite else [0] * self.move_count
        self.choice_count = self.state_count * self.action_count
        slots = torch.arange(len(self.nodes), device=self.targets.device)
        self.state_slots = torch.cat([slots[indices] for indices in self.slots_by_move])
        self.mask = self.slot_mask[self.state_slots[: self.state_count]]

    @cached_property
    def next_states(self) -> Int[Tensor, "choices outcomes payoffs"]:
        """The state after each choice, by outcome and, if the state depends on it, by payoff."""
        offsets = [*self.first_states[1:], self.state_count] if self.is_finite else [0]
        by_stage = [
            offset + (targets[..., None] if successors is None else successors[targets])
            for (_, _, targets, successors, _), offset in zip(self.stages, offsets, strict=True)
        ]
        return torch.cat(by_stage).flatten(0, 1)

    def get_slip_action(self) -> int:
        """Return the only stochastic action, for methods that model one slip per node.

        Raises:
            UnsupportedBoardError: Unless there is one, and its slip equals the idle action.
        """
        if len(self.stochastic_actions) != 1 or not (self.has_idle_action and self.slips_in_place):
            raise UnsupportedBoardError(
                "the search needs an idle action and one action that slips in place; got "
                f"actions={self.topology.actions}, stochastic_actions={self.stochastic_actions}"
            )
        return self.stochastic_actions[0]

    def get_state(self, move_number: int, node: int) -> int:
        """Return the state on `node` before the move `move_number`, which counts from 1.

        Raises:
            KeyError: If the horizon is finite and play cannot be on `node` then.
        """
        return self.first_states[move_number - 1] + self._state_offsets[move_number - 1][node]

    def get_choice(self, move: Move) -> int:
        """Return the choice that a valid `move` records."""
        state = self.get_state(move.move, self.topology.nodes[move.location])
        return state * self.action_count + self.topology.actions.index(move.action)

    def get_choices(self, path: Sequence[Move]) -> list[int]:
        """Return the choices that a valid `path` on one board records."""
        return list(map(self.get_choice, path))


_create_state_space = lru_cache(maxsize=256)(StateSpace)


def get_state_space(
    shape: HasShape, planning: str, device: torch.device | str = "cpu"
) -> StateSpace:
    """Return the cached state space of `shape` for "finite" or "infinite" `planning`."""
    return _create_state_space(
        shape.topology, shape.moves, planning == "finite", torch.device(device)
    )


class BoardTensors(NamedTuple):
    """The payoffs and transition probabilities of boards that share a topology.

    Attributes:
        payoffs: The payoffs of each slot's lottery. A shorter lottery repeats its last payoff.
        probabilities: Their probabilities, which sum to 1 and broadcast to `payoffs`. Boards with
            only fair coins have the shape [2, 1, 1], which is the fastest.
        slip: The probability of each of `StateSpace.branches`. None if all are 0.
    """

    payoffs: Float[Tensor, "payoffs slots boards"]
    probabilities: Float[Tensor, "payoffs #slots #boards"]
    slip: SlipProbabilities | None

    @classmethod
    def from_coins(cls, payoffs: Sequence[Tensor], slip: SlipProbabilities | None = None) -> Self:
        """Create boards whose `payoffs`, each [slots, boards], are equally likely."""
        stacked = torch.stack(list(payoffs))
        return cls(stacked, stacked.new_full((len(stacked), 1, 1), 1 / len(stacked)), slip)

    @classmethod
    def from_boards(cls, boards: Sequence[BaseBoard], space: StateSpace) -> Self:
        """Stack `boards`, with their nodes in the slot order of `space`."""
        lotteries = [board.lotteries[node] for node in space.nodes for board in boards]
        width = max(len(lottery.payoffs) for lottery in lotteries)

        def stack(rows: list[tuple[float, ...]]) -> Tensor:
            values = torch.tensor(rows, dtype=torch.float32)
            return values.T.reshape(-1, len(space.nodes), len(boards)).contiguous()

        payoffs = stack([xs + xs[-1:] * (width - len(xs)) for xs, _ in lotteries])
        tables = [board.compile_transitions().probabilities for board in boards]
        rows = [table[node] for node in space.nodes for table in tables]
        branches = [
            tuple(row[a][k] if k < len(row[a]) else 0 for a, k in space.branches) for row in rows
        ]
        slip = stack(branches) if any(map(any, branches)) else None
        if all(lottery.is_sure or lottery.is_fair_coin for lottery in lotteries):
            return cls.from_coins(payoffs.unbind(), slip)
        return cls(payoffs, stack([ps + (0,) * (width - len(ps)) for _, ps in lotteries]), slip)

    @property
    def board_count(self) -> int:
        return self.payoffs.shape[-1]

    def sort_lotteries_first(self) -> tuple[Self, int, Int[Tensor, " slots*boards"]]:
        """Reorder each board's slots so that lotteries precede sure payoffs.

        Returns:
            The reordered boards, the largest number of lotteries on one of them (at least 1), and
            the indices that restore the order of a tensor flattened over slots and boards.
        """
        payoffs, probabilities, _ = self
        is_sure = (payoffs == payoffs[0]).all(0)
        order = is_sure.byte().argsort(dim=0, stable=True)
        if probabilities.shape[1] > 1:
            probabilities = probabilities.take_along_dim(order[None], 1)
        indices = torch.arange(self.board_count, device=order.device)
        rows = order.argsort(0) * self.board_count + indices
        boards = type(self)(payoffs.take_along_dim(order[None], 1), probabilities, None)
        return boards, max(1, int((~is_sure).sum(0).max())), rows.flatten()

    def get_board(self, index: int) -> Self:
        """Return the batch that holds only the board at `index`."""
        return self.select_boards(slice(index, index + 1))

    def select_boards(self, indices: slice | list[int]) -> Self:
        """Return the batch of the boards at `indices`."""
        payoffs, probabilities, slip = self
        if probabilities.shape[-1] > 1:
            probabilities = probabilities[..., indices]
        return type(self)(
            payoffs[..., indices], probabilities, None if slip is None else slip[..., indices]
        )
