"""Dynamic programming on a state space, batched over boards and players and differentiable.

Solvers return *advantages*: Q(s, a) less a baseline that depends only on s. With an idle action
the baseline is that action's Q, and its advantage, which is 0, is left out of the list. Otherwise
it is the largest Q, and has no gradient.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.mdp.infinite_horizon import BySlot, compute_max_with_zero, solve_infinite_horizon
from playprint.mdp.state_space import Indices, SlipProbabilities, Stage, StateSpace

type Advantages = list[Float[Tensor, "states boards players"]]
# Maps the values of a lottery's outcomes, and their probabilities, to the value of the lottery.
type LotteryValue = Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]
# For each stochastic action, the probabilities of its outcomes from 1, then of outcome 0.
type _OutcomeProbabilities = dict[int, list[Float[Tensor, "slots boards 1"]]]

# After freeing a block this large, glibc keeps smaller blocks for reuse. Otherwise the kernel maps
# and zeroes most of the solvers' tensors on each call, which takes as long as the arithmetic.
torch.empty(30_000_000, dtype=torch.uint8)


def compute_expected_value(values: Sequence[Tensor], probabilities: Sequence[Tensor]) -> Tensor:
    """Return the mean of `values`. It is exact where they are all equal."""
    mean = last = values[-1]
    for value, probability in zip(values[:-1], probabilities[:-1], strict=True):
        mean = mean + probability * (value - last)
    return mean


def solve_discounted(
    space: StateSpace,
    slip: SlipProbabilities | None,
    utility: BySlot,
    discount: Tensor | float,
    evaluate_lottery: LotteryValue = compute_expected_value,
) -> Advantages:
    """Solve for a player to whom arriving in s is worth utility(s) + discount * V(s).

    Args:
        space: The state space, which says whether the horizon is finite.
        slip: The boards' transition probabilities.
        utility: The utility of arriving on each slot.
        discount: A number, or a tensor that broadcasts to [boards, players].
        evaluate_lottery: Combines an action's outcomes. With an infinite horizon it must equal
            the expected value.

    Returns:
        The advantages in every state.
    """
    if not space.is_finite:
        values = solve_infinite_horizon(space, slip, utility, discount)
        probabilities = _split_by_action(space, slip)
        stage = space.stages[0]
        return list(_solve_stage(space, stage, values, probabilities, evaluate_lottery, False)[0])

    def get_rewards(move: int) -> Tensor:
        return _select_rows(utility, space.slots_by_move[move])

    return solve_finite_horizon(space, slip, get_rewards, discount, evaluate_lottery)


def solve_finite_horizon(
    space: StateSpace,
    slip: SlipProbabilities | None,
    get_rewards: Callable[[int], Tensor],
    discount: Tensor | float,
    evaluate_lottery: LotteryValue = compute_expected_value,
    payoff_probabilities: Float[Tensor, "payoffs slots 1"] | None = None,
) -> Advantages:
    """Solve any topology by backward induction over the moves.

    Args:
        space: A state space with a finite horizon.
        slip: The boards' transition probabilities.
        get_rewards: Maps a move's number, from 1, to the reward for arriving in each state that
            can follow it, [states, boards, players].
        discount: The weight of V: a number, or a tensor that broadcasts to [boards, players].
        evaluate_lottery: Combines an action's outcomes, and the states that follow a payoff draw.
        payoff_probabilities: Those of the one board, if the states depend on payoff draws.

    Returns:
        The advantages in every state.
    """
    probabilities = _split_by_action(space, slip)
    by_stage: list[Any] = []
    values = get_rewards(space.move_count)
    for index, stage in reversed(list(enumerate(space.stages))):
        if stage.successors is not None:
            assert payoff_probabilities is not None
            values = _evaluate_draws(stage, values, payoff_probabilities, evaluate_lottery)
        advantages, best = _solve_stage(
            space, stage, values, probabilities, evaluate_lottery, index > 0
        )
        if best is not None:
            values = get_rewards(index) + discount * best
        by_stage.insert(0, advantages)
    if space.has_idle_action:
        return [torch.cat(by_action) for by_action in zip(*by_stage, strict=True)]
    return list(torch.cat(by_stage, 1))


def solve_limited_depth(
    space: StateSpace,
    slip: SlipProbabilities | None,
    utility: BySlot,
    discount: Tensor | float,
    depth: Tensor | float,
    evaluate_lottery: LotteryValue = compute_expected_value,
) -> Advantages:
    """Like `solve_discounted`, but look at most `depth` moves ahead, counting the next one.

    Between two whole depths, Q is interpolated linearly.
    """
    depths = torch.atleast_1d(torch.as_tensor(depth)).to(utility).expand(1, utility.shape[1], -1)
    depth_count = math.ceil(float(depths.detach().max()))
    if space.is_finite:
        sizes = torch.tensor([len(stage.targets) for stage in space.stages])
        moves_left = torch.arange(space.move_count, 0, -1).repeat_interleave(sizes)
        depths = depths.minimum(moves_left.to(utility)[:, None, None])
        depth_count = min(depth_count, space.move_count)
    stage, probabilities = space.stationary_stage, _split_by_action(space, slip)
    slots, values = space.state_slots[: space.state_count], utility
    totals = [utility.new_zeros(())] * (space.action_count - space.has_idle_action)
    for count in range(1, depth_count + 1):
        advantages, best = _solve_stage(space, stage, values, probabilities, evaluate_lottery, True)
        assert best is not None
        weight = (1 - (depths - count).abs()).relu()
        pairs = zip(totals, advantages, strict=True)
        totals = [total + weight * advantage.index_select(0, slots) for total, advantage in pairs]
        values = utility + discount * (best if space.continues is None else best * space.continues)
    if space.has_idle_action:
        return totals
    return list(_subtract_best(torch.stack(totals), _get_penalties(space)[:, slots])[0])


def _split_by_action(space: StateSpace, slip: SlipProbabilities | None) -> _OutcomeProbabilities:
    by_action: _OutcomeProbabilities = {}
    if slip is not None:
        for (action, _), probability in zip(space.branches, slip[..., None].unbind(), strict=True):
            by_action.setdefault(action, []).append(probability)
    return {a: [*ps, (1 - sum(ps[1:], ps[0])).clamp_min(0)] for a, ps in by_action.items()}


def _evaluate_draws(
    stage: Stage, values: Tensor, probabilities: Tensor, evaluate_lottery: LotteryValue
) -> Float[Tensor, "afterstates 1 players"]:
    """Return each afterstate's value, given the `values` of the states that follow its draw."""
    assert stage.successors is not None and stage.afterstate_slots is not None
    sure = values.index_select(0, stage.successors[:, 0])
    (risky,) = (stage.successors != stage.successors[:, :1]).any(1).nonzero(as_tuple=True)
    if not len(risky):
        return sure
    outcomes = [values.index_select(0, states) for states in stage.successors[risky].T]
    if probabilities.shape[1] > 1:
        probabilities = probabilities[:, stage.afterstate_slots[risky]]
    return sure.index_copy_(0, risky, evaluate_lottery(outcomes, probabilities[..., None].unbind()))


def _solve_stage(
    space: StateSpace,
    stage: Stage,
    values: Float[Tensor, "afterstates boards players"],
    probabilities: _OutcomeProbabilities,
    evaluate_lottery: LotteryValue,
    needs_values: bool,
) -> tuple[Advantages | Float[Tensor, "actions states boards players"], Tensor | None]:
    """Return one stage's advantages and, if `needs_values`, the value V of its states."""

    def get_arrivals(action: int, outcome: int) -> Tensor:
        return values.index_select(0, stage.targets[:, action, outcome])

    def compute_q(action: int) -> Tensor:
        if action not in probabilities:
            return get_arrivals(action, 0)
        outcomes = *range(1, len(probabilities[action])), 0
        arrivals = [get_arrivals(action, outcome) for outcome in outcomes]
        return evaluate_lottery(arrivals, [p[stage.slots] for p in probabilities[action]])

    if not space.has_idle_action:
        if probabilities:
            q_values = torch.stack(list(map(compute_q, range(space.action_count))))
        else:
            targets = stage.targets[..., 0].T
            q_values = values.index_select(0, targets.flatten()).unflatten(0, targets.shape)
        gaps, best = _subtract_best(q_values, _get_penalties(space)[:, stage.slots])
        return gaps, best if needs_values else None

    idle, advantages = _select_rows(values, stage.baseline), []
    for action in range(1, space.action_count):
        if action in probabilities and space.slips_in_place:
            gap, weights = get_arrivals(action, 0) - idle, probabilities[action]
            value = evaluate_lottery([idle, idle + gap], [p[stage.slots] for p in weights])
            # The advantage of a blocked move must stay exactly 0 in spite of rounding.
            advantages.append((value - idle) * (gap != 0))
        else:
            advantages.append(compute_q(action) - idle)
    return advantages, idle + compute_max_with_zero(advantages) if needs_values else None


@lru_cache(maxsize=256)
def _get_penalties(space: StateSpace) -> Float[Tensor, "actions slots 1 1"]:
    """Return 0 for the offered actions, and for the others a value below any Q."""
    return ((space.slot_mask.T.float() - 1) * 1e30)[..., None, None]


def _subtract_best(
    q_values: Float[Tensor, "actions states boards players"], penalties: Tensor
) -> tuple[Tensor, Tensor]:
    """Return Q less its maximum over the offered actions, and that maximum.

    No advantage is then positive and one is 0, which keeps masked actions out of any softmax.
    """
    offered = q_values.detach() + penalties
    best = offered.amax(0)
    gaps = (q_values - best) * (penalties == 0).to(best)
    if q_values.requires_grad:
        # This has the gradient of `amax`, whose own backward pass is several times slower.
        is_best = torch.eq(offered, best, out=offered)
        best = best + (gaps * is_best.div_(is_best.sum(0))).sum(0)
    return gaps, best


def _select_rows(values: Tensor, indices: Indices) -> Tensor:
    """Return `values[indices]`; `index_select` has a faster backward pass than indexing."""
    return values[indices] if isinstance(indices, slice) else values.index_select(0, indices)
