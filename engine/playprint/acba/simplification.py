"""Algebraic simplification that preserves a program's output for all finite variables."""

import math
from collections.abc import Collection

from playprint.acba.operators import LAST_COMMUTATIVE, SYMBOLS, select_branch
from playprint.acba.programs import Program

_ZERO, _ONE = Program(0.0), Program(1.0)


def simplify(program: Program, constants: Collection[float] | None = None) -> Program:
    """Fold constants, remove redundant nodes and sort commutative operands.

    Rules such as x*0 = 0 apply only to a terminal, because a subtree can be infinite.

    Args:
        program: The program to simplify.
        constants: If given, folding introduces no other number, so the result stays in the grammar.

    Returns:
        An equivalent program that is no longer than `program`.
    """
    return _simplify_node(program, constants, keep_zero_sign=False)


def absorb_signs(program: Program) -> Program:
    """Turn the addition of a negative constant or multiple into a subtraction, and conversely."""
    children = tuple(map(absorb_signs, program.children))
    if program.symbol in ("+", "-"):
        if negated := _negate_term(children[1]):
            return Program("-" if program.symbol == "+" else "+", (children[0], negated))
        if program.symbol == "+" and (negated := _negate_term(children[0])):
            return Program("-", (children[1], negated))
    return Program(program.symbol, children)


def _negate_term(term: Program) -> Program | None:
    """Return `term` without the sign of its negative constant factor; None if it has none."""
    if not isinstance(term.symbol, str):
        return Program(-term.symbol) if term.symbol < 0 else None
    if term.symbol in ("*", "/"):
        left, right = term.children
        if negated := _negate_term(left):
            return Program(term.symbol, (negated, right))
        if negated := _negate_term(right):
            return Program(term.symbol, (left, negated))
    return None


def _simplify_node(
    program: Program, constants: Collection[float] | None, keep_zero_sign: bool
) -> Program:
    if not program.children:
        return program
    symbol = program.symbol
    # 1/0 and 1/-0 are opposite infinities, and max or min can turn those into numbers.
    reciprocal = {"/": 1, "^": 0}.get(str(symbol))
    children = [
        _simplify_node(child, constants, keep_zero_sign or index == reciprocal)
        for index, child in enumerate(program.children)
    ]
    keep_order = keep_zero_sign and symbol in ("max", "min")
    if symbol in SYMBOLS[: LAST_COMMUTATIVE + 1] and not keep_order:
        children.sort(key=lambda child: (child.length, child.text))
    program = Program(symbol, tuple(children))
    if symbol == "?":
        condition, *branches = children
        if not condition.variables:
            return branches[select_branch(condition.evaluate({})[0])]
        return branches[0] if len(set(branches)) == 1 else program
    shorter = _apply_identities(program, keep_zero_sign)
    if not program.variables and math.isfinite(value := float(program.evaluate({})[0])):
        is_negative_zero = value == 0 and math.copysign(1, value) < 0
        if not (is_negative_zero and keep_zero_sign):
            shorter.insert(0, Program(value + 0.0))
    for candidate in shorter:
        if constants is None or isinstance(candidate.symbol, str) or candidate.symbol in constants:
            return candidate
    return program


def _apply_identities(program: Program, keep_zero_sign: bool) -> list[Program]:
    symbol, (x, y) = program.symbol, program.children
    is_extremum, ignore_sign = symbol in ("max", "min"), not keep_zero_sign
    rules = [
        (symbol == "+" and x == _ZERO and ignore_sign, y),
        (y == _ZERO and (symbol == "-" or (symbol == "+" and ignore_sign)), x),
        (symbol == "*" and x == _ONE, y),
        (symbol in ("*", "/", "^") and y == _ONE, x),
        (symbol == "^" and (x == _ONE or y == _ZERO), _ONE),
        (symbol == "*" and x == _ZERO and not y.children and ignore_sign, _ZERO),
        (symbol == "-" and x == y and not x.children, _ZERO),
        (is_extremum and x == y, x),
        (is_extremum and y.symbol == symbol and x in y.children and ignore_sign, y),
    ]
    return [result for applies, result in rules if applies]
