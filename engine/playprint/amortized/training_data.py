"""Training data: simulated plays, with posterior moments for prefixes of each play.

The players are a subset of a new set of prior points, and the targets are posterior means over that
set. These targets are unbiased for any point count, and have much lower variance than the true
traits.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from playprint.amortized.network import find_first_moves
from playprint.designs import Adaptive, Design
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.mdp.choice_table import NO_MOVE, ChoiceTable, Plays, get_choice_table
from playprint.players.priors import Positions, Prior, get_prior
from playprint.simulation.simulator import Simulator, sample_forms

MAX_CODE_SIZE = 96
PREFIX_COUNT = 3
MAX_POINTS = 4096
# Limits the point count of large designs, and so the size of one data set's choice table.
MAX_TABLE_ELEMENTS = 2**25
PILOT_PLAYERS = 1024
ASSIGNMENT_BATCH_SIZE = 256
PCA_POINTS = 512
# Differences between lower log-probabilities do not affect any posterior.
MIN_LOG_PROBABILITY = -30
# Positions are clamped this far from 0 and 1, where normal scores are infinite.
POSITION_MARGIN = 1e-3


class TrainingData(NamedTuple):
    """Simulated plays and their regression targets.

    Attributes:
        plays: Choice table rows, in playing order.
        lengths: The lengths of each play's prefixes; the last prefix is the complete play.
        targets: For each prefix, the posterior means of the normal scores, their squares and the
            type-to-prior density ratios.
    """

    plays: Plays
    lengths: Int[Tensor, "players prefixes"]
    targets: Float[Tensor, "players prefixes targets"]


class TrainingDataGenerator:
    """Generates `TrainingData` for `design`, with random draws from `generator`.

    Attributes:
        codes: The network's fixed codes, fitted to a pilot simulation.
    """

    def __init__(self, design: Design, generator: torch.Generator) -> None:
        design.validate_playable()
        self.design, self.prior, self.generator = design, get_prior(design), generator
        self.choice_table = get_choice_table(design)
        per_point = max(self.choice_table.row_count, int(self.choice_table.move_counts.sum()))
        self.point_count = max(64, min(MAX_POINTS, MAX_TABLE_ELEMENTS // per_point))

        simulator = Simulator(_remove_early_stopping(design))
        pilot_points = self.prior.draw_points(min(PILOT_PLAYERS, self.point_count))
        traits = self.prior.compute_traits(pilot_points)
        pilot_plays = simulator.play(traits, generator).plays
        self.codes = _compute_pca_codes(self.choice_table, self.prior, pilot_plays)
        if design.adaptive:
            is_first, rows = find_first_moves(self.choice_table, pilot_plays), pilot_plays.flatten()
            (starts,) = is_first.flatten().nonzero(as_tuple=True)
            by_round = embedding_bag(rows.long(), self.codes, starts, mode="sum")
            by_round = by_round.unflatten(0, (-1, design.rounds))
            self._pilot_histories = by_round.cumsum(1) - by_round
            numbers = self.choice_table.row_boards[rows[starts]]
            self._pilot_boards = numbers.view(-1, design.rounds) - 1

    def generate_data(self, max_players: int) -> TrainingData:
        """Simulate up to `max_players` plays, each with `PREFIX_COUNT` prefixes."""
        seed = int(torch.randint(2**31, (), generator=self.generator))
        positions = self.prior.draw_points(self.point_count, seed)
        traits = self.prior.compute_traits(positions[:max_players])
        pool_plays = self.choice_table.simulate_plays(traits, self.generator).rows
        arrange = self._assign_boards if self.design.adaptive else self._shuffle_boards
        order = torch.cat([arrange(batch) for batch in pool_plays.split(ASSIGNMENT_BATCH_SIZE)])
        rows = self.choice_table.select_boards(pool_plays, order, self.design.total_moves)
        lengths = torch.randint(rows.shape[1], (len(rows), PREFIX_COUNT), generator=self.generator)
        lengths[:, -1] = rows.shape[1]
        prefixes = rows[:, None].where(torch.arange(rows.shape[1]) < lengths[..., None], NO_MOVE)
        exact = compute_batch_posterior(
            self.choice_table, self.prior, positions, prefixes.flatten(0, 1), self._compute_features
        )
        return TrainingData(rows, lengths, exact.means.unflatten(0, lengths.shape))

    def _shuffle_boards(self, plays: Plays) -> Int[Tensor, "players rounds"]:
        """Permute each player's boards, since a study may present fixed boards in any order."""
        order = torch.rand(len(plays), self.design.rounds, generator=self.generator).argsort(1)
        forms = sample_forms(self.design, len(plays), self.generator)
        return order + (forms[:, None] - 1) * self.design.form_size

    def _assign_boards(self, plays: Plays) -> Int[Tensor, "players rounds"]:
        """Assign each player the next board of the pilot player with the nearest history.

        This is ten times faster than adaptive selection. A rule that depends only on earlier moves
        does not change the posterior, so an approximation of the real rule suffices.
        """
        players, taken = torch.arange(len(plays)), torch.zeros(len(plays), len(self.design.boards))
        history, rounds = torch.zeros(len(plays), self.codes.shape[1]), []
        for round_index in range(self.design.rounds):
            # A random subset keeps similar players from all receiving the same boards.
            order = torch.randperm(len(self._pilot_boards), generator=self.generator)
            subset = order[:ASSIGNMENT_BATCH_SIZE]
            boards = self._pilot_boards[subset, round_index]
            histories = self._pilot_histories[subset, round_index]
            distances = taken.index_select(1, boards).add_(histories.square().sum(1))
            selected = boards[distances.addmm_(history, histories.T, alpha=-2).min(1).indices]
            taken[players, selected] = torch.inf
            rounds.append(selected)
            rows = self.choice_table.select_boards(plays, selected[:, None])
            history += embedding_bag(rows, self.codes, mode="sum")
        return torch.stack(rounds, 1)

    def _compute_features(self, positions: Positions) -> Tensor:
        scores = torch.special.ndtri(positions.clamp(POSITION_MARGIN, 1 - POSITION_MARGIN))
        type_ratios = self.prior.compute_type_log_ratios(positions).exp()
        return torch.cat([scores, scores.square(), type_ratios], 1)


def _remove_early_stopping(design: Design) -> Design:
    """Return `design` without `stop_at`; a play that stops early is an ordinary prefix."""
    adaptive = design.adaptive and Adaptive(rounds=design.rounds)
    return design.model_copy(update={"adaptive": adaptive})


def _compute_pca_codes(
    choice_table: ChoiceTable, prior: Prior, plays: Plays
) -> Float[Tensor, "rows code"]:
    """Project each choice's log-probabilities over the prior onto their principal components.

    Choices with the same likelihood function get the same code, however rare they are.
    """
    traits = prior.compute_traits(prior.draw_points(PCA_POINTS))
    table = choice_table.compute_log_probabilities(traits).clamp_min_(MIN_LOG_PROBABILITY)
    table -= table.mean(1, keepdim=True)
    counts = plays.flatten().bincount(minlength=len(table))[:, None] + 0.01
    _, axes = torch.linalg.eigh((table.T @ (table * counts)).double())
    codes: Tensor = table @ axes[:, -min(len(table), MAX_CODE_SIZE) :].float()
    # Partial whitening amplifies minor components without letting them dominate the major ones.
    scale = embedding_bag(plays, codes, mode="sum").square().mean(0).sqrt()
    return codes / (scale * scale.mean()).sqrt().clamp_min(1e-3 * (1 + scale.max()))
