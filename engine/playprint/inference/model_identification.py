"""Which of several models a player follows, and which board shows that best.

Adaptive play selects the board that minimises Σ_x Σ_{m<k} √(P(x, m) P(x, k)) over its plays x and
the models m and k. This Bhattacharyya bound on the probability of a wrong identification still
ranks boards when one model is far ahead, unlike that probability itself.
"""

from collections.abc import Iterable, Sequence

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from playprint.core.caches import cache_per_design, cache_shared_tensor
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.batch_posterior import MIN_LOG_WEIGHT, compute_batch_posterior
from playprint.mdp.choice_table import (
    Plays,
    create_shared_tables,
    get_choice_table,
    sum_log_probabilities,
)
from playprint.players.configuration import Model
from playprint.players.priors import Positions, Prior

# The number of prior points over which the evidence for each model is summed.
EVIDENCE_POINTS = 2**14
MAX_TABLE_BYTES = 80_000_000
MIN_POINTS, MAX_POINTS = 256, 4096
# A board has too many plays to enumerate, so the sum covers only the most frequent ones.
MAX_OUTCOMES = 48
PILOT_PLAYERS = 256
# Posteriors on a few thousand points are overconfident, so likelihoods are raised to this power.
TEMPERING = 0.6


class CandidateTables:
    """The choice tables of the boards of `design` under each of `models`, with common rows.

    Attributes:
        labels: Each model's `player_model`, numbered if several have the same one.
    """

    def __init__(self, design: Design, models: Sequence[Model]) -> None:
        names = [model.player_model for model in models]
        self.labels = [f"{n}_{i}" if names.count(n) > 1 else n for i, n in enumerate(names, 1)]
        self.priors = list(map(Prior, models))
        self.tables = create_shared_tables([design.model_copy(update={"model": m}) for m in models])
        self._design_table = get_choice_table(design)

    def convert_plays(self, plays: Plays) -> Plays:
        """Return `plays`, given as rows of the design's own table, as rows of these tables."""
        pairs = zip(self.tables[0].groups, self._design_table.groups, strict=True)
        if all(group.space is other.space for group, other in pairs):
            return plays
        return self.tables[0].encode_plays(map(self._design_table.get_moves, plays.tolist()))

    def draw_evidence_points(self, index: int) -> Positions:
        """Return the points for `compute_log_evidence` of the model at `index`."""
        return self.priors[index].draw_points(EVIDENCE_POINTS)

    def compute_log_evidence(
        self, index: int, plays: Plays, points: Positions
    ) -> Float[Tensor, " players"]:
        """Return the log of the mean likelihood of `plays` at `points` of the model at `index`."""
        table, prior = self.tables[index], self.priors[index]
        return compute_batch_posterior(table, prior, points, plays, lambda p: p[:, :0]).log_evidence


@cache_per_design
def get_candidate_tables(design: Design) -> CandidateTables:
    """Return the cached tables of the design's `candidate_models`."""
    return CandidateTables(design, design.candidate_models)


def compute_model_probabilities(
    design: Design, plays: Iterable[Sequence[Move]]
) -> dict[str, list[float]]:
    """Return, by candidate model, its posterior probability after each of the valid `plays`.

    The candidates are equally likely beforehand, and each one's traits follow its prior.
    """
    candidates = get_candidate_tables(design)
    rows = candidates.tables[0].encode_plays(plays)
    evidence = [
        candidates.compute_log_evidence(index, rows, candidates.draw_evidence_points(index))
        for index in range(len(candidates.labels))
    ]
    return dict(zip(candidates.labels, torch.stack(evidence).softmax(0).tolist(), strict=True))


def select_board_for_models(design: Design, moves: Sequence[Move]) -> int:
    """Return the number of one player's next board, or 0 if `stop_at` is reached."""
    plays = get_candidate_tables(design).tables[0].encode_plays([moves])
    taken = torch.zeros(1, len(design.boards), dtype=torch.bool)
    taken[0, [move.board - 1 for move in moves]] = True
    return int(_select_boards(design, _compute_log_likelihoods(design, plays), taken)) + 1


def select_rounds_for_models(design: Design, rows: Plays) -> Int[Tensor, "players rounds"]:
    """Return the indices of the boards that players get in order, and -1 once they have stopped.

    Args:
        design: An adaptive design with `alternative_models`.
        rows: Each player's simulated play of every board, as rows of the design's choice table.
    """
    table, candidates = get_choice_table(design), get_candidate_tables(design)
    players, rounds = torch.arange(len(rows)), []
    taken = torch.zeros(len(rows), len(design.boards), dtype=torch.bool)
    log_likelihoods = _compute_log_likelihoods(design, torch.zeros_like(rows[:, :1]))
    for _ in range(design.rounds):
        rounds.append(boards := _select_boards(design, log_likelihoods, taken))
        taken[players, boards] |= boards >= 0
        plays = candidates.convert_plays(table.select_boards(rows, boards[:, None]))
        log_likelihoods += _compute_log_likelihoods(design, plays)
    return torch.stack(rounds, 1)


def _compute_log_likelihoods(design: Design, plays: Plays) -> Float[Tensor, "players points"]:
    table = _get_log_probabilities(design)
    rows, indices = plays.unique(return_inverse=True)
    return sum_log_probabilities(table[rows].float(), indices)


def _select_boards(
    design: Design,
    log_likelihoods: Float[Tensor, "players points"],
    taken: Bool[Tensor, "players boards"],
) -> Int[Tensor, " players"]:
    """Return each player's best board index, or -1 if the player has reached `stop_at`."""
    assert design.adaptive
    outcomes, model_count = _get_outcome_probabilities(design), len(design.candidate_models)
    weights = (TEMPERING * log_likelihoods).log_softmax(1).clamp_min_(MIN_LOG_WEIGHT / 2).exp_()
    pairs = zip(weights.chunk(model_count, 1), outcomes.chunk(model_count), strict=True)
    roots = torch.stack([(weight @ by_point.flatten(1)).sqrt_() for weight, by_point in pairs])
    bounds = (roots[1:] * roots[:-1].cumsum(0)).sum(0).unflatten(1, outcomes.shape[1:]).sum(1)
    boards: Tensor = bounds.masked_fill_(taken, torch.inf).argmin(1)
    probabilities = log_likelihoods.softmax(1).unflatten(1, (model_count, -1)).sum(2)
    stop_at = design.adaptive.stop_at
    return boards.where(1 - probabilities.amax(1) > stop_at, -1) if stop_at else boards


@cache_shared_tensor
def _get_log_probabilities(design: Design) -> Float[Tensor, "rows points"]:
    """Return the table at equally many prior points of each candidate, in half precision."""
    candidates = get_candidate_tables(design)
    capacity = MAX_TABLE_BYTES // (2 * candidates.tables[0].row_count * len(candidates.tables))
    count = min(MAX_POINTS, max(MIN_POINTS, capacity))
    parts = [
        table.compute_compact_table(prior.compute_traits(prior.draw_points(count)))
        for table, prior in zip(candidates.tables, candidates.priors, strict=True)
    ]
    return torch.cat(parts, 1)


@cache_shared_tensor
def _get_outcome_probabilities(design: Design) -> Float[Tensor, "points outcomes boards"]:
    """Return the distribution over each board's most frequent plays at each point."""
    candidates, generator = get_candidate_tables(design), torch.Generator().manual_seed(0)
    pilots = [
        table.simulate_plays(prior.compute_traits(prior.draw_points(PILOT_PLAYERS)), generator).rows
        for table, prior in zip(candidates.tables, candidates.priors, strict=True)
    ]
    by_board = []
    for rows in torch.cat(pilots).split(candidates.tables[0].move_counts.tolist(), 1):
        plays, counts = rows.unique(dim=0, return_counts=True)
        frequent = counts.argsort(descending=True, stable=True)[:MAX_OUTCOMES]
        logs = _compute_log_likelihoods(design, plays[frequent])
        # The frequencies account for transition probabilities and for the omitted plays.
        logs += (counts[frequent].log() - logs.logsumexp(1))[:, None]
        by_board.append(logs.log_softmax(0).clamp_min_(MIN_LOG_WEIGHT).exp_())
    return pad_sequence(by_board).permute(2, 0, 1).contiguous()
