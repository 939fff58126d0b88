"""Programs with real constants fitted to the target, rounded to the digits that the fit needs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from playprint.acba.kernels import Floats
from playprint.acba.programs import Program, compute_rmse
from playprint.acba.shape_solver import MAX_STARTS, fit_shape
from playprint.acba.shapes import (
    CONSTANT_SHAPE,
    MAX_SHAPE_LENGTH,
    Shape,
    list_exact_shapes,
    list_least_squares_shapes,
)
from playprint.acba.simplification import absorb_signs

MAX_DECIMALS = 6
_MAX_ASSIGNMENTS = 5_000
_MAX_EXACT_PROGRAMS = 8
_MAX_DIGITS = 15
_ROUNDING_RATIO = 1.02
"""Rounding the constants may raise the RMSE by this factor."""
_POLYNOMIAL_DECIMALS = 2
"""A quotient or a power rarely ends within this many decimals in every row."""


class _ShapeFit(NamedTuple):
    rmse: float
    shape: Shape
    names: list[str]
    constants: list[float]


class ConstantFitter:
    """Fits shapes of up to `MAX_SHAPE_LENGTH` nodes over fixed `variables`, for any target."""

    def __init__(self, variables: Mapping[str, Floats]) -> None:
        items = list(variables.items())[::-1]
        finite = {x.tobytes(): name for name, x in items if np.isfinite(x).all()}
        names = [name for name in variables if name in finite.values()]
        self._variables = variables
        self._names = sorted(names, key=lambda name: bool(np.ptp(variables[name]) == 0))
        self._values = np.array([variables[name] for name in self._names], float)
        self._varying_count = sum(bool(np.ptp(values)) for values in self._values)

    def find_programs(
        self, target: Floats, length: int, max_rmse: float, tolerance: float, seek_exact: bool
    ) -> list[Program]:
        """Return programs of `length` nodes: exact ones, or else the fittest below `max_rmse`.

        An RMSE up to `tolerance` is exact. Without `seek_exact`, only least squares is tried.
        """
        if length == 1:
            fits = [_ShapeFit(float(target.std()), CONSTANT_SHAPE, [], [float(target.mean())])]
        else:
            fits = list(self._iter_fits(target, length, max_rmse, tolerance))
            if seek_exact and (not fits or fits[-1].rmse > tolerance):
                fits += self._iter_fits(target, length, tolerance, tolerance, exact=True)
        exact = sorted((f for f in fits if f.rmse <= tolerance), key=lambda f: len(f.constants))
        selected = exact[:_MAX_EXACT_PROGRAMS] or fits[-1:]
        programs = [self._round_constants(fit, target, tolerance) for fit in selected]
        programs = [program for program in programs if self._compute_rmse(program, target) < np.inf]
        min_digits = min(map(count_digits, programs), default=0)
        return [program for program in programs if count_digits(program) == min_digits]

    def can_match(
        self, target: Floats, max_length: int, max_rmse: float, max_exact_length: int
    ) -> bool:
        """Return whether a program of at most `max_length` nodes reaches `max_rmse`.

        Above `max_exact_length` nodes, only least squares is tried.
        """
        return float(target.std()) <= max_rmse or any(
            any(self._iter_fits(target, length, max_rmse, max_rmse, is_exact))
            for is_exact, limit in ((False, MAX_SHAPE_LENGTH), (True, max_exact_length))
            for length in range(3, min(max_length, limit) + 1, 2)
        )

    def _iter_fits(
        self, target: Floats, length: int, max_rmse: float, tolerance: float, exact: bool = False
    ) -> Iterator[_ShapeFit]:
        """Yield each fit below `max_rmse` that improves on the last, or is within `tolerance`."""
        is_polynomial = count_decimals(target) <= _POLYNOMIAL_DECIMALS
        shapes = (
            list_exact_shapes(length, is_polynomial) if exact else list_least_squares_shapes(length)
        )
        start_count = (2 if is_polynomial else MAX_STARTS) * exact
        for shape in shapes:
            # A variable that never changes acts as one more constant.
            needs_all = exact and shape.constant_count > 1
            values = self._values if needs_all else self._values[: self._varying_count]
            if 0 < len(values) ** shape.variable_count <= _MAX_ASSIGNMENTS:
                bound = len(target) * max(max_rmse, tolerance) ** 2
                error, indices, constants = fit_shape(
                    *shape[1:], values, target, start_count, bound
                )
                if error < bound:
                    max_rmse, names = (
                        math.sqrt(error / len(target)),
                        [self._names[i] for i in indices],
                    )
                    yield _ShapeFit(max_rmse, shape, names, constants.tolist())

    def _round_constants(self, fit: _ShapeFit, target: Floats, tolerance: float) -> Program:
        bound = tolerance if fit.rmse <= tolerance else fit.rmse * _ROUNDING_RATIO

        def select_first(candidates: Iterator[list[float]], default: list[float]) -> list[float]:
            def is_close(constants: Sequence[float]) -> bool:
                return (
                    self._compute_rmse(fit.shape.instantiate(fit.names, constants), target) <= bound
                )

            return next(filter(is_close, candidates), default)

        digit_counts = range(1, _MAX_DIGITS + 1)
        together = ([round_digits(x, n) for x in fit.constants] for n in digit_counts)
        constants = select_first(together, fit.constants)
        for index, value in enumerate(fit.constants if len(constants) > 1 else []):
            before, after = constants[:index], constants[index + 1 :]
            alone = ([*before, round_digits(value, n), *after] for n in digit_counts)
            constants = select_first(alone, constants)
        return absorb_signs(fit.shape.instantiate(fit.names, constants))

    def _compute_rmse(self, program: Program, target: Floats) -> float:
        return compute_rmse(program.evaluate(self._variables), target)


def round_digits(value: float, digit_count: int) -> float:
    """Round `value` to `digit_count` significant digits."""
    return float(f"{value:.{digit_count}g}") + 0.0


def count_digits(program: Program) -> int:
    """Return the number of significant digits in all constants of `program`."""
    numbers = (node.symbol for node in program.iter_nodes() if not isinstance(node.symbol, str))
    return sum(len(Decimal(repr(float(x))).normalize().as_tuple().digits) for x in numbers)


def count_decimals(values: Floats) -> int:
    """Return the number of decimals that `values` needs, up to `MAX_DECIMALS`."""
    counts = (n for n in range(MAX_DECIMALS) if np.abs(values.round(n) - values).max() < 1e-9)
    return next(counts, MAX_DECIMALS)
