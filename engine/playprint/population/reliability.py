"""Retest reliability in repeated measures, of the latent traits and of individual estimates."""

from collections.abc import Mapping, Sequence

import numpy as np

from playprint.population.findings import Interval, Reliability
from playprint.population.fitting import PopulationFit
from playprint.population.repeated_hierarchy import RepeatedHierarchy
from playprint.population.samples import MIN_CONDITION_SIZE, Sample


def summarize_reliabilities(
    sample: Sample, fit: PopulationFit, estimates: Mapping[str, Sequence[float]]
) -> tuple[Reliability, ...]:
    """Return each trait's ICCs in each group; none if `fit` did not converge.

    Args:
        sample: A repeated-measures sample.
        fit: Its fit without covariates.
        estimates: For each play, the individual estimate of every free trait.
    """
    hierarchy, schedule = fit.posterior.hierarchy, sample.schedule
    if not (schedule and isinstance(hierarchy, RepeatedHierarchy) and fit.diagnostics.converged):
        return ()
    iccs, members = hierarchy.compute_iccs(fit.draws), schedule.group_plays()
    rows = []
    for trait_index, trait in enumerate(sample.measured_traits):
        column = list(sample.design.model.ranges).index(trait)
        for group in schedule.groups:
            complete = [plays for plays in members[group] if all(p in sample.moves for p in plays)]
            values = np.array([[estimates[play][column] for play in plays] for plays in complete])
            rows.append(
                Reliability(
                    trait=trait,
                    condition=group,
                    people=len(complete),
                    icc=Interval.from_draws(iccs[:, sample.group_indices[group], trait_index]),
                    observed=compute_consistency_icc(values),
                )
            )
    return tuple(rows)


def compute_consistency_icc(values: np.ndarray) -> float | None:
    """Return ICC(3,1) of `values` by [participant, occasion], or None if it is undefined."""
    if len(values) < MIN_CONDITION_SIZE or not np.ptp(values, 0).any():
        return None
    covariance = np.cov(values.T)
    return float((covariance.sum() / covariance.trace() - 1) / (len(covariance) - 1))
