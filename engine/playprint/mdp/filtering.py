"""The forward algorithm, which sums out the payoff draws that a moves table does not record."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.mdp.policies import MIN_PROBABILITY, LogPolicy
from playprint.mdp.state_space import BoardTensors, HistoryTree, StateSpace


class _Pairs(NamedTuple):
    """The pairs of a history and a latent state that are possible before one move."""

    histories: Int[Tensor, " pairs"]
    states: Int[Tensor, " pairs"]
    history_count: int


class _Edges(NamedTuple):
    """How the pairs of one move lead to those of the next.

    Attributes:
        sources: The pair and the action, as `pair * action count + action`.
        slots: The slot that is entered, whose lottery is drawn.
        destinations: The next pair after each payoff.
    """

    sources: Int[Tensor, " edges"]
    slots: Int[Tensor, " edges"]
    destinations: Int[Tensor, "payoffs edges"]


class HistoryFilter:
    """Converts a policy on the latent states of `space` to a policy on the histories of `tree`."""

    def __init__(self, space: StateSpace, tree: HistoryTree) -> None:
        histories = states = space.targets.new_zeros(1)
        self._pairs, self._edges = [_Pairs(histories, states, 1)], []
        for index, children in enumerate(tree):
            stage, state_count = space.stages[index], len(space.stages[index + 1].targets)
            assert stage.successors is not None and stage.afterstate_slots is not None
            parents, actions, outcomes = children.T
            # The pairs are sorted by history, so each child takes a run of them.
            counts = histories.bincount()
            lengths = counts[parents]
            child = torch.repeat_interleave(lengths)
            shifts = counts.cumsum(0)[parents] - lengths.cumsum(0)
            pair = torch.arange(len(child), device=child.device) + shifts[child]
            afterstates = stage.targets[states[pair], actions[child], outcomes[child]]
            keys = child * state_count + stage.successors[afterstates].T
            keys, destinations = keys.unique(return_inverse=True)
            sources = pair * space.action_count + actions[child]
            self._edges.append(_Edges(sources, stage.afterstate_slots[afterstates], destinations))
            histories, states = keys // state_count, keys % state_count
            offset = space.first_states[index + 1]
            self._pairs.append(_Pairs(histories, offset + states, len(children)))

    @property
    def pair_count(self) -> int:
        return sum(len(pairs.states) for pairs in self._pairs)

    def compute_log_policy(
        self, latent_log_policy: LogPolicy, board: BoardTensors
    ) -> Float[Tensor, "histories actions 1 players"]:
        """Return log P(action | history), given the policy on the latent states of one `board`."""
        steps = self._iter_steps(latent_log_policy, board)
        return torch.cat([evidence for *_, evidence in steps]).log()

    def compute_means(
        self, values: LogPolicy, latent_log_policy: LogPolicy, board: BoardTensors
    ) -> Float[Tensor, "histories actions 1 players"]:
        """Return the mean over latent states of their `values`, given each history."""
        return torch.cat(
            [
                torch.zeros_like(evidence).index_add_(0, histories, mass[:, None] * values[states])
                for (histories, states, _), mass, evidence in self._iter_steps(
                    latent_log_policy, board
                )
            ]
        )

    def _iter_steps(
        self, latent_log_policy: LogPolicy, board: BoardTensors
    ) -> Iterator[tuple[_Pairs, Tensor, Tensor]]:
        """Yield each move's pairs, P(latent state | history) and P(action | history)."""
        probabilities = board.probabilities.expand_as(board.payoffs)[..., None]
        mass = latent_log_policy.new_ones(1, 1, 1)
        for index, (histories, states, history_count) in enumerate(self._pairs):
            policy = latent_log_policy.index_select(0, states).exp() + MIN_PROBABILITY
            joint = mass[:, None] * policy
            evidence = joint.new_zeros(history_count, *joint.shape[1:])
            yield self._pairs[index], mass, evidence.index_add_(0, histories, joint)
            if index == len(self._edges):
                break
            sources, slots, destinations = self._edges[index]
            posterior = joint / evidence.index_select(0, histories)
            flows = posterior.flatten(0, 1).index_select(0, sources)
            mass = flows.new_zeros(len(self._pairs[index + 1].states), *flows.shape[1:])
            for by_slot, targets in zip(probabilities, destinations, strict=True):
                mass.index_add_(0, targets, flows * by_slot[slots])


_filters: WeakKeyDictionary[StateSpace, HistoryFilter] = WeakKeyDictionary()


def get_complete_filter(space: StateSpace, tree: HistoryTree) -> HistoryFilter:
    """Return the filter of `space` for the `tree` of all its histories, cached with `space`."""
    if (cached := _filters.get(space)) is None:
        cached = _filters[space] = HistoryFilter(space, tree)
    return cached
