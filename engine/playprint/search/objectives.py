"""The objectives of the exact method, and their score-function gradient estimator.

Each objective is the expected reward r(θ, x) of traits θ and a play x, where r is a proper scoring
rule of the posterior. The derivative of r therefore has zero mean, and the gradient is
E[r ∇ log p(x | θ)]. Every play contributes to every trait point in proportion to its posterior
weight. The estimator is then two matrix products, with much lower variance than with one point per
play. Under the objective `models`, θ includes the player model.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.designs.requests import Objective
from playprint.environment.transitions import BoardShape
from playprint.mdp.board_group import list_observed_states
from playprint.mdp.histories import get_history_space
from playprint.mdp.policies import LogPolicy
from playprint.mdp.state_space import BoardTensors, StateSpace
from playprint.players.parameters import Traits
from playprint.players.priors import Positions, Prior
from playprint.search.plays import ByPlay, ByPointAndPlay, create_plays

# Boards are penalised if more than this fraction of the players never leave the start.
MAX_IDLE_FRACTION = 0.5
# Bounds the bias correction of a posterior whose weight is all on one point.
MIN_VARIANCE_DIVISOR = 1e-3


class ObjectiveEstimate(NamedTuple):
    """Each board's score (higher is better), and a scalar with the gradient of their sum."""

    scores: Float[Tensor, " boards"]
    surrogate: Float[Tensor, ""]


class PointGroups(NamedTuple):
    """Groups of points, each of which represents one player's distribution before a board.

    Attributes:
        positions: For each candidate model, the same number of its positions.
        is_iid: Whether the points are independent draws, which need a bias correction.
        model_probabilities: The probability of each model, if there are several.
    """

    positions: list[Float[Tensor, "#boards groups points traits"]]
    is_iid: bool = False
    model_probabilities: Float[Tensor, "#boards groups models"] | None = None

    def raise_noise(self, priors: Sequence[Prior], floor: float) -> PointGroups:
        """Return the groups with each position of the noise raised to at least `floor`."""
        floors = ([floor * (name == "noise") for name in prior.names] for prior in priors)
        pairs = zip(self.positions, floors, strict=True)
        return self._replace(positions=[at.maximum(at.new_tensor(low)) for at, low in pairs])

    def repeat_boards(self, count: int, device: torch.device | str) -> PointGroups:
        """Return the groups on `device`, with each board's repeated for `count` candidates."""

        def repeat(tensor: Tensor) -> Tensor:
            return (tensor.repeat_interleave(count, 0) if len(tensor) > 1 else tensor).to(device)

        probabilities = self.model_probabilities
        probabilities = None if probabilities is None else repeat(probabilities)
        return PointGroups(list(map(repeat, self.positions)), self.is_iid, probabilities)


def estimate_objective(
    objective: Objective,
    priors: Sequence[Prior],
    state_space: StateSpace,
    boards: BoardTensors,
    points: PointGroups,
    draws: Float[Tensor, "2 moves 1 groups*models*points"],
    temperature: float = 1,
) -> ObjectiveEstimate:
    """Score how well the plays of each board identify the points of each group.

    Args:
        objective: The score to estimate.
        priors: For each candidate model, the prior that maps its positions to traits.
        state_space: The state space of `boards`.
        boards: The payoffs and probabilities to score.
        points: The players.
        draws: Uniform random numbers, common to all boards to reduce the variance of their ranking.
        temperature: Multiplies the players' noise.

    Returns:
        The scores, and the surrogate to differentiate.
    """
    groups, model_size = points.positions[0].shape[1:3]
    size = model_size * len(priors)
    state_space, policy = _compute_log_policy(priors, state_space, boards, points, temperature)

    masses = None
    if (probabilities := points.model_probabilities) is not None:
        masses = (probabilities * len(priors)).repeat_interleave(model_size, -1)[..., None]
    plays = create_plays(state_space, policy, boards.slip, size, masses, draws)
    joint = plays.joint
    if objective == "information":
        gains = plays.log_weights.mul_(joint)
        scores = gains.sum((1, 2, 3)) / (groups * size) + math.log(size)
    else:
        features = _compute_centred_features(objective, priors[0], points)
        before = torch.ones_like(features[..., :1])
        before = before if masses is None else before * masses
        initial, _ = _estimate_variance(features, before, points.is_iid)
        remaining, rewards = _estimate_variance(features, joint, points.is_iid)
        scores = (initial - remaining.sum(3, keepdim=True)).mean((1, 2, 3)) / size
        gains = rewards.mul_(joint)
    if state_space.has_idle_action and state_space.is_finite and state_space.move_count > 2:
        scores = _penalise_idling(plays.is_idle, scores, gains, joint)
    return ObjectiveEstimate(scores, plays.compute_surrogate(gains) / (groups * size))


def _compute_log_policy(
    priors: Sequence[Prior],
    space: StateSpace,
    boards: BoardTensors,
    points: PointGroups,
    temperature: float,
) -> tuple[StateSpace, LogPolicy]:
    """Return one space for all models, and their policies ordered by group, model and point.

    If a model has latent states, the space is that of the histories.
    """
    players, common = [prior.model.player for prior in priors], space
    if space.move_count > 1 and any(player.has_latent_states for player in players):
        shape = BoardShape(space.topology, space.move_count)
        histories = get_history_space(shape, space.targets.device)
        assert histories is not None
        common = histories
    policies = []
    for prior, player, positions in zip(priors, players, points.positions, strict=True):
        traits = scale_noise(prior.compute_traits(positions.flatten(1, 2)), temperature)
        policy = player.compute_log_policy(
            common if player.has_latent_states else space, boards, traits
        )
        if common is not space and not player.has_latent_states:
            policy = policy.index_select(0, _get_observed_states(space, common))
        policies.append(policy.unflatten(3, positions.shape[1:3]))
    return common, (torch.cat(policies, 4) if policies[1:] else policies[0]).flatten(3)


_get_observed_states = lru_cache(maxsize=64)(list_observed_states)


def scale_noise(traits: Traits, factor: float) -> Traits:
    """Return `traits` with the softmax temperature, if there is one, multiplied by `factor`."""
    return traits | {"noise": traits["noise"] * factor} if "noise" in traits else traits


def compute_features(objective: Objective, prior: Prior, points: Positions) -> Tensor:
    """Return the values that `objective` estimates at `points`, with total variance about 1."""
    if objective == "types":
        variance = 1 - sum(weight**2 for weight in prior.types.weights)
        return prior.compute_type_probabilities(points) / math.sqrt(variance)
    return prior.compute_weighted_targets(points)


def _compute_centred_features(objective: Objective, prior: Prior, points: PointGroups) -> Tensor:
    """Return the features of every point less their group's mean, [boards, groups, points, *].

    Those of `models` indicate the model, and have a total variance of 1 in every group.
    """
    if (probabilities := points.model_probabilities) is None:
        features = compute_features(objective, prior, points.positions[0])
        return features - features.mean(-2, keepdim=True)
    probabilities = probabilities[..., None, :]
    indicators = torch.eye(len(points.positions), device=probabilities.device)
    indicators = indicators.repeat_interleave(points.positions[0].shape[2], 0)
    variance = 1 - probabilities.square().sum(-1, keepdim=True)
    return (indicators - probabilities) / variance.sqrt()


def _estimate_variance(
    features: Tensor, joint: ByPointAndPlay, is_iid: bool
) -> tuple[ByPlay, ByPointAndPlay]:
    """Return each play's weight times the posterior variance of `features`, and the rewards.

    The reward is -|z - m|² for features z and their posterior mean m. If `is_iid`, the variance is
    divided by 1 - Σw², as for a weighted sample, and the reward includes that factor's derivative.
    Eight points then rank boards nearly as the whole posterior does.
    """
    squares = features.square().sum(3, keepdim=True)
    ones = torch.ones_like(squares)
    moments = torch.cat([features, squares, ones], 3).mT @ joint
    totals = moments[:, :, -1:].clone()
    moments /= totals
    means, mean_squares = moments[:, :, :-2], moments[:, :, -2:-1]
    explained = means.square().sum(2, keepdim=True)
    variance = mean_squares - explained
    # `moments` becomes the coefficients of these columns in the rewards.
    columns = torch.cat([2 * features, -ones, -squares], 3)
    mean_squares.copy_(explained)
    if not is_iid:
        return variance * totals, _multiply_like(columns, moments, joint)
    concentration = joint.square().sum(2, keepdim=True).div_(totals.square())
    correction = (1 + MIN_VARIANCE_DIVISOR - concentration).reciprocal_()
    variance *= correction
    mean_squares.addcmul_(variance, concentration, value=-2)
    rewards = _multiply_like(columns, moments.mul_(correction), joint)
    return variance * totals, rewards.addcmul_(joint, variance * correction / totals, value=-2)


def _multiply_like(left: Tensor, right: Tensor, template: Tensor) -> Tensor:
    """Return `left @ right` in the memory layout of `template`, for fast elementwise operations."""
    return left @ right if template.stride(-1) == 1 else (right.mT @ left.mT).mT


def _penalise_idling(
    is_idle: ByPlay, scores: Tensor, gains: ByPointAndPlay, joint: ByPointAndPlay
) -> Tensor:
    """Return penalised `scores`, and lower `gains` in place, where most players never move."""
    excess = (joint.mean(2, keepdim=True) * is_idle).sum(3).mean((1, 2)) - MAX_IDLE_FRACTION
    penalty = 4 * scores.abs() * (excess > 0)
    gains.addcmul_(joint, penalty[:, None, None, None] * is_idle, value=-1)
    return scores - penalty * excess
