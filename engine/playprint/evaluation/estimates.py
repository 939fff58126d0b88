"""The Monte Carlo estimate that every score is reported as."""

import math
from typing import Self

import torch
from torch import Tensor

from playprint.core.schema import FrozenModel


class Score(FrozenModel):
    """A Monte Carlo estimate and its standard error."""

    value: float
    se: float

    @classmethod
    def from_samples(cls, samples: Tensor) -> Self:
        """Return the mean and standard error of `samples`, [samples]."""
        sd, mean = torch.std_mean(samples.double())
        return cls(value=float(mean), se=float(sd) / math.sqrt(len(samples)))
