"""Cached weighted samples for exact posteriors, and the likelihood of moves at their points.

A set of samples is built for a *basis*, a subset of one player's paths. The empty basis uses points
from the prior, and any other basis uses importance sampling. The remaining paths reweight the
samples.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from playprint.core.caches import cache_derived_tensor, cache_shared_tensor, cache_transient_tensor
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.moves import Path, validate_path
from playprint.inference.importance_sampling import refine_samples
from playprint.inference.marginals import Histograms
from playprint.mdp.choice_table import FIRST_ROW, ChoiceTable, get_choice_table
from playprint.players.priors import Positions, Prior, get_prior

Basis = tuple[Path, ...]
LogWeights = Float[np.ndarray, " points"]

MAX_TABLE_BYTES = 200_000_000
MIN_POINT_COUNT = 512
# The number of prior points of a design that is not playable, whose players share no tables.
UNSHARED_POINT_COUNT = 4096


class WeightedSamples:
    """Points, and the logs of weights that sum to the evidence of the basis."""

    def __init__(self, prior: Prior, points: Positions, log_weights: Tensor) -> None:
        self.prior, self.points, self.log_weights = prior, points, log_weights.numpy()
        self.histograms = Histograms(prior, points)
        self.type_log_ratios = prior.compute_type_log_ratios(points).contiguous().numpy()
        parts = points, log_weights, self.histograms, self.type_log_ratios
        self.nbytes = sum(part.nbytes for part in parts)


def reweight_samples(
    design: Design, basis: Basis, paths: Sequence[Path]
) -> tuple[WeightedSamples, LogWeights]:
    """Return the samples for `basis`, and their log weights conditioned on all `paths`."""
    known = set(basis)
    others = tuple(path for path in paths if path not in known)
    if design.is_playable:
        terms = [_get_path_log_likelihood(design, basis, path) for path in others]
    else:
        terms = [_get_play_log_likelihood(design, basis, others)] if others else []
    samples = _get_samples(design, basis)
    total = samples.log_weights.copy()
    for term in terms:
        total += term
    return samples, total


def build_prior_tables(design: Design) -> None:
    """Cache the tables that all posteriors of `design` share, ahead of their first use."""
    for board in range(1, len(design.boards) + 1):
        _get_board_table(design, (), board)


def get_min_effective_size(prior: Prior) -> int:
    """Return the effective sample size below which a posterior under `prior` is refined.

    With few traits, points are cheap enough to estimate standard deviations to 1 or 2%.
    """
    return 500 if len(prior.names) <= 3 else 100


def draw_prior_points(design: Design) -> Positions:
    """Draw from the prior of `design`; the trait count and `MAX_TABLE_BYTES` set the count."""
    if not design.is_playable:
        return get_prior(design).draw_points(UNSHARED_POINT_COUNT)
    rows = get_choice_table(design).row_count - FIRST_ROW
    preferred = 2**14 if len(design.model.ranges) <= 2 else 2**15
    capacity = 2 ** int(math.log2(MAX_TABLE_BYTES / 4 / rows))
    return get_prior(design).draw_points(max(MIN_POINT_COUNT, min(preferred, capacity)))


class PlayLikelihood:
    """A callable that maps positions to the log-likelihood of one player's `moves` in `design`."""

    def __init__(
        self,
        design: Design,
        moves: Sequence[Move],
        tables: dict[tuple[int, ...], ChoiceTable] | None = None,
    ) -> None:
        """Pass one `tables` dictionary to share a choice table among players of the same boards."""
        tables = {} if tables is None else tables
        numbers = tuple(sorted({move.board for move in moves}))
        if numbers not in tables:
            tables[numbers] = ChoiceTable(design.model, design.boards, numbers=numbers)
        self.prior, self.choice_table = get_prior(design), tables[numbers]
        self.moves = moves

    def __call__(self, positions: Positions) -> Float[Tensor, " points"]:
        traits = self.prior.compute_traits(positions)
        return self.choice_table.compute_log_likelihood(self.moves, traits)


def _cache_by_basis[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache results for the empty basis as shared, and player-specific results as transient."""
    shared, transient = cache_shared_tensor(function), cache_transient_tensor(function)

    def wrapper(design: Design, basis: Basis, *arguments: Any) -> Any:
        return (transient if basis else shared)(design, basis, *arguments)

    return cast(Function, wrapper)


@_cache_by_basis
def _get_samples(design: Design, basis: Basis) -> WeightedSamples:
    prior = get_prior(design)
    if not basis:
        points = draw_prior_points(design)
        return WeightedSamples(prior, points, torch.full((len(points),), -math.log(len(points))))
    coarse, log_weights = reweight_samples(design, (), basis)
    likelihood = PlayLikelihood(design, sorted(move for path in basis for move in path))
    target_size = 2 * get_min_effective_size(prior)
    initial = coarse.points, torch.from_numpy(log_weights)
    return WeightedSamples(prior, *refine_samples(prior, *initial, likelihood, target_size))


class _BoardTable:
    """A board's choice table, and unless it has latent states, its offered rows at `points`."""

    def __init__(self, design: Design, board: int, points: Positions) -> None:
        self.choice_table = ChoiceTable(design.model, design.boards, numbers=[board])
        self.traits = get_prior(design).compute_traits(points)
        self.rows = np.empty(0, np.float32)
        if not self.choice_table.has_latent_states:
            is_offered = self.choice_table.groups[0].space.mask.flatten().numpy()
            rows = self.choice_table.compute_log_probabilities(self.traits)[FIRST_ROW:]
            self.rows, self._indices = rows.numpy()[is_offered], is_offered.cumsum() - 1
            self.traits = {}
        self.nbytes = self.rows.nbytes or points.nbytes

    def compute_log_likelihood(self, path: Path) -> LogWeights:
        """Return the log-likelihood of a valid `path` at each point. It may be a view of `rows`."""
        if self.choice_table.has_latent_states:
            return self.choice_table.compute_log_likelihood(path, self.traits).numpy()
        indices = (self._indices[row - FIRST_ROW] for row in self.choice_table.get_path_rows(path))
        total: LogWeights = reduce(np.add, (self.rows[index] for index in indices))
        return total


@_cache_by_basis
def _get_board_table(design: Design, basis: Basis, board: int) -> _BoardTable:
    return _BoardTable(design, board, _get_samples(design, basis).points)


@cache_derived_tensor
def _get_path_log_likelihood(design: Design, basis: Basis, path: Path) -> LogWeights:
    validate_path(design.boards, design.model.blocked_moves, path)
    return _get_board_table(design, basis, path[0].board).compute_log_likelihood(path)


@cache_transient_tensor
def _get_play_log_likelihood(design: Design, basis: Basis, paths: Basis) -> LogWeights:
    for path in paths:
        validate_path(design.boards, design.model.blocked_moves, path)
    likelihood = PlayLikelihood(design, [move for path in paths for move in path])
    return likelihood(_get_samples(design, basis).points).numpy()
