"""Each simulated player's contribution to a design's information, error and coverage.

All players' posteriors are summed over one set of prior points, whose size does not depend on the
design. Two corrections remove the bias of a posterior that has few effective points:

- Given the play, the true traits are one more draw from the posterior. If they have the fraction w
  of the total weight, the squared error of the mean is multiplied by 1 - w. This cancels its Monte
  Carlo variance to first order. Including them in the evidence gives a lower bound on the
  information (Foster et al. 2020).
- The posteriors of a subset of the players are refined. The resulting changes are scaled up to all
  players, which is a two-level Monte Carlo estimate.
"""

import math
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from playprint.designs import Design
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.inference.batch_samples import TARGET_EFFECTIVE_SIZE, PointReservoir
from playprint.inference.weighted_samples import PlayLikelihood
from playprint.mdp.choice_table import ChoiceTable, get_choice_table
from playprint.players.priors import Positions, Prior, get_prior
from playprint.simulation.simulator import SimulationResult


class PlayerMetrics(NamedTuple):
    """Samples whose means over players estimate the scores.

    Attributes:
        information: The log-likelihood at the true traits less the log evidence.
        unexplained: The squared error of the posterior mean, as a fraction of the prior variance.
        errors: The squared error in the traits' own units.
        covered: Whether the 90% interval contains the true trait, for the subset only.
    """

    information: Float[Tensor, " players"]
    unexplained: Float[Tensor, "players traits"]
    errors: Float[Tensor, "players traits"]
    covered: Bool[Tensor, "subset traits"]


def get_point_count(prior: Prior) -> int:
    """Return the number of prior points that the players share."""
    return 2**12 if len(prior.names) <= 2 else 2**15


def compute_features(prior: Prior, positions: Positions) -> Float[Tensor, "points 2*traits"]:
    """Return the standardised traits, followed by the traits in their own units."""
    return torch.cat([prior.standardise_traits(positions), prior.compute_values(positions)], 1)


def compute_player_metrics(
    design: Design,
    truth: Positions,
    simulated: SimulationResult,
    point_count: int,
    subset_size: int = 0,
) -> PlayerMetrics:
    """Compare the posteriors of players who were drawn from the prior with their true traits.

    Args:
        design: The design that was played.
        truth: The players' true positions, [players, traits].
        simulated: Their plays, and the log-likelihoods at `truth`.
        point_count: The number of shared prior points.
        subset_size: The number of players, from the first, whose posteriors are refined.
    """
    table, prior, (plays, log_likelihood) = get_choice_table(design), get_prior(design), simulated
    points, true_features = prior.draw_points(point_count), compute_features(prior, truth)
    reservoir = PointReservoir(points, plays[:subset_size])
    log_evidence, means, effective_size = compute_batch_posterior(
        table, prior, points, plays, partial(compute_features, prior), reservoir.add_table
    )
    log_intensity = torch.full_like(log_evidence, math.log(point_count))
    shared = _compute_terms(log_likelihood, log_intensity, log_evidence, means - true_features)

    covered = torch.empty(subset_size, len(prior.names), dtype=torch.bool)
    tables: dict[tuple[int, ...], ChoiceTable] = {}
    for index, samples in enumerate(reservoir.create_samples(prior)):
        if effective_size[index] < TARGET_EFFECTIVE_SIZE:
            moves = table.get_moves(plays[index].tolist())
            samples.refine(PlayLikelihood(design, moves, None if design.adaptive else tables))
            log_intensity[index] = samples.compute_log_intensity(truth[index, None])[0]
            log_evidence[index] = samples.log_weights.logsumexp(0)
            means[index] = samples.log_weights.softmax(0) @ compute_features(prior, samples.points)
        covered[index] = samples.check_intervals(truth[index])
    refined = _compute_terms(log_likelihood, log_intensity, log_evidence, means - true_features)

    terms = shared + (refined - shared) * (len(plays) / max(1, subset_size))
    information = terms[:, 0] + math.log1p(1 / point_count)
    unexplained, errors = terms[:, 1:].chunk(2, 1)
    return PlayerMetrics(information, unexplained, errors, covered)


def _compute_terms(
    log_likelihood: Tensor, log_intensity: Tensor, log_evidence: Tensor, errors: Tensor
) -> Float[Tensor, "players 1+features"]:
    """Return the information and the squared `errors`, with the true traits as one more point."""
    log_total = log_evidence.logaddexp(log_likelihood - log_intensity)
    squared_errors = errors.square() * (log_evidence - log_total).exp()[:, None]
    return torch.cat([(log_likelihood - log_total)[:, None], squared_errors], 1)
