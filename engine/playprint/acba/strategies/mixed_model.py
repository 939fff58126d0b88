"""Compiled fitting of one strategy as a mixed model, by expectation maximisation.

A sequence has its own constants, normal around `mean`, and its own scale, which multiplies both
their spread and the noise. Integrating both out leaves a multivariate Student's t. A bound makes
the model piecewise linear; its integral is then Laplace's approximation.

`design` has the rows offset, bound and then one for each term, and a column for each round.
"""

import math
from typing import NamedTuple

import numpy as np

from playprint.acba.kernels import Floats, Ints, compile_inline, compile_kernel
from playprint.acba.linear_algebra import factor_cholesky, solve_cholesky

_DEGREES_OF_FREEDOM = 6.0
_CLAMP_STEPS = 3
_OFFSET, _BOUND, _FIRST_TERM = range(3)


class _Model(NamedTuple):
    design: Floats
    clamp_sign: int
    target: Floats
    mean: Floats
    precision: Floats
    factor: Floats
    """A buffer for the Cholesky factor of one sequence's posterior precision."""
    gradient: Floats
    step: Floats


@compile_kernel
def fit_mixed_model(
    design: Floats,
    clamp_sign: int,
    target: Floats,
    starts: Ints,
    members: Ints,
    weights: Floats,
    mean: Floats,
    covariance: Floats,
    variance: float,
    min_variance: float,
    iteration_count: int,
) -> tuple[float, Floats, Floats]:
    """Update `mean` and `covariance` in place, then score each member under them.

    Args:
        design: The finite values of the form's parts.
        clamp_sign: 1 for max, -1 for min and 0 for no bound.
        target: The value in each round of all sequences.
        starts: The first round of each sequence, followed by the number of rounds.
        members: The indices of the sequences to use.
        weights: The weight of each member.
        mean: The mean of the constants.
        covariance: Their covariance.
        variance: The variance of the noise; NaN to start from a pooled least-squares fit.
        min_variance: The lower limit of `variance`.
        iteration_count: The number of updates.

    Returns:
        The variance, each member's log marginal likelihood, and its most probable constants.
    """
    size, total_weight = len(mean), weights.sum()
    precision, factor = np.empty((size, size)), np.empty((size, size))
    model = _Model(
        design, clamp_sign, target, mean, precision, factor, np.empty(size), np.empty(size)
    )
    if variance != variance:
        variance = _fit_pooled(model, starts, members, weights, covariance, min_variance)
    scores, constants = np.empty(len(members)), np.empty((len(members), size))
    posterior, spread, shift = np.empty((size, size)), np.empty((size, size)), np.empty(size)
    for iteration in range(iteration_count + 1):
        _copy_matrix(covariance, factor)
        prior_determinant = factor_cholesky(factor, size)
        precision[:], posterior[:], spread[:], shift[:] = 0.0, 0.0, 0.0, 0.0
        _add_inverse(model, precision, 1.0)
        squares = row_weight = 0.0
        for index in range(len(members)):
            start, stop = starts[members[index]], starts[members[index] + 1]
            own, weight, row_count = constants[index], weights[index], stop - start
            error, distance, determinant = _fit_sequence(model, start, stop, variance, own)
            shape = _DEGREES_OF_FREEDOM + row_count
            if iteration == iteration_count:
                scores[index] = (
                    math.lgamma(shape / 2)
                    - math.lgamma(_DEGREES_OF_FREEDOM / 2)
                    - row_count / 2 * np.log(_DEGREES_OF_FREEDOM * math.pi * variance)
                    - np.log(prior_determinant * determinant) / 2
                    - shape / 2 * np.log1p(distance / _DEGREES_OF_FREEDOM)
                )
                continue
            scaled = weight * shape / (_DEGREES_OF_FREEDOM + distance)
            squares, row_weight = squares + scaled * error, row_weight + weight * row_count
            _add_inverse(model, posterior, weight / total_weight)
            for i in range(size):
                shift[i] += scaled / total_weight * (own[i] - mean[i])
                for j in range(size):
                    spread[i, j] += scaled / total_weight * (own[i] - mean[i]) * (own[j] - mean[j])
        if iteration < iteration_count:
            used = _update_population(model, covariance, posterior, spread, shift)
            variance = max((squares + variance * total_weight * used) / row_weight, min_variance)
    return variance, scores, constants


@compile_inline
def _update_population(
    model: _Model, covariance: Floats, posterior: Floats, spread: Floats, shift: Floats
) -> float:
    """Update the mean and `covariance`, and return the effective number of individual constants.

    The mean takes a generalised least-squares step, because the plain EM step vanishes with the
    covariance.
    """
    size, factor, used = len(shift), model.factor, 0.0
    for i in range(size):
        used += 1.0
        for j in range(size):
            used -= posterior[i, j] * model.precision[i, j]
            factor[i, j] = 1.001 * covariance[i, j] - posterior[i, j]
    factor_cholesky(factor, size)
    solve_cholesky(factor, shift, size)
    for i in range(size):
        for j in range(size):
            model.mean[i] += covariance[i, j] * shift[j]
    for i in range(size):
        for j in range(size):
            covariance[i, j] = (posterior[i, j] + spread[i, j]) * (1 + 1e-6 * (i == j))
    return used


@compile_inline
def _fit_sequence(
    model: _Model, start: int, stop: int, variance: float, constants: Floats
) -> tuple[float, float, float]:
    """Write the most probable `constants`, and leave their precision factored in `model.factor`.

    Returns:
        The squared error, the squared Mahalanobis distance, and the precision's determinant.
    """
    size, mean, precision, step = len(constants), model.mean, model.precision, model.step
    for i in range(size):
        constants[i] = mean[i]
    determinant = error = 0.0
    for _ in range(_CLAMP_STEPS if model.clamp_sign else 1):
        _copy_matrix(precision, model.factor)
        for i in range(size):
            step[i] = 0.0
            for j in range(size):
                step[i] += precision[i, j] * (mean[j] - constants[j])
        _add_normal_equations(model, start, stop, constants, 1 / variance)
        determinant = factor_cholesky(model.factor, size)
        solve_cholesky(model.factor, step, size)
        for i in range(size):
            constants[i] += step[i]
    for row in range(start, stop):
        error += _compute_residual(model, row, constants) ** 2
    distance = error / variance
    for i in range(size):
        for j in range(size):
            distance += (constants[i] - mean[i]) * precision[i, j] * (constants[j] - mean[j])
    return error, distance, determinant


@compile_kernel
def _fit_pooled(
    model: _Model,
    starts: Ints,
    members: Ints,
    weights: Floats,
    covariance: Floats,
    min_variance: float,
) -> float:
    """Set the mean by least squares without the bound, and return the residual variance."""
    size, mean, factor = len(covariance), model.mean, model.factor
    linear = _Model(model.design, np.int64(0), *model[2:])  # type: ignore[arg-type]
    mean[:], factor[:], model.step[:], covariance[:] = 0.0, 0.0, 0.0, 0.0
    row_weight = total = squares = error = 0.0
    for index in range(len(members)):
        start, stop = starts[members[index]], starts[members[index] + 1]
        _add_normal_equations(linear, start, stop, mean, weights[index])
        for row in range(start, stop):
            row_weight += weights[index]
            total += weights[index] * model.target[row]
            squares += weights[index] * model.target[row] ** 2
    for i in range(size):
        factor[i, i] = factor[i, i] * (1 + 1e-7) if factor[i, i] else row_weight / 4
    factor_cholesky(factor, size)
    solve_cholesky(factor, model.step, size)
    for i in range(size):
        mean[i] = model.step[i]
    for index in range(len(members)):
        for row in range(starts[members[index]], starts[members[index] + 1]):
            error += weights[index] * _compute_residual(linear, row, mean) ** 2
    if size > len(model.design) - _FIRST_TERM:
        deviation = np.sqrt(max(squares / row_weight - (total / row_weight) ** 2, 0.0))
        mean[-1] = total / row_weight - model.clamp_sign * deviation / 2
    variance = max(error / row_weight, min_variance)
    _add_inverse(model, covariance, variance * row_weight / 4)
    return max(variance / 2, min_variance)


@compile_inline
def _compute_residual(model: _Model, row: int, constants: Floats) -> float:
    """Return the residual in `row`, and write the prediction's gradient to `model.gradient`."""
    design, gradient, term_count = model.design, model.gradient, len(model.design) - _FIRST_TERM
    value, has_constant_bound = design[_OFFSET, row], len(constants) > term_count
    for i in range(term_count):
        value += constants[i] * design[_FIRST_TERM + i, row]
    bound = constants[term_count] if has_constant_bound else design[_BOUND, row]
    is_bounded = model.clamp_sign * (bound - value) > 0
    for i in range(term_count):
        gradient[i] = 0.0 if is_bounded else design[_FIRST_TERM + i, row]
    if has_constant_bound:
        gradient[term_count] = 1.0 if is_bounded else 0.0
    return float(model.target[row] - (bound if is_bounded else value))


@compile_inline
def _add_normal_equations(
    model: _Model, start: int, stop: int, constants: Floats, weight: float
) -> None:
    """Add the rows from `start` to `stop` to `model.factor` and `model.step`."""
    for row in range(start, stop):
        residual = _compute_residual(model, row, constants)
        for i in range(len(constants)):
            model.step[i] += weight * model.gradient[i] * residual
            for j in range(i + 1):
                model.factor[i, j] += weight * model.gradient[i] * model.gradient[j]


@compile_inline
def _add_inverse(model: _Model, total: Floats, weight: float) -> None:
    """Add to `total` the inverse of the matrix that is factored in `model.factor`."""
    size, column = len(total), model.gradient
    for i in range(size):
        for j in range(size):
            column[j] = weight * (i == j)
        solve_cholesky(model.factor, column, size)
        for j in range(size):
            total[i, j] += column[j]


@compile_inline
def _copy_matrix(source: Floats, destination: Floats) -> None:
    for i in range(len(source)):
        for j in range(len(source)):
            destination[i, j] = source[i, j]
