"""Hamiltonian Monte Carlo with a dense metric, vectorised over chains.

The integrator is split: the motion under the normal approximation that the metric describes is a
rotation, which is exact, and only the remainder of the gradient is applied in discrete kicks. On a
nearly normal target this allows longer steps than leapfrog.
"""

import math
from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

Positions = Float[Tensor, "chains parameters"]
LogDensity = Callable[[Positions], Float[Tensor, " chains"]]

CHAIN_COUNT = 16
WARM_UP_ITERATIONS = 8
TARGET_ACCEPTANCE = 0.8
# Draws of a whitened normal are uncorrelated after a trajectory of length π / 2.
TRAJECTORY_LENGTH = 2
MAX_STEP_COUNT = 24
# On a normal target every step is accepted, so adaptation alone would not bound the step size.
MAX_STEP_SIZE = 1.0
# A trajectory whose energy changes by more has diverged, and may end where rounding error makes the
# density seem high. Rejecting it in both directions keeps the transition reversible.
MAX_ENERGY_ERROR = 1000
METRIC_PRIOR_COUNT = 30


def differentiate(log_density: LogDensity, positions: Positions) -> tuple[Tensor, Tensor]:
    """Return `log_density` at each of `positions`, and its gradient."""
    positions = positions.detach().requires_grad_()
    with torch.enable_grad():
        values = log_density(positions)
        return values.detach(), torch.autograd.grad(values.sum(), positions)[0]


class HamiltonianSampler:
    """Chains that share a step size and a metric.

    Args:
        log_density: The differentiable log density of each position, up to a constant.
        centre: The chains start from a normal around this position.
        root: A square root of that normal's covariance, which is the initial metric.
        generator: The source of all random draws.
    """

    def __init__(
        self,
        log_density: LogDensity,
        centre: Float[Tensor, " parameters"],
        root: Float[Tensor, "parameters parameters"],
        generator: torch.Generator,
    ) -> None:
        offsets = torch.randn(CHAIN_COUNT, len(centre), generator=generator).double() @ root.T
        self.positions, self.root, self.generator = centre + offsets, root, generator
        self.centre, self.step_size = centre, len(root) ** -0.25
        self.set_target(log_density)

    def set_target(self, log_density: LogDensity) -> None:
        """Continue from the current positions under `log_density`."""
        self.log_density = log_density
        self.log_densities, self.gradients = differentiate(log_density, self.positions)

    def warm_up(self) -> Float[Tensor, "draws parameters"]:
        """Adapt the step size, then the metric and the centre, and return the positions visited."""
        draws, gradients = [], []
        for iteration in range(WARM_UP_ITERATIONS):
            error = self._advance() - TARGET_ACCEPTANCE
            factor = math.exp(error / math.sqrt(1 + iteration / 2))
            self.step_size = min(MAX_STEP_SIZE, factor * self.step_size)
            draws.append(self.positions)
            gradients.append(self.gradients)
        self._adapt_metric(torch.cat(draws), torch.cat(gradients))
        self.centre = torch.cat(draws).mean(0)
        return torch.cat(draws)

    def _adapt_metric(self, draws: Tensor, gradients: Tensor) -> None:
        """Use the geometric mean of the draws' covariance and the gradients' inverse covariance.

        For a normal target this is exact from few draws. Both covariances are
        shrunk toward the current metric.
        """
        prior = METRIC_PRIOR_COUNT * torch.eye(len(self.root))
        whitened = torch.linalg.solve(self.root, draws.T)
        covariance, information = (
            values.cov() * len(draws) + prior for values in (whitened, (gradients @ self.root).T)
        )
        factor = torch.linalg.cholesky(information)
        values, axes = torch.linalg.eigh(factor.T @ covariance @ factor)
        self.root = self.root @ torch.linalg.solve(factor.T, axes * values**0.25)

    def sample(self, iteration_count: int) -> Float[Tensor, "iterations chains parameters"]:
        """Return the next `iteration_count` draws of every chain."""
        draws = []
        for _ in range(iteration_count):
            self._advance()
            draws.append(self.positions)
        return torch.stack(draws)

    def _advance(self) -> float:
        """Make one transition, and return its mean acceptance probability."""
        chain_count = len(self.positions)
        jitter, threshold = torch.rand(2, chain_count, generator=self.generator)
        # Random step sizes avoid resonance, and let a chain leave a region of high curvature.
        step_sizes = self.step_size * (0.3 + 1.2 * jitter[:, None].double())
        cosines, sines = step_sizes.cos(), step_sizes.sin()
        momenta = torch.randn(self.positions.shape, generator=self.generator).double()
        initial = self.log_densities - momenta.square().sum(1) / 2
        offsets = torch.linalg.solve(self.root, (self.positions - self.centre).T).T
        gradients = self.gradients
        for _ in range(min(MAX_STEP_COUNT, math.ceil(TRAJECTORY_LENGTH / self.step_size))):
            momenta = momenta + step_sizes / 2 * (gradients @ self.root + offsets)
            offsets, momenta = (
                cosines * offsets + sines * momenta,
                cosines * momenta - sines * offsets,
            )
            positions = self.centre + offsets @ self.root.T
            log_densities, gradients = differentiate(self.log_density, positions)
            momenta = momenta + step_sizes / 2 * (gradients @ self.root + offsets)
        log_ratios = log_densities - momenta.square().sum(1) / 2 - initial
        probabilities = log_ratios.clamp_max(0).exp().where(log_ratios.abs() < MAX_ENERGY_ERROR, 0)
        is_accepted = threshold < probabilities
        self.positions = positions.where(is_accepted[:, None], self.positions)
        self.gradients = gradients.where(is_accepted[:, None], self.gradients)
        self.log_densities = log_densities.where(is_accepted, self.log_densities)
        return float(probabilities.mean())
