"""The design report: parameter recovery, calibration, robustness and earnings.

>>> from playprint import HANDMADE_PATH
>>> report(HANDMADE_PATH, players=200).recovery.unexplained.value > 0.5
True
"""

from functools import cache, cached_property, partial
from itertools import chain
from typing import Literal

import pandas as pd
import torch

from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.core.tasks import ProgressCallback, finish, ignore_progress
from playprint.designs import Design
from playprint.designs.reference_designs import GAMBLES
from playprint.evaluation import recovery as metrics
from playprint.evaluation.comparison import (
    Baseline,
    ComparisonTask,
    GambleComparison,
    compute_baseline,
)
from playprint.evaluation.earnings import Earnings, compute_earnings
from playprint.evaluation.identification import Identification, IdentificationTask
from playprint.evaluation.matched_gambles import set_finite_planning
from playprint.evaluation.misspecification import PLAYER_KINDS, PlayerKind, simulate_kind
from playprint.evaluation.recovery import Calibration, PrecisionPoint, Recovery, RecoveryCase
from playprint.evaluation.report_frames import build_report_frames
from playprint.inference.batch_posterior import find_point_count
from playprint.mdp.choice_table import Plays, SimulatedPlays, get_choice_table
from playprint.players.catalog import Trait
from playprint.players.parameters import Range
from playprint.players.priors import Positions, get_prior
from playprint.simulation.simulator import Simulator

# Adaptive board selection dominates the running time.
DEFAULT_PLAYER_COUNT, ADAPTIVE_PLAYER_COUNT = 3000, 1200
MIN_PLAYERS, MAX_PLAYERS = 100, 20_000
# Each misspecified kind has this many times fewer players. Every kind has that many cases.
MISSPECIFIED_DIVISOR = 4
CASE_BATCH_SIZE, PLAYER_BATCH_SIZE = 50, 512
_COPIED_RESULTS = ("precision", "earnings", "gambles", "comparison")


class RobustnessResult(FrozenModel):
    """Recovery and calibration for one kind of player, scored with the design's own model."""

    kind: PlayerKind
    label: str
    meaning: str
    recovery: Recovery
    calibration: Calibration


class Report(Displayable, FrozenModel):
    """A design's results on simulated players.

    Attributes:
        cases: The posterior summaries of a subset of the players who follow the model.
        precision: The unexplained variance against the number of moves.
        robustness: The results by kind of player, starting with "model". Kinds that do not apply
            to the design are omitted.
        gambles: The results of `GAMBLES`, for comparison.
        comparison: The retest reliability, and the results of optimised gambles of equal length.
            None only in reports that an earlier version stored.
        identification: The confusion matrix of the design's candidate models, if it has several.
    """

    format: Literal[1] = 1
    name: str
    fingerprint: str
    seed: int
    targets: tuple[Trait, ...]
    ranges: dict[Trait, Range]
    payoff_scale: float = create_omittable_field(1.0)
    cases: list[RecoveryCase]
    precision: list[PrecisionPoint]
    robustness: list[RobustnessResult]
    earnings: Earnings
    gambles: Baseline
    comparison: GambleComparison | None = create_omittable_field()
    identification: Identification | None = create_omittable_field()

    @property
    def recovery(self) -> Recovery:
        return self.robustness[0].recovery

    @property
    def calibration(self) -> Calibration:
        return self.robustness[0].calibration

    def to_frames(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name."""
        return build_report_frames(self)

    def _get_headline(self) -> str:
        return f"Report of {self.name!r} on {self.recovery.players:,} simulated players"

    def _build_overview(self) -> pd.DataFrame:
        return self.to_frames()["recovery"]

    def _list_notes(self) -> list[str]:
        if not (comparison := self.comparison):
            return []
        return [
            f"Retest reliability: {comparison.design.retest.mean.value:.2f}, against "
            f"{comparison.gambles.retest.mean.value:.2f} for {comparison.baseline.name}."
        ]


class Reporting(TaskSequence):
    """The resumable task behind `report`, with its arguments and any known `comparison`."""

    def __init__(
        self,
        design: Design,
        players: int | None = None,
        seed: int = 0,
        comparison: GambleComparison | None = None,
    ) -> None:
        if players is None:
            players = ADAPTIVE_PLAYER_COUNT if design.adaptive else DEFAULT_PLAYER_COUNT
        if not MIN_PLAYERS <= players <= MAX_PLAYERS:
            raise InputError(f"players must be {MIN_PLAYERS} to {MAX_PLAYERS:,}, not {players}")
        self.design, self.players, self.seed = design, players, seed
        self._get_sample = cache(self._simulate_sample)
        subtasks = {"points": Subtask(2, lambda: _count_points(design, self._model_sample[1]))}
        for kind in PLAYER_KINDS:
            subtasks[f"recovery {kind}"] = Subtask(1, partial(self._compute_recovery, kind))
            count = players // MISSPECIFIED_DIVISOR
            for start in range(0, count, CASE_BATCH_SIZE):
                batch = slice(start, min(count, start + CASE_BATCH_SIZE))
                run = partial(self._compute_cases, kind, batch)
                subtasks[f"cases {kind} {start}"] = Subtask(1, run)
        subtasks["precision"] = Subtask(2, self._compute_precision)
        subtasks["earnings"] = Subtask(0.5, self._compute_earnings)
        subtasks["gambles"] = Subtask(3, self._compute_baseline)
        subtasks["comparison"] = Subtask(8, lambda: comparison or self._create_comparison_task())
        if design.alternative_models:
            subtasks["identification"] = Subtask(8, self._create_identification_task)
        super().__init__(subtasks)

    def result(self) -> Report:
        cases = {
            kind: [RecoveryCase(**case) for case in chain(*self.get_results(f"cases {kind} "))]
            for kind in PLAYER_KINDS
        }
        return Report(
            name=self.design.name,
            fingerprint=self.design.fingerprint,
            seed=self.seed,
            targets=self.design.model.targets,
            ranges=self.design.model.ranges,
            payoff_scale=self.design.model.payoff_scale,
            cases=cases["model"],
            robustness=[
                RobustnessResult(
                    kind=kind,
                    **description._asdict(),
                    recovery=self.results[f"recovery {kind}"],
                    calibration=metrics.compute_calibration(self.design, cases[kind]),
                )
                for kind, description in PLAYER_KINDS.items()
                if cases[kind]
            ],
            identification=self.results.get("identification"),
            **{name: self.results[name] for name in _COPIED_RESULTS},
        )

    def _count_players(self, kind: PlayerKind) -> int:
        return self.players if kind == "model" else self.players // MISSPECIFIED_DIVISOR

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.design)

    def _simulate_sample(self, kind: PlayerKind) -> tuple[Positions, Plays] | None:
        """Return true positions and plays. They depend only on `seed`, so are not checkpointed."""
        generator = torch.Generator().manual_seed(self.seed)
        if not (sample := simulate_kind(kind, self.design, self._count_players(kind), generator)):
            return None
        truth, simulated = sample
        rows, logs = (field.split(PLAYER_BATCH_SIZE) for field in simulated)
        chunks = map(SimulatedPlays, rows, logs, strict=True)
        return truth, torch.cat([self._simulator.select_rounds(c, generator).plays for c in chunks])

    @property
    def _model_sample(self) -> tuple[Positions, Plays]:
        sample = self._get_sample("model")
        assert sample is not None
        return sample

    def _compute_recovery(self, kind: PlayerKind) -> Recovery | None:
        if not (sample := self._get_sample(kind)):
            return None
        return metrics.compute_recovery(self.design, *sample, self.results["points"])

    def _compute_cases(self, kind: PlayerKind, batch: slice) -> list[RecoveryCase]:
        if not (sample := self._get_sample(kind)):
            return []
        players = zip(sample[0][batch], sample[1][batch].tolist(), strict=True)
        return [metrics.compute_case(self.design, truth, play) for truth, play in players]

    def _compute_precision(self) -> list[PrecisionPoint]:
        point_count, final = self.results["points"], Recovery(**self.results["recovery model"])
        return metrics.compute_precision_curve(self.design, *self._model_sample, point_count, final)

    def _compute_earnings(self) -> Earnings:
        table, plays = get_choice_table(self.design), self._model_sample[1]
        count = self.players // MISSPECIFIED_DIVISOR
        moves = [table.get_moves(play) for play in plays[:count].tolist()]
        return compute_earnings(self.design, moves, self.seed)

    def _create_identification_task(self) -> IdentificationTask:
        models = self.design.candidate_models
        return IdentificationTask(self._simulator, models, self.players, self.seed)

    def _compute_baseline(self) -> Baseline:
        gambles = Design(
            name=GAMBLES.name, model=set_finite_planning(self.design.model), boards=GAMBLES.boards
        )
        return compute_baseline(gambles, self.players, self.seed)

    def _create_comparison_task(self) -> ComparisonTask:
        is_small = self.players < ADAPTIVE_PLAYER_COUNT
        return ComparisonTask(self.design, self.players if is_small else None, self.seed)


def report(
    design: Design,
    players: int | None = None,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_progress,
) -> Report:
    """Evaluate a design on simulated players, including some who violate its model.

    Args:
        design: The design to evaluate.
        players: The number of players who follow the model. Defaults to 3,000, or to 1,200 for an
            adaptive design.
        seed: The seed of all random draws.
        on_progress: Called with the completed fraction after each step.

    Returns:
        The report, which `playprint.plots.reports.figure` can draw.

    Raises:
        InputError: If `players` is outside `MIN_PLAYERS` to `MAX_PLAYERS`.
    """
    return finish(Reporting(design, players, seed), on_progress)


def _count_points(design: Design, plays: Plays) -> int:
    """Return the number of prior points needed to resolve the posteriors of `plays`."""
    return find_point_count(get_choice_table(design), get_prior(design), plays)
