"""Latent correlations between the same participants' traits in two designs.

Each design has its own population fit, whitened so that scores are N(0, I). In that space each
participant's posterior is approximated by N(m, C), and each whitened trait has a correlation ρ
between the designs. With Σ the joint covariance and K = Σ⁻¹ - I, a participant's likelihood of ρ is
|Σ|^-½ |I + CK|^-½ exp(-m'K(I + CK)⁻¹m / 2). ρ has a uniform prior. Probable contaminants are
excluded, because random responses in both designs would inflate the correlation.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from playprint.core.errors import InputError
from playprint.players.catalog import Trait
from playprint.population.convergence import diagnose, sample_until_mixed
from playprint.population.estimates import MIN_CORRELATION_SIZE
from playprint.population.findings import Agreement, Diagnostics, Interval
from playprint.population.fitting import PopulationFit
from playprint.population.hmc import HamiltonianSampler
from playprint.population.normals import to_mean_and_covariance
from playprint.population.samples import MIN_CONDITION_SIZE, Sample

MAX_ANGLE = 6
# The likelihood of ρ is finite for posterior variances below 2.
MAX_POSTERIOR_VARIANCE = 1.5


class _WhitenedPosteriors(NamedTuple):
    """Participants' posteriors, and the symmetric root of the traits' correlation matrix."""

    means: Tensor
    covariances: Tensor
    root: Tensor


def pair_samples(first: Sample, second: Sample) -> tuple[Sample, Sample]:
    """Restrict two samples to their common participants, with the order and conditions of `first`.

    Raises:
        InputError: If `first` has repeated measures, or the samples share no measured trait or too
            few participants.
    """
    if first.schedule:
        raise InputError("agreement with a second design needs one play of each; omit the repeats")
    first = first.select(second.moves.__contains__)
    if not _get_shared_traits(first, second):
        raise InputError("the two designs have no measured trait in common")
    if len(first.moves) < MIN_CORRELATION_SIZE + len(first.sizes) - 1:
        raise InputError(
            f"only {len(first.moves)} participants are in both moves tables; "
            "name each person the same way in both"
        )
    moves = {name: second.moves[name] for name in first.moves}
    return first, replace(first, design=second.design, moves=moves)


def estimate_agreements(
    samples: tuple[Sample, Sample], fits: tuple[PopulationFit, PopulationFit]
) -> tuple[list[Agreement], Diagnostics]:
    """Estimate the agreement for each trait that both designs measure.

    Args:
        samples: The result of `pair_samples`.
        fits: The population fit of each sample.

    Returns:
        The agreements and the worst diagnostics. The list is empty if a fit did not converge or
        nearly all participants are contaminants.
    """
    traits = _get_shared_traits(*samples)
    is_kept = torch.maximum(*(fit.compute_contaminant_probabilities() for fit in fits)) < 0.5
    candidates = [fit.diagnostics for fit in fits]
    worst = min(candidates, key=lambda d: (d.converged, -d.integration_error))
    if not worst.converged or is_kept.sum() < MIN_CONDITION_SIZE:
        return [], worst
    first, second = (_whiten_posteriors(samples[i], fits[i], traits, is_kept) for i in (0, 1))
    chains = _draw_correlations(first, second)
    diagnostics = diagnose(chains, worst.integration_error, worst.point_count)
    if not diagnostics.converged:
        return [], diagnostics
    whitened = chains.flatten(0, 1)
    scale = (first.root.square().sum(1) * second.root.square().sum(1)).sqrt()
    correlations = whitened @ (first.root * second.root).T / scale
    estimates = torch.cat([first.means @ first.root, second.means @ second.root], 1)
    observed = estimates.T.corrcoef().diagonal(len(traits)).nan_to_num().tolist()
    intervals = map(Interval.from_draws, correlations.T)
    return [
        Agreement(trait=trait, people=len(first.means), correlation=interval, observed=r)
        for trait, interval, r in zip(traits, intervals, observed, strict=True)
    ], diagnostics


def _get_shared_traits(first: Sample, second: Sample) -> list[Trait]:
    return [trait for trait in first.measured_traits if trait in second.measured_traits]


def _whiten_posteriors(
    sample: Sample, fit: PopulationFit, traits: list[Trait], is_kept: Tensor
) -> _WhitenedPosteriors:
    indices = [sample.measured_traits.index(trait) for trait in traits]
    hierarchy, parameters = fit.posterior.hierarchy, fit.draws.mean(0)
    weights = fit.posterior.compute_weights(parameters[None])
    moments = (weights[:, None] @ fit.posterior.samples.statistics)[is_kept, 0]
    means, covariances = to_mean_and_covariance(moments)
    means, covariances = means[:, indices], covariances[:, indices][:, :, indices]

    population, conditions = hierarchy.unpack(parameters), hierarchy.condition_indices[is_kept]
    correlation = (population.correlation_root @ population.correlation_root.mT)[0]
    eigenvalues, axes = torch.linalg.eigh(correlation[indices][:, indices])
    root = axes * eigenvalues.sqrt() @ axes.T
    whiten = root.inverse() / population.spreads[conditions][:, None, indices]
    means = (whiten @ (means - population.centres[conditions][:, indices])[..., None])[..., 0]
    eigenvalues, axes = torch.linalg.eigh(whiten @ covariances @ whiten.mT)
    variances = eigenvalues.clamp(1e-4, MAX_POSTERIOR_VARIANCE)
    return _WhitenedPosteriors(means, axes * variances[:, None] @ axes.mT, root)


def _draw_correlations(first: _WhitenedPosteriors, second: _WhitenedPosteriors) -> Tensor:
    """Return posterior draws of ρ, by [iteration, chain, trait]."""
    trait_count = first.means.shape[1]
    pairs = zip(first.covariances, second.covariances, strict=True)
    precisions = torch.stack([torch.block_diag(*both) for both in pairs]).inverse()
    weighted_means = precisions @ torch.cat([first.means, second.means], 1)[..., None]

    def compute_log_density(angles: Tensor) -> Tensor:
        rho = angles.clamp(-MAX_ANGLE, MAX_ANGLE).tanh()
        residual = 1 - rho.square()
        cross = torch.diag_embed(-rho / residual, trait_count)
        excess = torch.diag_embed((1 / residual - 1).repeat(1, 2)) + cross + cross.mT
        root = torch.linalg.cholesky(precisions + excess[:, None])
        solved = torch.linalg.solve_triangular(root, weighted_means, upper=False)
        log_determinant = root.diagonal(dim1=2, dim2=3).log().sum((1, 2))
        log_density: Tensor = solved.square().sum((1, 2, 3)) / 2 - log_determinant
        log_density = log_density - len(weighted_means) / 2 * residual.log().sum(1)
        # The Jacobian of tanh, which also holds beyond the clamp.
        return log_density - 2 * angles.cosh().log().sum(1)

    root = torch.eye(trait_count, dtype=torch.double) * 2 / len(weighted_means) ** 0.5
    sampler = HamiltonianSampler(
        compute_log_density, root[0] * 0, root, torch.Generator().manual_seed(0)
    )
    for _ in range(3):
        sampler.warm_up()
    return sample_until_mixed(sampler, torch.tanh).tanh()
