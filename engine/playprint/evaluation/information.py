"""What play reveals about a population, estimated from simulated players.

With z a player's standardised scores, the Fisher score of the population's centres and spreads is
linear in the posterior mean of (z, z²/√2). The covariance of that mean over players is therefore
the *information*: the identity if the traits were observed, and 0 if play revealed nothing.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.core.caches import cache_shared_tensor
from playprint.designs import Design
from playprint.evaluation.retest import compute_correlation_samples, compute_estimate_pairs
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.mdp.choice_table import Plays, get_choice_table
from playprint.players.parameters import Normal
from playprint.players.priors import Positions, get_prior
from playprint.population.normals import compute_statistics, to_mean_and_covariance
from playprint.population.scores import draw_normal_points, to_positions, to_scores
from playprint.simulation.simulator import Simulator

# The numbers of players, who each play twice, and of points. Board selection dominates the cost.
FIXED_SAMPLE_SIZES, ADAPTIVE_SAMPLE_SIZES = (1024, 8192), (256, 2048)
COARSE_DIVISOR = 4
# A change is estimated from pairs of plays and is mostly error, so it takes more players.
FIXED_PAIR_COUNT = 4096
MIN_POSTERIOR_VARIANCE = 1e-4

# A population: the distribution of each free trait's score.
type Scores = tuple[Normal, ...]


@cache_shared_tensor
def estimate_information(
    design: Design, scores: Scores, icc: float | None, is_coarse: bool
) -> Float[Tensor, "2*traits 2*traits"]:
    """Return the information about centres and then spreads, as a fraction of the ideal.

    Args:
        design: The design that is played.
        scores: The population.
        icc: None for the information in one play. Otherwise, the information that two plays hold
            about the change between them, if each trait's scores correlate by `icc`.
        is_coarse: Whether to simulate `COARSE_DIVISOR` times fewer players and points.
    """
    player_count, point_count = _get_sample_sizes(design, COARSE_DIVISOR if is_coarse else 1)
    if icc is not None and not (design.adaptive or is_coarse):
        player_count = FIXED_PAIR_COUNT
    plays = _simulate_plays(design, scores, 1 if icc is None else icc, player_count, point_count)
    centre, spread = _to_tensors(scores)

    def compute_features(positions: Positions) -> Tensor:
        return compute_statistics(((to_scores(positions) - centre) / spread).T).T

    points = to_positions(centre + spread * draw_normal_points(point_count, len(scores), 2))
    table, prior = get_choice_table(design), get_prior(design)
    moments = compute_batch_posterior(table, prior, points, plays, compute_features).means
    means, covariances = to_mean_and_covariance(moments)
    if icc is None:
        features = [means, _compute_squares(means, covariances) / math.sqrt(2)]
    else:
        # People differ in how much their play reveals, and pairing gains most on those who reveal
        # much. So each person's plays are joined before the information is averaged.
        means, covariances = _join_plays(means, covariances, icc)
        first, second = means.chunk(2, 1)
        first_squares, second_squares = _compute_squares(means, covariances).chunk(2, 1)
        features = [
            (second - first) / math.sqrt(2 * (1 - icc)),
            (second_squares - first_squares) / math.sqrt(4 * (1 - icc**2)),
        ]
    # Monte Carlo error must not make the information exceed that of observing the traits.
    eigenvalues, axes = torch.linalg.eigh(torch.cat(features, 1).T.cov())
    information: Tensor = axes * eigenvalues.clamp(0, 1) @ axes.T
    return information


@cache_shared_tensor
def estimate_retest(design: Design, scores: Scores) -> Float[Tensor, " traits"]:
    """Return the correlation of each trait's estimates from two plays with equal traits."""
    player_count, point_count = _get_sample_sizes(design)
    plays = _simulate_plays(design, scores, 1, player_count, point_count)
    pairs = compute_estimate_pairs(design, plays, 2 * point_count)
    return compute_correlation_samples(design, pairs).mean(0)


@cache_shared_tensor
def _simulate_plays(
    design: Design, scores: Scores, icc: float, player_count: int, point_count: int
) -> Plays:
    """Return every player's first play, and then every player's second."""
    centre, spread = _to_tensors(scores)
    level, change = draw_normal_points(player_count, 2 * len(scores), 1).chunk(2, 1)
    level, change = level * math.sqrt((1 + icc) / 2), change * math.sqrt((1 - icc) / 2)
    positions = to_positions(centre + spread * torch.cat([level - change, level + change]))
    simulator = Simulator(design, point_count, draw_count=48)
    traits = get_prior(design).compute_traits(positions)
    return simulator.play(traits, torch.Generator().manual_seed(0)).plays


def _join_plays(means: Tensor, covariances: Tensor, icc: float) -> tuple[Tensor, Tensor]:
    """Return each player's joint posterior of both plays, taking each play's likelihood as normal.

    `means` and `covariances` are the posteriors of the plays of `_simulate_plays` under N(0, I).
    """
    count = means.shape[1]
    variances, axes = torch.linalg.eigh(covariances)
    precisions = axes / variances.clamp(MIN_POSTERIOR_VARIANCE, 1)[:, None] @ axes.mT
    linears = torch.cat((precisions @ means[..., None]).chunk(2), 1)
    identity = torch.eye(2 * count, dtype=torch.double)
    coupling = (identity + icc * identity.roll(count, 0)).inverse() - identity
    joint, (first, second) = coupling.repeat(len(linears), 1, 1), precisions.chunk(2)
    joint[:, :count, :count] += first
    joint[:, count:, count:] += second
    covariances = joint.inverse()
    return (covariances @ linears)[..., 0], covariances


def _compute_squares(means: Tensor, covariances: Tensor) -> Tensor:
    return means.square() + covariances.diagonal(dim1=1, dim2=2)


def _get_sample_sizes(design: Design, divisor: int = 1) -> tuple[int, int]:
    player_count, point_count = ADAPTIVE_SAMPLE_SIZES if design.adaptive else FIXED_SAMPLE_SIZES
    return player_count // divisor, point_count // divisor


def _to_tensors(scores: Scores) -> Float[Tensor, "2 traits"]:
    return torch.tensor([(score.mean, score.sd) for score in scores]).T
