import numpy as np
import pytest
import torch
from scipy.stats import truncnorm

from playprint import DesignRequest
from playprint.players.parameters import Range
from playprint.players.priors import Prior, draw_sobol_points

SKEWED_TYPES = [
    {"name": "Calm", "traits": {"loss_aversion": {"mean": 1, "sd": 0.3}}, "weight": 3},
    {"name": "Wary", "traits": {"loss_aversion": {"mean": 4, "sd": 1}}},
]
PRIORS = {
    "full": {},
    "diagonal": {"preset": "paper", "prior": "diagonal"},
    "paper's types": {"preset": "paper", "prior": "types"},
    "custom types on a log range": {"prior": "types", "types": SKEWED_TYPES},
}


def create_prior(name):
    return Prior(DesignRequest(**PRIORS[name]).model)


@pytest.mark.parametrize("name", PRIORS)
def test_prior_points_follow_prior_density(name):
    prior = create_prior(name)
    points = draw_sobol_points(2**15, len(prior.names))
    density = prior.compute_log_density(points).exp()
    assert density.mean().item() == pytest.approx(1, abs=0.01)
    expected = density @ points.square() / len(points)
    assert torch.allclose(prior.draw_points(2**14).square().mean(0), expected, atol=0.005)


@pytest.mark.parametrize("name", PRIORS)
def test_standardised_traits_have_unit_variance(name):
    prior = create_prior(name)
    players = prior.sample_positions(20_000, torch.Generator().manual_seed(1))
    variances = prior.standardise_traits(players).square().mean(0)
    assert variances.tolist() == pytest.approx([1] * players.shape[1], abs=0.05)


def test_diagonal_prior_puts_curvatures_on_opposite_sides_of_one():
    prior = create_prior("diagonal")
    gain, loss = prior.compute_values(prior.draw_points(1024)).T
    assert ((gain - 1) * (loss - 1) <= 0).all()


def test_type_frequencies_match_weights():
    prior = create_prior("custom types on a log range")
    fractions = prior.compute_type_probabilities(prior.draw_points(4096)).mean(0)
    assert fractions.tolist() == pytest.approx([0.75, 0.25], abs=0.005)


@pytest.mark.parametrize("is_log", [False, True])
def test_truncated_priors_match_scipy(is_log):
    transform = np.log if is_log else np.asarray
    expected = truncnorm(*(transform([0.5, 4]) - transform(1.5)) / 0.6, transform(1.5), 0.6)
    keys = {"median": 1.5, "log_sd": 0.6} if is_log else {"mean": 1.5, "sd": 0.6}
    prior = Range(**{"log_normal" if is_log else "normal": keys | {"low": 0.5, "high": 4}})
    positions = torch.linspace(0, 1, 11, dtype=torch.double)
    values = prior.interpolate(positions)
    assert transform(values.numpy()) == pytest.approx(expected.ppf(positions))
    assert prior.interpolate(0.3) == pytest.approx(float(values[3]))
    assert torch.allclose(prior.compute_position(values), positions)
    densities = expected.pdf(transform(values[1:-1].numpy())) / values[1:-1].numpy() ** is_log
    assert prior.compute_log_density(values[1:-1]).exp().numpy() == pytest.approx(densities)
