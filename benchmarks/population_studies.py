"""Simulated studies for the population benchmarks.

The simulated participants do not come from the model's own family: their positions in the traits'
ranges are correlated normals clipped to the ranges. Each study has a population of its own.
"""

from dataclasses import dataclass

import numpy as np
import torch

from playprint import Question, simulate
from playprint.designs import Design
from playprint.designs.reference_designs import create_gamble
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.population import Sample
from playprint.simulation.simulator import Simulator
from playprint.tables.moves import read_moves

CONDITIONS = ("control", "treatment")
# Mean positions in the range of noise: temperatures of about 0.4 and 2.2 without a
# `payoff_scale`, and 0.08 and 0.64 with one.
NOISE_LEVELS = {"low noise": 0.2, "noisy": 0.75}
CLICKER_FRACTION = 0.05
POPULATION_SIZE = 100_000
PLANNED_DESIGN = Design(
    model=Model(
        planning="finite",
        blocked_moves="hidden",
        traits={"loss_aversion": {"uniform": (0.5, 3.5)}, "noise": {"uniform": (1, 5)}},
        targets=("loss_aversion",),
    ),
    boards=tuple(create_gamble(0, 20, -loss) for loss in range(6, 16)),
)
PLANNED_POPULATION = {"loss_aversion": {"mean": 2, "sd": 0.3}, "noise": {"mean": 3, "sd": 0.5}}


@dataclass(frozen=True)
class SimulatedStudy:
    """A sample with a covariate `x` that is unrelated to it, and the true differences in means."""

    sample: Sample
    differences: dict[str, float]


def simulate_study(
    design: Design, noise_level: str, planted_trait: str | None, group_size: int, seed: int
) -> SimulatedStudy:
    """Simulate two conditions. `planted_trait` differs by 0.3 to 0.8 of its standard deviation."""
    prior, rng = get_prior(design), np.random.default_rng(seed)
    trait_count = len(prior.names)
    centres = np.tile(rng.uniform(0.35, 0.65, trait_count), (2, 1))
    centres[:, prior.names.index("noise")] = NOISE_LEVELS[noise_level]
    spreads, loadings = (
        rng.uniform(0.05, 0.2, trait_count),
        rng.uniform(-0.6, 0.6, trait_count),
    )
    if planted_trait:
        index = prior.names.index(planted_trait)
        centres[1, index] += rng.uniform(0.3, 0.8) * rng.choice([-1, 1]) * spreads[index]

    def draw_positions(count: int) -> torch.Tensor:
        common = rng.normal(size=(2, count, 1)) * loadings
        unique = rng.normal(size=common.shape) * np.sqrt(1 - loadings**2)
        return torch.tensor(centres[:, None] + spreads * (common + unique)).float().clamp(0, 1)

    positions = draw_positions(group_size).flatten(0, 1)
    traits = prior.compute_traits(positions)
    is_clicker = torch.tensor(rng.random(len(positions)) < CLICKER_FRACTION)
    traits["lapse"] = torch.where(is_clicker, 1.0, traits["lapse"])
    plays = _build_simulator(design).play(traits, torch.Generator().manual_seed(seed)).plays
    moves = {
        f"sim{index}": get_choice_table(design).get_moves(play)
        for index, play in enumerate(plays.tolist())
    }
    conditions = {name: CONDITIONS[index // group_size] for index, name in enumerate(moves)}
    covariate = dict(zip(moves, rng.normal(size=len(moves)).tolist(), strict=True))
    control, treatment = prior.compute_values(draw_positions(POPULATION_SIZE)).mean(1)
    differences = (treatment - control) * torch.tensor(centres[0] != centres[1])
    return SimulatedStudy(
        Sample(design, moves, conditions, {"x": covariate}),
        dict(zip(prior.names, differences.tolist(), strict=True)),
    )


def simulate_planned_study(question: Question, size: int, seed: int) -> Sample:
    """Simulate `size` players of `PLANNED_DESIGN`, with normal traits and the question's effect."""
    scores = np.random.default_rng(seed).normal(size=(3, size))
    values = {
        name: normal.mean + normal.sd * score
        for (name, normal), score in zip(question.population.items(), scores, strict=False)
    }
    groups, correlation = np.arange(size) % 2, question.correlation or 0
    values[question.trait] += (question.difference or 0) * (groups - 0.5)
    table = simulate(PLANNED_DESIGN, seed=seed, traits=values)
    moves = read_moves(PLANNED_DESIGN, table)
    if not correlation:
        conditions = map(CONDITIONS.__getitem__, groups)
        return Sample(PLANNED_DESIGN, moves, dict(zip(moves, conditions, strict=True)))
    answers = (correlation * scores[0] + np.sqrt(1 - correlation**2) * scores[2]).tolist()
    return Sample(PLANNED_DESIGN, moves, {}, {"x": dict(zip(moves, answers, strict=True))})


_simulators: dict[str, Simulator] = {}


def _build_simulator(design: Design) -> Simulator:
    if design.fingerprint not in _simulators:
        _simulators[design.fingerprint] = Simulator(design, max_points=4096, draw_count=64)
    return _simulators[design.fingerprint]
