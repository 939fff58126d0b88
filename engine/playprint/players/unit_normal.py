"""A normal distribution truncated to the unit interval, for numbers, arrays and tensors."""

import math
from typing import Any, NamedTuple

lazy import numpy as np
lazy import torch
lazy from scipy.special import ndtri

# Probabilities are clamped this far from 0 and 1, where quantiles are infinite.
MARGIN = 1e-15


class UnitNormal(NamedTuple):
    """`mean` and `sd` are those of the distribution before it is truncated."""

    mean: float
    sd: float

    @property
    def mass(self) -> float:
        """The untruncated probability of the unit interval."""
        return float(self._compute_tail(1.0) - self._compute_tail(0.0))

    def compute_cdf(self, value: Any) -> Any:
        """Return the cumulative probability of a number or a tensor from 0 to 1."""
        return (self._compute_tail(value) - self._compute_tail(0.0)) / self.mass

    def compute_quantile(self, probability: Any) -> Any:
        """Invert `compute_cdf`. Outside the unit interval, continue with a slope of 1."""
        below, is_tensor = self._compute_tail(0.0), hasattr(probability, "clamp")
        precise = probability.double() if is_tensor else np.asarray(probability, float)
        inside = precise.clip(0, 1)
        tail = (below + self.mass * inside).clip(MARGIN, 1 - MARGIN)
        score = torch.special.ndtri(tail) if is_tensor else ndtri(tail)
        value = (self.mean + self.sd * score).clip(0, 1) + (precise - inside)
        if is_tensor:
            return value.to(probability.dtype)
        return value if value.ndim else float(value)

    def compute_log_density(self, value: Any) -> Any:
        """Return the log density at a `value` from 0 to 1."""
        log_normaliser = math.log(self.sd * math.sqrt(math.tau) * self.mass)
        return -(((value - self.mean) / self.sd) ** 2) / 2 - log_normaliser

    def _compute_tail(self, value: Any) -> Any:
        """Return the untruncated probability below `value`."""
        score = (self.mean - value) / (max(self.sd, MARGIN) * math.sqrt(2))
        return (score.erfc() if hasattr(score, "erfc") else math.erfc(score)) / 2
