"""Posterior means for thousands of simulated players, computed on one shared set of points."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from playprint.mdp.choice_table import (
    NO_MOVE,
    ChoiceTable,
    LogProbabilities,
    Plays,
    sum_log_probabilities,
)
from playprint.players.priors import Positions, Prior

# Boards are solved for a chunk of points, and weights are summed for a block of that chunk. These
# sizes, of rows by points and of players by points, keep the tensors in cache.
CHUNK_ELEMENTS, BLOCK_ELEMENTS, MIN_BLOCK_SIZE = 2**19, 2**17, 128
# The number of moves of a default board.
SEGMENT_LENGTH = 5
PILOT_PLAYER_COUNT = 256
# Means over fewer effective points than this would overstate a design's error.
MIN_EFFECTIVE_SIZE = 40
MAX_POINTS = 2**18
# Smaller weights lead to denormal numbers, which are slow on some processors.
MIN_LOG_WEIGHT = -40


class BatchPosterior(NamedTuple):
    """Each player's log evidence, posterior feature means and effective sample size."""

    log_evidence: Float[Tensor, " players"]
    means: Float[Tensor, "players features"]
    effective_size: Float[Tensor, " players"]


def compute_batch_posterior(
    choice_table: ChoiceTable,
    prior: Prior,
    points: Positions,
    plays: Plays,
    features: Callable[[Positions], Tensor],
    on_table: Callable[[LogProbabilities], None] = lambda _: None,
) -> BatchPosterior:
    """Compute posterior means by importance sampling, in chunks of points to bound memory.

    Args:
        choice_table: The table whose rows `plays` refers to.
        prior: Maps `points` to traits.
        points: Equally weighted draws from the prior, of shape (points, traits).
        plays: Row indices, of shape (players, moves).
        features: Maps points to the values to average, of shape (points, features).
        on_table: Called with the log-probabilities of each chunk of `points`, in order.

    Returns:
        One posterior per play.
    """
    running_max = torch.full((len(plays), 1), -torch.inf)
    sums = torch.zeros(len(plays), 1 + features(points[:1]).shape[1])
    squares = torch.zeros(len(plays), 1)
    segments, plays = _deduplicate_segments(plays)
    chunk_size = max(MIN_BLOCK_SIZE, CHUNK_ELEMENTS // choice_table.row_count)
    block_size = max(MIN_BLOCK_SIZE, BLOCK_ELEMENTS // len(plays))
    player_batch_size = BLOCK_ELEMENTS // MIN_BLOCK_SIZE
    for chunk in points.split(min(chunk_size, choice_table.point_batch_size)):
        table = choice_table.compute_log_probabilities(prior.compute_traits(chunk))
        on_table(table)
        if segments is not None:
            table = sum_log_probabilities(table, segments)
        chunk_columns = torch.cat([torch.ones(len(chunk), 1), features(chunk)], 1)
        tables = (block.contiguous() for block in table.split(block_size, 1))
        blocks = zip(tables, chunk_columns.split(block_size), strict=True)
        for (block, columns), start in product(blocks, range(0, len(plays), player_batch_size)):
            players = slice(start, start + player_batch_size)
            log_weights = sum_log_probabilities(block, plays[players])
            new_max = log_weights.amax(1, keepdim=True).maximum(running_max[players])
            scale = (running_max[players] - new_max).exp()
            weights = log_weights.sub_(new_max).clamp_min_(MIN_LOG_WEIGHT).exp_()
            sums[players] = sums[players] * scale + weights @ columns
            squares[players] = squares[players] * scale**2 + weights.square_().sum(1, keepdim=True)
            running_max[players] = new_max
    total = sums[:, :1]
    log_evidence = (running_max + (total / len(points)).log()).squeeze(1)
    return BatchPosterior(log_evidence, sums[:, 1:] / total, (total.square() / squares).squeeze(1))


def _deduplicate_segments(plays: Plays) -> tuple[Plays | None, Plays]:
    """Return the distinct runs of `SEGMENT_LENGTH` rows, and `plays` as indices of those runs.

    Players share most runs, so each is summed once. If that does not halve the number of additions,
    the result is None and the unchanged `plays`.
    """
    padding = -plays.shape[1] % SEGMENT_LENGTH
    runs = pad(plays, (0, padding), value=NO_MOVE).reshape(-1, SEGMENT_LENGTH)
    indices = torch.zeros(len(runs), dtype=torch.long)
    for column in runs.T:
        keys, indices = (indices << 32 | column).unique(return_inverse=True)
    if 2 * (len(keys) * SEGMENT_LENGTH + len(runs)) >= plays.numel():
        return None, plays
    segments = runs.new_empty(len(keys), SEGMENT_LENGTH).index_copy_(0, indices, runs)
    return segments, indices.view(len(plays), -1)


def find_point_count(choice_table: ChoiceTable, prior: Prior, plays: Plays) -> int:
    """Return the number of points from `prior` that resolves posteriors of plays like `plays`."""
    count = 2**12 if len(prior.names) <= 2 else 2**14
    while count < MAX_POINTS:
        points, subset = prior.draw_points(count), plays[:PILOT_PLAYER_COUNT]
        pilot = compute_batch_posterior(choice_table, prior, points, subset, prior.compute_values)
        if pilot.effective_size.median() >= MIN_EFFECTIVE_SIZE:
            break
        count *= 4
    return count
