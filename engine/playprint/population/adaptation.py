"""Adapts importance samples to the population and to each participant's posterior."""

import torch
from torch import Tensor

from playprint.population.hierarchy import Hierarchy, Parameters
from playprint.population.importance_samples import ImportanceSamples, ScoreLikelihood, iter_chunks
from playprint.population.marginal import MIN_SAMPLE_SIZE, MarginalPosterior
from playprint.population.normals import NormalMixtures, normalize_weights

SHARED_POINT_COUNT = 4096
ADAPTATION_POINTS_PER_TRAIT = 80
MAX_ADAPTATION_ROUNDS = 10
# Adaptation ends when nine participants in ten have this effective sample size, and all have some.
TARGET_SAMPLE_SIZE = 60
# A proposal is fitted to at least this many effective points for each trait.
MIN_POINTS_PER_TRAIT = 6
COMPONENT_COUNT = 4
BODY_INFLATION, TAIL_INFLATION, POPULATION_INFLATION = 1.1, 1.7, 1.25
TAIL_FRACTION, POPULATION_FRACTION = 0.15, 0.05


def build_population_proposal(hierarchy: Hierarchy, parameters: Parameters) -> NormalMixtures:
    """Return one mixture that covers every condition's population and, thinly, the whole ranges."""
    population = hierarchy.unpack(parameters[None])
    weights = parameters.new_full((1, hierarchy.condition_count), 1 / hierarchy.condition_count)
    conditions = NormalMixtures(weights, population.centres, population.roots)
    identity = torch.eye(hierarchy.trait_count, dtype=torch.double)[None, None]
    flat = NormalMixtures(torch.ones_like(weights[:, :1]), 0 * identity[..., 0], identity)
    return conditions.inflate(POPULATION_INFLATION).mix(flat, TAIL_FRACTION)


def draw_shared_samples(
    hierarchy: Hierarchy,
    likelihood: ScoreLikelihood,
    parameters: Parameters,
    generator: torch.Generator,
) -> MarginalPosterior:
    """Return a coarse posterior on points around `parameters` that all participants share."""
    proposal = build_population_proposal(hierarchy, parameters)
    samples = ImportanceSamples.from_proposals(proposal, likelihood, SHARED_POINT_COUNT, generator)
    return MarginalPosterior(hierarchy, samples, likelihood.contaminant_log_likelihoods)


def adapt_samples(
    posterior: MarginalPosterior,
    likelihood: ScoreLikelihood,
    parameters: Parameters,
    generator: torch.Generator,
) -> MarginalPosterior:
    """Redraw the points until they resolve participants' posteriors under `parameters`.

    Returns:
        `posterior` itself if its points already do.
    """
    point_count = 2 ** (ADAPTATION_POINTS_PER_TRAIT * posterior.hierarchy.trait_count).bit_length()
    # From shared points every posterior must first be found. Later, a few may lag behind.
    min_sample_size = MIN_SAMPLE_SIZE if posterior.samples.is_shared else 0
    for _ in range(MAX_ADAPTATION_ROUNDS):
        sample_sizes = 1 / posterior.compute_weights(parameters[None]).square().sum(1)
        is_shared = posterior.samples.is_shared
        is_resolved = sample_sizes.quantile(0.1) >= TARGET_SAMPLE_SIZE
        if not is_shared and is_resolved and sample_sizes.min() >= min_sample_size:
            break
        posterior = redraw_samples(posterior, likelihood, parameters[None], point_count, generator)
    return posterior


def adapt_to_mode(
    hierarchy: Hierarchy, likelihood: ScoreLikelihood, generator: torch.Generator
) -> tuple[MarginalPosterior, Parameters]:
    """Alternate between adapting the points and finding the mode, until the points suit the mode.

    The mode is sought only on adapted points: on degenerate weights it would collapse onto them.
    """
    mode = torch.zeros(hierarchy.parameter_count, dtype=torch.double)
    posterior = draw_shared_samples(hierarchy, likelihood, mode, generator)
    # The points' noise passes for about this much information, which the mode would chase.
    penalty = len(hierarchy.condition_indices) / TARGET_SAMPLE_SIZE
    for _ in range(MAX_ADAPTATION_ROUNDS):
        adapted = adapt_samples(posterior, likelihood, mode, generator)
        if adapted is posterior:
            break
        posterior = adapted.refine_sites(mode)
        mode = posterior.find_mode(mode, penalty)
    return posterior, mode


def redraw_samples(
    posterior: MarginalPosterior,
    likelihood: ScoreLikelihood,
    draws: Parameters,
    point_count: int,
    generator: torch.Generator,
) -> MarginalPosterior:
    """Return `posterior` on new points, from proposals fitted to each participant's posterior.

    Args:
        posterior: The posterior on the current points.
        likelihood: The likelihood to evaluate at the new points.
        draws: Population parameters, by [draw, parameter]. The proposals cover all of them.
        point_count: The number of new points for each participant, a power of 2.
        generator: The source of random draws.
    """
    hierarchy = posterior.hierarchy
    log_weights = posterior.compute_log_weights(draws, power=2)
    weights = clip_weights(log_weights, MIN_POINTS_PER_TRAIT * hierarchy.trait_count)
    statistics = posterior.samples.statistics.expand(len(weights), -1, -1).mT
    # Shared points are too sparse to show the shape of a posterior.
    component_count = 1 if posterior.samples.is_shared else COMPONENT_COUNT
    population = build_population_proposal(hierarchy, draws.mean(0))
    chunks = []
    for chunk in iter_chunks(*weights.shape):
        body, tail = (
            NormalMixtures.from_points(statistics[chunk], weights[chunk], count)
            for count in (component_count, 1)
        )
        mixtures = body.inflate(BODY_INFLATION).mix(tail.inflate(TAIL_INFLATION), TAIL_FRACTION)
        chunks.append(mixtures.mix(population, POPULATION_FRACTION))
    proposals = NormalMixtures(*map(torch.cat, zip(*chunks, strict=True)))
    samples = ImportanceSamples.from_proposals(proposals, likelihood, point_count, generator)
    return MarginalPosterior(hierarchy, samples, posterior.contaminant_log_likelihoods)


def clip_weights(log_weights: Tensor, min_sample_size: int) -> Tensor:
    """Return weights, with the largest of a row clipped if needed to reach `min_sample_size`."""
    limits = log_weights.topk(min_sample_size).values[:, -1:]
    weights = normalize_weights(log_weights)
    is_degenerate = weights.square().sum(1, keepdim=True) * min_sample_size > 1
    return normalize_weights(log_weights.minimum(limits)).where(is_degenerate, weights)
