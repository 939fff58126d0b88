"""Summarises a population fit as distributions, contrasts and associations."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor

from playprint.players.catalog import Trait
from playprint.population.findings import (
    AdjustedEstimates,
    Association,
    Contrast,
    ContrastKind,
    Distribution,
    Interval,
    PopulationEstimates,
)
from playprint.population.fitting import PopulationFit, fit_population, thin_draws
from playprint.population.hierarchy import centre_columns
from playprint.population.importance_samples import ImportanceSamples
from playprint.population.likelihoods import MovesLikelihood
from playprint.population.repeated_hierarchy import RepeatedHierarchy
from playprint.population.samples import Sample
from playprint.population.schedules import format_change
from playprint.population.scores import compute_trait_moments, to_positions

MIN_CORRELATION_SIZE = 10
STORED_DRAW_COUNT = 40


class Comparison(NamedTuple):
    """The labels of a contrast, and the sign with which each condition enters it."""

    condition: str
    baseline: str
    signs: dict[str, int]
    kind: ContrastKind | None = None


def fit_sample(
    sample: Sample,
    covariate: str | None = None,
    samples: ImportanceSamples | None = None,
    seed: int = 0,
    is_adjusted: bool = False,
) -> PopulationFit:
    """Fit the population model to `sample`.

    `covariate` and `is_adjusted` are those of `Sample.build_hierarchy`, and `samples` and `seed`
    those of `fit_population`.
    """
    hierarchy = sample.build_hierarchy(covariate, is_adjusted)
    return fit_population(hierarchy, MovesLikelihood(sample), samples, seed)


def iter_comparisons(sample: Sample) -> Iterator[Comparison]:
    """Yield the contrasts of `sample`. Repeated measures lead with the interactions."""

    def compare(base: str, other: str, kind: ContrastKind | None = None) -> Comparison:
        return Comparison(other, base, {other: 1, base: -1}, kind)

    if not (schedule := sample.schedule):
        yield from (compare(*pair) for pair in combinations(sample.sizes, 2))
        return
    label, changes = schedule.format_condition, list(combinations(schedule.occasions, 2))
    for base, other in combinations(schedule.groups, 2):
        for first, second in changes:
            signs = {label(other, second): 1, label(other, first): -1}
            signs |= {label(base, second): -1, label(base, first): 1}
            change = format_change(first, second)
            yield Comparison(label(other, change), label(base, change), signs, "interaction")
    for group in schedule.groups:
        yield from (compare(label(group, a), label(group, b), "paired") for a, b in changes)
    for base, other in combinations(schedule.groups, 2):
        yield from (compare(label(base, t), label(other, t), "between") for t in schedule.occasions)


def summarize_population(sample: Sample, fit: PopulationFit) -> PopulationEstimates:
    """Return each condition's distributions and their contrasts; none if `fit` did not converge."""
    values: dict[str, Any] = {
        "people": len(sample.participants),
        "parameters": fit.draws.mean(0).tolist(),
    }
    if not fit.diagnostics.converged:
        return PopulationEstimates(distributions=[], contrasts=[], **values)
    hierarchy = fit.posterior.hierarchy
    population = hierarchy.unpack(fit.draws)
    by_condition = population.centres, hierarchy.compute_total_spreads(fit.draws)
    names = list(sample.sizes)
    order = [sample.condition_indices[name] for name in names]
    distributions, contrasts = [], []
    for trait_index, trait in enumerate(sample.measured_traits):
        extent = sample.design.model.ranges[trait]
        centres, spreads = (draws[:, order, trait_index].T for draws in by_condition)
        means, sds = compute_trait_moments(extent, centres, spreads)
        medians = extent.interpolate(to_positions(centres))
        stored = thin_draws(torch.stack([centres.T, spreads.T], -1), STORED_DRAW_COUNT)
        distributions += [
            Distribution(
                trait=trait,
                condition=name,
                people=sample.sizes[name],
                mean=Interval.from_draws(means[index]),
                median=Interval.from_draws(medians[index]),
                sd=Interval.from_draws(sds[index]),
                centre=float(centres[index].median()),
                spread=float(spreads[index].median()),
                score_draws=stored[:, index].round(decimals=5).tolist(),
            )
            for index, name in enumerate(names)
        ]
        for comparison in iter_comparisons(sample):
            signs = torch.tensor([comparison.signs.get(name, 0) for name in names]).double()
            contrasts.append(_summarize_contrast(trait, comparison, signs, means, medians, sds))
    fraction = Interval.from_draws(population.contaminant_logit.sigmoid())
    return PopulationEstimates(
        distributions=distributions, contrasts=contrasts, contaminant_fraction=fraction, **values
    )


def _summarize_contrast(
    trait: Trait, comparison: Comparison, signs: Tensor, means: Tensor, medians: Tensor, sds: Tensor
) -> Contrast:
    difference, pooled = signs @ means, sds[signs != 0].square().mean(0)
    return Contrast(
        trait=trait,
        condition=comparison.condition,
        baseline=comparison.baseline,
        difference=Interval.from_draws(difference),
        standardised=Interval.from_draws(difference / pooled.sqrt()),
        median_difference=Interval.from_draws(signs @ medians),
        sd_difference=Interval.from_draws(signs @ sds),
        chance_positive=float((difference > 0).double().mean()),
        kind=comparison.kind,
    )


def select_with_covariates(sample: Sample, covariates: Sequence[str]) -> Sample | None:
    """Return the participants of `sample` who have a value for each of `covariates`.

    The result is None if they are too few, or a covariate does not vary within conditions.
    """
    columns = [sample.covariates[name] for name in covariates]
    subset = sample.select(lambda name: all(name in values for values in columns))
    if sample.schedule and not subset.covers_conditions(sample):
        return None
    for values in columns:
        cells = {(subset.get_condition(p), values[subset.get_participant(p)]) for p in subset.moves}
        if len(cells) <= len(subset.sizes):
            return None
    min_size = MIN_CORRELATION_SIZE + len(subset.sizes) + len(covariates) - 2
    return subset if len(subset.participants) >= min_size else None


def summarize_associations(sample: Sample, covariate: str, fit: PopulationFit) -> list[Association]:
    """Return each trait's correlation with `covariate`; none if `fit` did not converge.

    In repeated measures, its correlations with each change from the first occasion follow.
    """
    if not fit.diagnostics.converged:
        return []
    hierarchy = fit.posterior.hierarchy
    index = sample.adjusted_for.index(covariate) if hierarchy.is_adjusted else 0
    residual_sd = _compute_residual_sd(hierarchy.covariates, hierarchy.condition_indices, index)
    population = hierarchy.unpack(fit.draws)
    fractions = hierarchy.condition_indices.bincount().double() / len(sample.moves)
    terms = {covariate: (population.slopes[:, index], fractions @ population.spreads.square())}
    if sample.schedule and isinstance(hierarchy, RepeatedHierarchy):
        slopes = hierarchy.compute_condition_slopes(fit.draws, population)[:, :, index]
        spreads = population.spreads.unflatten(1, (hierarchy.group_count, -1))
        iccs, (first, *later) = hierarchy.compute_iccs(fit.draws), sample.schedule.occasions
        group_fractions = fractions.view(hierarchy.group_count, -1).sum(1)
        for occasion in later:
            i, j = (sample.occasion_indices[name] for name in (first, occasion))
            a, b = spreads[:, :, i], spreads[:, :, j]
            variances = group_fractions @ (a.square() + b.square() - 2 * iccs * a * b)
            label = f"{covariate} (with the change {format_change(first, occasion)})"
            terms[label] = slopes[:, j] - slopes[:, i], variances
    rows = []
    for label, (slope, variance) in terms.items():
        correlations = residual_sd * slope / ((residual_sd * slope).square() + variance).sqrt()
        intervals = map(Interval.from_draws, correlations.T)
        rows += [
            Association(trait=t, covariate=label, people=len(sample.participants), correlation=r)
            for t, r in zip(sample.measured_traits, intervals, strict=True)
        ]
    return rows


def summarize_adjusted(sample: Sample, fit: PopulationFit) -> AdjustedEstimates | None:
    """Return the results of an adjusted `fit` of `sample`, or None if it did not converge."""
    if not fit.diagnostics.converged:
        return None
    names = sample.adjusted_for
    return AdjustedEstimates(
        covariates=names,
        people=len(sample.participants),
        contrasts=summarize_population(sample, fit).contrasts,
        associations=[row for name in names for row in summarize_associations(sample, name, fit)],
    )


def _compute_residual_sd(covariates: Tensor, conditions: Tensor, index: int) -> float:
    """Return the SD of column `index` of `covariates`, given the others and `conditions`."""
    centred = centre_columns(covariates, conditions)
    column, others = centred[:, index], centred[:, torch.arange(centred.shape[1]) != index]
    residuals = column - others @ torch.linalg.pinv(others, rtol=1e-6) @ column
    return float(residuals.square().mean().sqrt())
