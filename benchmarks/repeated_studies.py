"""Simulated repeated-measures studies.

As in `population_studies`, the participants do not come from the model's own family: their
positions in the traits' ranges are correlated normals clipped to the ranges.
"""

from dataclasses import dataclass

import numpy as np
import torch

from playprint.designs import Design
from playprint.designs.reference_designs import create_gamble
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.population import Sample

OCCASIONS, GROUPS = ("before", "after"), ("control", "treatment")
PLANTED_TRAIT = "loss_aversion"
# In positions: the traits' standard deviation, and the rise of noise on the second occasion.
SPREAD, NOISE_CHANGE = 0.15, 0.15
MEAN_NOISE = 0.35
POPULATION_SIZE = 200_000
SMALL_DESIGN = Design(
    model=Model(
        planning="finite",
        blocked_moves="hidden",
        traits={
            "gain_curvature": {"uniform": (0.5, 1.3)},
            "loss_aversion": {"log_uniform": (0.5, 4.5)},
            "noise": {"log_uniform": (0.05, 3)},
            "lapse": 0.02,
        },
        targets=("gain_curvature", "loss_aversion"),
    ),
    boards=(
        *(create_gamble(0, gain, -gain * n / 10) for gain in (2, 5) for n in range(2, 17)),
        *(create_gamble(gain * n / 20, gain, 0) for gain in (10, 20) for n in range(4, 14)),
    ),
)


@dataclass(frozen=True)
class Scenario:
    """A population that plays twice. With two groups, only the treatment group changes.

    Attributes:
        icc: The correlation of each trait between the occasions.
        change: The mean change of `PLANTED_TRAIT`, in standard deviations.
        dropout: The probability of missing the second occasion.
    """

    design: Design
    size: int
    icc: float
    change: float
    group_count: int = 1
    dropout: float = 0

    def draw_positions(self, is_treated: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        """Return positions by [occasion, participant, trait]. Levels share a common factor."""
        names = get_prior(self.design).names
        shape = len(is_treated), len(names)
        levels = 0.5 * rng.normal(size=(shape[0], 1)) + np.sqrt(0.75) * rng.normal(size=shape)
        scores = np.sqrt(self.icc) * levels + np.sqrt(1 - self.icc) * rng.normal(size=(2, *shape))
        scores[1, :, names.index(PLANTED_TRAIT)] += self.change * is_treated
        positions = 0.5 + SPREAD * scores
        positions[..., names.index("noise")] += MEAN_NOISE - 0.5
        positions[1, :, names.index("noise")] += NOISE_CHANGE * is_treated
        return torch.tensor(positions).float().clamp(0, 1)

    def draw_treated_values(self) -> torch.Tensor:
        """Return the traits of a large treated population, by [occasion, participant, trait]."""
        positions = self.draw_positions(np.ones(POPULATION_SIZE), np.random.default_rng(0))
        return torch.stack([get_prior(self.design).compute_values(p) for p in positions]).double()

    def simulate(self, seed: int) -> Sample:
        """Return one study."""
        rng, table = np.random.default_rng(seed), get_choice_table(self.design)
        groups = np.arange(self.size) % self.group_count
        positions = self.draw_positions(groups == self.group_count - 1, rng)
        traits = get_prior(self.design).compute_traits(positions.flatten(0, 1))
        rows = table.simulate_plays(traits, torch.Generator().manual_seed(seed)).rows.flatten(1)
        is_present = [np.ones(self.size, bool), rng.random(self.size) >= self.dropout]
        moves = {
            occasion: {f"sim{i}": table.get_moves(plays[i].tolist()) for i in np.flatnonzero(mask)}
            for occasion, plays, mask in zip(OCCASIONS, rows.chunk(2), is_present, strict=True)
        }
        conditions = {f"sim{index}": GROUPS[group] for index, group in enumerate(groups)}
        return Sample(self.design, {}, conditions).with_occasions(moves)
