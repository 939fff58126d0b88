"""Compares player models by how well they predict each participant's held-out boards."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
lazy import pandas as pd

from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.core.statistics import compute_ratio_se
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.core.tasks import ProgressCallback, finish, ignore_progress
from playprint.designs import Design
from playprint.designs.conversion import convert_design, find_outcome_dependent_model
from playprint.environment.boards import Move
from playprint.players.catalog import BUILT_IN_MODELS, PlayerModelSource, resolve_player_model
from playprint.players.prospect_theory import ProspectTheory
from playprint.population.held_out import compute_held_out_losses, split_boards
from playprint.population.result_tables import FindingsTable
from playprint.population.samples import MAX_PARTICIPANTS
from playprint.spreadsheets import Source
from playprint.tables.moves import read_moves

STANDARD_ERRORS = 2


class ModelScore(FrozenModel):
    """One player model's result.

    Attributes:
        model: The name of the player model.
        held_out_loss: The negative log probability of held-out choices, in nats a choice.
        difference: `held_out_loss` less that of the best model.
        difference_se: The standard error of `difference` over participants; None for one of them.
        best_fit_fraction: The fraction of participants whose own held-out loss is lowest under it.
        free_traits: The number of traits fitted to each participant.
    """

    model: str
    held_out_loss: float
    difference: float
    difference_se: float | None
    best_fit_fraction: float
    free_traits: int

    @property
    def is_worse(self) -> bool:
        """Whether the model trails the best one by more than `STANDARD_ERRORS` standard errors."""
        return self.difference > STANDARD_ERRORS * (self.difference_se or math.inf)


class ModelComparison(Displayable, FrozenModel):
    """The result of `compare_models`.

    Attributes:
        scores: One entry for each model, best first.
        choice_counts: The number of choices of each participant who was scored.
        losses: For each model, those participants' total held-out losses, in the same order.
        omitted_models: Why each of the other built-in models does not apply.
        omitted_count: The number of participants who played fewer than two boards.
    """

    format: int = 1
    scores: tuple[ModelScore, ...]
    choice_counts: dict[str, int]
    losses: dict[str, list[float]]
    omitted_models: dict[str, str]
    omitted_count: int

    def to_table(self) -> FindingsTable:
        """Return `scores` as a table with one row for each model."""
        rows = [list(score.model_dump().values()) for score in self.scores]
        return FindingsTable(list(ModelScore.model_fields), rows)

    def to_frame(self) -> pd.DataFrame:
        """Return `to_table` as a data frame."""
        columns, rows = self.to_table()
        return pd.DataFrame(rows, columns=columns)

    def _get_headline(self) -> str:
        return f"ModelComparison on the held-out boards of {len(self.choice_counts):,} participants"

    def _build_overview(self) -> pd.DataFrame:
        return self.to_frame()

    def _list_notes(self) -> list[str]:
        return self.describe()

    def describe(self) -> list[str]:
        """Return sentences that state the best model, its rivals, and what was omitted."""
        best, *others = self.scores
        sentences = [f"Held-out choices are predicted best by {best.model}."] if others else []
        if ties := [score.model for score in others if not score.is_worse]:
            sentences.append(f"These data do not separate it from {', '.join(ties)}.")
        if self.omitted_count:
            sentences.append(f"Left out for playing only one board: {self.omitted_count}.")
        if self.omitted_models:
            sentences.append(f"Not compared: {'; '.join(self.omitted_models.values())}.")
        return sentences


class Comparing(TaskSequence):
    """A `ResumableTask` that produces a `ModelComparison`.

    Args:
        design: The design that was played.
        plays: Each participant's valid moves.
        models: See `compare_models`.
        seed: The seed of the importance samples.
        get_participant: Maps a key of `plays` to its participant, if one can have several plays.
        has_hidden_outcomes: Whether to omit the models that react to lottery draws.

    Raises:
        InputError: If a model in `models` does not apply, or no participant played two boards.
    """

    def __init__(
        self,
        design: Design,
        plays: Mapping[str, Sequence[Move]],
        models: Sequence[PlayerModelSource] = (),
        seed: int = 0,
        get_participant: Callable[[str], str] = str,
        has_hidden_outcomes: bool = False,
    ) -> None:
        self.plays, self.folds, self.get_participant = plays, split_boards(plays), get_participant
        if not self.folds[0]:
            raise InputError("no participant played two boards, so no board can be held out")
        if (count := len(plays)) > MAX_PARTICIPANTS:
            raise InputError(f"there are {count:,} participants; the limit is {MAX_PARTICIPANTS:,}")
        self.designs, self.omitted_models = _build_candidates(design, models, has_hidden_outcomes)
        subtasks = {
            f"{name} {index}": Subtask(
                len(candidate.model.ranges), partial(self._score_fold, name, index, seed)
            )
            for name, candidate in self.designs.items()
            for index in range(len(self.folds))
        }
        super().__init__(subtasks)

    def result(self) -> ModelComparison:
        """Sum each participant's losses over both folds, and rank the models."""
        indices, participants = pd.factorize(pd.Index(map(self.get_participant, self.folds[0])))
        counts = np.bincount(indices, [len(self.plays[key]) for key in self.folds[0]]).astype(int)
        losses = {
            name: np.bincount(indices, np.sum(self.get_results(f"{name} "), 0))
            for name in self.designs
        }
        ranked = sorted(losses, key=lambda name: losses[name].sum())
        winners = np.argmin([losses[name] for name in ranked], 0)
        scores = [
            ModelScore(
                model=name,
                held_out_loss=losses[name].sum() / counts.sum(),
                difference=(losses[name] - losses[ranked[0]]).sum() / counts.sum(),
                difference_se=compute_ratio_se(losses[name] - losses[ranked[0]], counts),
                best_fit_fraction=(winners == rank).mean(),
                free_traits=len(self.designs[name].model.ranges),
            )
            for rank, name in enumerate(ranked)
        ]
        return ModelComparison(
            scores=tuple(scores),
            choice_counts=dict(zip(participants, counts.tolist(), strict=True)),
            losses={name: losses[name].tolist() for name in ranked},
            omitted_models=self.omitted_models,
            omitted_count=len(self.plays) - len(self.folds[0]),
        )

    def _score_fold(self, name: str, index: int, seed: int) -> object:
        training, test = self.folds[index], self.folds[1 - index]
        return compute_held_out_losses(self.designs[name], training, test, seed).tolist()


def compare_models(
    design: Design,
    moves: Source,
    models: Sequence[PlayerModelSource] = (),
    *,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_progress,
) -> ModelComparison:
    """Score player models by two-fold cross-validation over each participant's boards.

    Args:
        design: The design that was played.
        moves: The moves table.
        models: The names or classes of the models to compare with `prospect_theory`. The default
            is the design's own model and every built-in model that applies.
        seed: The seed of the importance samples.
        on_progress: Called with the completed fraction.

    Raises:
        InputError: If the table is invalid, a model in `models` does not apply, or no participant
            played two boards.
    """
    return finish(Comparing(design, read_moves(design, moves), models, seed), on_progress)


def _build_candidates(
    design: Design, models: Sequence[PlayerModelSource], has_hidden_outcomes: bool
) -> tuple[dict[str, Design], dict[str, str]]:
    """Return `design` under each model, and the reason for each default model that is omitted."""
    defaults = design.model.player, *BUILT_IN_MODELS
    designs, omitted = {}, {}
    for player in map(resolve_player_model, (ProspectTheory.name, *(models or defaults))):
        try:
            candidate = _free_noise(convert_design(design, player))
            if has_hidden_outcomes and find_outcome_dependent_model(candidate):
                raise InputError(f"{player.name} reacts to lottery results, which were hidden")
            designs[player.name] = candidate
        except InputError as error:
            if models:
                raise
            omitted[player.name] = str(error)
    return designs, omitted


def _free_noise(design: Design) -> Design:
    """Give `noise` its default prior if it is fixed, which would handicap one model alone."""
    model = design.model
    prior = model.player.get_default_priors(model.planning).get("noise")
    if prior is None or "noise" in model.ranges:
        return design
    freed = type(model).model_validate(dict(model) | {"traits": model.traits | {"noise": prior}})
    return Design(
        name=design.name,
        model=freed,
        boards=design.boards,
        adaptive=design.adaptive,
        forms=design.forms,
    )
