"""The most frequent plays of each board, which stand for all of its plays in adaptive selection."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from playprint.mdp.choice_table import LogProbabilities, Plays, sum_log_probabilities

MAX_PLAYS = 48
# About this many points estimate the mean likelihood of a play.
PILOT_POINTS = 1024


class _Group(NamedTuple):
    """The boards that have one number of moves, and their plays, padded with counts of 0."""

    boards: Int[Tensor, " boards"]
    plays: Int[Tensor, "plays*boards moves"]
    counts: Int[Tensor, "plays boards"]


class FrequentPlays:
    """Up to `MAX_PLAYS` plays of each board, called *outcomes*.

    Args:
        rows: Simulated plays of every board, as from `ChoiceTable.simulate_plays`.
        move_counts: The number of moves of each board.

    Attributes:
        boards: The board index of each outcome.
    """

    def __init__(self, rows: Plays, move_counts: Int[Tensor, " boards"]) -> None:
        by_board, self._groups = rows.split(move_counts.tolist(), 1), []
        for length in move_counts.unique():
            (boards,) = (move_counts == length).nonzero(as_tuple=True)
            frequent = zip(*(_find_frequent_plays(by_board[b]) for b in boards), strict=True)
            plays, counts = (pad_sequence(list(part)) for part in frequent)
            self._groups.append(_Group(boards, plays.flatten(0, 1), counts))
        self.boards = torch.cat([group.boards.repeat(len(group.counts)) for group in self._groups])

    def compute_probabilities(
        self, tables: Sequence[LogProbabilities]
    ) -> Float[Tensor, "points outcomes"]:
        """Return each board's distribution over its outcomes at each point, in half precision.

        An outcome is weighted by its frequency divided by its mean likelihood, which accounts for
        transition probabilities and for similar plays that were omitted.

        Args:
            tables: The table at consecutive batches of points, which follow the simulated players'
                distribution.
        """
        result = torch.empty(sum(t.shape[1] for t in tables), len(self.boards), dtype=torch.half)
        widths = [len(group.plays) for group in self._groups]
        for (_, plays, counts), columns in zip(self._groups, result.split(widths, 1), strict=True):
            pilots = tables[:: max(1, len(result) // PILOT_POINTS)]
            sums = [sum_log_probabilities(table.float(), plays).logsumexp(1) for table in pilots]
            offsets = counts.log() - torch.stack(sums).logsumexp(0).view_as(counts)
            for table, output in zip(tables, columns.split(tables[0].shape[1]), strict=True):
                logs = sum_log_probabilities(table.float(), plays).view(*counts.shape, -1)
                output.copy_(logs.add_(offsets[..., None]).softmax(0).flatten(0, 1).T)
        return result


def _find_frequent_plays(rows: Tensor) -> tuple[Tensor, Tensor]:
    # Deduplicating hashes is much faster than deduplicating rows.
    multipliers = torch.randint(2**40, rows.shape[1:], generator=torch.Generator().manual_seed(0))
    _, inverse, counts = (rows * multipliers).sum(1).unique(return_inverse=True, return_counts=True)
    examples = torch.zeros_like(counts).scatter_(0, inverse, torch.arange(len(rows)))
    frequent = counts.argsort(descending=True, stable=True)[:MAX_PLAYS]
    return rows[examples[frequent]], counts[frequent]
