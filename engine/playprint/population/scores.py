"""Converts between positions and scores, the scale on which a population is normal.

A trait's *score* is Φ⁻¹ of its position. Scores are unbounded, so a normal population needs no
truncation and can concentrate at a bound of the range. N(0, 1) is uniform over the range.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.optimize import least_squares
from torch import Tensor

from playprint.core.errors import InputError
from playprint.players.catalog import Trait
from playprint.players.parameters import Normal, Range
from playprint.players.priors import Positions, draw_sobol_points

_NODES, _WEIGHTS = map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(24))
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


def to_positions(scores: Tensor) -> Positions:
    """Return Φ(`scores`), elementwise."""
    positions: Tensor = torch.special.ndtr(scores)
    return positions


def to_scores(positions: Positions) -> Tensor:
    """Return Φ⁻¹(`positions`), elementwise, clamped to finite values."""
    scores: Tensor = torch.special.ndtri(positions.clamp(1e-7, 1 - 1e-7))
    return scores


def shift_scores(
    positions: Positions, names: Sequence[Trait], shifts: Mapping[Trait, float]
) -> Positions:
    """Return `positions` of the traits `names`, with `shifts` added to those traits' scores."""
    offsets = torch.tensor([shifts.get(name, 0.0) for name in names])
    return to_positions(to_scores(positions) + offsets).where(offsets != 0, positions)


def draw_normal_points(count: int, dimensions: int, seed: int) -> Tensor:
    """Return quasi-random draws from N(0, I), of shape [`count`, `dimensions`]."""
    return to_scores(draw_sobol_points(count, dimensions, seed))


def compute_trait_moments(extent: Range, centre: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """Return a trait's mean and standard deviation in its natural units, by quadrature.

    Args:
        extent: The trait's range.
        centre: The mean of its scores, of any shape.
        spread: The standard deviation of its scores, broadcastable with `centre`.
    """
    values = extent.interpolate(to_positions(centre[..., None] + spread[..., None] * _NODES))
    mean = values @ _WEIGHTS
    return mean, ((values - mean[..., None]).square() @ _WEIGHTS).sqrt()


def solve_score_moments(trait: Trait, extent: Range, mean: float, sd: float) -> Normal:
    """Return the normal of scores that gives `trait` this `mean` and `sd` in its natural units.

    Raises:
        InputError: If no distribution within `extent` has these moments.
    """

    def compute_residuals(guess: np.ndarray) -> list[float]:
        centre, log_spread = torch.tensor(guess)
        moments = compute_trait_moments(extent, centre, log_spread.exp())
        return [float(moments[0] - mean) / sd, float(moments[1]) / sd - 1]

    solution = least_squares(compute_residuals, [0.0, -1.0], bounds=([-4, -9], [4, 1]))
    if solution.cost > 1e-4:
        low, high = extent.bounds
        raise InputError(
            f"a mean of {mean:g} with a standard deviation of {sd:g} does not fit in "
            f"this design's range, {low:g} to {high:g}",
            (trait,),
        )
    return Normal(mean=solution.x[0], sd=np.exp(solution.x[1]))
