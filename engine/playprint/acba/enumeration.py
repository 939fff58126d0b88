"""The fittest programs of one length, by branch and bound over an index of shorter ones.

A program can match the best squared error so far only if every row is within the square root of
that error from its target. Inverting the root operator around one operand gives a range for the
other operand, which the index looks up. A program that is too long for two indexed operands is a
wrapper (an operator and a terminal) around such a pair. Conditionals need no inversion: once the
condition has partitioned the rows, each branch is optimised independently.
"""

from itertools import islice, product
from typing import NamedTuple

import numpy as np

from playprint.acba.inversion import EMPTY, apply_ordered, invert_operator
from playprint.acba.kernels import INF, Floats, Ints, compile_inline, compile_kernel
from playprint.acba.operators import (
    CONDITIONAL,
    FAMILY,
    LAST_COMMUTATIVE,
    POWER,
    select_branch,
)
from playprint.acba.program_index import UNUSED_BRANCH, ProgramIndex, find_range

MAX_TIES = 200
MAX_CHECKS = 60_000_000
"""The evaluation budget. A target of mostly 0 or 1 can exhaust it, which forfeits the proof."""

TIE_RATIO = 1 + 1e-9
_NO_WRAPPER = -1
_ORDERS = (True, False)
_BOUND, _TIE_COUNT, _CHECKS, _EXACT, _STOP_ERROR = range(5)

Wrapper = tuple[int, int, bool]
"""An operator or _NO_WRAPPER, its terminal operand, and whether that operand comes first."""


class EnumerationResult(NamedTuple):
    """The prefix codes of the fittest programs, and whether `MAX_CHECKS` sufficed to prove it."""

    codes: list[tuple[int, ...]]
    is_complete: bool


class _Search(NamedTuple):
    target: Floats
    state: Floats
    """Mutable scalars, indexed by _BOUND to _STOP_ERROR: the squared error to match, the number of
    ties, the number of evaluations, and the squared errors that count as exact and end the search.
    """
    ties: Ints
    """Shape (MAX_TIES, 8): each tie's wrapper, root operator and four operand entries."""


def enumerate_length(
    index: ProgramIndex,
    target: Floats,
    length: int,
    max_rmse: float,
    tolerance: float,
    stop_at_first: bool = False,
) -> EnumerationResult:
    """Find the fittest programs of one length.

    Args:
        index: The outputs of the shorter programs.
        target: The values to reproduce, of shape (rounds,).
        length: The number of nodes. It can exceed the longest indexed program by 2 or 4.
        max_rmse: The largest RMSE to accept.
        tolerance: RMSEs below this count as equal.
        stop_at_first: Whether to stop at the first accepted program.

    Returns:
        At most about `MAX_TIES` equally fit programs; none if no program reaches `max_rmse`.
    """
    bound, floor = (len(target) * error**2 for error in (max_rmse, tolerance))
    state = np.array([min(bound, 1e300), 0, 0, floor, INF if stop_at_first else -1])
    search = _Search(target, state, np.empty((MAX_TIES, 8), np.int32))
    level = length // 2
    _search_level(index, search, level, (_NO_WRAPPER, 0, False))
    if level == len(index.starts):
        for wrapper in _list_wrappers(index):
            _search_level(index, search, level - 1, wrapper)
    programs: dict[tuple[int, ...], None] = {}
    for record in search.ties[: int(state[_TIE_COUNT])]:
        op, terminal, first, root = map(int, record[:4])
        for code in islice(index.iter_codes(root, record[4:]), MAX_TIES - len(programs)):
            for leaf in index.iter_entry_codes(terminal):
                wrapped = (op, *leaf, *code) if first else (op, *code, *leaf)
                programs[code if op == _NO_WRAPPER else wrapped] = None
        if len(programs) >= (1 if stop_at_first else MAX_TIES):
            break
    return EnumerationResult(list(programs), state[_CHECKS] <= MAX_CHECKS)


def _list_wrappers(index: ProgramIndex) -> list[Wrapper]:
    return [
        (op, terminal, first)
        for op, terminal, first in product(range(CONDITIONAL), range(index.starts[1]), _ORDERS)
        if (first or op > LAST_COMMUTATIVE) and not _is_identity(op, index.values[terminal], first)
    ]


@compile_kernel
def _is_identity(op: int, known: Floats, first: bool) -> bool:
    """Return whether the wrapper is an identity such as x+0, which no shortest program has."""
    for value in known:
        for probe in (-INF, -0.3, 1.7, INF):
            if apply_ordered(op, value, first, probe) != probe:
                return False
    return True


@compile_kernel
def _search_level(index: ProgramIndex, search: _Search, level: int, wrapper: Wrapper) -> None:
    """Search the programs of `level` whose operands are all in `index`."""
    level_count = len(index.starts) - 1
    for small in range((level + 1) // 2):
        large = level - 1 - small
        for op in range(CONDITIONAL if large < level_count else 0):
            if wrapper[0] != _NO_WRAPPER and op != POWER and FAMILY[op] == FAMILY[wrapper[0]]:
                continue  # t+(a-b) is covered as (t+a)-b
            for first in _ORDERS:
                if first or (op > LAST_COMMUTATIVE and small < large):
                    _search_binary(index, search, wrapper, op, first, small, large)
    for small in range(min(level - 1, level_count)):
        _search_conditionals(index, search, wrapper, small, level - 2 - small)


@compile_kernel
def _search_binary(
    index: ProgramIndex,
    search: _Search,
    wrapper: Wrapper,
    op: int,
    first: bool,
    small: int,
    large: int,
) -> None:
    """Search `op` with operands of the levels `small` and `large`, in that order if `first`."""
    values, order, offsets, indexed = index.values, index.order, index.offsets, index.indexed_rows
    target, state = search.target, search.state
    intervals, bound = np.empty((len(indexed), 4)), -1.0
    ranges = np.empty((len(indexed), 4, 2), np.int64)
    for known in range(index.starts[small], index.starts[small + 1]):
        if state[_BOUND] < 0 or state[_CHECKS] > MAX_CHECKS:
            return
        if bound != state[_BOUND]:
            bound = state[_BOUND]
            _invert_wrapper(index, target, wrapper, np.sqrt(bound), intervals)
        min_hits, best, range_count = len(values) * 5, 0, 0
        for slot in range(len(indexed)):
            hits, used = 0, 0
            for outer in (0, 2):
                low, high = intervals[slot, outer], intervals[slot, outer + 1]
                if low <= high:
                    bounds = invert_operator(op, values[known, indexed[slot]], first, low, high)
                    for low, high in ((bounds[0], bounds[1]), (bounds[2], bounds[3])):
                        start, end = find_range(offsets, large, slot, low, high)
                        ranges[slot, used, 0], ranges[slot, used, 1] = start, end
                        hits, used = hits + end - start, used + (end > start)
            if hits < min_hits:
                min_hits, best, range_count = hits, slot, used
            if min_hits <= 3 * (slot + 1):  # checking these costs less than another look-up
                break
        state[_CHECKS] += min_hits
        for part in range(range_count):
            for position in range(ranges[best, part, 0], ranges[best, part, 1]):
                other, error, row = order[best, position], 0.0, 0
                while row < len(target) and error <= state[_BOUND]:
                    value = apply_ordered(op, values[known, row], first, values[other, row])
                    error += _compute_error(values, target, wrapper, row, value)
                    row += 1
                if error <= state[_BOUND]:
                    a, b = (known, np.int64(other)) if first else (np.int64(other), known)
                    _record_tie(search, error, wrapper, (op, a, b, 0, 0))


@compile_kernel
def _invert_wrapper(
    index: ProgramIndex, target: Floats, wrapper: Wrapper, radius: float, intervals: Floats
) -> None:
    """Write to `intervals` the outputs that the wrapped program may have in each indexed row."""
    op, terminal, first = wrapper
    for slot, row in enumerate(index.indexed_rows):
        bounds = (target[row] - radius, target[row] + radius, EMPTY[2], EMPTY[3])
        if op != _NO_WRAPPER:
            bounds = invert_operator(op, index.values[terminal, row], first, bounds[0], bounds[1])
        for column in range(4):
            intervals[slot, column] = bounds[column]


@compile_kernel
def _search_conditionals(
    index: ProgramIndex, search: _Search, wrapper: Wrapper, condition_level: int, level_sum: int
) -> None:
    """Search the conditionals whose branches have levels that sum to `level_sum`."""
    values, starts, target, state = index.values, index.starts, search.target, search.state
    rows, sizes = np.empty((3, len(target)), np.int32), np.empty(3, np.int32)
    ties, counts = np.empty((3, MAX_TIES), np.int64), np.empty(3, np.int32)
    start, end = starts[condition_level], starts[condition_level + 1]
    for condition in index.conditions[(index.conditions >= start) & (index.conditions < end)]:
        sizes[:] = 0
        for row in range(len(target)):
            part = select_branch(values[condition, row])
            rows[part, sizes[part]] = row
            sizes[part] += 1
        for y, z in np.ndindex(level_sum + 1, level_sum + 1):
            levels, total = (y, z, level_sum - y - z), 0.0 if y + z <= level_sum else INF
            for level, part in np.ndindex(level_sum + 1, 3):  # short branches prune soonest
                if levels[part] != level or not total <= state[_BOUND]:
                    continue
                if sizes[part] == 0:
                    ties[part, 0], counts[part] = UNUSED_BRANCH, 1
                    total += INF if level else 0.0
                    continue
                min_error, limit = INF, state[_BOUND] - total
                for entry in range(starts[level], starts[level + 1]):
                    error, position = 0.0, 0
                    while position < sizes[part] and error <= limit:
                        row = rows[part, position]
                        error += _compute_error(values, target, wrapper, row, values[entry, row])
                        position += 1
                    if error <= limit:
                        tied = max(error, state[_EXACT] / 3) * TIE_RATIO
                        if min_error == INF or tied * TIE_RATIO < limit:
                            limit, counts[part] = min(tied, limit), 0
                        min_error = min(min_error, error)
                        if counts[part] < MAX_TIES:
                            ties[part, counts[part]] = entry
                            counts[part] += 1
                total += min_error
            if total <= state[_BOUND]:
                for i, j, k in np.ndindex(counts[0], counts[1], counts[2]):
                    root = (CONDITIONAL, np.int64(condition), ties[0, i], ties[1, j], ties[2, k])
                    _record_tie(search, total, wrapper, root)
                    if state[_TIE_COUNT] == MAX_TIES:
                        break


@compile_inline
def _compute_error(values: Floats, target: Floats, wrapper: Wrapper, row: int, x: float) -> float:
    """Return the squared error in `row` after applying `wrapper` to `x`."""
    if wrapper[0] != _NO_WRAPPER:
        x = apply_ordered(wrapper[0], values[wrapper[1], row], wrapper[2], x)
    return float(x - target[row]) ** 2


@compile_kernel
def _record_tie(
    search: _Search, error: float, wrapper: Wrapper, root: tuple[int | np.int64, ...]
) -> None:
    """Store a program, first discarding the stored ones if `error` improves on them."""
    state = search.state
    bound = max(error, state[_EXACT]) * TIE_RATIO
    if bound * TIE_RATIO < state[_BOUND]:
        state[_BOUND], state[_TIE_COUNT] = bound, 0
    tie_count = int(state[_TIE_COUNT])
    if tie_count < MAX_TIES:
        for column, number in enumerate((wrapper[0], wrapper[1], int(wrapper[2]), *root)):
            search.ties[tie_count, column] = number
        state[_TIE_COUNT] += 1
    if error <= state[_STOP_ERROR]:
        state[_BOUND] = -1
