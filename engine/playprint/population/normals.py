"""Multivariate normals in exponential-family form, and batches of mixtures of them.

A normal's log density is linear in the statistics (1, z, z zᵀ). Many densities at many points are
then one matrix product, and so are the weighted moments of the points.
"""

import math
from typing import NamedTuple, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.inference.batch_posterior import MIN_LOG_WEIGHT

EM_ITERATIONS = 6
# Each component's covariance is shrunk toward the pooled one by this many pseudo-observations.
SHRINKAGE_COUNT = 3
MIN_VARIANCE = 1e-5


def compute_statistics(
    scores: Float[Tensor, "*batch traits points"],
) -> Float[Tensor, "*batch statistics points"]:
    """Return 1, the scores, and the lower triangle of their outer product, at each point."""
    products = (
        scores[..., : index + 1, :] * scores[..., index : index + 1, :]
        for index in range(scores.shape[-2])
    )
    return torch.cat([torch.ones_like(scores[..., :1, :]), scores, *products], -2)


def count_traits(statistic_count: int) -> int:
    """Return the length of the score vectors that have `statistic_count` statistics."""
    return (math.isqrt(8 * statistic_count + 1) - 3) // 2


def to_natural_parameters(
    means: Float[Tensor, "*batch normals traits"],
    roots: Float[Tensor, "*batch roots traits traits"],
    root_indices: Int[Tensor, " normals"],
) -> Float[Tensor, "*batch normals statistics"]:
    """Return the coefficients of `compute_statistics` in normal log densities.

    Args:
        means: The mean of each normal.
        roots: Cholesky factors of the distinct covariances.
        root_indices: The index in `roots` of each normal's covariance.
    """
    identity = torch.eye(means.shape[-1], dtype=roots.dtype)
    inverses = torch.linalg.solve_triangular(roots, identity, upper=False)
    precisions = (inverses.mT @ inverses).index_select(-3, root_indices)
    log_volumes = roots.diagonal(dim1=-2, dim2=-1).log().sum(-1).index_select(-1, root_indices)
    return pack_natural_parameters(means, precisions, log_volumes)


def pack_natural_parameters(
    means: Float[Tensor, "*batch traits"],
    precisions: Float[Tensor, "*batch traits traits"],
    log_volumes: Float[Tensor, "*batch"],
) -> Float[Tensor, "*batch statistics"]:
    """Like `to_natural_parameters`. `log_volumes` are half the covariances' log determinants."""
    trait_count = means.shape[-1]
    linear = (precisions * means[..., None, :]).sum(-1)
    constant = -(linear * means).sum(-1) / 2 - log_volumes - trait_count * math.log(math.tau) / 2
    rows, cols = torch.tril_indices(trait_count, trait_count)
    quadratic = precisions.flatten(-2).index_select(-1, rows * trait_count + cols)
    return torch.cat([constant[..., None], linear, quadratic / (-1 - (rows == cols).int())], -1)


def to_mean_and_covariance(
    moments: Float[Tensor, "*batch statistics"],
) -> tuple[Float[Tensor, "*batch traits"], Float[Tensor, "*batch traits traits"]]:
    """Convert weighted sums of `compute_statistics`, in double precision."""
    trait_count = count_traits(moments.shape[-1])
    moments = moments.double() / moments[..., :1]
    means = moments[..., 1 : 1 + trait_count]
    rows, cols = torch.tril_indices(trait_count, trait_count)
    squares = moments.new_empty(*means.shape, trait_count)
    squares[..., rows, cols] = squares[..., cols, rows] = moments[..., 1 + trait_count :]
    return means, squares - means[..., None] * means[..., None, :]


def normalize_weights(log_weights: Tensor, dim: int = -1) -> Tensor:
    """Return the softmax along `dim`, without denormal numbers."""
    weights = (log_weights - log_weights.amax(dim, keepdim=True)).clamp_min_(MIN_LOG_WEIGHT)
    return weights.exp_().div_(weights.sum(dim, keepdim=True))


class NormalMixtures(NamedTuple):
    """A batch of normal mixtures, in double precision."""

    weights: Float[Tensor, "batch components"]
    means: Float[Tensor, "batch components traits"]
    roots: Float[Tensor, "batch components traits traits"]

    @classmethod
    def from_points(
        cls,
        statistics: Float[Tensor, "#batch statistics points"],
        weights: Float[Tensor, "batch points"],
        component_count: int,
    ) -> Self:
        """Fit by expectation-maximisation to points whose `weights` sum to 1."""
        sample_size = 1 / weights.square().sum(1, keepdim=True)
        mean, covariance = to_mean_and_covariance(weights[:, None] @ statistics.mT)
        variances, axes = torch.linalg.eigh(covariance)
        covariance = axes * variances.clamp_min(MIN_VARIANCE)[..., None, :] @ axes.mT
        # Components start in a row along the longest axis, which is where a ridge bends.
        offsets = torch.special.ndtri((torch.arange(component_count) + 0.5) / component_count)
        means = mean + offsets[:, None] * axes[..., -1] * variances[..., -1:].abs().sqrt()
        roots = torch.linalg.cholesky(covariance).expand(-1, component_count, -1, -1)
        mixtures = cls(means.new_full(means.shape[:2], 1 / component_count), means, roots)
        for _ in range(EM_ITERATIONS if component_count > 1 else 0):
            memberships = normalize_weights(mixtures.compute_log_joint(statistics), 1)
            moments = (memberships * weights[:, None]).clamp_min_(1e-20) @ statistics.mT
            means, covariances = to_mean_and_covariance(moments)
            counts = (moments[..., 0] * sample_size).double() + SHRINKAGE_COUNT
            shrunk = covariances.lerp(covariance, SHRINKAGE_COUNT / counts[..., None, None])
            shrunk += MIN_VARIANCE * torch.eye(means.shape[-1])
            # Single-precision moments of a very narrow component can make it indefinite. It then
            # takes the pooled covariance, whose eigenvalues are clamped.
            fitted, failures = torch.linalg.cholesky_ex(shrunk)
            fitted = fitted.where(failures[..., None, None] == 0, roots)
            mixtures = cls(counts / counts.sum(1, keepdim=True), means, fitted)
        return mixtures

    def mix(self, other: Self, fraction: float) -> Self:
        """Return the mixtures in which `other`, whose batch may be of 1, has weight `fraction`."""
        first = self._replace(weights=self.weights * (1 - fraction))
        second = other._replace(weights=other.weights * fraction)
        pairs = zip(first, second, strict=True)
        return type(self)(*(torch.cat([a, b.expand(len(a), *b.shape[1:])], 1) for a, b in pairs))

    def inflate(self, factor: float) -> Self:
        """Return the mixtures with every standard deviation multiplied by `factor`."""
        return self._replace(roots=factor * self.roots)

    def transform(
        self, uniforms: Float[Tensor, "batch 1+traits points"]
    ) -> Float[Tensor, "batch traits points"]:
        """Map points of the unit cube to draws. The first coordinate selects the component."""
        normals = torch.special.ndtri(uniforms[:, 1:])
        draws = torch.zeros_like(normals)
        starts = self.weights.cumsum(1) - self.weights
        for index in range(self.weights.shape[1]):
            means, roots = self.means[:, index, :, None].float(), self.roots[:, index].float()
            is_selected = uniforms[:, :1] >= starts[:, index, None, None]
            draws = means.baddbmm(roots, normals).where(is_selected, draws)
        return draws

    def compute_log_joint(
        self, statistics: Float[Tensor, "#batch statistics points"]
    ) -> Float[Tensor, "batch components points"]:
        """Return each component's log weight plus its log density at the points."""
        natural = to_natural_parameters(self.means, self.roots, torch.arange(self.means.shape[1]))
        natural[..., 0] += self.weights.log()
        return natural.float() @ statistics
