"""Joint priors over the free traits.

A *position* has one coordinate per free trait: its cumulative probability under its own range.
Priors and posteriors are distributions over positions.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import torch
from jaxtyping import Float
from torch import Tensor
from torch.quasirandom import SobolEngine

from playprint.core.caches import cache_per_design
from playprint.players.catalog import Trait
from playprint.players.configuration import Model, PlayerType
from playprint.players.parameters import Normal, Range, Traits
from playprint.players.prospect_theory import CURVATURES

if TYPE_CHECKING:
    from playprint.designs import Design

Positions = Float[Tensor, "*points traits"]


def draw_sobol_points(
    count: int, dimensions: int, seed: int = 0
) -> Float[Tensor, "count dimensions"]:
    """Return the first `count` points of a scrambled Sobol sequence in the unit cube."""
    return SobolEngine(dimensions, scramble=True, seed=seed).draw(count)


@dataclass(frozen=True)
class Uniform:
    """One coordinate, uniform between two positions."""

    low: float = 0
    high: float = 1

    def transform_uniform(self, unit: Tensor) -> Tensor:
        """Apply the inverse CDF to uniform draws of any shape."""
        return self.low + (self.high - self.low) * unit

    def compute_log_density(self, position: Tensor) -> Tensor:
        inside = (position >= self.low) & (position <= self.high)
        return torch.where(inside, -math.log(self.high - self.low), -math.inf)


@dataclass(frozen=True)
class TypeMarginal:
    """One coordinate, whose trait is normal on its own scale and truncated to its range."""

    normal: Normal
    range: Range

    @cached_property
    def _masses(self) -> tuple[float, float]:
        """The untruncated mass below the range, and within it."""
        scale = self.normal.sd * math.sqrt(2)
        low, high = (math.erfc((self.normal.mean - end) / scale) / 2 for end in self.range.bounds)
        return low, high - low

    def transform_uniform(self, unit: Tensor) -> Tensor:
        """Apply the inverse CDF to uniform draws of any shape."""
        below, within = self._masses
        low, high = self.range.bounds
        score: Tensor = torch.special.ndtri(below + within * unit)
        value = (self.normal.mean + self.normal.sd * score).clamp(low, high)
        position: Tensor = self.range.compute_position(value)
        return position.clamp(0, 1)

    def compute_log_density(self, position: Tensor) -> Tensor:
        value: Tensor = self.range.interpolate(position)
        log_constant = -math.log(self.normal.sd * math.sqrt(math.tau) * self._masses[1])
        logs = (value - self.normal.mean).square() * (-0.5 / self.normal.sd**2) + log_constant
        return logs - self.range.compute_log_density(value)


@dataclass(frozen=True)
class Mixture:
    """A mixture of components, each a product of one marginal per coordinate."""

    weights: tuple[float, ...]
    components: tuple[tuple[Uniform | TypeMarginal, ...], ...]

    @classmethod
    def from_types(cls, types: tuple[PlayerType, ...], ranges: dict[Trait, Range]) -> Self:
        """Build one component per player type, over the traits of `ranges`."""
        total = sum(kind.weight for kind in types)
        components = (
            tuple(
                TypeMarginal(kind.traits[trait], prior) if trait in kind.traits else Uniform()
                for trait, prior in ranges.items()
            )
            for kind in types
        )
        return cls(tuple(kind.weight / total for kind in types), tuple(components))

    def transform_uniform(self, unit: Positions) -> Positions:
        """Map uniform points to the mixture. The first coordinate also selects the component."""
        positions, start = unit, 0.0
        for weight, marginals in zip(self.weights, self.components, strict=True):
            first, *others = unit.unbind(-1)
            pairs = zip(marginals, [((first - start) / weight).clamp(0, 1), *others], strict=True)
            drawn = torch.stack([marginal.transform_uniform(u) for marginal, u in pairs], -1)
            positions = torch.where(unit[..., :1] >= start, drawn, positions)
            start += weight
        return positions

    def compute_log_joint(self, positions: Positions) -> Float[Tensor, "*points components"]:
        """Return log p(position, component) for positions inside the unit cube."""
        logs = []
        for weight, marginals in zip(self.weights, self.components, strict=True):
            logs.append(torch.full_like(positions[..., 0], math.log(weight)))
            for marginal, position in zip(marginals, positions.unbind(-1), strict=True):
                if marginal != Uniform():
                    logs[-1] += marginal.compute_log_density(position)
        return torch.stack(logs).movedim(0, -1)


class Prior:
    """The joint prior of a model's free traits.

    Attributes:
        names: The free traits, in the order of a position's coordinates.
        fixed: The values of the parameters that are neither free nor tied to a free trait.
        targets: The coordinate of each target trait.
        types: The mixture of the player types, which need not be the prior.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.ranges = model.ranges
        self.names = list(self.ranges)
        self.fixed: Traits = {
            name: model.get_bounds(name)[0]
            for name in model.player.parameters
            if model.get_source(name) not in self.ranges
        }
        self.targets = [self.names.index(target) for target in model.targets]
        self.type_names = [kind.name for kind in model.player_types]
        self.types = Mixture.from_types(model.player_types, self.ranges)
        self._mixture = {"diagonal": self._build_diagonal(), "types": self.types}.get(model.prior)

    def _build_diagonal(self) -> Mixture:
        lower, upper = Uniform(0, 0.5), Uniform(0.5, 1)
        corners = (dict(zip(CURVATURES, c, strict=True)) for c in [(lower, upper), (upper, lower)])
        return Mixture(
            (0.5, 0.5), tuple(tuple(c.get(name, Uniform()) for name in self.names) for c in corners)
        )

    def transform_uniform(self, unit: Positions) -> Positions:
        """Map uniform points of the unit cube to positions that follow the prior."""
        return self._mixture.transform_uniform(unit) if self._mixture else unit

    def sample_positions(self, count: int, generator: torch.Generator) -> Positions:
        """Return `count` independent draws, [count, traits]."""
        return self.transform_uniform(torch.rand(count, len(self.names), generator=generator))

    def draw_points(self, count: int, seed: int = 0) -> Positions:
        """Return `count` quasi-random positions, [count, traits], for integrals over the prior."""
        return self.transform_uniform(draw_sobol_points(count, len(self.names), seed))

    def compute_log_density(self, positions: Positions) -> Float[Tensor, "*points"]:
        """Return the log density, which is -inf outside the unit cube."""
        inside = (positions.amin(-1) >= 0) & (positions.amax(-1) <= 1)
        logs = self._mixture.compute_log_joint(positions).logsumexp(-1) if self._mixture else 0.0
        return torch.where(inside, logs, -math.inf)

    def compute_values(self, positions: Positions) -> Float[Tensor, "*points traits"]:
        """Return the free traits on their own scales."""
        return torch.stack(list(self._compute_free_traits(positions).values())).movedim(0, -1)

    def compute_traits(self, positions: Positions) -> Traits:
        """Return every parameter of the player model; the free ones have the shape [*points]."""
        return self.complete_traits(self._compute_free_traits(positions))

    def complete_traits(self, free: Mapping[Trait, Tensor | float]) -> Traits:
        """Return every parameter, given the values of the free traits and any overrides."""
        values = self.fixed | dict(free)
        return values | {tied: values[source] for tied, source in self.model.ties.items()}

    def _compute_free_traits(self, positions: Positions) -> dict[Trait, Tensor]:
        return {
            trait: prior.interpolate(positions[..., index])
            for index, (trait, prior) in enumerate(self.ranges.items())
        }

    def standardise_traits(self, positions: Positions) -> Float[Tensor, "*points traits"]:
        """Return the free traits on the scale of `unexplained`: prior mean 0 and variance 1."""
        if not self._mixture:
            return (positions - 0.5) * math.sqrt(12)
        sd, mean = self._moments
        return (self.compute_values(positions) - mean.to(positions)) / sd.to(positions)

    def compute_weighted_targets(self, positions: Positions) -> Float[Tensor, "*points targets"]:
        """Return the standardised targets, scaled by emphasis so that their variances sum to 1."""
        emphasis = [(self.model.emphasis or {}).get(target, 1) for target in self.model.targets]
        weights = positions.new_tensor(emphasis) / sum(emphasis)
        return self.standardise_traits(positions)[..., self.targets] * weights.sqrt()

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        return torch.std_mean(self.compute_values(self.draw_points(2**14)), 0)

    def compute_type_probabilities(self, positions: Positions) -> Float[Tensor, "*points types"]:
        """Return p(type | position)."""
        return self.types.compute_log_joint(positions).softmax(-1)

    def compute_type_log_ratios(self, positions: Positions) -> Float[Tensor, "*points types"]:
        """Return log p(position, type) - log prior, to reweight a posterior into type odds."""
        if not self.type_names:
            return positions[..., :0]
        logs = self.types.compute_log_joint(positions)
        return logs - self.compute_log_density(positions)[..., None] if self._mixture else logs


@cache_per_design
def get_prior(design: Design) -> Prior:
    """Return the cached prior of the design's model."""
    return Prior(design.model)


def create_typed_model(model: Model) -> Model:
    """Return a copy of `model` whose prior is its player types, with ranges of 4 sd about them."""
    traits, types = dict(model.traits), model.types or model.get_paper_types()
    for trait in model.ranges:
        normals = [kind.traits[trait] for kind in types if trait in kind.traits]
        if len(normals) == len(types):
            spec = model.player.parameters[trait]
            low = max(spec.minimum, min(n.mean - 4 * n.sd for n in normals))
            high = max(n.mean + 4 * n.sd for n in normals)
            # A higher discount might be invalid with infinite planning.
            maximum = model.get_bounds(trait)[1] if trait == "discount" else spec.maximum
            traits[trait] = Range(uniform=(low, min(high, maximum)))
    return model.model_copy(update={"traits": traits, "prior": "types", "types": types})
