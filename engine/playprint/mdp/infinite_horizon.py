"""The fixed point of the Bellman equation, exactly and differentiably."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.mdp.state_space import SlipProbabilities, StateSpace

type BySlot = Float[Tensor, "slots boards players"]
type Policy = Int[Tensor, "slots boards players"]
type Transitions = Float[Tensor, "slots actions outcomes boards"]

# A sweep of value iteration is much cheaper than a policy evaluation, and saves some of them.
SWEEPS_PER_EVALUATION = 4
RELATIVE_TOLERANCE = 1e-10
NEGLIGIBLE_WEIGHT = 1e-15
# A discount of 0.999 needs 16.
MAX_DOUBLINGS = 30
MAX_MATRIX_ELEMENTS = 2**21


def solve_infinite_horizon(
    space: StateSpace, slip: SlipProbabilities | None, utility: BySlot, discount: Tensor | float
) -> BySlot:
    """Return utility(s) + discount * V(s) at the fixed point. V is 0 on terminal slots."""
    if space.has_idle_action and space.slips_in_place and space.topology.is_layered:
        return _solve_layered(space, slip, utility, discount)
    weights = torch.as_tensor(discount, dtype=torch.double, device=utility.device)
    weights = (weights if space.continues is None else weights * space.continues).expand_as(utility)
    transitions = weights.new_zeros(*space.targets.shape, utility.shape[1])
    if slip is not None:
        actions, outcomes = zip(*space.branches, strict=True)
        transitions[:, list(actions), list(outcomes)] = slip.double().transpose(0, 1)
    transitions[:, :, 0] = 1 - transitions.sum(2)
    return _iterate_policies(space, transitions, utility.double(), weights).to(utility.dtype)


def compute_max_with_zero(values: list[Tensor]) -> Tensor:
    """Return the elementwise maximum of 0 and `values`; `relu` has a faster backward pass."""
    best = values[0].relu()
    for value in values[1:]:
        best = best + (value - best).relu()
    return best


def _solve_layered(
    space: StateSpace, slip: SlipProbabilities | None, utility: BySlot, discount: Tensor | float
) -> BySlot:
    """Solve a topology without cycles in one sweep from the farthest layer.

    Idling forever is worth u / (1 - γ). Repeating an action until it succeeds closes the fraction
    (1 - slip) / (1 - γ slip) of the gap between that and the value of its target.
    """
    sizes, targets = space.layer_sizes, space.targets[..., 0]
    idle_values = (utility / (1 - discount)).split(sizes)
    slots = torch.arange(len(targets), device=utility.device)[:, None]
    fractions = list((targets != slots)[..., None, None].to(utility).unbind(1))
    if slip is not None:
        for action, failure in zip(space.stochastic_actions, slip[..., None], strict=True):
            fractions[action] = fractions[action] * (1 - failure) / (1 - discount * failure)
    by_action = [
        (targets[:, action].split(sizes), fractions[action].split(sizes))
        for action in range(1, space.action_count)
    ]
    values, start = [idle_values[-1]], len(slots) - sizes[-1]
    for layer in reversed(range(len(sizes) - 1)):
        idle, ahead = idle_values[layer], values[-1]
        gaps = [
            fraction[layer] * (ahead.index_select(0, (target[layer] - start).clamp_min(0)) - idle)
            for target, fraction in by_action
        ]
        values.append(idle + discount * compute_max_with_zero(gaps))
        start -= sizes[layer]
    return torch.cat(values[::-1])


def _iterate_policies(
    space: StateSpace, transitions: Transitions, utility: BySlot, discount: BySlot
) -> BySlot:
    """Solve any topology by policy iteration.

    The optimal policy is locally constant, so the gradient is that of its evaluation alone.
    """
    has_one_exit = space.topology.has_one_exit_per_action
    evaluate = _evaluate_by_doubling if has_one_exit else _evaluate_by_elimination
    with torch.no_grad():
        penalties = torch.where(space.slot_mask, 0, -torch.inf)[..., None, None]

        def compute_q(values: BySlot) -> Tensor:
            q = values[space.targets[..., 0]].mul_(transitions[:, :, 0, :, None]).add_(penalties)
            for action, outcome in space.branches:
                arrivals = values[space.targets[:, action, outcome]]
                q[:, action].addcmul_(arrivals, transitions[:, action, outcome, :, None])
            return q

        improved = utility
        # Each iteration improves some policy, and in practice far fewer than this are needed.
        for _ in range(space.slot_mask.numel() + 10):
            for _ in range(SWEEPS_PER_EVALUATION):
                improved = utility.addcmul(discount, compute_q(improved).amax(1))
            policy = compute_q(improved).max(1).indices
            values = evaluate(space, transitions, policy, utility, discount)
            improved = utility.addcmul(discount, compute_q(values).amax(1))
            if ((improved - values).amax(0) <= RELATIVE_TOLERANCE * values.abs().amax(0)).all():
                break
    if transitions.requires_grad or utility.requires_grad or discount.requires_grad:
        return evaluate(space, transitions, policy, utility, discount)
    return values


def _evaluate_by_doubling(
    space: StateSpace, transitions: Transitions, policy: Policy, utility: BySlot, discount: BySlot
) -> BySlot:
    """Evaluate a policy under which each slot leads to at most one other.

    Then value(s) = reward(s) + weight(s) * value(next(s)), and substituting that equation into
    itself doubles the number of steps that it covers.
    """
    slots = torch.arange(len(space.nodes), device=policy.device)[:, None, None]
    leaves = space.targets != slots
    exits = space.targets.where(leaves, 0).amax(2)[..., None].expand(-1, -1, policy.shape[2])
    following = exits.gather(1, policy)
    by_action = (transitions * leaves[..., None]).sum(2)
    leaving = by_action.transpose(1, 2).gather(2, policy)
    divisor = 1 - discount * (1 - leaving)
    rewards, weights = utility / divisor, discount * leaving / divisor
    for _ in range(MAX_DOUBLINGS):
        if weights.detach().max() < NEGLIGIBLE_WEIGHT:
            break
        rewards = rewards.addcmul(weights, rewards.gather(0, following))
        weights = weights * weights.gather(0, following)
        following = following.gather(0, following)
    return rewards


def _evaluate_by_elimination(
    space: StateSpace, transitions: Transitions, policy: Policy, utility: BySlot, discount: BySlot
) -> BySlot:
    """Evaluate any policy by solving one linear system for each board and player."""
    slot_count, board_count, player_count = policy.shape
    slots = torch.arange(slot_count, device=policy.device)
    boards = torch.arange(board_count, device=policy.device).repeat_interleave(player_count)
    batch_size = max(1, MAX_MATRIX_ELEMENTS // slot_count**2)
    parts = (part.flatten(1).T.split(batch_size) for part in (policy, utility, discount))
    solutions = []
    for indices, actions, rewards, weights in zip(boards.split(batch_size), *parts, strict=True):
        entries = -weights[..., None] * transitions[slots, actions, :, indices[:, None]]
        identity = torch.eye(slot_count).to(entries).expand(len(actions), -1, -1)
        matrices = identity.scatter_add(2, space.targets[slots, actions], entries)
        solutions.append(torch.linalg.solve(matrices, rewards[..., None])[..., 0])
    return torch.cat(solutions).T.reshape(policy.shape)
