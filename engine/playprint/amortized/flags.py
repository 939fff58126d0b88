"""Diagnostic flags for trained estimates, at a small fraction of an exact posterior's cost."""

import math
from collections.abc import Sequence

from playprint.amortized.posterior import ConditionedPosteriors
from playprint.core.caches import cache_shared_tensor
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.estimates import Flag
from playprint.inference.flags import compute_flags
from playprint.mdp.choice_table import LogProbabilities, get_choice_table, sum_compact_rows
from playprint.players.priors import get_prior

# The marginal likelihood decides a flag only where the posterior is wide, so few points resolve it.
MAX_POINTS, MIN_POINTS = 2048, 256
MAX_TABLE_BYTES = 20_000_000
DRAW_COUNT = 64


def compute_trained_flags(
    design: Design, posteriors: ConditionedPosteriors, players: Sequence[Sequence[Move]]
) -> list[tuple[Flag, ...]]:
    """Return each player's flags, except `at_edge`, given the `posteriors` of their moves."""
    prior = posteriors.prior
    log_likelihoods = sum_compact_rows(_get_table(design), posteriors.plays)
    log_evidence = log_likelihoods.logsumexp(1) - math.log(log_likelihoods.shape[1])
    variances = prior.standardise_traits(posteriors.draw_points(DRAW_COUNT)).var(1).tolist()
    return [
        compute_flags(design, moves, evidence, {prior.names[i]: row[i] for i in prior.targets}, {})
        for moves, evidence, row in zip(players, log_evidence.tolist(), variances, strict=True)
    ]


@cache_shared_tensor
def _get_table(design: Design) -> LogProbabilities:
    table, prior = get_choice_table(design), get_prior(design)
    count = max(MIN_POINTS, min(MAX_POINTS, MAX_TABLE_BYTES // 2 // table.row_count))
    return table.compute_compact_table(prior.compute_traits(prior.draw_points(count)))
