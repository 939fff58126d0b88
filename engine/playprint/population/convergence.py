"""Convergence diagnostics, and the limits within which a fit may be reported."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.population.findings import Diagnostics
from playprint.population.hmc import HamiltonianSampler

MAX_R_HAT, MIN_ESS = 1.1, 100
# In posterior standard deviations. At this limit a 95% interval covers 94% of the time.
MAX_INTEGRATION_ERROR = 0.3
MIN_ITERATIONS, BATCH_ITERATIONS, MAX_ITERATIONS = 32, 8, 800

Draws = Float[Tensor, "iterations chains quantities"]


def sample_until_mixed(sampler: HamiltonianSampler, monitor: Callable[[Draws], Draws]) -> Draws:
    """Run the chains until the quantities that `monitor` derives pass, or to `MAX_ITERATIONS`."""
    chains = sampler.sample(MIN_ITERATIONS)
    while len(chains) < MAX_ITERATIONS and not diagnose(monitor(chains)).converged:
        chains = torch.cat([chains, sampler.sample(max(BATCH_ITERATIONS, len(chains) // 8))])
    return chains


def diagnose(draws: Draws, integration_error: float = 0, point_count: int = 0) -> Diagnostics:
    """Return the diagnostics of the worst quantity in `draws`."""
    r_hats, sample_sizes = compute_r_hat_and_ess(draws)
    r_hat, ess = float(r_hats.nan_to_num(99, 99).max()), float(sample_sizes.nan_to_num(0).min())
    return Diagnostics(
        converged=r_hat <= MAX_R_HAT
        and ess >= MIN_ESS
        and integration_error <= MAX_INTEGRATION_ERROR,
        r_hat=round(r_hat, 3),
        effective_sample_size=round(ess),
        integration_error=round(integration_error, 3),
        draw_count=draws[..., 0].numel(),
        point_count=point_count,
    )


def compute_r_hat_and_ess(
    draws: Draws,
) -> tuple[Float[Tensor, " quantities"], Float[Tensor, " quantities"]]:
    """Return each quantity's rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021)."""
    length = len(draws) // 2
    halves = torch.cat([draws[:length], draws[-length:]], 1)
    draw_count = halves[..., 0].numel()
    ranks = halves.flatten(0, 1).argsort(0).argsort(0).view_as(halves).double()
    scores = torch.special.ndtri((ranks + 5 / 8) / (draw_count + 1 / 4))
    spectra = torch.fft.rfft(scores - scores.mean(0), 2 * length, 0).abs().square()
    autocovariances = torch.fft.irfft(spectra, 2 * length, 0)[:length].mean(1) / length
    within = autocovariances[0] * length / (length - 1)
    total = autocovariances[0] + scores.mean(0).var(0)
    autocorrelations = 1 - (within - autocovariances) / total
    autocorrelations[0] = 1
    # Geyer's initial monotone sequence: sums of pairs, while they are positive and decreasing.
    pairs = autocorrelations[: length // 2 * 2].unflatten(0, (-1, 2)).sum(1)
    times = 2 * pairs.cummin(0).values.clamp_min(0).sum(0) - 1
    return (total / within).sqrt(), draw_count / times.clamp_min(0.5)
