"""The plays over which an objective is summed: all of them on a small board, or else a sample."""

from functools import lru_cache
from typing import Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.inference.batch_posterior import MIN_LOG_WEIGHT
from playprint.mdp.policies import MIN_PROBABILITY, LogPolicy
from playprint.mdp.rollouts import roll_out
from playprint.mdp.state_space import SlipProbabilities, StateSpace

type ByPointAndPlay = Float[Tensor, "boards groups points plays"]
type ByPlay = Float[Tensor, "#boards #groups 1 plays"]
type ByPoint = Float[Tensor, "#boards groups points 1"]

MAX_ENUMERATED_PLAYS = 256


class Plays(Protocol):
    """Plays of a batch of boards, by groups of points.

    Attributes:
        joint: The weight of each point and play. A group's weights sum to its number of points.
        is_idle: 1 for the plays that end on the start, and otherwise 0.
    """

    joint: ByPointAndPlay
    is_idle: ByPlay

    @property
    def log_weights(self) -> ByPointAndPlay:
        """The log-posterior of a group's points after each play."""

    def compute_surrogate(self, gains: ByPointAndPlay) -> Tensor:
        """Return a scalar with the gradient Σ `gains` ∇ log p(play | point). It changes `gains`.

        Args:
            gains: `joint` times the reward of each point and play.
        """


def create_plays(
    space: StateSpace,
    policy: LogPolicy,
    slip: SlipProbabilities | None,
    group_size: int,
    point_masses: ByPoint | None,
    draws: Float[Tensor, "2 moves 1 players"],
) -> Plays:
    """Return every play if transitions are certain and plays are few, or else one per point.

    Args:
        space: The state space of `policy`.
        policy: The log-policy of the points, group by group.
        slip: The boards' transition probabilities.
        group_size: The number of points in a group.
        point_masses: The weight of each point, with mean 1, if they differ.
        draws: The uniform random numbers for sampled plays.
    """
    if slip is None and (enumerated := _enumerate_plays(space)):
        return _EnumeratedPlays(policy, group_size, point_masses, *enumerated)
    return _SampledPlays(space, policy, slip, group_size, point_masses, draws)


class _EnumeratedPlays:
    """Every play, weighted by its probability. The sum over them has no sampling error."""

    def __init__(
        self,
        policy: LogPolicy,
        group_size: int,
        point_masses: ByPoint | None,
        counts: Float[Tensor, "choices plays"],
        is_idle: Float[Tensor, " plays"],
    ) -> None:
        self._policy, self._counts, self.is_idle = policy.reshape(len(counts), -1), counts, is_idle
        logs = self._policy.detach().T @ counts
        logs = logs.view(policy.shape[2], -1, group_size, len(is_idle))
        if point_masses is not None:
            logs += point_masses.log()
        self.joint = logs.clamp_min_(MIN_LOG_WEIGHT).exp_()

    @property
    def log_weights(self) -> ByPointAndPlay:
        return (self.joint / self.joint.sum(2, keepdim=True)).log_()

    def compute_surrogate(self, gains: ByPointAndPlay) -> Tensor:
        return self._policy.flatten() @ (self._counts @ gains.flatten(0, 2).T).flatten()


class _SampledPlays:
    """One simulated play of each point, which contributes to every point of its group."""

    def __init__(
        self,
        space: StateSpace,
        policy: LogPolicy,
        slip: SlipProbabilities | None,
        group_size: int,
        point_masses: ByPoint | None,
        draws: Tensor,
    ) -> None:
        self._space, self._policy, self._slip = space, policy, slip
        self._rollout = rollout = roll_out(space, policy, slip, draws)
        choices = rollout.choices.flatten(1).T
        counts = policy.new_zeros(len(choices), space.choice_count)
        counts.scatter_add_(1, choices, counts.new_ones(()).expand_as(choices))
        self._counts = counts.view(-1, group_size, space.choice_count)
        # Plays come first in memory, since a softmax over the last axis is the fastest.
        logs = self._counts @ self._split_groups(policy.detach())
        logs = logs.view(policy.shape[2], -1, group_size, group_size)
        if point_masses is not None:
            logs += point_masses.mT.log()
        self.log_weights = logs.log_softmax(3).mT.clamp_min_(MIN_LOG_WEIGHT)
        self.joint = self.log_weights.exp()
        if point_masses is not None:
            self.joint *= point_masses.mT
        self.is_idle = (rollout.slots[-1] == 0).float().view(len(logs), -1, 1, group_size)

    def compute_surrogate(self, gains: ByPointAndPlay) -> Tensor:
        baseline = gains.sum(3, keepdim=True) / self.joint.sum(3, keepdim=True)
        advantage = gains.addcmul_(self.joint, baseline, value=-1)
        gradient = self._policy.new_empty(self._policy.shape)
        torch.bmm(self._counts.mT, advantage.mT.flatten(0, 1), out=self._split_groups(gradient))
        surrogate = self._policy.flatten() @ gradient.flatten()
        if self._slip is not None and self._slip.requires_grad:
            surrogate += self._compute_slip_surrogate(self._slip[0], advantage.sum(2).flatten(1))
        return surrogate

    def _split_groups(self, table: LogPolicy) -> Float[Tensor, "boards*groups choices points"]:
        return table.reshape(self._space.choice_count, len(self._counts), -1).transpose(0, 1)

    def _compute_slip_surrogate(self, slip: Tensor, advantage: Tensor) -> Tensor:
        """Return the term of `slip`, whose outcomes affect a play's probability only.

        They do not depend on traits, so they cancel in the posterior.
        """
        space, (choices, slots) = self._space, self._rollout
        action, before, after = space.stochastic_actions[0], slots[:-1], slots[1:]
        actions = torch.arange(space.choice_count, device=slip.device) % space.action_count
        contributions = (actions == action).float().index_select(0, choices.flatten())
        contributions = contributions.view_as(choices).mul_(advantage)
        bins = torch.add(before, before == after, alpha=len(slip))
        totals = slip.new_zeros(*bins.shape[:2], 2 * len(slip)).scatter_add_(2, bins, contributions)
        moved, slipped = totals.sum(0).T.chunk(2)
        movable = space.targets[:, action, :1] != space.targets[:, action, 1:]
        slip_term = slipped * slip.clamp_min(MIN_PROBABILITY).log()
        move_term = moved * (1 - slip).clamp_min(MIN_PROBABILITY).log()
        return (movable * (slip_term + move_term)).sum()


@lru_cache(maxsize=64)
def _enumerate_plays(space: StateSpace) -> tuple[Tensor, Tensor] | None:
    """Return each play's count of each choice and whether it is idle, or None for too many."""
    states: Int[Tensor, " plays"] = space.targets.new_zeros(1)
    choices = states.new_zeros(0, 1)
    for _ in range(space.move_count):
        parents, actions = space.mask[states].nonzero(as_tuple=True)
        if len(parents) > MAX_ENUMERATED_PLAYS:
            return None
        chosen = states[parents] * space.action_count + actions
        choices = torch.cat([choices[:, parents], chosen[None]])
        states = space.next_states[chosen, 0, 0]
    counts = choices.new_zeros(space.choice_count, len(states))
    counts.scatter_add_(0, choices, torch.ones_like(choices))
    return counts.float(), (space.state_slots[states] == 0).float()
