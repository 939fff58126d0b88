"""Interval inversion of the binary operators: the operands that can give a result in a range."""

import math

import numpy as np

from playprint.acba.kernels import INF, compile_inline, compile_kernel
from playprint.acba.operators import ADD, MAX, MIN, MULTIPLY, POWER, SUBTRACT, apply_operator

Intervals = tuple[float, float, float, float]
"""Two closed intervals as (low, high, low, high). An interval with low > high is empty."""

EMPTY = (INF, -INF, INF, -INF)
UNBOUNDED = (-INF, INF, INF, -INF)


@compile_inline
def apply_ordered(op: int, known: float, known_first: bool, operand: float) -> float:
    """Return `known op operand` if `known_first`, else `operand op known`."""
    return apply_operator(op, known, operand) if known_first else apply_operator(op, operand, known)


@compile_inline
def invert_operator(op: int, known: float, known_first: bool, low: float, high: float) -> Intervals:
    """Return intervals with every operand for which `apply_ordered` lies in [`low`, `high`].

    The intervals can be a superset: the search evaluates each candidate to check it.
    """
    if low == -INF and high == INF:
        return UNBOUNDED
    if op == MAX:
        return (-INF if known >= low else low, high, INF, -INF) if known <= high else EMPTY
    if op == MIN:
        return (low, INF if known <= high else high, INF, -INF) if known >= low else EMPTY
    if (
        not math.isfinite(known)
        or (known == 0 and op != ADD and op != SUBTRACT)
        or (op == POWER and known_first and abs(known) == 1)
    ):
        return _invert_absorbing(op, known, known_first, low, high)
    if op == ADD:
        return _make_interval(low - known, high - known)
    if op == MULTIPLY:
        return _make_interval(low / known, high / known)
    if op == SUBTRACT:
        if known_first:
            return _make_interval(known - high, known - low)
        return _make_interval(low + known, high + known)
    if op == POWER:
        return _solve_exponent(known, low, high) if known_first else _solve_base(known, low, high)
    if not known_first:
        return _make_interval(low * known, high * known)
    if low > 0 or high < 0:
        return _make_interval(known / low, known / high)
    below, above = (low, high) if known > 0 else (high, low)
    return (-INF, -abs(known / below), abs(known / above), INF)


@compile_kernel
def _invert_absorbing(op: int, known: float, first: bool, low: float, high: float) -> Intervals:
    """Invert where `known` limits the results to 0, ±1 and ±inf, which the probes all reach."""
    if low <= 1 or high == INF:
        for probe in (-2.0, -1.0, 0.0, 0.5, 1.0, 2.0):
            if low <= apply_ordered(op, known, first, probe) <= high:
                return UNBOUNDED
    return EMPTY


@compile_kernel
def _solve_exponent(base: float, low: float, high: float) -> Intervals:
    if base > 0 and high < 0:
        return EMPTY
    smallest, largest = max(low, -high, 0.0), max(high, -low if base < 0 else 0.0)
    scale = np.log(abs(base))
    return _make_interval(np.log(smallest) / scale, np.log(largest) / scale)


@compile_kernel
def _solve_base(exponent: float, low: float, high: float) -> Intervals:
    root = 1 / exponent
    above = _make_interval(max(low, 0.0) ** root, abs(high) ** root) if high >= 0 else EMPTY
    if exponent % 2 == 1:
        below = _make_interval(max(-high, 0.0) ** root, abs(low) ** root) if low <= 0 else EMPTY
        return (above[0], above[1], -below[1], -below[0])
    if exponent % 2 == 0:
        return (above[0], above[1], -above[1], -above[0])
    # Of the negative bases, only -inf has a fractional power.
    return (above[0], above[1], -INF, -INF) if above[1] == INF else above


@compile_inline
def _make_interval(first: float, second: float) -> Intervals:
    return (min(first, second), max(first, second), INF, -INF)
