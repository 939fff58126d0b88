"""The population model of repeated measures, in which a participant plays on several occasions.

A condition is here one group on one occasion, and has the centres and spreads of `Hierarchy`. In
its standard units, a play's scores are the participant's level plus a deviation for that occasion.
Both are multivariate normal, and the level's share of a trait's variance is the ICC.

The level is integrated out by expectation propagation. Each play has a *site*, a normal
approximation of its likelihood. A play's *cavity* is the density of its scores given the sites of
the participant's other plays, and its exact likelihood is integrated against that by importance
sampling. The resulting evidence is stationary in the sites, so their error enters only at second
order. It is exact for a participant with one play, and for normal likelihoods.
"""

from copy import copy
from typing import NamedTuple, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.population.hierarchy import (
    Densities,
    Hierarchy,
    Parameters,
    Population,
    build_correlation_root,
)
from playprint.population.linear_algebra import (
    invert_matrices,
    multiply_matrices,
    multiply_vectors,
    reverse_dimensions,
)
from playprint.population.normals import pack_natural_parameters, to_mean_and_covariance

# The ICC's prior has a median of 0.62, and 95% of its mass between 0.08 and 0.97.
ICC_LOGIT_MEAN, ICC_LOGIT_SD = 0.5, 1.5
ICC_LOGIT_BY_GROUP_SD = 0.5
# An occasion's departure from the common slope on a covariate, in spreads.
SLOPE_BY_OCCASION_SD = 0.35


class _Cavities(NamedTuple):
    """Each play's cavity, and its share of the log evidence that the cavities count twice."""

    means: Float[Tensor, "*draws plays traits"]
    precisions: Float[Tensor, "*draws plays traits traits"]
    log_determinants: Float[Tensor, "*draws plays"]
    log_offsets: Float[Tensor, "*draws plays"]


class RepeatedHierarchy(Hierarchy):
    """A `Hierarchy` over plays, in which the plays of one participant are correlated.

    Args:
        trait_count: The length of a play's score vector.
        indices: Each play's participant, group and occasion, counted from 0.
        covariates: See `Hierarchy`.
        is_adjusted: See `Hierarchy`.
    """

    is_repeated = True

    def __init__(
        self,
        trait_count: int,
        indices: Int[Tensor, "plays 3"],
        covariates: Float[Tensor, "plays covariates"] | None = None,
        is_adjusted: bool = False,
    ) -> None:
        self._participants, self._groups, occasions = indices.T.contiguous()
        _, self.group_count, self.occasion_count = (indices.amax(0) + 1).tolist()
        conditions = self._groups * self.occasion_count + occasions
        super().__init__(trait_count, conditions, covariates, is_adjusted)
        self._play_counts = self._participants.bincount()
        self._participant_groups = torch.zeros_like(self._play_counts)
        self._participant_groups[self._participants] = self._groups
        self._repeated_sizes = (
            self.parameter_count,
            trait_count,
            self.group_count * trait_count * (self.group_count > 1),
            trait_count * (trait_count - 1) // 2,
            self.occasion_count * self.covariate_count * trait_count,
        )
        self.parameter_count = sum(self._repeated_sizes)
        self._site_precisions = torch.zeros(trait_count, trait_count, len(indices), 1).double()
        self._site_linears = torch.zeros(trait_count, len(indices), 1).double()

    def unpack(self, parameters: Parameters) -> Population:
        """Return the `Population`, whose correlations are those between levels."""
        return super().unpack(parameters[..., : self._repeated_sizes[0]])

    def compute_iccs(self, parameters: Parameters) -> Float[Tensor, "*draws groups traits"]:
        """Return the correlation of each trait's scores between two occasions."""
        _, common, by_group, *_ = parameters.split(self._repeated_sizes, -1)
        logits = ICC_LOGIT_MEAN + ICC_LOGIT_SD * common[..., None, :]
        if self.group_count > 1:
            logits = logits + ICC_LOGIT_BY_GROUP_SD * by_group.unflatten(-1, (self.group_count, -1))
        return torch.sigmoid(logits)

    def compute_condition_slopes(
        self, parameters: Parameters, population: Population
    ) -> Float[Tensor, "*draws conditions covariates traits"]:
        """Return the slopes in each condition, which differ between occasions."""
        shape = self.occasion_count, self.covariate_count, self.trait_count
        deviations = parameters.split(self._repeated_sizes, -1)[-1].unflatten(-1, shape)
        deviations = deviations - deviations.mean(-3, keepdim=True)
        spreads = population.spreads.mean(-2)[..., None, None, :]
        slopes = population.slopes[..., None, :, :] + SLOPE_BY_OCCASION_SD * deviations * spreads
        return torch.cat([slopes] * self.group_count, -3)

    def compute_densities(self, parameters: Parameters) -> Densities:
        """Return each play's cavity."""
        population = self.unpack(parameters.double())
        cavities = self._compute_cavities(parameters.double(), population)
        natural = pack_natural_parameters(
            cavities.means, cavities.precisions, cavities.log_determinants / 2
        )
        return Densities(natural, cavities.log_offsets, population.contaminant_logit)

    def compute_monitored(self, parameters: Parameters) -> Float[Tensor, "*draws quantities"]:
        """Return the quantities of `Hierarchy`, and the ICCs or the slopes on each occasion."""
        extra = self.compute_iccs(parameters)
        if self.covariate_count:
            slopes = self.compute_condition_slopes(parameters, self.unpack(parameters))
            extra = slopes[..., : self.occasion_count, :, :].diff(dim=-3).flatten(-2)
        return torch.cat([super().compute_monitored(parameters), extra.flatten(-2)], -1)

    def update_sites(
        self,
        parameters: Float[Tensor, " parameters"],
        moments: Float[Tensor, "plays statistics"],
        model_probabilities: Float[Tensor, " plays"],
    ) -> Self:
        """Return this model with sites that reproduce each play's posterior mean and covariance.

        Args:
            parameters: The population under which `moments` were computed.
            moments: Each play's posterior mean of `compute_statistics` under the player model.
            model_probabilities: The probability that each play is not a contaminant's.
        """
        batch = self._compute_cavities(parameters[None], self.unpack(parameters[None]))
        cavities = _Cavities(*(field[0] for field in batch))
        means, covariances = to_mean_and_covariance(moments)
        # In the cavity's whitened space a contaminant's posterior is N(0, I).
        roots, identity = torch.linalg.cholesky(cavities.precisions), torch.eye(self.trait_count)
        shifts = roots.mT @ (means - cavities.means)[..., None]
        weights = model_probabilities[:, None, None]
        covariances = weights * roots.mT @ covariances @ roots + (1 - weights) * identity
        variances, axes = torch.linalg.eigh(
            covariances + weights * (1 - weights) * shifts @ shifts.mT
        )
        # A site's precision is kept positive semidefinite, so that every cavity is proper.
        whitened = axes / variances.clamp(1e-4, 1)[:, None] @ axes.mT
        precisions = roots @ (whitened - identity) @ roots.mT
        linears = roots @ whitened @ (weights * shifts) + precisions @ cavities.means[..., None]
        updated = copy(self)
        updated._site_precisions = reverse_dimensions(precisions[None]).contiguous()
        updated._site_linears = reverse_dimensions(linears[None, ..., 0]).contiguous()
        return updated

    def _compute_covariances(
        self, parameters: Parameters, population: Population
    ) -> tuple[Tensor, Tensor]:
        """Return each group's covariances of levels and of deviations, in standard units."""
        iccs = self.compute_iccs(parameters)[..., None]
        loadings = parameters.split(self._repeated_sizes, -1)[3]
        level = iccs.sqrt() * population.correlation_root
        deviation = (1 - iccs).sqrt() * build_correlation_root(loadings, self.trait_count)
        return level @ level.mT, deviation @ deviation.mT

    def _compute_cavities(self, parameters: Parameters, population: Population) -> _Cavities:
        """Vectors are by [trait, play or participant, draw] here, and matrices likewise."""
        participants, groups = self._participants, self._participant_groups
        means, spreads, levels, deviations = (
            reverse_dimensions(tensor).contiguous()
            for tensor in (
                self.compute_means(parameters, population),
                population.spreads,
                *self._compute_covariances(parameters, population),
            )
        )
        spreads = spreads.index_select(-2, self.condition_indices)
        scales = spreads[:, None] * spreads

        def select_groups(tensor: Tensor, indices: Tensor) -> Tensor:
            return tensor.index_select(-2, indices) if self.group_count > 1 else tensor

        # Integrating out a play's deviation turns its site into a normal message on the level.
        inverses = select_groups(invert_matrices(deviations)[0], self._groups)
        gains = invert_matrices(inverses + scales * self._site_precisions)[0]
        gains = multiply_matrices(inverses, gains)
        linears = spreads * (self._site_linears - multiply_vectors(self._site_precisions, means))
        precisions = inverses - multiply_matrices(gains, inverses)
        messages = torch.cat([precisions, multiply_vectors(gains, linears)[None]])

        # The level's posterior given all plays, and then given all except each play in turn.
        totals = messages.new_zeros(*messages.shape[:2], len(groups), len(parameters))
        totals = totals.index_add(-2, participants, messages)
        totals = torch.cat([totals, totals.index_select(-2, participants) - messages], -2)
        priors, prior_logs = (
            select_groups(tensor, torch.cat([groups, self._groups]))
            for tensor in invert_matrices(levels)
        )
        covariances, logs = invert_matrices(priors + totals[:-1])
        shifts = multiply_vectors(covariances, totals[-1])
        log_integrals = ((shifts * totals[-1]).sum(0) - logs - prior_logs) / 2

        count = len(groups)
        shares = log_integrals[:count] * (1 - 1 / self._play_counts.double()[:, None])
        covariances = covariances[:, :, count:] + select_groups(deviations, self._groups)
        fields = (
            means + spreads * shifts[:, count:],
            *invert_matrices(scales * covariances),
            log_integrals[count:] - shares[participants],
        )
        return _Cavities(*map(reverse_dimensions, fields))
