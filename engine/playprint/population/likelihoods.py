"""The likelihood of a sample's moves under the design's player model."""

import math
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.inference.flags import compute_contaminant_log_likelihoods
from playprint.inference.weighted_samples import PlayLikelihood
from playprint.mdp.board_group import CHUNK_SIZE
from playprint.mdp.choice_table import ChoiceTable, Plays, get_choice_table, sum_log_probabilities
from playprint.players.parameters import Traits
from playprint.players.priors import Positions, get_prior
from playprint.population.samples import Sample
from playprint.population.scores import to_positions

# With fewer plays in a solver call, solving only each play's own boards and states is faster.
MIN_BATCH_SIZE = 3


def compute_pattern_log_priors(pattern_count: int) -> Float[Tensor, " patterns"]:
    """Return log priors: half of the contaminants click at random, and half repeat one key."""
    key_count = pattern_count - 1
    return torch.tensor([-math.log(2), *[-math.log(2 * key_count)] * key_count])


class MovesLikelihood:
    """A `ScoreLikelihood` over the scores of `sample.measured_traits`."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @cached_property
    def contaminant_log_likelihoods(self) -> Float[Tensor, " participants"]:
        """Each participant's log-likelihood under the mixture of contaminant patterns."""
        design, plays = self.sample.design, self.sample.moves.values()
        by_pattern = torch.tensor([compute_contaminant_log_likelihoods(design, p) for p in plays])
        return (by_pattern + compute_pattern_log_priors(by_pattern.shape[1])).logsumexp(1)

    def __call__(
        self, scores: Float[Tensor, "#participants traits points"]
    ) -> Float[Tensor, "participants points"]:
        if self.sample.design.is_playable:
            table = get_choice_table(self.sample.design)
            if len(scores) == 1:
                return table.sum_log_likelihoods(self.sample.plays, self.to_traits(scores[0]))
            batch_size = CHUNK_SIZE // (table.row_count * scores.shape[2])
            if batch_size >= MIN_BATCH_SIZE:
                batches = self.sample.plays.split(batch_size), scores.split(batch_size)
                return torch.cat(list(map(self._compute_batch, *batches, strict=True)))
        scores = scores.expand(len(self.sample.moves), -1, -1)
        pairs = zip(self._play_likelihoods, map(self._to_positions, scores), strict=True)
        return torch.stack([likelihood(positions) for likelihood, positions in pairs])

    def _compute_batch(
        self, plays: Plays, scores: Float[Tensor, "players traits points"]
    ) -> Float[Tensor, "players points"]:
        """Return the log-likelihood of each of `plays` at its own `scores`, in one solver call."""
        traits = self.to_traits(scores.transpose(0, 1).flatten(1))
        logs = get_choice_table(self.sample.design).compute_log_probabilities(traits)
        rows = plays * len(plays) + torch.arange(len(plays))[:, None]
        return sum_log_probabilities(logs.view(-1, scores.shape[2]), rows)

    def to_traits(self, scores: Float[Tensor, "traits points"]) -> Traits:
        """Return all traits at `scores`. An unmeasured trait is set to the middle of its range."""
        return get_prior(self.sample.design).compute_traits(self._to_positions(scores))

    def _to_positions(self, scores: Float[Tensor, "traits points"]) -> Positions:
        names = get_prior(self.sample.design).names
        padded = scores.new_zeros(len(names), scores.shape[1])
        padded[[names.index(trait) for trait in self.sample.measured_traits]] = scores
        return to_positions(padded).T

    @cached_property
    def _play_likelihoods(self) -> list[PlayLikelihood]:
        design, plays = self.sample.design, self.sample.moves.values()
        tables: dict[tuple[int, ...], ChoiceTable] = {}
        return [PlayLikelihood(design, moves, tables) for moves in plays]
