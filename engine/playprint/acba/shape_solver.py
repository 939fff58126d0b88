"""Compiled fitting of one shape's constants, for every assignment of variables to its leaves.

A constant occurs once in a shape, so inverting the operators above it solves one row for it. An
exact fit with two constants eliminates one that way and finds the other as a root. A constant set
to NaN is absent: max and min then return their other operand.
"""

import math
from typing import NamedTuple

import numpy as np

from playprint.acba.kernels import INF, Floats, Ints, compile_inline, compile_kernel
from playprint.acba.linear_algebra import factor_cholesky, solve_cholesky
from playprint.acba.operators import ADD, MAX, MIN, MULTIPLY, POWER, SUBTRACT, apply_operator
from playprint.acba.shapes import FIRST_CONSTANT, FIRST_NODE, REGISTER_COUNT

_MAX_PROBE_ROWS = 16
_ROOT_STEPS, _MAX_ROOTS = 10, 2
_PRUNING_RATIO = 3
_REFINEMENT_STEPS = 6
_STARTS = (
    (0.4, 0.9, 1.3), (0.6, 1.6, 2.4), (20.0, 55.0, 150.0), (-0.3, -1.2, -7.0),
    (-15.0, -30.0, -70.0),
)  # fmt: skip
MAX_STARTS = len(_STARTS)


class _Problem(NamedTuple):
    nodes: Ints
    masks: Ints
    values: Floats
    """The assigned variables, of shape (rows, 3)."""
    target: Floats
    registers: Floats
    work: Floats
    """Shape (6, 3): the normal matrix, the step, one row's gradient and the previous constants."""


@compile_kernel
def fit_shape(
    nodes: Ints,
    masks: Ints,
    variable_count: int,
    constant_count: int,
    clamped: int,
    variables: Floats,
    target: Floats,
    start_count: int,
    max_error: float,
) -> tuple[float, Ints, Floats]:
    """Find the assignment and the constants with the least squared error.

    Args:
        nodes: As in `Shape`, like `masks`, `variable_count` and `constant_count`.
        clamped: `Shape.clamped_constant`.
        variables: The finite candidates for each leaf, of shape (variables, rows).
        target: The values to reproduce, of shape (rows,).
        start_count: 0 for least squares. Otherwise only exact fits are sought, with up to this
            many starts of the root finder.
        max_error: The squared error to improve on.

    Returns:
        The squared error (`max_error` if nothing fits), the variable indices and the constants.
    """
    registers, values = np.zeros(REGISTER_COUNT), np.zeros((len(target), FIRST_CONSTANT))
    problem = _Problem(nodes, masks, values, target, registers, np.zeros((6, 3)))
    indices, best_indices = np.full(variable_count, -1, np.int32), np.zeros(3, np.int32)
    best_error, best_constants = max_error, np.zeros(3)
    slack = 1e-4 * (target.max() - target.min())
    for assignment in range(len(variables) ** variable_count):
        remainder = assignment
        for slot in range(variable_count):
            remainder, index = divmod(remainder, len(variables))
            if index != indices[slot]:
                indices[slot] = index
                for row in range(len(target)):
                    values[row, slot] = variables[index, row]
        if start_count == 0:
            _initialise_constants(problem, constant_count, clamped)
            if constant_count == 1 and not _is_below(problem, _PRUNING_RATIO * best_error):
                continue
        elif not _solve_exactly(problem, constant_count, clamped, start_count, slack):
            continue
        error = _refine_constants(problem, constant_count, best_error)
        if error < best_error * (1 - 1e-9) - 1e-12 * slack**2:
            best_error = error
            for slot in range(3):
                best_indices[slot] = indices[min(slot, variable_count - 1)]
                best_constants[slot] = registers[FIRST_CONSTANT + slot]
    return best_error, best_indices[:variable_count], best_constants[:constant_count]


@compile_inline
def _evaluate_row(problem: _Problem, row: int) -> float:
    nodes, registers, result = problem.nodes, problem.registers, 0.0
    for slot in range(FIRST_CONSTANT):
        registers[slot] = problem.values[row, slot]
    for node in range(len(nodes)):
        op, x, y = nodes[node, 0], registers[nodes[node, 1]], registers[nodes[node, 2]]
        if (op == MAX or op == MIN) and (x != x or y != y):  # noqa: SIM109
            result = x if y != y else y
        else:
            result = apply_operator(op, x, y)
        registers[FIRST_NODE + node] = result
    return result


@compile_inline
def _is_below(problem: _Problem, max_error: float) -> bool:
    error, row = 0.0, 0
    while row < len(problem.target) and error <= max_error:
        error, row = error + (_evaluate_row(problem, row) - problem.target[row]) ** 2, row + 1
    return error <= max_error


@compile_inline
def _invert_point(op: int, known: float, known_first: bool, result: float) -> float:
    """Return the other operand: NaN if `known` hides it, and inf if there is none."""
    if op == ADD:
        return result - known
    if op == MULTIPLY:
        return result / known
    if op == SUBTRACT:
        return known - result if known_first else result + known
    if op == MAX or op == MIN:  # noqa: SIM109
        margin = result - known if op == MAX else known - result
        if abs(margin) <= 1e-6 * (1 + abs(known)):
            return math.nan
        return INF if margin < 0 else result
    if op != POWER:
        return known / result if known_first else result * known
    if known_first:
        return float(np.log(result) / np.log(known))
    return math.copysign(math.pow(abs(result), 1 / known), result) if known else math.nan


@compile_inline
def _solve_row(problem: _Problem, constant: int, row: int) -> float:
    """Return the value of `constant` that fits `row`, or a value that is not finite."""
    nodes, result = problem.nodes, float(problem.target[row])
    problem.registers[FIRST_CONSTANT + constant] = 1.0
    _evaluate_row(problem, row)
    register = FIRST_NODE + len(nodes) - 1
    while register >= FIRST_NODE and math.isfinite(result):
        node = register - FIRST_NODE
        is_right = (problem.masks[nodes[node, 2]] >> constant) & 1
        known = problem.registers[nodes[node, 2 - is_right]]
        result = _invert_point(nodes[node, 0], known, is_right == 1, result)
        register = nodes[node, 1 + is_right]
    return result


@compile_inline
def _solve_last_constant(problem: _Problem, constant: int, slack: float) -> bool:
    """Set `constant` from one row, and return whether every row is then within `slack`."""
    row_count, value, row = len(problem.target), math.nan, 0
    while value != value and row < row_count:
        value, row = _solve_row(problem, constant, row), row + 1
    if not math.isfinite(value):
        return False
    problem.registers[FIRST_CONSTANT + constant] = value
    row = row_count - 1
    while row >= 0 and abs(_evaluate_row(problem, row) - problem.target[row]) <= slack:
        row -= 1
    return row < 0


@compile_inline
def _solve_exactly(problem: _Problem, count: int, clamped: int, starts: int, slack: float) -> bool:
    """Set the one or two constants, and return whether every row is within `slack`."""
    if count == 1:
        return _solve_last_constant(problem, 0, slack)
    registers, row_count = problem.registers, len(problem.target)
    if clamped < 0:
        root_count = start = 0
        while start < starts and root_count < _MAX_ROOTS:
            if _find_root(problem, start):
                if _solve_last_constant(problem, 0, slack):
                    return True
                root_count += 1
            start += 1
        return False
    # Where the clamped constant is hidden, the other one alone fits; elsewhere it is bounded.
    registers[FIRST_CONSTANT + clamped], low, high = math.nan, INF, -INF
    for row in range(0, row_count, 1 + row_count // _MAX_PROBE_ROWS):
        value = _solve_row(problem, 1 - clamped, row)
        if math.isfinite(value):
            low, high = min(low, value), max(high, value)
    for value in (low, high):
        registers[FIRST_CONSTANT + 1 - clamped] = value
        if low <= high and _solve_last_constant(problem, clamped, slack):
            return True
    return False


@compile_inline
def _compute_residual(problem: _Problem, value: float, first: int, second: int) -> float:
    """Return the error in row `second` when constant 1 is `value` and constant 0 fits `first`."""
    problem.registers[FIRST_CONSTANT + 1] = value
    problem.registers[FIRST_CONSTANT] = _solve_row(problem, 0, first)
    return _evaluate_row(problem, second) - float(problem.target[second])


@compile_inline
def _find_root(problem: _Problem, start: int) -> bool:
    """Set constant 1 so that two rows fit, by interpolating a Möbius map through three points."""
    (a, b, c), target, values = _STARTS[start], problem.target, problem.values
    first = second = -1
    problem.registers[FIRST_CONSTANT + 1] = b
    for step in range(min(len(target), _MAX_PROBE_ROWS)):
        row = (step + start) % len(target)
        is_distinct = first < 0 or target[row] != target[first]
        if first >= 0 and start % 2 == 0:  # rows that agree in a variable can leave the root open
            is_distinct = values[row, 0] != values[first, 0] and values[row, 1] != values[first, 1]
        if is_distinct and math.isfinite(_solve_row(problem, 0, row)):
            first, second = row, first
            if second >= 0:
                break
    if second < 0:
        return False
    fa = fb = fc = 0.0
    for step in range(_ROOT_STEPS):
        value = a if step == 0 else b if step == 1 else c
        if step >= 3:
            weights = fb * fc * (b - c), fc * fa * (c - a), fa * fb * (a - b)
            total = weights[0] + weights[1] + weights[2]
            value = (a * weights[0] + b * weights[1] + c * weights[2]) / total
            a, b, c = b, c, value
        fa, fb, fc = fb, fc, _compute_residual(problem, value, first, second)
        if not math.isfinite(fc) or (step >= 5 and abs(fc) > abs(fa) / 2):  # no progress
            return False
        if abs(fc) <= 1e-9 * (1 + abs(target[second])):
            return True
    return False


@compile_inline
def _initialise_constants(problem: _Problem, count: int, clamped: int) -> None:
    """Set a start for least squares. With several constants, a clamp is at the root."""
    registers, target = problem.registers, problem.target
    total, row_count = 0.0, 0
    if count == 1:
        for row in range(0, len(target), 1 + len(target) // _MAX_PROBE_ROWS):
            value = _solve_row(problem, 0, row)
            if math.isfinite(value):
                total, row_count = total + value, row_count + 1
        registers[FIRST_CONSTANT] = total / row_count if row_count else math.nan
        return
    for constant in range(count):
        registers[FIRST_CONSTANT + constant] = math.nan if constant == clamped else 1.0
    if clamped >= 0:
        _refine_constants(problem, clamped, INF)
        extreme = float(target[0])
        for row in range(len(target)):
            total += target[row]
            is_floor = problem.nodes[-1, 0] == MAX
            extreme = min(extreme, target[row]) if is_floor else max(extreme, target[row])
        registers[FIRST_CONSTANT + clamped] = (extreme + total / len(target)) / 2


@compile_kernel
def _refine_constants(problem: _Problem, count: int, best_error: float) -> float:
    """Take Gauss-Newton steps in the first `count` constants, and return the squared error.

    The steps end early if the linearised optimum is far above `best_error`.
    """
    registers, work, last_error = problem.registers, problem.work, INF
    for iteration in range(_REFINEMENT_STEPS + 1):
        error = 0.0
        for i in range(4):
            work[i, 0] = work[i, 1] = work[i, 2] = 0.0
        for row in range(len(problem.target)):
            output = _evaluate_row(problem, row)
            residual = problem.target[row] - output
            error += residual**2
            for i in range(count):
                value = registers[FIRST_CONSTANT + i]
                step = 1e-6 * abs(value) + 1e-9
                registers[FIRST_CONSTANT + i] = value + step
                work[4, i] = (_evaluate_row(problem, row) - output) / step
                registers[FIRST_CONSTANT + i] = value
                work[3, i] += work[4, i] * residual
                for j in range(i + 1):
                    work[i, j] += work[4, i] * work[4, j]
        if not error < last_error:
            for i in range(count):
                registers[FIRST_CONSTANT + i] = work[5, i]
            break
        for i in range(count):
            work[i, i] = work[i, i] * (1 + 1e-10) + 1e-300
            work[4, i], work[5, i] = work[3, i], registers[FIRST_CONSTANT + i]
        factor_cholesky(work, count)
        solve_cholesky(work, work[4], count)
        last_error, gain = error, 0.0
        for i in range(count):
            gain += work[3, i] * work[4, i]
        if iteration == _REFINEMENT_STEPS or gain <= 1e-6 * error or error - gain > 2 * best_error:
            break
        for i in range(count):
            registers[FIRST_CONSTANT + i] += work[4, i]
    return last_error
