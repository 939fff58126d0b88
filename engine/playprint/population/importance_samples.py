"""Importance samples that integrate each participant's scores out under any population."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.quasirandom import SobolEngine

from playprint.core.threads import get_shared_thread_pool
from playprint.population.normals import (
    NormalMixtures,
    compute_statistics,
    count_traits,
)

CHUNK_POINT_COUNT = 2**15
SOBOL_BITS = 23

NaturalParameters = Float[Tensor, "draws participants statistics"]


class ScoreLikelihood(Protocol):
    """The likelihood of each participant's choices, as a function of a score vector."""

    @property
    def contaminant_log_likelihoods(self) -> Float[Tensor, " participants"]:
        """The log-likelihood of each participant's choices if no trait governs them."""

    def __call__(
        self, scores: Float[Tensor, "#participants traits points"]
    ) -> Float[Tensor, "participants points"]:
        """Return log-likelihoods at each participant's points, or at one shared set of points."""


@dataclass(frozen=True)
class ImportanceSamples:
    """Randomised Sobol points, either for each participant or shared by all.

    Attributes:
        statistics: `compute_statistics` of the points.
        log_ratios: The log-likelihood at each point less its log proposal density.
    """

    statistics: Float[Tensor, "#participants points statistics"]
    log_ratios: Float[Tensor, "participants points"]

    @classmethod
    def from_proposals(
        cls,
        proposals: NormalMixtures,
        likelihood: ScoreLikelihood,
        point_count: int,
        generator: torch.Generator,
    ) -> Self:
        """Draw `point_count` points, a power of 2, from each of `proposals`."""
        batch_size, _, trait_count = proposals.means.shape
        statistics = torch.empty(batch_size, point_count, math.comb(trait_count + 2, 2))
        log_densities = torch.empty(batch_size, point_count)
        for chunk in iter_chunks(batch_size, point_count):
            mixtures = NormalMixtures(*(field[chunk] for field in proposals))
            uniforms = draw_uniforms(len(mixtures.means), 1 + trait_count, point_count, generator)
            values = compute_statistics(mixtures.transform(uniforms))
            statistics[chunk] = values.mT
            log_densities[chunk] = mixtures.compute_log_joint(values).logsumexp(1)
        scores = statistics[..., 1 : 1 + trait_count].mT
        return cls(statistics, likelihood(scores) - log_densities)

    @property
    def is_shared(self) -> bool:
        """Whether all participants have the same points."""
        return len(self.statistics) == 1

    @property
    def point_count(self) -> int:
        return self.log_ratios.shape[1]

    def select(self, mask: Bool[Tensor, " participants"]) -> Self:
        """Return the samples of the participants in `mask`."""
        return self if mask.all() else type(self)(self.statistics[mask], self.log_ratios[mask])

    def split(self) -> Iterator[Self]:
        """Yield two halves, each of which is an importance sample by itself."""
        halves = zip(self.statistics.chunk(2, 1), self.log_ratios.chunk(2, 1), strict=True)
        return (type(self)(*half) for half in halves)

    def integrate(
        self, natural: NaturalParameters
    ) -> tuple[Float[Tensor, "draws participants"], NaturalParameters]:
        """Return each participant's log evidence under each draw, and its gradient in `natural`.

        The gradient is the posterior mean of the statistics. That is attention, with `natural` as
        queries and the statistics as keys and values, so PyTorch's fused kernel computes it. The
        public wrapper of that kernel drops the log-sum-exp, which is the evidence.
        """
        queries = natural.float().transpose(0, 1).contiguous()
        keys = self.statistics.expand(len(self.log_ratios), -1, -1)
        chunks = (t.chunk(torch.get_num_threads()) for t in (queries, keys, self.log_ratios))
        # Points far from a population have denormal weights, which would take most of the time.
        results = get_shared_thread_pool().map(_compute_attention, *chunks)
        means, log_sums = map(torch.cat, zip(*results, strict=True))
        return log_sums.T - math.log(self.point_count), means.transpose(0, 1)

    def compute_log_weights(
        self, natural: NaturalParameters, power: int
    ) -> Float[Tensor, "participants points"]:
        """Return the logs of each participant's posterior weights, as a power mean over the draws.

        With `power` 1 they give the marginal posterior. With 2 they give the proposal that
        minimises the variance of the evidence, summed over the draws. They are not normalised.
        """
        statistics = self.statistics.expand(len(self.log_ratios), -1, -1)

        def sum_weights(coefficients: Tensor, points: Tensor, log_ratios: Tensor) -> Tensor:
            return log_ratios.addmm(coefficients, points.T).log_softmax(1).mul_(power).logsumexp(0)

        arguments = natural.float().unbind(1), statistics, self.log_ratios
        return torch.stack(list(get_shared_thread_pool().map(sum_weights, *arguments))) / power

    def resample(
        self, weights: Float[Tensor, "participants points"], count: int, generator: torch.Generator
    ) -> Float[Tensor, "participants count traits"]:
        """Return `count` equally weighted score vectors for each participant, in random order."""
        indices = weights.multinomial(count, replacement=True, generator=generator)
        scores = self.statistics[..., 1 : 1 + count_traits(self.statistics.shape[-1])]
        return scores.take_along_dim(indices[..., None], 1)


def _compute_attention(queries: Tensor, keys: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    means, log_sums = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        queries[None], keys[None], keys[None], attn_mask=offsets[None, :, None], scale=1.0
    )
    return means[0], log_sums[0]


def iter_chunks(participant_count: int, point_count: int) -> Iterator[slice]:
    """Yield slices of the participants that hold about `CHUNK_POINT_COUNT` points."""
    size = max(1, CHUNK_POINT_COUNT // point_count)
    return (slice(start, start + size) for start in range(0, participant_count, size))


def draw_uniforms(
    batch_size: int, dimension_count: int, point_count: int, generator: torch.Generator
) -> Float[Tensor, "batch dimensions points"]:
    """Return Sobol points under a digital shift for each batch entry, so errors are independent."""
    seed = int(torch.randint(2**31, (), generator=generator))
    points = SobolEngine(dimension_count, scramble=True, seed=seed).draw(
        point_count, dtype=torch.double
    )
    digits = (points.T * 2**SOBOL_BITS).int().contiguous()
    shifts = torch.randint(2**SOBOL_BITS, (batch_size, dimension_count, 1), generator=generator)
    uniforms: Tensor = ((digits ^ shifts.int()) + 0.5) / 2**SOBOL_BITS
    return uniforms
