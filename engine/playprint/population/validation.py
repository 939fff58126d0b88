"""Validates a game against gambles, from people who played the game twice and the gambles once.

The gambles are analysed under the game's model and priors, so that both tasks have the same traits
and units. Correlations of individual estimates and rates of information have bootstrap intervals
over people. Correlations of true traits and noise come from the population model.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from typing import Any, NamedTuple, get_args

import numpy as np
import torch

from playprint.core.errors import InputError
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.exact import posterior
from playprint.players.catalog import Trait
from playprint.players.priors import get_prior
from playprint.population.agreement import estimate_agreements
from playprint.population.bootstrap import bootstrap_means, estimate_correlation
from playprint.population.estimates import MIN_CORRELATION_SIZE, fit_sample, summarize_population
from playprint.population.findings import Interval
from playprint.population.fitting import PopulationFit
from playprint.population.flags import is_inattentive
from playprint.population.reliability import summarize_reliabilities
from playprint.population.samples import Sample, check_sample, find_measured_traits
from playprint.population.scores import to_positions, to_scores
from playprint.population.validation_results import (
    PlayEstimate,
    PlayName,
    TaskEfficiency,
    TaskName,
    TraitValidity,
    ValidationResult,
)

BATCH_SIZE = 20
PRIOR_POINT_COUNT = 4096
_TASK_PLAYS: dict[TaskName, PlayName] = {"game": "first", "gambles": "gambles"}


class TimedPlay(NamedTuple):
    """A finished play, and the sum of its response times; None if any is missing."""

    moves: list[Move]
    seconds: float | None


@dataclass(frozen=True)
class ValidationSample:
    """The two designs, and all three plays of each participant, by participant name."""

    game: Design
    gambles: Design
    plays: dict[str, dict[PlayName, TimedPlay]]

    @cached_property
    def comparable_gambles(self) -> Design:
        """The boards of `gambles` under the model of `game`."""
        return convert_gambles(self.game, self.gambles)

    def get_design(self, play: PlayName) -> Design:
        """Return the design under which `play` is analysed."""
        return self.comparable_gambles if play == "gambles" else self.game

    def select_play(self, play: PlayName) -> Sample:
        """Return everyone's moves in `play`."""
        return Sample(self.get_design(play), {n: own[play].moves for n, own in self.plays.items()})


def convert_gambles(game: Design, gambles: Design) -> Design:
    """Return `gambles` under the model of `game`.

    Raises:
        InputError: If a board of `gambles` has several moves, or the two measure no common target.
    """
    if any(board.moves > 1 for board in gambles.boards):
        raise InputError(
            f"{gambles.name} has boards of several moves, so it is not a set of gambles"
        )
    if game.model.planning != "finite":
        raise InputError(
            f"{game.name} assumes endless play, so its model does not fit single gambles"
        )
    converted = Design(
        name=gambles.name,
        model=game.model,
        boards=gambles.boards,
        adaptive=gambles.adaptive,
        forms=gambles.forms,
    )
    if not list_compared_traits(game, converted):
        raise InputError(f"{gambles.name} measures none of the targets of {game.name}")
    return converted


def list_compared_traits(game: Design, gambles: Design) -> list[Trait]:
    """Return the targets of `game` that both designs measure."""
    measured = set(find_measured_traits(game)) & set(find_measured_traits(gambles))
    return [trait for trait in game.model.targets if trait in measured]


class Validation(TaskSequence):
    """A `ResumableTask` that produces the `ValidationResult` of `sample`.

    Raises:
        InputError: If `sample` has too few or too many participants, or incomparable designs.
    """

    def __init__(self, sample: ValidationSample) -> None:
        if len(sample.plays) < MIN_CORRELATION_SIZE:
            raise InputError(
                f"a validation needs {MIN_CORRELATION_SIZE} people who finished all three tasks, "
                f"and there are {len(sample.plays)}"
            )
        self.sample = sample
        self.traits = list_compared_traits(sample.game, sample.comparable_gambles)
        occasions: dict[str, dict[str, list[Move]]] = {
            "first": sample.select_play("first").moves,
            "second": sample.select_play("second").moves,
        }
        self._repeated = sample.select_play("first").with_occasions(occasions)
        check_sample(self._repeated)
        subtasks = {
            f"plays {index}": Subtask(1, partial(self._estimate_plays, names))
            for index, names in enumerate(batched(sample.plays, BATCH_SIZE, strict=False))
        }
        subtasks["retest"] = Subtask(10, self._estimate_stability)
        subtasks["agreement"] = Subtask(12, self._estimate_agreement)
        super().__init__(subtasks)

    def result(self) -> ValidationResult:
        """Assemble the result from those of all subtasks."""
        plays = {
            name: {play: PlayEstimate(**values) for play, values in own.items()}
            for batch in self.get_results("plays ")
            for name, own in batch.items()
        }
        attentive = [own for own in plays.values() if not any(p.is_flagged for p in own.values())]
        retest, agreement = self.results["retest"], self.results["agreement"]

        by_task = {
            task: [own[play] for own in plays.values()] for task, play in _TASK_PLAYS.items()
        }
        timed = np.array([
            (game.bits, game.seconds / 60, gambles.bits, gambles.seconds / 60)
            for game, gambles in zip(*by_task.values(), strict=True)
            if game.seconds and gambles.seconds
        ]).reshape(-1, 4)  # fmt: skip
        return ValidationResult(
            game=self.sample.game.name,
            gambles=self.sample.gambles.name,
            payoff_scale=self.sample.game.model.payoff_scale,
            traits={
                trait: TraitValidity(
                    retest=_correlate_plays(plays.values(), "second", trait),
                    unflagged_retest=_correlate_plays(attentive, "second", trait),
                    stability=retest["stability"].get(trait),
                    change=retest["change"].get(trait),
                    agreement=_correlate_plays(plays.values(), "gambles", trait),
                    true_agreement=agreement["correlations"].get(trait),
                )
                for trait in self.traits
            },
            tasks={
                task: _summarize_task(by_task[task], columns, agreement["noise"].get(task))
                for task, columns in zip(by_task, np.split(timed, 2, 1), strict=True)
            },
            noise_ratio=agreement["noise"].get("ratio"),
            rate_ratio=bootstrap_means(timed, lambda m: m[0] / m[1] / (m[2] / m[3])),
            flagged_count=len(plays) - len(attentive),
            timed_count=len(timed),
            plays=plays,
        )

    def _estimate_plays(self, names: Sequence[str]) -> object:
        return {
            name: {play: self._estimate_play(name, play) for play in get_args(PlayName)}
            for name in names
        }

    def _estimate_play(self, name: str, play: PlayName) -> PlayEstimate:
        design, (moves, seconds) = self.sample.get_design(play), self.sample.plays[name][play]
        result = posterior(design, moves)
        entropy, summary = self._compute_entropy(result.points, result.weights), result.summary()
        return PlayEstimate(
            means={trait: summary.traits[trait].mean for trait in self.traits},
            bits=self._prior_entropy - entropy,
            seconds=seconds,
            is_flagged=is_inattentive(design, moves, result.log_evidence),
        )

    @cached_property
    def _prior_entropy(self) -> float:
        points = get_prior(self.sample.game).draw_points(PRIOR_POINT_COUNT)
        return self._compute_entropy(points, torch.ones(len(points)))

    def _compute_entropy(self, points: torch.Tensor, weights: torch.Tensor) -> float:
        """Return the bits of entropy, up to a constant, of a normal fit to the traits' scores."""
        columns = list(map(get_prior(self.sample.game).names.index, self.traits))
        scores = to_scores(points[:, columns].double())
        covariance = torch.atleast_2d(scores.T.cov(aweights=weights.double()))
        return float(covariance.logdet()) / (2 * math.log(2))

    def _estimate_stability(self) -> object:
        sample = self._repeated
        fit = fit_sample(sample)
        means = dict.fromkeys(sample.moves, [0.0] * len(sample.design.model.ranges))
        return {
            "stability": {r.trait: r.icc for r in summarize_reliabilities(sample, fit, means)},
            "change": {c.trait: c.difference for c in summarize_population(sample, fit).contrasts},
        }

    def _estimate_agreement(self) -> object:
        samples = self.sample.select_play("first"), self.sample.select_play("gambles")
        fits = fit_sample(samples[0]), fit_sample(samples[1])
        game, gambles = map(_draw_median_noise, samples, fits, strict=True)
        noise: dict[str, Any] = {"game": game, "gambles": gambles}
        if game is not None and gambles is not None:
            count = min(
                len(game), len(gambles)
            )  # both fits have one seed, so pair draws in reverse
            noise["ratio"] = game[:count] / gambles[:count].flip(0)
        return {
            "correlations": {a.trait: a.correlation for a in estimate_agreements(samples, fits)[0]},
            "noise": {key: Interval.from_draws(d) for key, d in noise.items() if d is not None},
        }


def _correlate_plays(
    participants: Iterable[dict[PlayName, PlayEstimate]], play: PlayName, trait: Trait
) -> Interval | None:
    """Return the correlation between the estimates of `trait` in the first play and in `play`."""
    pairs = [(own["first"].means[trait], own[play].means[trait]) for own in participants]
    return estimate_correlation(np.array(pairs))


def _draw_median_noise(sample: Sample, fit: PopulationFit) -> torch.Tensor | None:
    if "noise" not in sample.measured_traits or not fit.diagnostics.converged:
        return None
    centres = fit.posterior.hierarchy.unpack(fit.draws).centres
    positions = to_positions(centres[:, 0, sample.measured_traits.index("noise")])
    medians: torch.Tensor = sample.design.model.ranges["noise"].interpolate(positions)
    return medians


def _summarize_task(
    plays: Sequence[PlayEstimate], timed: np.ndarray, noise: Interval | None
) -> TaskEfficiency:
    """`timed` has the bits and the minutes of each timed play."""
    return TaskEfficiency(
        noise=noise,
        bits=bootstrap_means(np.array([[play.bits] for play in plays]), lambda means: means[0]),
        minutes=bootstrap_means(timed, lambda means: means[1]),
        bits_per_minute=bootstrap_means(timed, lambda means: means[0] / means[1]),
    )
