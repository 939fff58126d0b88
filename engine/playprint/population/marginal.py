"""The posterior density of a population's parameters, with participants' scores integrated out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import logsigmoid

from playprint.population.hierarchy import Hierarchy, Parameters
from playprint.population.hmc import differentiate
from playprint.population.importance_samples import ImportanceSamples
from playprint.population.normals import normalize_weights
from playprint.population.repeated_hierarchy import RepeatedHierarchy

FINITE_DIFFERENCE_STEP = 0.01
MAX_OPTIMIZER_ITERATIONS = 60
DRAW_BATCH_SIZE = 32
SITE_ITERATIONS = 4
# With fewer effective points, both halves of a sample can miss the posterior and still agree.
MIN_SAMPLE_SIZE = 10
UNKNOWN_ERROR = 99.0


@dataclass(frozen=True)
class MarginalPosterior:
    """A participant's likelihood is a mixture of the player model's and the contaminants'."""

    hierarchy: Hierarchy
    samples: ImportanceSamples
    contaminant_log_likelihoods: Float[Tensor, " participants"]

    def __call__(self, parameters: Parameters) -> Float[Tensor, " draws"]:
        """Return the log density, up to a constant."""
        return self.compute_log_evidence(parameters).sum(1) - parameters.square().sum(1) / 2

    def compute_log_evidence(self, parameters: Parameters) -> Float[Tensor, "draws participants"]:
        """Return the log-likelihood of each participant's choices under each population."""
        return torch.logaddexp(*self.compute_log_joint(parameters))

    def compute_log_joint(self, parameters: Parameters) -> tuple[Tensor, Tensor]:
        """Return the player model's and the contaminants' terms of the evidence, as logs."""
        natural, log_offsets, logit = self.hierarchy.compute_densities(parameters.float())
        log_evidence, gradient = self.samples.integrate(natural.detach())
        # The added term is 0, and carries the gradient that `integrate` has already computed.
        log_evidence = log_evidence.double() + ((natural - natural.detach()) * gradient).sum(2)
        logit = logit.double()
        contaminant = self.contaminant_log_likelihoods + logsigmoid(logit)
        return log_evidence + logsigmoid(-logit) + log_offsets, contaminant + log_offsets

    def refine_sites(self, parameters: Parameters) -> Self:
        """Fit a repeated-measures model's sites under `parameters`; else return this posterior."""
        posterior, hierarchy = self, self.hierarchy
        if not isinstance(hierarchy, RepeatedHierarchy):
            return self
        for _ in range(SITE_ITERATIONS):
            model, contaminant = posterior.compute_log_joint(parameters[None])
            moments = posterior.compute_weights(parameters[None])[:, None] @ self.samples.statistics
            probabilities = (model - contaminant)[0].sigmoid()
            hierarchy = hierarchy.update_sites(parameters, moments[:, 0], probabilities)
            posterior = replace(self, hierarchy=hierarchy)
        return posterior

    def compute_log_weights(self, draws: Parameters, power: int = 1) -> Tensor:
        """Return `ImportanceSamples.compute_log_weights` under the populations in `draws`."""
        natural = self.hierarchy.compute_densities(draws).natural
        return self.samples.compute_log_weights(natural, power)

    def compute_weights(self, draws: Parameters) -> Float[Tensor, "participants points"]:
        """Return each participant's posterior weights, averaged over the `draws`."""
        return normalize_weights(self.compute_log_weights(draws))

    def find_mode(self, start: Parameters, penalty: float = 0) -> Parameters:
        """Return the mode nearest `start`, with `penalty` added to the prior's precision."""
        # Within bounds, L-BFGS-B's first step is the whole gradient. Unscaled, it reaches a
        # corner, where rounding error can make the density seem higher than at the mode.
        scale = max(1, float((penalty * start - differentiate(self, start[None])[1]).norm()))

        def compute_loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            log_density, gradient = differentiate(self, torch.from_numpy(vector)[None])
            loss = penalty * vector @ vector / 2 - float(log_density)
            return loss / scale, (penalty * vector - gradient[0].numpy()) / scale

        bounds = [(-8, 8)] * len(start)
        solution = minimize(
            compute_loss,
            start.numpy(),
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            options={"maxiter": MAX_OPTIMIZER_ITERATIONS, "gtol": 0.1 / scale, "ftol": 1e-6},
        )
        return torch.from_numpy(solution.x)

    def estimate_root(self, mode: Parameters) -> Float[Tensor, "parameters parameters"]:
        """Return a root of the Laplace approximation's covariance, no wider than the prior."""
        steps = FINITE_DIFFERENCE_STEP * torch.eye(len(mode), dtype=torch.double)
        points = torch.cat([mode[None], mode + steps])
        gradients = torch.cat(
            [differentiate(self, batch)[1] for batch in points.split(DRAW_BATCH_SIZE)]
        )
        information = (gradients[0] - gradients[1:]) / FINITE_DIFFERENCE_STEP
        precisions, axes = torch.linalg.eigh((information + information.T) / 2)
        root: Tensor = axes * precisions.clamp_min(1).rsqrt()
        return root

    def estimate_integration_error(self, draws: Parameters) -> float:
        """Return the largest error that importance sampling leaves in a monitored posterior mean.

        Half the difference between the two halves of a participant's points estimates the error
        in their log evidence. To first order, an error in the log density shifts a posterior mean
        by its covariance with that quantity. The participants' errors are independent, but the
        bias of a logarithm, half the squared error, adds up over them.

        Returns:
            A root mean squared error, in posterior standard deviations.
        """
        sample_sizes = 1 / self.compute_weights(draws[:DRAW_BATCH_SIZE]).square().sum(1)
        if sample_sizes.min() < MIN_SAMPLE_SIZE:
            return UNKNOWN_ERROR
        first, second = (
            torch.cat([half.compute_log_evidence(batch) for batch in draws.split(DRAW_BATCH_SIZE)])
            for half in (replace(self, samples=samples) for samples in self.samples.split())
        )
        errors = ((first - second) / 2).tanh()
        quantities = self.hierarchy.compute_monitored(draws)
        standardised = (quantities - quantities.mean(0)) / quantities.std(0) / len(draws)
        variances = (errors.T @ standardised).square().sum(0)
        log_biases = errors.square().sum(1) / 2
        # Beyond about one nat the linearisation would let a single draw count many times over.
        biases = (log_biases - log_biases.median()).clamp(-1, 1) @ standardised
        return float((variances + biases.square()).sqrt().nan_to_num(UNKNOWN_ERROR).max())
