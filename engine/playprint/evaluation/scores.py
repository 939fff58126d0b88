"""Monte Carlo scores of a design on newly simulated players."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.core.tasks import ProgressCallback, finish, ignore_progress
from playprint.designs import Design
from playprint.designs.conversion import list_candidate_models
from playprint.evaluation.estimates import Score
from playprint.evaluation.identification import Identification, IdentificationTask
from playprint.evaluation.player_metrics import compute_player_metrics, get_point_count
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.players.catalog import PlayerModelSource, Trait
from playprint.players.configuration import Model
from playprint.players.parameters import Traits
from playprint.players.priors import Prior, create_typed_model, get_prior
from playprint.simulation.simulator import Simulator

DEFAULT_PLAYER_COUNT = 20_000
MAX_PLAYERS = 200_000
# Each batch solves the boards again at every point, so small batches would be slow.
PLAYERS_PER_BATCH = 5000
# The size of the subset whose posteriors are refined, and on which coverage is estimated.
COVERAGE_PLAYERS = 1000
PREVIEW_PLAYERS, PREVIEW_POINTS = 1024, 4096


class Scores(Displayable, FrozenModel):
    """The result of `evaluate`.

    Attributes:
        players: The number of simulated players.
        moves: The mean number of moves per player.
        information: A lower bound on the mutual information of traits and play, in nats.
        squared_error: The squared error of the posterior mean, summed over the targets.
        unexplained: That error as a fraction of the prior variance, averaged over the targets.
        accuracy: The Bayes classifier's accuracy on player types, if the model has them.
        unexplained_by_trait: The unexplained fraction of each free trait.
        coverage_by_trait: The fraction of 90% intervals that contain the true trait.
        identification: How well play identifies the model, if there are several candidates.
        unexplained_by_form: For each parallel form, if there are several, the unexplained fraction
            of each target.
    """

    players: int
    moves: float
    information: Score
    squared_error: Score
    unexplained: Score
    accuracy: Score | None
    unexplained_by_trait: dict[Trait, Score]
    coverage_by_trait: dict[Trait, Score]
    identification: Identification | None = create_omittable_field()
    unexplained_by_form: dict[int, dict[Trait, Score]] | None = create_omittable_field()

    def flatten(self) -> dict[str, float]:
        """Return each score under its name, and its standard error under that name plus `_se`."""
        scores = {name: score for name, score in self if isinstance(score, Score)}
        scores |= {f"unexplained_{t}": score for t, score in self.unexplained_by_trait.items()}
        scores |= {f"coverage_{t}": score for t, score in self.coverage_by_trait.items()}
        for form, by_trait in (self.unexplained_by_form or {}).items():
            scores |= {f"form_{form}_unexplained_{t}": score for t, score in by_trait.items()}
        if self.identification:
            scores["identification_error"] = self.identification.error
            for true, row in self.identification.confusion.items():
                scores |= {f"confusion_{true}_as_{found}": score for found, score in row.items()}
        flat = {"players": self.players, "moves": self.moves}
        for name, score in scores.items():
            flat |= {name: score.value, f"{name}_se": score.se}
        return flat

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each score of `flatten`, with its standard error."""
        flat = self.flatten()
        rows = [(name, flat[name], flat[f"{name}_se"]) for name in flat if f"{name}_se" in flat]
        return pd.DataFrame(rows, columns=["score", "value", "se"])

    def _get_headline(self) -> str:
        return f"Scores on {self.players:,} simulated players, who make {self.moves:.4g} moves"

    def _build_overview(self) -> pd.DataFrame:
        return self.to_frame()


def evaluate(
    design: Design,
    players: int = DEFAULT_PLAYER_COUNT,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_progress,
    models: Sequence[PlayerModelSource | Model] = (),
) -> Scores:
    """Score a design on players drawn from its prior.

    Args:
        design: The design to score.
        players: The number of simulated players.
        seed: The seed of all random draws.
        on_progress: Called with the completed fraction after each step.
        models: The models to tell apart from the design's, instead of its `alternative_models`.
            They do not change how adaptive boards are selected.

    Returns:
        The scores, with standard errors.

    Raises:
        InputError: If `players` is outside 2 to `MAX_PLAYERS`.
    """
    return finish(ScoringTask(design, players, seed, models), on_progress)


class ScoringTask:
    """The resumable task behind `evaluate`. It scores batches of players, then the candidates."""

    def __init__(
        self,
        design: Design,
        players: int = DEFAULT_PLAYER_COUNT,
        seed: int = 0,
        models: Sequence[PlayerModelSource | Model] = (),
    ) -> None:
        if not 2 <= players <= MAX_PLAYERS:
            raise InputError(f"players must be 2 to {MAX_PLAYERS:,}")
        self.design, self.players, self.prior = design, players, get_prior(design)
        self.generator = torch.Generator().manual_seed(seed)
        self.simulator = Simulator(design)
        self.samples = {"moves": torch.zeros(0)}
        candidates = list_candidate_models(design, models) if models else design.candidate_models
        self.identification = (
            IdentificationTask(self.simulator, candidates, players, seed)
            if candidates[1:]
            else None
        )

    @property
    def progress(self) -> float:
        scored = len(self.samples["moves"]) / self.players
        return (scored + self.identification.progress) / 2 if self.identification else scored

    def advance(self) -> None:
        if self.identification and len(self.samples["moves"]) == self.players:
            self.identification.advance()
            return
        design, prior, generator = self.design, self.prior, self.generator
        count = min(PLAYERS_PER_BATCH, self.players - len(self.samples["moves"]))
        truth = prior.sample_positions(count, generator)
        simulated = self.simulator.play(prior.compute_traits(truth), generator)
        plays, subset_size = simulated.plays, math.ceil(count * COVERAGE_PLAYERS / self.players)
        samples = compute_player_metrics(
            design, truth, simulated, get_point_count(prior), min(count, subset_size)
        )._asdict()
        samples["moves"] = plays.count_nonzero(1).float()
        if design.forms > 1:
            first_boards = self.simulator.choice_table.row_boards[plays[:, 0]].tolist()
            samples["forms"] = torch.tensor(list(map(design.get_form, first_boards)))
        # The paper's types specify two traits, so they are not scored in models with more.
        if design.model.player_types and (design.model.types or len(prior.names) == 2):
            samples["typed_right"] = _classify_types(self.simulator, count, generator)
        for name, values in samples.items():
            self.samples[name] = torch.cat([self.samples.get(name, values[:0]), values])

    def checkpoint(self) -> bytes:
        state = self.identification.state if self.identification else {}
        state = self.samples | state | {"generator": self.generator.get_state()}
        return safetensors.torch.save(state)

    def restore(self, checkpoint: bytes) -> None:
        self.samples = safetensors.torch.load(checkpoint)
        self.generator.set_state(self.samples.pop("generator"))
        if task := self.identification:
            task.state = {name: self.samples.pop(name) for name in task.state}

    def result(self) -> Scores:
        samples, names, targets = self.samples, self.prior.names, self.prior.targets
        correct = samples.get("typed_right")
        return Scores(
            players=self.players,
            moves=float(samples["moves"].double().mean()),
            information=Score.from_samples(samples["information"]),
            squared_error=Score.from_samples(samples["errors"][:, targets].sum(1)),
            unexplained=Score.from_samples(samples["unexplained"][:, targets].mean(1)),
            accuracy=None if correct is None else Score.from_samples(correct),
            unexplained_by_trait=score_by_trait(names, samples["unexplained"].T),
            coverage_by_trait=score_by_trait(names, samples["covered"].T),
            identification=self.identification.result() if self.identification else None,
            unexplained_by_form=self._score_forms() if "forms" in samples else None,
        )

    def _score_forms(self) -> dict[int, dict[Trait, Score]]:
        forms, errors = self.samples["forms"], self.samples["unexplained"][:, self.prior.targets]
        return {
            form: score_by_trait(self.design.model.targets, errors[forms == form].T)
            for form in forms.unique().tolist()
            if (forms == form).sum() > 1
        }


class ScorePreview(NamedTuple):
    """Approximate values of the `Scores` fields with the same names."""

    information: float
    unexplained: float
    unexplained_by_trait: dict[Trait, float]


def preview_scores(design: Design) -> ScorePreview:
    """Return approximate scores of `design`, fast enough for interactive editing.

    The players are fixed, so differences between edits have little noise. No posterior is refined,
    so the information and the error of the most informative designs are understated.
    """
    prior, generator = get_prior(design), torch.Generator().manual_seed(0)
    truth = prior.draw_points(PREVIEW_PLAYERS, seed=1)
    simulator = Simulator(design, PREVIEW_POINTS // 4, draw_count=32)
    simulated = simulator.play(prior.compute_traits(truth), generator)
    metrics = compute_player_metrics(design, truth, simulated, PREVIEW_POINTS)
    unexplained = metrics.unexplained.mean(0)
    return ScorePreview(
        float(metrics.information.mean()),
        float(unexplained[prior.targets].mean()),
        dict(zip(prior.names, unexplained.tolist(), strict=True)),
    )


def compute_type_accuracy(simulator: Simulator, players: int, generator: torch.Generator) -> Score:
    """Return the Bayes classifier's accuracy on the types of `players` newly simulated players."""
    return Score.from_samples(_classify_types(simulator, players, generator))


def score_by_trait(traits: Iterable[Trait], samples: Tensor) -> dict[Trait, Score]:
    """Return the `Score` of each row of `samples`, [traits, players]."""
    return dict(zip(traits, map(Score.from_samples, samples), strict=True))


def sample_types(prior: Prior, count: int, generator: torch.Generator) -> tuple[Traits, Tensor]:
    """Draw `count` players from a mixture of types; return their traits and type indexes."""
    positions = prior.sample_positions(count, generator)
    labels = prior.compute_type_probabilities(positions).multinomial(1, generator=generator)
    return prior.compute_traits(positions), labels.squeeze(1)


def _classify_types(simulator: Simulator, players: int, generator: torch.Generator) -> Tensor:
    """Return whether the Bayes classifier is correct for each of `players` new players."""
    table, prior = simulator.choice_table, Prior(create_typed_model(simulator.design.model))
    traits, labels = sample_types(prior, players, generator)
    plays = simulator.play(traits, generator).plays
    points = prior.draw_points(get_point_count(prior))
    types = compute_batch_posterior(table, prior, points, plays, prior.compute_type_probabilities)
    return types.means.argmax(1) == labels
