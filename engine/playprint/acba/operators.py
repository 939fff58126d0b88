"""The operators of the grammar, and the evaluation of prefix code."""

import math

from playprint.acba.kernels import Floats, Ints, compile_inline

SYMBOLS = ("+", "*", "max", "min", "-", "/", "^", "?")
ADD, MULTIPLY, MAX, MIN, SUBTRACT, DIVIDE, POWER, CONDITIONAL = range(8)
LAST_COMMUTATIVE = MIN
FAMILY = (ADD, MULTIPLY, MAX, MIN, ADD, MULTIPLY, POWER)
"""For each binary operator, the operator with which it can be regrouped, as - with +."""
TERMINAL = len(SYMBOLS)
"""In prefix code, terminal i has the token TERMINAL + i."""


@compile_inline
def apply_operator(op: int, x: float, y: float) -> float:
    """Return `x op y` for a binary `op`. MAX and MIN propagate NaN."""
    if op == ADD:
        return x + y
    if op == MULTIPLY:
        return x * y
    if op == SUBTRACT:
        return x - y
    if op == DIVIDE:
        return x / y
    if op == MAX:
        return x if (x > y) | (x != x) else y
    if op == MIN:
        return x if (x < y) | (x != x) else y
    return math.pow(x, y)


@compile_inline
def select_branch(condition: float) -> int:
    """Return 0, 1 or 2: the index of the branch that `(condition?y:z:w)` takes."""
    return 0 if condition == 0 else 1 if condition > 0 else 2


@compile_inline
def get_arity(token: int) -> int:
    """Return the number of operands that `token` takes."""
    return 0 if token >= TERMINAL else 4 if token == CONDITIONAL else 2


@compile_inline
def evaluate_code(code: Ints, length: int, cells: Floats, terminal_count: int, stack: Ints) -> int:
    """Evaluate prefix code on every column of `cells`.

    Args:
        code: The tokens, of which the first `length` are used.
        length: The number of nodes.
        cells: Shape (terminal_count + length, rounds): the terminals, then a buffer for each node.
        terminal_count: The number of terminals.
        stack: A buffer with at least `length` elements.

    Returns:
        The index of the row of `cells` that holds the output.
    """
    top = 0
    for position in range(length - 1, -1, -1):
        op = code[position]
        out = op - TERMINAL if op >= TERMINAL else terminal_count + position
        if op == CONDITIONAL:
            for row in range(cells.shape[1]):
                branch = select_branch(cells[stack[top - 1], row])
                cells[out, row] = cells[stack[top - 2 - branch], row]
        elif op < CONDITIONAL:
            x, y = stack[top - 1], stack[top - 2]
            for row in range(cells.shape[1]):
                cells[out, row] = apply_operator(op, cells[x, row], cells[y, row])
        top -= get_arity(op)
        stack[top] = out
        top += 1
    return int(stack[0])
