"""The outputs of all short programs on one sequence, deduplicated and indexed by value.

An entry is a distinct output. A recipe is a token with its operand entries, which computes an
entry. Level k holds the entries whose shortest programs have 2k + 1 nodes; no length is even.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from playprint.acba.kernels import INF, Floats, Ints, compile_inline, compile_kernel
from playprint.acba.operators import (
    CONDITIONAL,
    LAST_COMMUTATIVE,
    TERMINAL,
    apply_operator,
    get_arity,
    select_branch,
)

MAX_CELLS = 24_000_000
INDEXED_ROWS = 8
UNUSED_BRANCH = 0
"""The placeholder entry for a branch that no row takes."""

_KEY_BITS = (6, 16, 16)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class ProgramIndex(NamedTuple):
    """The entries and recipes of one sequence, as arrays that Numba kernels can read."""

    values: Floats
    """The output of each entry, of shape (entries, rounds)."""
    starts: Ints
    """The first entry of each level, followed by the number of entries."""
    last_recipes: Ints
    """The head of each entry's linked list of recipes."""
    recipes: Ints
    """Shape (recipes, 6): a token, four operand entries, and the entry's previous recipe or -1."""
    sign_hashes: NDArray[np.int64]
    """A hash of the branches that each entry selects as a condition; 0 if always the same one."""
    conditions: Ints
    """The first entry with each nonzero sign hash."""
    indexed_rows: Ints
    order: Ints
    """Shape (indexed rows, entries): each level's entries, sorted by key."""
    offsets: Ints
    """Shape (levels, indexed rows, keys + 1): the position in `order` at which each key begins."""

    def iter_codes(self, token: int, operands: Ints) -> Iterator[tuple[int, ...]]:
        """Yield the prefix code of every program equivalent to `token` applied to `operands`."""
        choices = [list(self.iter_entry_codes(entry)) for entry in operands[: get_arity(token)]]
        if token == CONDITIONAL:
            end = self.starts[np.searchsorted(self.starts, operands[0], side="right")]
            entries = np.flatnonzero(self.sign_hashes[:end] == self.sign_hashes[operands[0]])
            choices[0] = [code for entry in entries[:200] for code in self.iter_entry_codes(entry)]
            taken = {select_branch(value) for value in self.values[operands[0]]}
            for unused in {0, 1, 2} - taken:
                choices[1 + unused] = [(TERMINAL,)]
        return (sum(parts, (token,)) for parts in product(*choices))

    def iter_entry_codes(self, entry: int) -> Iterator[tuple[int, ...]]:
        """Yield the prefix code of every shortest program with the output of `entry`."""
        recipe = self.last_recipes[entry]
        while recipe >= 0:
            yield from self.iter_codes(int(self.recipes[recipe, 0]), self.recipes[recipe, 1:5])
            recipe = self.recipes[recipe, 5]


def get_max_level_count(terminals: Floats) -> int:
    """Return 3, or 2 if a third level over `terminals` would exceed `MAX_CELLS`."""
    return 3 if _count_recipes(terminals, 3) * terminals.shape[1] <= MAX_CELLS else 2


def build_index(terminals: Floats, level_count: int) -> ProgramIndex:
    """Index the first `level_count` levels over `terminals`, of shape (terminals, rounds)."""
    capacity, row_count = _count_recipes(terminals, level_count), terminals.shape[1]
    values, recipes = np.empty((capacity + 1, row_count)), np.empty((capacity, 6), np.int32)
    starts, heads = _fill_entries(terminals, level_count, values, recipes)
    values = values[: starts[-1]]
    hashes = _hash_signs(values)
    conditions = np.flatnonzero((hashes != 0) & ~pd.Index(hashes).duplicated()).astype(np.int32)
    rows = np.linspace(row_count - 1, 0, min(row_count, INDEXED_ROWS)).round().astype(np.int32)
    order, offsets = _sort_entries(values, starts, rows)
    return ProgramIndex(values, starts, heads, recipes, hashes, conditions, rows, order, offsets)


@compile_inline
def compute_key(value: float, level: int) -> int:
    """Return a bucket that is monotone in `value`: the leading bits of its float32 form."""
    bits = np.int64(np.float32(value + 0.0).view(np.int32))
    ordered = 0xFFFFFFFF if value != value else ~bits if bits < 0 else bits + 0x80000000
    return int(ordered >> (32 - _KEY_BITS[level]))


@compile_inline
def find_range(offsets: Ints, level: int, slot: int, low: float, high: float) -> tuple[int, int]:
    """Return a slice of `order` with every entry of `level` whose value is in [`low`, `high`].

    `slot` selects the indexed row. An unbounded interval also includes NaN.
    """
    if low > high:
        return 0, 0
    last = compute_key(np.nan if low == -INF and high == INF else high, level)
    return int(offsets[level, slot, compute_key(low, level)]), int(offsets[level, slot, last + 1])


def _count_recipes(terminals: Floats, level_count: int) -> int:
    """Return an upper bound on the number of recipes."""
    count = len(terminals)
    pairs = 4 * count * (count + 1) // 2 + 3 * count**2
    if level_count < 3:
        return count + pairs * (level_count - 1)
    branches = (len(set(np.sign(np.nan_to_num(row, nan=-1)))) for row in terminals)
    return count + pairs + 10 * count * pairs + sum(int(count**n) for n in branches if n > 1)


@compile_kernel
def _fill_entries(
    terminals: Floats, level_count: int, values: Floats, recipes: Ints
) -> tuple[Ints, Ints]:
    """Evaluate every recipe, and keep one entry for each distinct output."""
    row_count, capacity = terminals.shape[1], len(recipes)
    last_recipes, starts = np.empty(capacity, np.int32), np.zeros(level_count + 1, np.int32)
    slots = np.full(2 << int(np.log2(capacity) + 0.5), -1, np.int32)
    bits = values.view(np.uint64)
    end = 0
    for level in range(level_count):
        count = starts[level]
        first, end = end, _write_level_recipes(values, starts, level, len(terminals), recipes, end)
        for recipe in range(first, end):
            token, a, b = recipes[recipe, 0], recipes[recipe, 1], recipes[recipe, 2]
            digest = np.uint64(0)
            for row in range(row_count):
                if token >= TERMINAL:
                    value = terminals[token - TERMINAL, row]
                elif token == CONDITIONAL:
                    value = values[recipes[recipe, 2 + select_branch(values[a, row])], row]
                else:
                    value = apply_operator(token, values[a, row], values[b, row])
                values[count, row] = value if value == value else np.nan
                digest = (digest ^ (digest >> np.uint64(29)) ^ bits[count, row]) * _HASH_MULTIPLIER
            digest = (digest ^ (digest >> np.uint64(32))) * _HASH_MULTIPLIER
            slot = np.int64(digest >> np.uint64(33)) & (len(slots) - 1)
            while slots[slot] >= 0 and not _is_same_output(bits, slots[slot], count):
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot], last_recipes[count] = count, -1
                count += 1
            entry = slots[slot]
            if entry >= starts[level]:
                recipes[recipe, 5], last_recipes[entry] = last_recipes[entry], recipe
        starts[level + 1] = count
    return starts, last_recipes


@compile_kernel
def _write_level_recipes(
    values: Floats, starts: Ints, level: int, terminal_count: int, recipes: Ints, cursor: int
) -> int:
    """Write every recipe of `level`, starting at `cursor`, and return the new cursor."""
    for terminal in range(terminal_count if level == 0 else 0):
        cursor = _write_recipe(recipes, cursor, (TERMINAL + terminal, 0, 0, 0, 0))
    for op in range(CONDITIONAL if level else 0):
        for a in range(starts[1]):
            for b in range(max(a, starts[level - 1]), starts[level]):
                cursor = _write_recipe(recipes, cursor, (op, a, b, 0, 0))
                if b > a and op > LAST_COMMUTATIVE:
                    cursor = _write_recipe(recipes, cursor, (op, b, a, 0, 0))
    for condition in range(starts[1] if level == 2 else 0):
        choices = np.full(3, UNUSED_BRANCH + 1)
        for value in values[condition]:
            choices[select_branch(value)] = starts[1]
        if (choices > 1).sum() > 1:
            for y, z, w in np.ndindex(choices[0], choices[1], choices[2]):
                cursor = _write_recipe(recipes, cursor, (CONDITIONAL, condition, y, z, w))
    return cursor


@compile_inline
def _write_recipe(recipes: Ints, row: int, recipe: tuple[int, int, int, int, int]) -> int:
    recipes[row, 0], recipes[row, 1], recipes[row, 2], recipes[row, 3], recipes[row, 4] = recipe
    return row + 1


@compile_inline
def _is_same_output(bits: NDArray[np.uint64], first: int, second: int) -> bool:
    row = 0
    while row < bits.shape[1] and bits[first, row] == bits[second, row]:
        row += 1
    return bool(row == bits.shape[1])


@compile_kernel
def _hash_signs(values: Floats) -> NDArray[np.int64]:
    hashes = np.zeros(len(values), np.int64)
    for entry in range(len(values)):
        digest, varies = 1, False
        for row in range(values.shape[1]):
            digest = 3 * digest + select_branch(values[entry, row])
            varies |= select_branch(values[entry, row]) != select_branch(values[entry, 0])
        hashes[entry] = digest if varies else 0
    return hashes


@compile_kernel
def _sort_entries(values: Floats, starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Counting-sort each level by each of `rows`, and return `order` and `offsets`."""
    level_count = len(starts) - 1
    order = np.empty((len(rows), len(values)), np.int32)
    offsets = np.empty((level_count, len(rows), 2 ** _KEY_BITS[level_count - 1] + 1), np.int32)
    keys = np.empty(order.shape, np.uint16)  # filled in one pass, since `values` exceeds the cache
    for level in range(level_count):
        for entry in range(starts[level], starts[level + 1]):
            for slot in range(len(rows)):
                keys[slot, entry] = compute_key(values[entry, rows[slot]], level)
        for slot in range(len(rows)):
            ends = offsets[level, slot, : 2 ** _KEY_BITS[level] + 1]
            ends[:] = 0
            ends[0] = starts[level]
            for entry in range(starts[level], starts[level + 1]):
                ends[keys[slot, entry]] += 1
            for bucket in range(1, len(ends)):
                ends[bucket] += ends[bucket - 1]
            for entry in range(starts[level], starts[level + 1]):
                bucket = keys[slot, entry]
                ends[bucket] -= 1
                order[slot, ends[bucket]] = entry
    return order, offsets
