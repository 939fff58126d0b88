"""Simulated play of a policy on any state space."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.mdp.policies import MIN_PROBABILITY, LogPolicy
from playprint.mdp.state_space import BoardTensors, SlipProbabilities, StateSpace


class Rollout(NamedTuple):
    """Each move's choice, and the slot before the first move and after each move."""

    choices: Int[Tensor, "moves boards players"]
    slots: Int[Tensor, "moves+1 boards players"]


@torch.no_grad()
def roll_out(
    space: StateSpace,
    log_policy: LogPolicy,
    slip: SlipProbabilities | None,
    draws: Float[Tensor, "2 moves #boards #players"] | torch.Generator,
    board: BoardTensors | None = None,
) -> Rollout:
    """Play every board once with every player's policy.

    Args:
        space: The state space of `log_policy`.
        log_policy: The log-probability of each action.
        slip: The boards' transition probabilities.
        draws: Uniform draws for the actions and their outcomes. A state space that depends on
            payoff draws needs a generator instead, from which each move is sampled in turn.
        board: The one board whose payoffs are drawn, for such a state space.

    Returns:
        The choices made and the slots visited.
    """
    _, action_count, board_count, player_count = log_policy.shape
    next_states = space.next_states
    _, outcome_count, payoff_count = next_states.shape
    if isinstance(draws, Tensor):
        if payoff_count > 1:
            raise TypeError(f"draws must be a generator for {type(space).__name__}; got a tensor")
        thresholds = _compute_thresholds(space, log_policy)
    tails = [] if slip is None else _compute_outcome_tails(space, slip)
    tails = [tail.expand(-1, -1, player_count) for tail in tails]

    state = next_states.new_zeros(1, board_count, player_count)
    choices, states = [], [state]
    for move in range(space.move_count):
        if isinstance(draws, Tensor):
            action_draw, slip_draw = draws[:, move]
            action = _count_true(torch.ge, action_draw, thresholds, state)
        else:
            logs = log_policy.take_along_dim(state[:, None], 0)[0].flatten(1).T.contiguous()
            action = (logs.exp() + MIN_PROBABILITY).multinomial(1, generator=draws).view_as(state)
            slip_draw, payoff_draw = torch.rand(2, *state.shape, generator=draws)
        choice = action.add_(state, alpha=action_count)
        branch = _count_true(torch.lt, slip_draw, tails, choice).add_(choice, alpha=outcome_count)
        if payoff_count > 1:
            assert board is not None
            branch *= payoff_count
            slots = space.state_slots.take(next_states.take(branch))
            for head in board.probabilities.expand_as(board.payoffs).cumsum(0)[:-1]:
                branch += payoff_draw >= head[:, 0].take(slots)
        choices.append(choice)
        states.append(state := _take(next_states, branch))
    return Rollout(torch.cat(choices), _take(space.state_slots, torch.cat(states)))


def _count_true(
    compare: Callable[..., Tensor], draw: Tensor, tables: list[Tensor], rows: Tensor
) -> Int[Tensor, "1 boards players"]:
    """Return for how many of `tables` the comparison of `draw` with its value at `rows` is true."""
    # Comparisons are several times faster with a floating-point result than with a boolean one.
    values = (table.gather(0, rows) for table in tables)
    flags = [compare(draw, value, out=value) for value in values]
    return reduce(Tensor.add_, flags).long() if flags else torch.zeros_like(rows)


def _take(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values.take(indices)`, which is slower than `index_select`."""
    return values.flatten().index_select(0, indices.flatten()).view_as(indices)


def _compute_outcome_tails(space: StateSpace, slip: SlipProbabilities) -> list[Tensor]:
    """Return, for each outcome but the first, the probability of it or a later one, by choice."""
    by_slot = slip.new_zeros(*space.targets.shape, slip.shape[-1], 1)
    actions, outcomes = zip(*space.branches, strict=True)
    by_slot[:, list(actions), list(outcomes), :, 0] = slip.transpose(0, 1)
    tails = by_slot[:, :, 1:].flip(2).cumsum(2)
    return list(tails[space.state_slots[: space.state_count]].flatten(0, 1).unbind(1))


def _compute_thresholds(space: StateSpace, log_policy: LogPolicy) -> list[Tensor]:
    """Return, for each action but the first, the draw from which it or a later one is chosen."""
    # Subtracting from 1 gives a masked action an interval of exactly zero width.
    thresholds: list[Tensor] = []
    for action in reversed(range(1, space.action_count)):
        threshold = (thresholds[-1] if thresholds else 1) - log_policy[:, action].exp()
        if not space.has_idle_action:
            threshold *= space.mask[:, :action].any(1)[:, None, None]
        thresholds.append(threshold)
    return thresholds
