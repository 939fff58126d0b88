"""Differentiable plays, by the straight-through Gumbel-softmax estimator (Jang et al. 2017).

The forward pass samples discrete actions and slips, so a play cannot leak the policy's
probabilities. The backward pass replaces each sample's argmax with a softmax.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.mdp.policies import MIN_PROBABILITY
from playprint.mdp.state_space import SlipProbabilities, StateSpace

ByMove = Float[Tensor, "moves slots actions boards players"]

TEMPERATURE = 0.8


def get_states_by_move(state_space: StateSpace) -> Int[Tensor, "moves slots"]:
    """Return the state index by move and slot; unreachable slots repeat the last reachable one."""
    slots = torch.arange(len(state_space.nodes), device=state_space.targets.device)
    last = slots.new_tensor(state_space.reachable_counts[:-1])[:, None] - 1
    return slots.new_tensor(state_space.first_states)[:, None] + slots.minimum(last)


def sample_relaxed_plays(
    state_space: StateSpace,
    policy: ByMove,
    slip: SlipProbabilities | None,
    generator: torch.Generator,
) -> ByMove:
    """Sample plays as one-hot tensors that are differentiable in `policy` and `slip`.

    Choices are sampled for all slots in parallel, which minimises the sequential work per move.

    Args:
        state_space: The boards' state space.
        policy: The log-policy at each move.
        slip: The slip probabilities, or None if no cell slips.
        generator: The source of random draws, on the device of `policy`.

    Returns:
        1 at each move's slot and action, and 0 elsewhere.
    """
    moves, slots, actions, boards, players = policy.shape
    shape = moves, 1, actions + 1, boards, players
    draws = torch.rand(shape, generator=generator, device=policy.device).clamp_min_(MIN_PROBABILITY)
    perturbed = policy - draws[:, :, :actions].log().neg().log()
    best = perturbed == perturbed.amax(2, keepdim=True)
    effective = chosen = _apply_straight_through(best, (perturbed / TEMPERATURE).softmax(2))
    if slip is not None:
        margin = slip[0].logit(1e-6)[..., None] - draws[:, :, actions].logit()
        slipped = _apply_straight_through(margin > 0, (margin / TEMPERATURE).sigmoid())
        # A slip has the effect of the idle action, which has index 0.
        action, to_idle = state_space.get_slip_action(), policy.new_zeros(actions, 1, 1)
        to_idle[0], to_idle[action] = 1, -1
        effective = chosen + to_idle * (chosen[:, :, action] * slipped)[:, :, None]

    zeros, targets = policy.new_zeros(slots, boards, players), state_space.targets[..., 0].flatten()
    occupancy = [zeros.clone()]
    occupancy[0][0] = 1
    for actions_taken in effective.unbind()[:-1]:
        flow = (occupancy[-1][:, None] * actions_taken).flatten(0, 1)
        occupancy.append(zeros.index_add(0, targets, flow))
    return torch.stack(occupancy)[:, :, None] * chosen


def _apply_straight_through(sampled: Tensor, relaxed: Tensor) -> Tensor:
    return relaxed + (sampled.float() - relaxed.detach())
