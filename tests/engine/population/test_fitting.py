"""The sampler and its diagnostics on problems with known answers."""

import pytest
import torch
from torch.distributions import MultivariateNormal

from playprint.population.convergence import compute_r_hat_and_ess
from playprint.population.fitting import fit_population
from playprint.population.hierarchy import Hierarchy
from playprint.population.hmc import HamiltonianSampler
from playprint.population.marginal import MarginalPosterior
from playprint.population.normals import NormalMixtures, compute_statistics


class NormalLikelihood:
    """Each participant's scores are observed with normal errors."""

    def __init__(self, observed, sds):
        self.observed, self.sds = observed, sds
        self.contaminant_log_likelihoods = torch.full((len(observed),), -1e3)

    def __call__(self, scores):
        residuals = (scores - self.observed[..., None]) / self.sds[:, None]
        return -residuals.square().sum(1) / 2


def create_generator():
    return torch.Generator().manual_seed(0)


def sample_exact_posterior(hierarchy, likelihood):
    def compute_log_density(parameters):
        population = hierarchy.unpack(parameters)
        covariance = population.roots @ population.roots.mT + likelihood.sds.square().diag()
        normal = MultivariateNormal(population.centres, covariance)
        return normal.log_prob(likelihood.observed).sum(1) - parameters.square().sum(1) / 2

    identity = torch.eye(hierarchy.parameter_count, dtype=torch.double)
    sampler = HamiltonianSampler(
        compute_log_density, 0 * identity[0], identity / 10, create_generator()
    )
    for _ in range(4):
        sampler.warm_up()
    return sampler.sample(100).flatten(0, 1)


@pytest.mark.parametrize("sds", [(0.003, 0.003), (0.003, 3.0), (0.5, 0.5)])
def test_fit_matches_closed_form_integration_for_repeated_measures(sds):
    """The two scores are one trait before and after: a level plus a change."""
    level, change, *errors = torch.randn(4, 60, generator=create_generator())
    scores = torch.stack([0.5 * level, 0.5 * level + 0.3 + 0.3 * change], 1)
    likelihood = NormalLikelihood(
        scores + torch.stack(errors, 1) * torch.tensor(sds), torch.tensor(sds)
    )
    hierarchy = Hierarchy(2, torch.zeros(60, dtype=torch.long))
    fit = fit_population(hierarchy, likelihood)
    assert fit.diagnostics.converged

    def summarize(draws):
        population = hierarchy.unpack(draws)
        paired_difference = population.centres[:, 0].diff()
        correlation = population.correlation_root[:, 0, 1, :1]
        return torch.std_mean(
            torch.cat([paired_difference, correlation, population.spreads[:, 0].log()], 1), 0
        )

    sd, mean = summarize(fit.draws)
    expected_sd, expected_mean = summarize(sample_exact_posterior(hierarchy, likelihood))
    assert ((mean - expected_mean) / expected_sd).abs().max() < 0.25
    assert (sd / expected_sd).log().abs().max() < 0.2


def test_sampler_recovers_moments_of_skewed_target():
    """The logs of Gamma(3, 1) variables have mean digamma(3) and variance trigamma(3)."""
    identity = torch.eye(4, dtype=torch.double)
    sampler = HamiltonianSampler(
        lambda x: (3 * x - x.exp()).sum(1), identity[0], identity, create_generator()
    )
    sampler.warm_up()
    variance, mean = torch.var_mean(sampler.sample(200))
    assert float(mean) == pytest.approx(0.9228, abs=0.03)
    assert float(variance) == pytest.approx(0.3949, abs=0.03)


def test_sampler_rejects_jumps_to_a_spuriously_high_density():
    def compute_log_density(x):
        distance = x.square().sum(1)
        return (-distance / 2).where(distance < 4, 1e9)

    identity = torch.eye(2, dtype=torch.double)
    sampler = HamiltonianSampler(
        compute_log_density, 0 * identity[0], identity / 4, create_generator()
    )
    sampler.warm_up()
    assert sampler.sample(50).norm(dim=2).max() < 2


def test_mode_search_does_not_jump_to_a_spuriously_high_density():
    class SpuriousPosterior(MarginalPosterior):
        def __call__(self, x):
            return (-50 * (x - 1).square().sum(1)).where(x.abs().amax(1) < 7, 1e9)

    mode = SpuriousPosterior(None, None, None).find_mode(torch.zeros(3, dtype=torch.double))
    assert mode.tolist() == pytest.approx([1, 1, 1], abs=0.01)


def test_diagnostics_match_autoregressive_chains_and_detect_outlying_chains():
    draws = torch.randn(2000, 8, 2, generator=create_generator()).double()
    for iteration in range(1, len(draws)):
        draws[iteration] += 0.6 * draws[iteration - 1]
    draws[:, :2, 1] += 3
    r_hat, ess = compute_r_hat_and_ess(draws)
    assert float(ess[0]) == pytest.approx(16_000 * 0.4 / 1.6, rel=0.15)
    assert r_hat[0] < 1.01
    assert r_hat[1] > 1.2


def test_mixture_fits_narrow_points_far_from_the_origin():
    points = 30 + 1e-4 * torch.randn(50, 3, 64, generator=torch.Generator().manual_seed(0))
    mixtures = NormalMixtures.from_points(
        compute_statistics(points), torch.full((50, 64), 1 / 64), 4
    )
    assert (mixtures.roots.diagonal(dim1=-2, dim2=-1) > 0).all()
    assert (mixtures.means - 30).abs().max() < 0.01
