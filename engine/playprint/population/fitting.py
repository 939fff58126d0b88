"""Samples the posterior of a population's parameters until its diagnostics pass.

Each participant's scores are integrated out over importance samples of their own, and Hamiltonian
Monte Carlo samples the parameters that remain. Both have an error, and both are refined: the
chains run longer, and the importance samples are refitted with twice the points.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.population.adaptation import adapt_to_mode, redraw_samples
from playprint.population.convergence import MAX_INTEGRATION_ERROR, diagnose, sample_until_mixed
from playprint.population.findings import Diagnostics
from playprint.population.hierarchy import Hierarchy, Parameters
from playprint.population.hmc import HamiltonianSampler
from playprint.population.importance_samples import ImportanceSamples, ScoreLikelihood
from playprint.population.marginal import MarginalPosterior

MAX_POINT_COUNT = 2**15
# Over all participants. With six traits a point takes 116 bytes.
MAX_TOTAL_POINT_COUNT = 2**23
PROPOSAL_DRAW_COUNT, ERROR_DRAW_COUNT = 64, 256
OVERDISPERSION = 1.6


@dataclass(frozen=True)
class PopulationFit:
    """Draws of the parameters, and the posterior that they were drawn from."""

    posterior: MarginalPosterior
    draws: Float[Tensor, "draws parameters"]
    diagnostics: Diagnostics

    def compute_contaminant_probabilities(self) -> Float[Tensor, " participants"]:
        """Return each participant's posterior probability of being a contaminant."""
        model, contaminant = self.posterior.compute_log_joint(
            thin_draws(self.draws, PROPOSAL_DRAW_COUNT)
        )
        return (contaminant - model).sigmoid().mean(0)

    def compute_weights(self) -> Float[Tensor, "participants points"]:
        """Return the posterior weights of each participant's points under the player model."""
        return self.posterior.compute_weights(thin_draws(self.draws, PROPOSAL_DRAW_COUNT))


def fit_population(
    hierarchy: Hierarchy,
    likelihood: ScoreLikelihood,
    samples: ImportanceSamples | None = None,
    seed: int = 0,
) -> PopulationFit:
    """Sample the posterior of a hierarchical model.

    Args:
        hierarchy: The density of each participant's scores.
        likelihood: The likelihood of each participant's choices given their scores.
        samples: These participants' importance samples from an earlier fit, to start from.
        seed: The seed of all random draws.

    Returns:
        The last fit tried. Its draws must not be reported unless `diagnostics.converged`.
    """
    generator = torch.Generator().manual_seed(seed)
    if samples is None:
        posterior, mode = adapt_to_mode(hierarchy, likelihood, generator)
    else:
        posterior = MarginalPosterior(hierarchy, samples, likelihood.contaminant_log_likelihoods)
        start = torch.zeros(hierarchy.parameter_count, dtype=torch.double)
        posterior = posterior.refine_sites(start)
        mode = posterior.find_mode(start)
    sampler = HamiltonianSampler(posterior, mode, posterior.estimate_root(mode), generator)
    draws = sampler.warm_up()
    point_count = samples.point_count if samples else 2 * posterior.samples.point_count
    while True:
        if posterior.samples.point_count < point_count:
            # Overdispersed draws make the points cover regions that the chains have not visited.
            covered = thin_draws(draws, PROPOSAL_DRAW_COUNT)
            covered[::2] = draws.mean(0).lerp(covered[::2], OVERDISPERSION)
            posterior = redraw_samples(posterior, likelihood, covered, point_count, generator)
        posterior = posterior.refine_sites(draws.mean(0))
        if posterior is not sampler.log_density:
            sampler.set_target(posterior)
        draws = sampler.warm_up()
        point_count *= 2
        is_last = point_count > get_max_point_count(len(hierarchy.condition_indices))
        # Skip the full run if the warm-up's draws already show too much integration error.
        if is_last or posterior.estimate_integration_error(draws) <= MAX_INTEGRATION_ERROR:
            chains = sample_until_mixed(sampler, hierarchy.compute_monitored)
            draws = chains.flatten(0, 1)
            error = posterior.estimate_integration_error(thin_draws(draws, ERROR_DRAW_COUNT))
            if is_last or error <= MAX_INTEGRATION_ERROR:
                monitored = hierarchy.compute_monitored(chains)
                diagnostics = diagnose(monitored, error, posterior.samples.point_count)
                return PopulationFit(posterior, draws, diagnostics)


def get_max_point_count(participant_count: int) -> int:
    """Return the maximum number of points for each participant, a power of 2."""
    affordable = MAX_TOTAL_POINT_COUNT // participant_count
    return min(MAX_POINT_COUNT, 1 << affordable.bit_length() - 1)


def thin_draws(draws: Parameters, count: int) -> Parameters:
    """Return `count` of the draws, from all iterations and chains."""
    order = torch.randperm(len(draws), generator=torch.Generator().manual_seed(0))
    return draws[order[:count]]
