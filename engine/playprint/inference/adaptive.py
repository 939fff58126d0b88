"""Adaptive board selection, which greedily minimises the targets' expected posterior variance.

For posterior draws z of the standardised targets, with mean m, a board whose plays x have
probabilities p(x | z) lowers the expected squared error by
Σ_x |E[p(x | z) (z - m)]|² / E[p(x | z)].
"""

import math
from collections.abc import Sequence
from threading import Lock

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from playprint.core.caches import cache_selector
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.moves import group_by_board, validate_path
from playprint.inference.batch_posterior import MIN_LOG_WEIGHT
from playprint.inference.exact import posterior, resample
from playprint.inference.frequent_plays import FrequentPlays
from playprint.inference.model_identification import select_board_for_models
from playprint.mdp.choice_table import Plays, get_choice_table, sum_compact_rows
from playprint.players.priors import get_prior

POSTERIOR_DRAWS = 128
PILOT_PLAYERS = 1024
# The number of points is the largest in this range whose tables fit in `MAX_TABLE_BYTES`.
MIN_POINTS, MAX_POINTS = 256, 2**15
MAX_TABLE_BYTES = 100_000_000
# A posterior is widened until this many points have the largest weight.
MIN_SUPPORT = 8
POINT_BATCH_SIZE = 128
MAX_BATCH_ELEMENTS = 2**19
# Draws times outcomes in a block of the table that stays in the CPU's cache between passes.
MAX_BLOCK_ELEMENTS = 300_000

# Bounds memory: a selection allocates tens of megabytes, and a server has a thread per design.
_selection_lock = Lock()


def next_board(design: Design, moves: Sequence[Move], form: int = 1) -> int | None:
    """Select the board that a player plays next.

    Args:
        design: A fixed or adaptive design.
        moves: The player's moves on all finished boards.
        form: The parallel form to start, counted from 1. After that, `moves` determine it.

    Returns:
        The board number, counted from 1, or None if the play is complete.
    """
    played = {move.board for move in moves}
    if len(played) >= design.rounds:
        return None
    form = design.get_form(moves[0].board) if moves else form
    if not design.adaptive:
        return min(set(design.list_form_boards(form)) - played)
    if design.alternative_models:
        with _selection_lock:
            return select_board_for_models(design, moves) or None
    stop_at = design.adaptive.stop_at
    if stop_at and max(posterior(design, moves).get_unexplained_variance().values()) <= stop_at:
        return None
    for path in group_by_board(moves):
        validate_path(design.boards, design.model.blocked_moves, path)
    return select_boards_for_targets(design, [moves], [form])[0]


def select_boards_for_targets(
    design: Design, plays: Sequence[Sequence[Move]], forms: Sequence[int]
) -> list[int]:
    """Return the number of the best unplayed board for each of the valid `plays`, in its form."""
    taken = mask_other_forms(design, torch.tensor(forms))
    for mask, moves in zip(taken.numpy(), plays, strict=True):
        mask[[move.board - 1 for move in moves]] = True
    # Sorted, since the rounding of a sum in half precision depends on its order.
    rows = get_choice_table(design).encode_plays(map(sorted, plays))
    selector = get_board_selector(design)
    indices = selector.select_boards(selector.compute_log_likelihoods(rows), taken)
    return [index + 1 for index in indices.tolist()]


def mask_other_forms(
    design: Design, forms: Int[Tensor, " players"]
) -> Bool[Tensor, "players boards"]:
    """Return whether each board is outside each player's form. `forms` count from 1."""
    return torch.arange(len(design.boards)) // design.form_size != forms[:, None] - 1


def draw_posterior_indices(
    log_weights: Float[Tensor, "players points"], count: int
) -> Int[Tensor, "players count"]:
    """Return `count` stratified draws of each player's points, in ascending order.

    Weights are capped so that `MIN_SUPPORT` points have the largest. Otherwise a posterior that is
    narrower than the spacing of the points would collapse to one of them.
    """
    cap = log_weights.topk(MIN_SUPPORT, sorted=False).values.amin(1, keepdim=True)
    weights = (log_weights - cap).clamp_(MIN_LOG_WEIGHT, 0).exp_()
    return resample(weights, count, torch.Generator().manual_seed(0))


class BoardSelector:
    """The tables of a pool at prior points that all players share, in half precision.

    Args:
        design: An adaptive design.
        max_points: The maximum number of points.
        draw_count: The number of posterior draws per selection.
    """

    def __init__(
        self, design: Design, max_points: int = MAX_POINTS, draw_count: int = POSTERIOR_DRAWS
    ) -> None:
        table, prior, self._draw_count = get_choice_table(design), get_prior(design), draw_count
        pilots = prior.compute_traits(prior.draw_points(PILOT_PLAYERS))
        rows = table.simulate_plays(pilots, torch.Generator().manual_seed(0)).rows
        outcomes = FrequentPlays(rows, table.move_counts)
        capacity = MAX_TABLE_BYTES // 2 // (table.row_count + len(outcomes.boards))
        points = prior.draw_points(min(max_points, max(MIN_POINTS, capacity)))
        self._targets = prior.standardise_traits(points)[:, prior.targets]
        self._weighted_targets = prior.compute_weighted_targets(points)
        self._table = table.compute_compact_table(prior.compute_traits(points))
        batches = self._table.split(POINT_BATCH_SIZE, 1)
        self._probabilities, self._boards = outcomes.compute_probabilities(batches), outcomes.boards
        self.nbytes = self._table.nbytes + self._probabilities.nbytes

    def compute_log_likelihoods(self, plays: Plays) -> Float[Tensor, "players points"]:
        """Return the log-likelihood of `plays` at the points."""
        return sum_compact_rows(self._table, plays)

    def compute_variances(
        self, log_weights: Float[Tensor, "players points"]
    ) -> Float[Tensor, "players targets"]:
        """Return each target's posterior variance as a fraction of its prior variance."""
        weights = log_weights.softmax(1)
        return weights @ self._targets.square() - (weights @ self._targets).square()

    def select_boards(
        self, log_weights: Float[Tensor, "players points"], taken: Bool[Tensor, "players boards"]
    ) -> Int[Tensor, " players"]:
        """Return the index of the board with the largest expected variance reduction.

        Args:
            log_weights: Each player's log-likelihood at the points. Players with the same history
                may share one row.
            taken: The boards that are excluded for each player.
        """
        indices = draw_posterior_indices(log_weights, self._draw_count)
        sampled = self._weighted_targets[indices]
        factors = pad(sampled - sampled.mean(1, keepdim=True), (1, 0), value=1).mT.half()
        factor_count, gains = factors.shape[1], []
        batch_size = max(1, MAX_BATCH_ELEMENTS // (factor_count * len(self._boards)))
        for draws, weights in zip(
            indices.split(batch_size), factors.split(batch_size), strict=True
        ):
            sums = self._sum_probabilities(draws, weights)
            by_outcome = sums[:, 1:].square().sum(1) / (sums[:, 0] + 1e-12)
            by_board = torch.zeros(len(draws), taken.shape[1])
            gains.append(by_board.scatter_add_(1, self._boards.expand_as(by_outcome), by_outcome))
        return torch.cat(gains).where(~taken, -1).argmax(1)

    def _sum_probabilities(
        self, draws: Int[Tensor, "players draws"], weights: Float[Tensor, "players factors draws"]
    ) -> Float[Tensor, "players factors outcomes"]:
        """Return weighted sums of the rows at `draws`, without copying those rows."""
        count = len(self._boards)
        minimum = math.ceil(count * self._draw_count / MAX_BLOCK_ELEMENTS)
        block_count = next((n for n in range(minimum, 2 * minimum) if count % n == 0), 1)
        blocks = self._probabilities.view(-1, count // block_count)
        indices = draws[:, None, None] * block_count + torch.arange(block_count)[:, None, None]
        bags, scales = (t.flatten(0, 2) for t in torch.broadcast_tensors(indices, weights[:, None]))
        sums = embedding_bag(bags, blocks, mode="sum", per_sample_weights=scales)
        by_block = sums.view(len(draws), block_count, weights.shape[1], -1)
        return by_block.transpose(1, 2).flatten(2).float()


@cache_selector
def get_board_selector(design: Design) -> BoardSelector:
    """Return the cached selector with which `next_board` selects the boards of `design`."""
    return BoardSelector(design)
