"""Parameter recovery and calibration of posteriors on simulated players."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.evaluation.estimates import Score
from playprint.evaluation.player_metrics import compute_features
from playprint.evaluation.scores import score_by_trait
from playprint.inference.batch_posterior import BatchPosterior, compute_batch_posterior
from playprint.inference.exact import compute_moments, posterior
from playprint.mdp.choice_table import NO_MOVE, Plays, get_choice_table
from playprint.players.catalog import Trait
from playprint.players.priors import Positions, get_prior
from playprint.population.flags import is_inattentive

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
PREFIX_FRACTIONS = (1 / 16, 1 / 8, 2 / 8, 3 / 8, 4 / 8, 6 / 8)
# Less than half of a play has a wider posterior, which a quarter of the points resolve.
MIN_REDUCED_POINT_COUNT = 2**14


class Recovery(FrozenModel):
    """The errors of posterior means against true traits.

    Attributes:
        players: The number of players.
        moves: The mean number of moves per player.
        unexplained: The squared error as a fraction of the prior variance, averaged over targets.
        unexplained_by_trait: The same fraction for each free trait.
        correlation: The correlation between the estimate and the true trait.
        bias: The mean error, in the trait's own units.
        confusion: The correlation between two traits' errors. Near ±1, they are barely
            identifiable from each other.
    """

    players: int
    moves: float
    unexplained: Score
    unexplained_by_trait: dict[Trait, Score]
    correlation: dict[Trait, float]
    bias: dict[Trait, float]
    confusion: dict[Trait, dict[Trait, float]]


class PrecisionPoint(FrozenModel):
    """The unexplained fraction of variance after `moves` moves, over the targets and by trait."""

    moves: int
    unexplained: float
    by_trait: dict[Trait, float]


class RecoveryCase(FrozenModel):
    """One player's true traits and posterior summary. Lists are in the order of `model.ranges`.

    Attributes:
        estimated: The posterior mean.
        low: The lower bound of the 90% interval; `high` is the upper bound.
        mass_below_truth: The posterior CDF at the true trait.
        flagged: Whether the fit check classifies the player as inattentive.
    """

    true: list[float]
    estimated: list[float]
    low: list[float]
    high: list[float]
    mass_below_truth: list[float]
    flagged: bool


class Calibration(FrozenModel):
    """The empirical coverage of posterior intervals.

    Attributes:
        coverage: The fraction of reported 90% intervals that contain the true trait.
        curves: The coverage of the central interval at each of `levels`.
        flagged: The fraction of players whom the fit check classifies as inattentive.
    """

    players: int
    coverage: dict[Trait, Score]
    levels: tuple[float, ...] = LEVELS
    curves: dict[Trait, list[float]]
    flagged: Score


def compute_errors(
    design: Design, truth: Positions, plays: Plays, point_count: int
) -> tuple[BatchPosterior, Tensor, Tensor]:
    """Compare posterior means with true traits.

    Args:
        design: The design that was played.
        truth: The players' true positions, [players, traits].
        plays: Their choice table rows, [players, moves].
        point_count: The number of prior points over which each posterior is summed.

    Returns:
        The posteriors, the errors in standardised traits and the errors in the traits' own
        units, each [players, traits]. The posteriors' `means` has both sets of columns.
    """
    table, prior = get_choice_table(design), get_prior(design)
    points, features = prior.draw_points(point_count), partial(compute_features, prior)
    posteriors = compute_batch_posterior(table, prior, points, plays, features)
    errors, raw_errors = (posteriors.means - features(truth)).chunk(2, 1)
    return posteriors, errors, raw_errors


def compute_recovery(design: Design, truth: Positions, plays: Plays, point_count: int) -> Recovery:
    """Return the recovery of `truth` from `plays`. The arguments are those of `compute_errors`."""
    prior = get_prior(design)
    posteriors, errors, raw_errors = compute_errors(design, truth, plays, point_count)
    count = len(prior.names)
    pairs = torch.cat([posteriors.means[:, :count], prior.standardise_traits(truth)], 1)
    return Recovery(
        players=len(plays),
        moves=float(plays.count_nonzero()) / len(plays),
        unexplained=Score.from_samples(errors[:, prior.targets].square().mean(1)),
        unexplained_by_trait=score_by_trait(prior.names, errors.square().T),
        correlation=_label_by_trait(design, _correlate_columns(pairs).diagonal(count)),
        bias=_label_by_trait(design, raw_errors.mean(0)),
        confusion={
            trait: _label_by_trait(design, row)
            for trait, row in zip(prior.names, _correlate_columns(errors), strict=True)
        },
    )


def compute_precision_curve(
    design: Design, truth: Positions, plays: Plays, point_count: int, final: Recovery
) -> list[PrecisionPoint]:
    """Compute the unexplained variance on prefixes of the plays.

    Args:
        design: The design that was played.
        truth: The players' true positions, [players, traits].
        plays: Their choice table rows, [players, moves]. Short plays are used in full.
        point_count: The number of prior points over which the longest prefixes are summed.
        final: The recovery from the complete plays, which gives the last point.

    Returns:
        Points from 0 moves to `design.total_moves`.
    """
    table, prior, total = get_choice_table(design), get_prior(design), design.total_moves
    errors_by_length = {0: torch.ones(len(prior.names))}
    lengths_by_count: dict[int, list[int]] = defaultdict(list)
    reduced_count = min(point_count, max(point_count // 4, MIN_REDUCED_POINT_COUNT))
    for length in sorted({math.ceil(total * fraction) for fraction in PREFIX_FRACTIONS} - {total}):
        lengths_by_count[reduced_count if 2 * length < total else point_count].append(length)
    # With the padding at the end, a prefix is a slice.
    plays = plays.gather(1, (plays == NO_MOVE).byte().argsort(dim=1, stable=True))
    for count, lengths in lengths_by_count.items():
        prefixes = torch.cat([pad(plays[:, :n], (0, lengths[-1] - n)) for n in lengths])
        points, standardise = prior.draw_points(count), prior.standardise_traits
        means = compute_batch_posterior(table, prior, points, prefixes, standardise).means
        errors = means.unflatten(0, (-1, len(plays))) - standardise(truth)
        errors_by_length |= zip(lengths, errors.square().mean(1), strict=True)
    errors_by_length[total] = torch.tensor([s.value for s in final.unexplained_by_trait.values()])
    return [
        PrecisionPoint(
            moves=length,
            unexplained=float(unexplained[prior.targets].mean()),
            by_trait=_label_by_trait(design, unexplained),
        )
        for length, unexplained in errors_by_length.items()
    ]


def compute_case(design: Design, truth: Positions, play: Sequence[int]) -> RecoveryCase:
    """Summarise the posterior of one `play` of choice table rows against `truth`, [traits]."""
    estimate = posterior(design, get_choice_table(design).get_moves(play))
    low, high = estimate.get_intervals()
    means, _ = compute_moments(estimate.prior.compute_values(estimate.points), estimate.weights)
    return RecoveryCase(
        true=_round_values(estimate.prior.compute_values(truth)),
        estimated=_round_values(means),
        low=_round_values(low),
        high=_round_values(high),
        mass_below_truth=_round_values(estimate.weights @ (estimate.points < truth).float()),
        flagged=is_inattentive(design, estimate.moves, estimate.log_evidence),
    )


def compute_calibration(design: Design, cases: Sequence[RecoveryCase]) -> Calibration:
    """Return the coverage of the intervals in `cases`, which must not be empty."""
    true, low, high, below = torch.tensor(
        [[case.true, case.low, case.high, case.mass_below_truth] for case in cases]
    ).permute(1, 2, 0)
    names = design.model.ranges
    is_covered = (2 * below[..., None] - 1).abs() <= torch.tensor(LEVELS)
    return Calibration(
        players=len(cases),
        coverage=score_by_trait(names, (low <= true) & (true <= high)),
        curves=dict(zip(names, map(_round_values, is_covered.float().mean(1)), strict=True)),
        flagged=Score.from_samples(torch.tensor([case.flagged for case in cases])),
    )


def _correlate_columns(columns: Tensor) -> Tensor:
    """Return the correlation matrix of `columns`, with 0 for constant columns."""
    return columns.double().T.corrcoef().nan_to_num().view(columns.shape[1], -1)


def _label_by_trait(design: Design, values: Tensor) -> dict[Trait, float]:
    return dict(zip(design.model.ranges, _round_values(values), strict=True))


def _round_values(values: Tensor) -> list[float]:
    """Round to five significant digits."""
    return [float(f"{value:.5g}") for value in values.tolist()]
