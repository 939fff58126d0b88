"""Samplers of the players that a board is optimised for: the prior, or simulated posteriors."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.designs.requests import Objective
from playprint.inference.adaptive import draw_posterior_indices
from playprint.inference.exact import resample
from playprint.inference.model_identification import TEMPERING
from playprint.players.priors import Prior, draw_sobol_points
from playprint.search.objectives import PointGroups, compute_features
from playprint.search.simulated_players import SimulatedPlayers

POSTERIOR_DRAWS = 128
# The fraction of a posterior's standard deviation that is resampled in each step, so that boards
# cannot overfit its draws.
JITTER = 0.2
# Added to each model's probability, so that every model's points keep some weight.
MIN_MODEL_PROBABILITY = 0.02


class TraitSampler(Protocol):
    """A source of trait points for scoring candidates.

    Attributes:
        priors: The prior of each candidate model.
    """

    priors: Sequence[Prior]

    def sample_groups(self, count: int, size: int, generator: torch.Generator) -> PointGroups:
        """Draw `count` groups of `size` points a model, each from one player's distribution."""

    def compute_total_score(self, score: float) -> float:
        """Return the score of the boards played so far, followed by a board with `score`."""


_get_sobol_points = lru_cache(maxsize=16)(draw_sobol_points)


class PriorSampler:
    """Draws randomly shifted Sobol points from `priors`, for players without a history."""

    def __init__(self, priors: Sequence[Prior]) -> None:
        self.priors = priors

    def sample_groups(self, count: int, size: int, generator: torch.Generator) -> PointGroups:
        positions = []
        for prior in self.priors:
            shifts = torch.rand(1, count, 1, len(prior.names), generator=generator)
            uniform = (_get_sobol_points(size, len(prior.names)) + shifts).frac()
            positions.append(prior.transform_uniform(uniform))
        if len(positions) == 1:
            return PointGroups(positions)
        # Without the bias correction, a play that identifies its point would identify its model.
        return PointGroups(positions, True, torch.ones(1, count, len(positions)) / len(positions))

    def compute_total_score(self, score: float) -> float:
        return score


class PosteriorSampler:
    """Draws from simulated players' posteriors, given all their boards but the one to optimise.

    With several models, players are drawn in proportion to the variance of their model indicators,
    since a further board can help only those whose model is still in doubt.

    Args:
        objective: The score to maximise.
        simulated: The players.
        players: For each board to optimise, the indices of its players in `simulated`.
        omitted: For each such board, the index of the board whose moves are left out.
        seed: The random seed.
    """

    def __init__(
        self,
        objective: Objective,
        simulated: SimulatedPlayers,
        players: Int[Tensor, "boards players"],
        omitted: Int[Tensor, " boards"],
        seed: int,
    ) -> None:
        self.priors: Sequence[Prior] = simulated.priors
        indices, evidence, entropy = [], [], 0.0
        for logs in simulated.iter_log_likelihoods_without(players, omitted[:, None]):
            if objective == "information":
                entropy += float(torch.special.entr(logs.softmax(2)).sum()) / players.numel()
            if len(self.priors) > 1:
                evidence.append(logs.mul_(TEMPERING).logsumexp(2))
            drawn = draw_posterior_indices(logs.flatten(0, 1), POSTERIOR_DRAWS)
            indices.append(drawn.unflatten(0, logs.shape[:2]))
        by_model = torch.cat(indices).unflatten(0, players.shape).unbind(2)
        draws = [points[at] for points, at in zip(simulated.points, by_model, strict=True)]

        boards, self._probabilities = torch.arange(len(players))[:, None], None
        if evidence:
            probabilities = torch.cat(evidence).softmax(1).unflatten(0, players.shape)
            doubt = 1 - probabilities.square().sum(2)
            self._base_score = 1 - float(doubt.mean()) / (1 - 1 / len(self.priors))
            generator = torch.Generator().manual_seed(seed)
            order = resample(doubt.clamp_min(1e-6), players.shape[1], generator)
            floored = probabilities[boards, order] + MIN_MODEL_PROBABILITY
            self._probabilities = floored / floored.sum(2, keepdim=True)
        else:
            variances = compute_features(objective, self.priors[0], draws[0]).var(2).sum(2)
            self._base_score = 1 - float(variances.mean())
            if objective == "information":
                self._base_score = math.log(len(simulated.points[0])) - entropy
            # A systematic sample of these players is stratified by their variance.
            order = variances.argsort(dim=1, stable=True)
        self._draws = [_PosteriorDraws(positions[boards, order]) for positions in draws]
        self._player_count = players.shape[1]

    def sample_groups(self, count: int, size: int, generator: torch.Generator) -> PointGroups:
        players = _sample_systematically(self._player_count, 1, count, generator)[0]
        positions = [draws.sample_points(players, size, generator) for draws in self._draws]
        probabilities = None if self._probabilities is None else self._probabilities[:, players]
        return PointGroups(positions, True, probabilities)

    def compute_total_score(self, score: float) -> float:
        scale = 1 if self._probabilities is None else 1 - self._base_score
        return self._base_score + scale * score


class _PosteriorDraws:
    """Equally weighted `draws` from each player's posterior."""

    def __init__(self, draws: Float[Tensor, "boards players draws traits"]) -> None:
        self._means = draws.mean(2, keepdim=True)
        self._offsets = (draws - self._means).flatten(1, 2)

    def sample_points(
        self, players: Int[Tensor, " groups"], size: int, generator: torch.Generator
    ) -> Float[Tensor, "boards groups size traits"]:
        """Return `size` jittered draws of each of `players`."""
        # Repeated draws are adjacent, so a systematic sample has the fewest of them.
        first = players[:, None] * POSTERIOR_DRAWS
        draws = first + _sample_systematically(POSTERIOR_DRAWS, len(players), size, generator)
        noise = first + torch.randint(POSTERIOR_DRAWS, draws.shape, generator=generator)
        offsets = (
            math.sqrt(1 - JITTER**2) * self._offsets[:, draws] + JITTER * self._offsets[:, noise]
        )
        return (self._means[:, players] + offsets).clamp_(0, 1)


def _sample_systematically(
    limit: int, row_count: int, count: int, generator: torch.Generator
) -> Int[Tensor, "row_count count"]:
    """Return rows of evenly spaced indices below `limit`, each with a random offset."""
    offsets = torch.randint(limit, (row_count, 1), generator=generator)
    return (torch.arange(count) * limit + offsets) // count
