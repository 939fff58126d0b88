"""The population model: within each condition, participants' scores are jointly normal.

Every measured trait has its own centre and spread in each condition. Conditions share the
correlations between traits, the slopes on covariates, and the fraction of contaminants, whose
choices do not depend on any trait.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from playprint.population.normals import to_natural_parameters

# Normal priors. That of a centre makes a condition's median uniform over the trait's range.
CENTRE_SD = 1.0
# Between two conditions' centres: a little over one typical spread. With independent centres, a
# difference of half the range would be as plausible as none in a trait that is hardly measured.
CENTRE_DIFFERENCE_SD = 0.7
TYPICAL_SPREAD, LOG_SPREAD_SD = 0.6, 0.6
LOG_SPREAD_BY_CONDITION_SD = 0.25
LOADING_SD = 0.35
# In spreads, so that a trait that hardly varies is not presumed to correlate perfectly.
SLOPE_SD = 0.7
CONTAMINANT_LOGIT_MEAN, CONTAMINANT_LOGIT_SD = -3.0, 1.5

Parameters = Float[Tensor, "*draws parameters"]


class Population(NamedTuple):
    """The model's parameters on their own scales."""

    centres: Float[Tensor, "*draws conditions traits"]
    spreads: Float[Tensor, "*draws conditions traits"]
    correlation_root: Float[Tensor, "*draws 1 traits traits"]
    slopes: Float[Tensor, "*draws covariates traits"]
    contaminant_logit: Float[Tensor, "*draws 1"]

    @property
    def roots(self) -> Float[Tensor, "*draws conditions traits traits"]:
        """Cholesky factors of the covariances."""
        return self.spreads[..., None] * self.correlation_root


class Densities(NamedTuple):
    """What a population implies for each participant.

    Attributes:
        natural: The log density of their scores, as coefficients of `compute_statistics`.
        log_offsets: A term of their log evidence that does not depend on the scores.
    """

    natural: Float[Tensor, "*draws participants statistics"]
    log_offsets: Float[Tensor, "*draws participants"] | float
    contaminant_logit: Float[Tensor, "*draws 1"]


class Hierarchy:
    """Maps a parameter vector, whose prior is N(0, I), to each participant's density of scores.

    Args:
        trait_count: The length of a participant's score vector.
        condition_indices: Each participant's condition, counted from 0.
        covariates: Each participant's values, which are centred and standardised.
        is_adjusted: Whether to centre `covariates` on their overall mean, which adjusts the
            contrasts for them. Otherwise they are centred within conditions.
    """

    is_repeated = False

    def __init__(
        self,
        trait_count: int,
        condition_indices: Int[Tensor, " participants"],
        covariates: Float[Tensor, "participants covariates"] | None = None,
        is_adjusted: bool = False,
    ) -> None:
        self.trait_count, self.condition_indices = trait_count, condition_indices
        self.condition_count, self.is_adjusted = int(condition_indices.max()) + 1, is_adjusted
        self.covariates = torch.zeros(len(condition_indices), 0)
        if covariates is not None:
            centred = centre_columns(covariates, condition_indices * (not is_adjusted))
            self.covariates = (centred / centred.square().mean(0).sqrt()).float()
        self.covariate_count = self.covariates.shape[1]
        cell_count = self.condition_count * trait_count
        self._block_sizes = (
            cell_count,
            trait_count,
            cell_count * (self.condition_count > 1),
            trait_count * (trait_count - 1) // 2,
            1,
            trait_count * self.covariate_count,
        )
        self.parameter_count = sum(self._block_sizes)

    def unpack(self, parameters: Parameters) -> Population:
        """Return the centres, spreads, correlations, slopes and contaminant log-odds."""
        centres, spreads, deviations, loadings, logit, slopes = parameters.split(
            self._block_sizes, -1
        )
        centres = centres.unflatten(-1, (-1, self.trait_count))
        average, variance = centres.mean(-2, keepdim=True), CENTRE_DIFFERENCE_SD**2 / 2
        common_sd = math.sqrt(self.condition_count * (CENTRE_SD**2 - variance) + variance)
        centres = common_sd * average + math.sqrt(variance) * (centres - average)
        log_spreads = math.log(TYPICAL_SPREAD) + LOG_SPREAD_SD * spreads[..., None, :]
        if deviations.numel():
            log_spreads = log_spreads + LOG_SPREAD_BY_CONDITION_SD * deviations.reshape_as(centres)
        slopes = slopes.unflatten(-1, (self.covariate_count, self.trait_count))
        return Population(
            centres,
            log_spreads.exp(),
            build_correlation_root(loadings, self.trait_count),
            SLOPE_SD * slopes * log_spreads.mean(-2, keepdim=True).exp(),
            CONTAMINANT_LOGIT_MEAN + CONTAMINANT_LOGIT_SD * logit,
        )

    def compute_condition_slopes(
        self, parameters: Parameters, population: Population
    ) -> Float[Tensor, "*draws conditions covariates traits"]:
        """Return the slopes in each condition. `population` is the unpacked `parameters`."""
        return torch.stack([population.slopes] * self.condition_count, -3)

    def compute_means(
        self, parameters: Parameters, population: Population
    ) -> Float[Tensor, "*draws participants traits"]:
        """Return the expected scores of each participant."""
        centres = population.centres.index_select(-2, self.condition_indices)
        if not self.covariate_count:
            return centres
        slopes = population.slopes[..., None, :, :]
        if self.is_repeated:
            slopes = self.compute_condition_slopes(parameters, population)
            slopes = slopes.index_select(-3, self.condition_indices)
        return centres + (self.covariates[..., None] * slopes).sum(-2)

    def compute_total_spreads(
        self, parameters: Parameters
    ) -> Float[Tensor, "*draws conditions traits"]:
        """Return each condition's spreads, with the variance that the covariates explain."""
        population = self.unpack(parameters)
        if not self.covariate_count:
            return population.spreads
        slopes = self.compute_condition_slopes(parameters, population)
        correlation = (self.covariates.T @ self.covariates).to(slopes) / len(self.covariates)
        return (population.spreads.square() + (correlation @ slopes * slopes).sum(-2)).sqrt()

    def compute_densities(self, parameters: Parameters) -> Densities:
        """Return each participant's density of scores."""
        population = self.unpack(parameters)
        means = self.compute_means(parameters, population)
        natural = to_natural_parameters(means, population.roots, self.condition_indices)
        return Densities(natural, 0.0, population.contaminant_logit)

    def compute_monitored(self, parameters: Parameters) -> Float[Tensor, "*draws quantities"]:
        """Return the quantities behind the reported intervals, whose convergence is checked."""
        population = self.unpack(parameters)
        slopes = population.slopes[..., None, :, :] / population.spreads[..., None, :]
        angles = slopes.atan().flatten(-3)
        if self.covariate_count and not self.is_adjusted:
            return angles
        medians = torch.special.ndtr(population.centres)
        by_condition = torch.cat([medians, population.spreads.log()], -1)
        first, second = torch.triu_indices(self.condition_count, self.condition_count, 1)
        differences = by_condition[..., second, :] - by_condition[..., first, :]
        return torch.cat([by_condition.flatten(-2), differences.flatten(-2), angles], -1)


def build_correlation_root(
    loadings: Float[Tensor, "*draws loadings"], trait_count: int
) -> Float[Tensor, "*draws 1 traits traits"]:
    """Return the Cholesky factor of a correlation matrix, from `loadings` with a N(0, I) prior."""
    root = torch.diag_embed(loadings.new_ones(*loadings.shape[:-1], trait_count))
    root[..., *torch.tril_indices(trait_count, trait_count, -1)] = LOADING_SD * loadings
    return root.div(root.norm(dim=-1, keepdim=True))[..., None, :, :]


def centre_columns(values: Float[Tensor, "rows columns"], groups: Int[Tensor, " rows"]) -> Tensor:
    """Return `values` less the column means within each of `groups`, in double precision."""
    sums = torch.stack([groups.bincount(column) for column in values.double().T], 1)
    return values - (sums / groups.bincount()[:, None])[groups]
