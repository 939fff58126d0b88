"""How often play identifies which of several models a simulated player follows."""

import math
from collections.abc import Sequence
from functools import cached_property

import safetensors.torch
import torch

from playprint.core.schema import FrozenModel
from playprint.evaluation.estimates import Score
from playprint.inference.model_identification import CandidateTables
from playprint.mdp.choice_table import Plays
from playprint.players.configuration import Model
from playprint.simulation.simulator import Simulator

MAX_PLAYERS_PER_MODEL = 2000
STEPS_PER_MODEL = 16
# Models whose log evidence differs by less than this share a player equally.
TIE_TOLERANCE = 1e-3


class Identification(FrozenModel):
    """The results of naming the model with the highest evidence.

    Attributes:
        players: The number of players of each model, drawn from its prior.
        error: The fraction of all players whose model is named wrongly.
        confusion: By true model and then by named model, the fraction of the former's players.
    """

    players: int
    error: Score
    confusion: dict[str, dict[str, Score]]


class IdentificationTask:
    """A resumable task whose steps each sum one model's evidence over some of its prior points.

    Args:
        simulator: Plays the design.
        models: The candidates.
        players: The total number of players, of which at most `MAX_PLAYERS_PER_MODEL` a model play.
        seed: The seed of the players and their plays.

    Attributes:
        state: All that a checkpoint holds. The plays depend only on `seed`.
    """

    def __init__(
        self, simulator: Simulator, models: Sequence[Model], players: int, seed: int
    ) -> None:
        self.simulator, self.seed = simulator, seed
        self.candidates = CandidateTables(simulator.design, models)
        self.players = max(2, min(MAX_PLAYERS_PER_MODEL, math.ceil(players / len(models))))
        log_evidence = torch.full((len(models), len(models) * self.players), -torch.inf)
        self.state = {"evidence_step": torch.tensor(0), "log_evidence": log_evidence}

    @property
    def progress(self) -> float:
        return int(self.state["evidence_step"]) / (STEPS_PER_MODEL * len(self.candidates.labels))

    @cached_property
    def _plays(self) -> Plays:
        generator = torch.Generator().manual_seed(self.seed)
        return self.simulator.play_candidates(self.candidates, self.players, generator)

    def advance(self) -> None:
        index, step = divmod(int(self.state["evidence_step"]), STEPS_PER_MODEL)
        points = self.candidates.draw_evidence_points(index).chunk(STEPS_PER_MODEL)[step]
        total = self.state["log_evidence"]
        total[index] = total[index].logaddexp(
            self.candidates.compute_log_evidence(index, self._plays, points)
        )
        self.state["evidence_step"] += 1

    def checkpoint(self) -> bytes:
        return safetensors.torch.save(self.state)

    def restore(self, checkpoint: bytes) -> None:
        self.state = safetensors.torch.load(checkpoint)

    def result(self) -> Identification:
        labels, log_evidence = self.candidates.labels, self.state["log_evidence"]
        is_best = log_evidence >= log_evidence.amax(0) - TIE_TOLERANCE
        # Indexed [true model, named model, player].
        votes = (is_best / is_best.sum(0)).unflatten(1, (len(labels), -1)).transpose(0, 1)
        return Identification(
            players=self.players,
            error=Score.from_samples(1 - votes.diagonal().flatten()),
            confusion={
                true: dict(zip(labels, map(Score.from_samples, by_named), strict=True))
                for true, by_named in zip(labels, votes, strict=True)
            },
        )
