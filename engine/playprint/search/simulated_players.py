"""Simulated plays of the design so far, and the posteriors that follow from parts of them."""

import math
from collections.abc import Iterator

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.designs import Design
from playprint.inference.model_identification import CandidateTables
from playprint.mdp.choice_table import Plays, sum_compact_rows
from playprint.simulation.simulator import Simulator

# The number of points on which posteriors are computed: for one model, and for each of several.
POINT_COUNT, MODEL_POINT_COUNT = 2**12, 2**11
# Fewer points are used, down to `MIN_POINT_COUNT`, if their tables would exceed this size.
MAX_TABLE_BYTES, MIN_POINT_COUNT = 60_000_000, 256
# The points and the posterior draws with which simulated players select their adaptive boards.
SELECTION_POINTS, SELECTION_DRAWS = 2**12, 64
BATCH_SIZE = 32


class SimulatedPlayers:
    """At least `count` players of `design`, equally many from each candidate model's prior.

    Attributes:
        priors: The prior of each candidate model.
        points: For each model, the positions at which likelihoods are computed.
        boards: The board index of each move, [players, moves]. It is -1 after a play's end.
    """

    def __init__(self, design: Design, count: int, seed: int) -> None:
        candidates = CandidateTables(design, design.candidate_models)
        self.priors, tables = candidates.priors, candidates.tables
        simulator = Simulator(design, SELECTION_POINTS, SELECTION_DRAWS)
        generator, per_model = torch.Generator().manual_seed(seed), math.ceil(count / len(tables))
        self._plays = simulator.play_candidates(candidates, per_model, generator)
        self.boards = tables[0].row_boards[self._plays] - 1
        capacity = max(MIN_POINT_COUNT, MAX_TABLE_BYTES // (2 * tables[0].row_count * len(tables)))
        point_count = min(capacity, MODEL_POINT_COUNT if tables[1:] else POINT_COUNT)
        self.points = [prior.draw_points(point_count, seed) for prior in self.priors]
        triples = zip(tables, self.priors, self.points, strict=True)
        self._tables = [t.compute_compact_table(p.compute_traits(at)) for t, p, at in triples]

    def __len__(self) -> int:
        return len(self._plays)

    def iter_log_likelihoods_without(
        self, players: Int[Tensor, " *shape"], boards: Int[Tensor, " *#shape"]
    ) -> Iterator[Float[Tensor, "batch models points"]]:
        """Yield, in batches, the log-likelihoods of `players` without their moves on `boards`."""
        plays = self._plays[players] * (self.boards[players] != boards[..., None])
        return self._iter_log_likelihoods(plays.flatten(0, -2))

    def compute_means_before(
        self, players: Int[Tensor, " count"], move_indices: Int[Tensor, " count"]
    ) -> Float[Tensor, "count features"]:
        """Return the posterior means of `players` after the moves before `move_indices`.

        The features are the standardised traits or, with several models, their indicators.
        """
        plays = self._plays[players] * (torch.arange(self._plays.shape[1]) < move_indices[:, None])
        batches = self._iter_log_likelihoods(plays)
        if len(self.priors) > 1:
            return torch.cat([logs.logsumexp(2).softmax(1) for logs in batches])
        traits = self.priors[0].standardise_traits(self.points[0])
        return torch.cat([logs[:, 0].softmax(1) @ traits for logs in batches])

    def _iter_log_likelihoods(self, plays: Plays) -> Iterator[Tensor]:
        for batch in plays.split(BATCH_SIZE):
            yield torch.stack([sum_compact_rows(table, batch) for table in self._tables], 1)
