"""Finds the last move of a play that changed an estimate."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import islice, takewhile
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from playprint.environment.boards import Move
from playprint.inference.estimates import Estimate, Summary
from playprint.players.catalog import Trait

# In posterior standard deviations before the move. Monte Carlo error is up to about 0.1.
MIN_SHIFT = 0.25
MAX_CACHED_PLAYS = 2048

type Estimates = Mapping[Trait, Estimate]
type SummaryLoader = Callable[[Sequence[Move]], Summary]


class EstimateChange(NamedTuple):
    """The posterior mean of `trait` before and after the move with the 1-based `number`."""

    number: int
    trait: Trait
    before: float
    after: float


class _Result(NamedTuple):
    estimates: Estimates
    last_change: EstimateChange | None


# By posterior and moves, so that a play's next move needs one comparison and no other summary.
_results: LRUCache[tuple[Hashable, tuple[Move, ...]], _Result] = LRUCache(MAX_CACHED_PLAYS)
_lock = Lock()


def find_last_change(
    posterior_key: Hashable,
    moves: Sequence[Move],
    estimates: Estimates,
    load_summary: SummaryLoader,
) -> EstimateChange | None:
    """Find the last move that shifted the mean of a trait by at least `MIN_SHIFT`.

    Args:
        posterior_key: Identifies the design and the kind of posterior.
        moves: The moves in order.
        estimates: The estimates after `moves`, of the traits to consider.
        load_summary: Returns the summary after a prefix of `moves`.

    Returns:
        The largest shift of that move, or None if no move has one.
    """
    moves, after, change = tuple(moves), estimates, None
    for count in reversed(range(len(moves))):
        with _lock:
            known = _results.get((posterior_key, moves[:count]))
        if known:
            change = _find_shift(count + 1, known.estimates, after) or known.last_change
            break
        summary = load_summary(moves[:count])
        before = {trait: summary.traits[trait] for trait in estimates}
        if change := _find_shift(count + 1, before, after):
            break
        after = before
    with _lock:
        _results[posterior_key, moves] = _Result(estimates, change)
    return change


def list_unknown_prefixes(
    posterior_key: Hashable, moves: Sequence[Move], max_count: int
) -> list[tuple[Move, ...]]:
    """Return up to `max_count` prefixes whose summaries `find_last_change` may have to load."""
    prefixes = (tuple(moves[:count]) for count in reversed(range(len(moves))))
    with _lock:
        unknown = takewhile(lambda prefix: (posterior_key, prefix) not in _results, prefixes)
        return list(islice(unknown, max_count))


def _find_shift(number: int, before: Estimates, after: Estimates) -> EstimateChange | None:
    shifts = {t: abs(after[t].mean - before[t].mean) / (before[t].sd or 1) for t in after}
    trait = max(shifts, key=shifts.__getitem__)
    change = EstimateChange(number, trait, before[trait].mean, after[trait].mean)
    return change if shifts[trait] >= MIN_SHIFT else None
