"""Parameter specs, and the settings that a design file can give one parameter."""

import math
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from pydantic import Discriminator, Field, Tag, model_validator

from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.players.unit_normal import UnitNormal

if TYPE_CHECKING:
    from torch import Tensor

# The value of each parameter: a number that all players share, or a tensor over players.
type Traits = dict[str, Tensor | float]

MIN_TRUNCATED_MASS = 0.001


class ParameterSpec(NamedTuple):
    """One parameter of a player model.

    Attributes:
        label: The name shown to researchers and participants.
        description: One plain sentence, shown with the label.
        default: The value if a design does not set the parameter.
        minimum: The lowest value that a design may give it.
        maximum: The highest value that a design may give it.
        prior: Its prior when a design is converted to the model. Without one it stays fixed.
    """

    label: str
    description: str
    default: float
    minimum: float
    maximum: float
    prior: Range | None = None


class TruncatedNormal(FrozenModel):
    """A normal distribution with `mean` and `sd`, restricted to values from `low` to `high`."""

    mean: float
    sd: Annotated[float, Field(gt=0)]
    low: float
    high: float


class TruncatedLogNormal(FrozenModel):
    """The same for a trait's logarithm, which has the standard deviation `log_sd`."""

    median: Annotated[float, Field(gt=0)]
    log_sd: Annotated[float, Field(gt=0)]
    low: float
    high: float


class Range(FrozenModel):
    """The prior of one trait, between two bounds. Exactly one field is set.

    A trait value's *position* is the prior's cumulative probability, from 0 to 1.
    """

    uniform: tuple[float, float] | None = None
    log_uniform: tuple[float, float] | None = None
    normal: TruncatedNormal | None = create_omittable_field()
    log_normal: TruncatedLogNormal | None = create_omittable_field()

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in Range.model_fields) != 1:
            raise ValueError(
                'give one of {"uniform": [a, b]}, {"log_uniform": [a, b]}, "normal" or "log_normal"'
            )
        low, high = self.bounds
        if low >= high:
            raise ValueError(f"the prior {low:g} to {high:g} is empty; put the lower end first")
        if self.is_log_scale and low <= 0:
            raise ValueError(f"a prior on a log scale must start above 0, not at {low:g}")
        if not self.is_flat and self._normal.mass < MIN_TRUNCATED_MASS:
            raise ValueError(
                f"{low:g} to {high:g} holds less than {MIN_TRUNCATED_MASS:.1%} of the distribution"
            )
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        if truncated := self.normal or self.log_normal:
            return truncated.low, truncated.high
        bounds = self.uniform or self.log_uniform
        assert bounds is not None
        return bounds

    @property
    def is_log_scale(self) -> bool:
        return bool(self.log_uniform or self.log_normal)

    @property
    def is_flat(self) -> bool:
        """Whether the prior is uniform on its scale."""
        return not (self.normal or self.log_normal)

    def interpolate(self, position: Any) -> Any:
        """Return the value at `position`, a number, an array or a tensor. It extrapolates."""
        low, high = self.bounds
        fraction = position if self.is_flat else self._normal.compute_quantile(position)
        if not self.is_log_scale:
            return fraction * (high - low) + low
        # On tensors, exp is many times faster than a power.
        exponent = fraction * math.log(high / low)
        return low * (exponent.exp() if hasattr(exponent, "exp") else (high / low) ** fraction)

    def compute_position(self, value: Any) -> Any:
        """Return the position of `value`, a number or a tensor within the bounds."""
        fraction = self._compute_fraction(value)
        return fraction if self.is_flat else self._normal.compute_cdf(fraction)

    def compute_log_density(self, value: Tensor) -> Tensor:
        """Return the log density at `value`, within the bounds, on the trait's own scale."""
        logs = -value.log() if self.is_log_scale else value.new_zeros(value.shape)
        if not self.is_flat:
            logs = logs + self._normal.compute_log_density(self._compute_fraction(value))
        return logs - math.log(self._width)

    @property
    def _width(self) -> float:
        low, high = self.bounds
        return math.log(high / low) if self.is_log_scale else high - low

    def _compute_fraction(self, value: Any) -> Any:
        """Map the bounds to 0 and 1, linearly on the prior's scale."""
        if not self.is_log_scale:
            return (value - self.bounds[0]) / self._width
        ratio = value / self.bounds[0]
        return (ratio.log() if hasattr(ratio, "log") else math.log(ratio)) / self._width

    @property
    def _normal(self) -> UnitNormal:
        """The distribution of `_compute_fraction`, unless the prior is flat."""
        if self.normal:
            centre, sd = self.normal.mean, self.normal.sd
        else:
            assert self.log_normal
            centre, sd = self.log_normal.median, self.log_normal.log_sd
        return UnitNormal(self._compute_fraction(centre), sd / self._width)


def _get_setting_tag(setting: Any) -> str:
    if isinstance(setting, dict | Range):
        return "<prior>"
    return "<tied>" if isinstance(setting, str) and setting.isidentifier() else "<fixed>"


# A fixed value, a prior, or the name of the trait whose value this one shares.
TraitSetting = Annotated[
    Annotated[float, Tag("<fixed>")]
    | Annotated[Range, Tag("<prior>")]
    | Annotated[str, Tag("<tied>")],
    Discriminator(_get_setting_tag),
]


class Normal(FrozenModel):
    """A normal distribution on a trait's own scale."""

    mean: float
    sd: Annotated[float, Field(gt=0)]
