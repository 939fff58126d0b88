"""A small simulated study, for trying the library without data of one's own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from playprint.core.display import Displayable
from playprint.designs import Design
from playprint.environment.boards import Board
from playprint.players.configuration import Model
from playprint.players.parameters import Range
from playprint.tables.moves import simulate

GROUP_SIZE = 20
MEDIAN_LOSS_AVERSIONS = {"control": 1.5, "stress": 2.1}
MEDIAN_NOISE = 0.25
LOG_SD = 0.25
ANXIETY_CORRELATION = 0.5

EXAMPLE_DESIGN = Design(
    name="Simulated example",
    model=Model(
        planning="finite",
        blocked_moves="hidden",
        payoff_scale=10,
        traits={
            "loss_aversion": Range(log_uniform=(0.4, 6)),
            "noise": Range(log_uniform=(0.04, 2)),
            "discount": 0.9,
            "lapse": 0.02,
        },
        targets=("loss_aversion",),
    ),
    boards=tuple(
        Board(moves=2, payoffs=((0, (gain, -loss), (gain + 4, -loss - 1)),))
        for gain in (10, 14, 18, 22)
        for loss in (6, 8, 10, 12)
    ),
)


@dataclass(frozen=True, repr=False)
class ExampleStudy(Displayable):
    """Simulated data, not people's.

    Attributes:
        design: Sixteen paths of two moves, whose cells are mixed gambles.
        moves: The moves table, with the true traits.
        people: Each simulated participant's `condition`, `anxiety` score and true traits.
    """

    design: Design
    moves: pd.DataFrame
    people: pd.DataFrame

    def _get_headline(self) -> str:
        counts = f"{len(self.people)} simulated participants, {len(self.moves):,} moves"
        return f"ExampleStudy (design, moves, people): {counts}"


def simulate_example_study(seed: int = 0) -> ExampleStudy:
    """Simulate two groups of `GROUP_SIZE` that differ in loss aversion, and not in noise.

    Within a group, `anxiety` correlates with log loss aversion at `ANXIETY_CORRELATION`.
    """
    conditions = np.repeat(list(MEDIAN_LOSS_AVERSIONS), GROUP_SIZE)
    medians = np.repeat(list(MEDIAN_LOSS_AVERSIONS.values()), GROUP_SIZE)
    aversion, noise, residual = np.random.default_rng(seed).normal(size=(3, len(conditions)))
    anxiety = ANXIETY_CORRELATION * aversion + np.sqrt(1 - ANXIETY_CORRELATION**2) * residual
    traits = {
        "loss_aversion": medians * np.exp(LOG_SD * aversion),
        "noise": MEDIAN_NOISE * np.exp(LOG_SD * noise),
    }
    moves = simulate(EXAMPLE_DESIGN, seed=seed, traits=traits)
    people = moves.drop_duplicates("participant", ignore_index=True).filter(regex="^(part|true_)")
    people.insert(1, "condition", conditions)
    people.insert(2, "anxiety", (40 + 10 * anxiety).round())
    return ExampleStudy(EXAMPLE_DESIGN, moves, people)
