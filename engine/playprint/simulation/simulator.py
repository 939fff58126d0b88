"""Batched simulation of plays, including adaptive board selection and early stopping."""

from functools import cached_property, partial
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.core.tasks import ProgressCallback, ignore_progress
from playprint.designs import Design
from playprint.inference.adaptive import (
    MAX_POINTS,
    POSTERIOR_DRAWS,
    BoardSelector,
    mask_other_forms,
)
from playprint.inference.model_identification import CandidateTables, select_rounds_for_models
from playprint.mdp.choice_table import (
    NO_MOVE,
    Plays,
    SimulatedPlays,
    get_choice_table,
    split_players,
)
from playprint.players.parameters import Traits
from playprint.players.protocol import PlayerModel

PLAYER_BATCH_SIZE = 512
# The posteriors of this many players stay in the processor's cache.
SELECTION_BATCH_SIZE = 64


class SimulationResult(NamedTuple):
    """One simulated play per player.

    Attributes:
        plays: Rows of the design's `ChoiceTable` in playing order, of shape (players, moves).
            `NO_MOVE` pads the end of plays that are shorter than `Design.total_moves`.
        log_likelihood: The log-likelihood of each play under its player's true traits.
    """

    plays: Plays
    log_likelihood: Float[Tensor, " players"]


def sample_forms(design: Design, count: int, generator: torch.Generator) -> Int[Tensor, " count"]:
    """Draw a parallel form for each of `count` players. One form consumes no random numbers."""
    if design.forms == 1:
        return torch.ones(count, dtype=torch.long)
    return torch.randint(1, design.forms + 1, (count,), generator=generator)


class Simulator:
    """Simulates many players on one design.

    Adaptive boards are selected by the rule of `next_board`. Smaller values of `max_points` and
    `draw_count` make that faster and less accurate.

    Args:
        design: A fixed or adaptive design.
        max_points: The maximum number of prior points, which all players' posteriors share.
        draw_count: The number of posterior draws per selection.
    """

    def __init__(
        self, design: Design, max_points: int = MAX_POINTS, draw_count: int = POSTERIOR_DRAWS
    ) -> None:
        design.validate_playable()
        self.design, self.choice_table = design, get_choice_table(design)
        self._selection_sizes = max_points, draw_count

    @cached_property
    def _selector(self) -> BoardSelector:
        return BoardSelector(self.design, *self._selection_sizes)

    def play(
        self,
        traits: Traits,
        generator: torch.Generator,
        on_progress: ProgressCallback = ignore_progress,
        player: PlayerModel | None = None,
    ) -> SimulationResult:
        """Simulate one play per player.

        Args:
            traits: Each trait as a constant, or as a tensor of shape (players,).
            generator: The source of random draws.
            on_progress: Called with the completed fraction, for adaptive designs only.
            player: A configured player model to simulate instead of the design's.

        Returns:
            The plays and their log-likelihoods.
        """
        simulate_plays = partial(self.choice_table.simulate_plays, player=player)
        if not self.design.adaptive:
            return self.select_rounds(simulate_plays(traits, generator), generator)
        results, batches = [], list(split_players(traits, PLAYER_BATCH_SIZE))
        for _, batch in batches:
            results.append(self.select_rounds(simulate_plays(batch, generator), generator))
            on_progress(len(results) / len(batches))
        return SimulationResult(*map(torch.cat, zip(*results, strict=True)))

    def play_candidates(
        self, candidates: CandidateTables, count: int, generator: torch.Generator
    ) -> Plays:
        """Return the plays of `count` players of each candidate in turn, as rows of its tables."""
        plays = []
        for prior in candidates.priors:
            traits = prior.compute_traits(prior.sample_positions(count, generator))
            plays.append(self.play(traits, generator, player=prior.model.player).plays)
        return candidates.convert_plays(torch.cat(plays))

    def select_rounds(self, played: SimulatedPlays, generator: torch.Generator) -> SimulationResult:
        """Reduce `played`, which covers every board, to the boards that the design selects."""
        if not self.design.adaptive and self.design.forms == 1:
            return SimulationResult(played.rows, played.log_likelihood.sum(1))
        forms = sample_forms(self.design, len(played.rows), generator)
        if not self.design.adaptive:
            order = torch.arange(self.design.rounds) + (forms[:, None] - 1) * self.design.form_size
        elif self.design.alternative_models:
            order = select_rounds_for_models(self.design, played.rows)
        else:
            batches = played.rows.split(SELECTION_BATCH_SIZE), forms.split(SELECTION_BATCH_SIZE)
            order = torch.cat(list(map(self._select_rounds_for_targets, *batches, strict=True)))
        plays = self.choice_table.select_boards(played.rows, order, self.design.total_moves)
        logs = played.log_likelihood.gather(1, order.clamp_min(0)) * (order >= 0)
        return SimulationResult(plays, logs.sum(1))

    def _select_rounds_for_targets(
        self, rows: Plays, forms: Int[Tensor, " players"]
    ) -> Int[Tensor, "players rounds"]:
        """Return the indices of the boards that players get, and -1 once they have stopped."""
        assert self.design.adaptive
        selector, players, rounds = self._selector, torch.arange(len(rows)), []
        taken = mask_other_forms(self.design, forms)
        is_active = torch.ones(len(players), dtype=torch.bool)
        log_weights = selector.compute_log_likelihoods(torch.tensor([[NO_MOVE]]))
        for _ in range(self.design.rounds):
            if stop_at := self.design.adaptive.stop_at:
                is_active &= selector.compute_variances(log_weights).amax(1) > stop_at
            boards = selector.select_boards(log_weights, taken)
            taken[players, boards] |= is_active
            rounds.append(boards.where(is_active, -1)[:, None])
            plays = self.choice_table.select_boards(rows, rounds[-1])
            log_weights = selector.compute_log_likelihoods(plays).add_(log_weights)
        return torch.cat(rounds, 1)
