"""Summarises findings as the population for which to design and plan the next study."""

import math

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.pilots import MAX_NAME_LENGTH, Pilot
from playprint.players.configuration import Model
from playprint.players.parameters import Normal, Range, TruncatedLogNormal, TruncatedNormal
from playprint.players.unit_normal import UnitNormal
from playprint.population.findings import Distribution, Findings
from playprint.population.scores import compute_trait_moments, to_positions, to_scores

QUANTILE_COUNT = 200
# Of a prior before truncation, as fractions of the range. The widest is nearly flat.
MIN_PRIOR_SD, MAX_PRIOR_SD = 0.005, 3.0


def summarize_pilot(
    design: Design, findings: Findings, condition: str | None = None, name: str | None = None
) -> Pilot:
    """Return the population that `findings` estimate, with its uncertainty.

    Args:
        design: The design that was analysed.
        findings: The result of `analyse`.
        condition: The one condition to use. By default all are pooled, weighted by their sizes.
        name: The pilot's name. The default is that of `design`.

    Raises:
        InputError: If `findings` are of another design, are outdated or have no estimates, or
            `condition` is not one of their conditions.
    """
    rows = findings.everyone.distributions
    if findings.fingerprint != design.fingerprint:
        raise InputError(f"these findings are of {findings.design!r}, not of {design.name!r}")
    if not rows:
        raise InputError("the population fit did not converge, so there are no estimates to use")
    if findings.is_outdated or not rows[0].score_draws:
        raise InputError("these findings come from an outdated method; analyse again")
    people = findings.everyone.people
    if condition is not None:
        names = ", ".join(dict.fromkeys(row.condition for row in rows))
        if not (rows := [row for row in rows if row.condition == condition]):
            raise InputError(f"{condition} is not one of {names}", ("condition",))
        people = rows[0].people

    priors, population, draws = {}, {}, {}
    for trait in dict.fromkeys(row.trait for row in rows):
        own, extent = [row for row in rows if row.trait == trait], findings.ranges[trait]
        centres, spreads = torch.tensor([row.score_draws for row in own]).double().unbind(-1)
        estimates = torch.tensor([[[row.mean.estimate], [row.sd.estimate]] for row in own])
        (population[trait],) = _pool_moments(own, *estimates.double().unbind(1))
        draws[trait] = _pool_moments(own, *compute_trait_moments(extent, centres, spreads))
        priors[trait] = _fit_prior(extent, _get_weights(own), centres, spreads)
    model = dict(design.model) | {"traits": design.model.traits | priors, "prior": "full"}
    return Pilot(
        name=(name or design.name)[:MAX_NAME_LENGTH],
        people=people,
        model=Model.model_validate(model),
        population=population,
        draws=tuple(dict(zip(draws, d, strict=True)) for d in zip(*draws.values(), strict=True)),
    )


def _get_weights(rows: list[Distribution]) -> Tensor:
    sizes = torch.tensor([row.people for row in rows]).double()
    return sizes / sizes.sum()


def _pool_moments(rows: list[Distribution], means: Tensor, sds: Tensor) -> list[Normal]:
    """Return the mean and the pooled SD of each column of `means` and `sds`, [rows, draws]."""
    weights = _get_weights(rows)
    pairs = zip((weights @ means).tolist(), (weights @ sds.square()).sqrt().tolist(), strict=True)
    return [Normal(mean=_round_significant(mean), sd=_round_significant(sd)) for mean, sd in pairs]


def _fit_prior(extent: Range, weights: Tensor, centres: Tensor, spreads: Tensor) -> Range:
    """Return the truncated normal, on the scale of `extent`, nearest to the predictive mixture.

    Args:
        extent: The trait's prior in the pilot, whose bounds are kept.
        weights: The weight of each condition.
        centres: Draws of the mean score, [conditions, draws].
        spreads: Draws of the scores' standard deviation, of the same shape.
    """
    low, high = extent.bounds
    flat = Range(log_uniform=(low, high)) if extent.is_log_scale else Range(uniform=(low, high))
    nodes = to_scores((torch.arange(QUANTILE_COUNT).double() + 0.5) / QUANTILE_COUNT)
    values = extent.interpolate(to_positions(centres[..., None] + spreads[..., None] * nodes))
    fractions = flat.compute_position(values).flatten(1)

    def compute_loss(guess: np.ndarray) -> float:
        logs = UnitNormal(guess[0], math.exp(guess[1])).compute_log_density(fractions)
        return -float(weights @ logs.mean(1))

    bounds = [(0, 1), (math.log(MIN_PRIOR_SD), math.log(MAX_PRIOR_SD))]
    start = np.array([float(fractions.mean()), -2])
    fraction, log_sd = minimize(compute_loss, start, bounds=bounds).x.tolist()
    centre = min(max(_round_significant(flat.interpolate(fraction)), low), high)
    if extent.is_log_scale:
        sd = _round_significant(math.exp(log_sd) * math.log(high / low))
        return Range(log_normal=TruncatedLogNormal(median=centre, log_sd=sd, low=low, high=high))
    sd = _round_significant(math.exp(log_sd) * (high - low))
    return Range(normal=TruncatedNormal(mean=centre, sd=sd, low=low, high=high))


def _round_significant(value: float) -> float:
    return float(f"{value:.4g}")
