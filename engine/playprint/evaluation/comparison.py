"""A design's retest reliability, beside that of optimised gambles on the same players."""

from functools import partial
from typing import Any

import torch

from playprint.core.schema import FrozenModel
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.designs import Design
from playprint.designs.library import load_library_results
from playprint.evaluation.matched_gambles import (
    compute_payoff_range,
    get_gambles_key,
    match_gambles,
)
from playprint.evaluation.recovery import (
    PrecisionPoint,
    Recovery,
    compute_precision_curve,
    compute_recovery,
)
from playprint.evaluation.retest import (
    LOW_NOISE_FACTOR,
    Retest,
    draw_population,
    list_population_traits,
    simulate_retest,
)
from playprint.inference.batch_posterior import find_point_count
from playprint.players.catalog import Trait
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator

# Adaptive board selection dominates the running time.
FIXED_PLAYER_COUNT, ADAPTIVE_PLAYER_COUNT = 5000, 800
# The baseline is shown beside a design's scores, so by default it is at least as precise.
MIN_BASELINE_COUNT = 3000
# Reliability is higher at low noise, so this many times fewer players give its standard error.
LOW_NOISE_DIVISOR = 4


class Baseline(FrozenModel):
    """The results of a reference design under the same model and prior."""

    name: str
    recovery: Recovery
    precision: list[PrecisionPoint]


class TaskReliability(FrozenModel):
    """The retest reliability of one task.

    Attributes:
        fingerprint: The fingerprint of its design.
        retest: In the realistic population.
        low_noise_retest: The same at `LOW_NOISE_FACTOR` times the noise, if noise is among
            `GambleComparison.population_traits`.
    """

    fingerprint: str
    retest: Retest
    low_noise_retest: Retest | None


class GambleComparison(FrozenModel):
    """A design beside the result of `match_gambles`.

    Attributes:
        population_traits: The traits that follow `POPULATION`. The others follow the prior.
        design: The reliability of the design.
        gambles: The reliability of the gambles.
        baseline: The recovery of traits from the gambles, for players from the prior.
    """

    population_traits: tuple[Trait, ...]
    design: TaskReliability
    gambles: TaskReliability
    baseline: Baseline

    @property
    def is_self_comparison(self) -> bool:
        """Whether the design is the optimised gambles."""
        return self.design.fingerprint == self.gambles.fingerprint


class ComparisonTask(TaskSequence):
    """A resumable task whose result is the `GambleComparison` of `design`.

    Args:
        design: Any playable design.
        players: The number of simulated players. By default it depends on the design, and results
            that the library has for the same gambles are reused.
        seed: The seed of all random draws.
    """

    def __init__(self, design: Design, players: int | None = None, seed: int = 0) -> None:
        self.design, self.seed, self._reuses_library = design, seed, players is None
        self.players = players or (ADAPTIVE_PLAYER_COUNT if design.adaptive else FIXED_PLAYER_COUNT)
        self.population_traits = list_population_traits(design.model)
        lowest, highest = compute_payoff_range(design)
        scale = design.model.payoff_scale
        self._stake = scale if scale != 1 else max(-lowest, highest) / 2 or 1
        super().__init__(
            {
                "design": Subtask(2, partial(self._compute_reliability, design)),
                "gambles": Subtask(3, self._compute_gambles_reliability),
                "baseline": Subtask(1, self._compute_baseline),
            }
        )

    def result(self) -> GambleComparison:
        return GambleComparison(population_traits=self.population_traits, **self.results)

    def _find_library_result(self, field: str) -> Any:
        """Return `field` of the comparison of the library's gambles, if they are the match."""
        fingerprint = match_gambles(self.design).fingerprint
        if not self._reuses_library or fingerprint == self.design.fingerprint:
            return None
        results = load_library_results(get_gambles_key(self.design))
        return results["comparison"][field] if results.get("fingerprint") == fingerprint else None

    def _compute_gambles_reliability(self) -> object:
        gambles = match_gambles(self.design)
        if gambles.fingerprint == self.design.fingerprint:
            return self.results["design"]
        return self._find_library_result("gambles") or self._compute_reliability(gambles)

    def _compute_baseline(self) -> object:
        count = max(self.players, MIN_BASELINE_COUNT) if self._reuses_library else self.players
        simulate = partial(compute_baseline, match_gambles(self.design), count, self.seed)
        return self._find_library_result("baseline") or simulate()

    def _compute_reliability(self, design: Design) -> TaskReliability:
        simulator, generator = Simulator(design), torch.Generator().manual_seed(self.seed)

        def simulate_population(count: int, noise_factor: float = 1) -> Retest:
            # `compute_batch_posterior` uses the seed 0, and no player may be one of its points.
            traits = draw_population(design, self._stake, count, self.seed + 1)
            if noise_factor != 1:
                traits["noise"] = traits["noise"] * noise_factor
            return simulate_retest(simulator, traits, generator)

        low_noise_count = max(2, self.players // LOW_NOISE_DIVISOR)
        return TaskReliability(
            fingerprint=design.fingerprint,
            retest=simulate_population(self.players),
            low_noise_retest=simulate_population(low_noise_count, LOW_NOISE_FACTOR)
            if "noise" in self.population_traits
            else None,
        )


def compute_baseline(gambles: Design, players: int, seed: int) -> Baseline:
    """Score `gambles` on `players` from the prior. Each gets fixed gambles in a random order."""
    prior, simulator = get_prior(gambles), Simulator(gambles)
    generator = torch.Generator().manual_seed(seed)
    truth = prior.sample_positions(players, generator)
    plays = simulator.play(prior.compute_traits(truth), generator).plays
    if not gambles.adaptive:
        plays = plays.gather(1, torch.rand(plays.shape, generator=generator).argsort(1))
    point_count = find_point_count(simulator.choice_table, prior, plays)
    final = compute_recovery(gambles, truth, plays, point_count)
    precision = compute_precision_curve(gambles, truth, plays, point_count, final)
    return Baseline(name=gambles.name, recovery=final, precision=precision)
