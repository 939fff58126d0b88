"""Compiled fitting of a rule: a conditional logit over options, with random lapses.

P(option) = (1 - lapse) * softmax(weights . terms) + lapse / number of options.
"""

import numpy as np
from numpy.typing import NDArray

from playprint.acba.kernels import INF, Floats, Ints, compile_kernel
from playprint.acba.linear_algebra import factor_cholesky, solve_cholesky

_TOLERANCE = 0.02
"""The fit ends when a step gains fewer nats than this."""


@compile_kernel
def fit_logit(
    values: Floats,
    mask: NDArray[np.bool_],
    situations: Ints,
    actions: Ints,
    counts: Floats,
    terms: Ints,
    weights: Floats,
    lapse: float,
    prior: Floats,
    lapse_counts: tuple[float, float],
    max_steps: int,
) -> tuple[float, float, Floats]:
    """Move `weights` in place to the posterior mode, by Newton steps within EM for the lapse.

    Args:
        values: As in `OptionTable`, like `mask`.
        situations: As in `Choices`, like `actions` and `counts`.
        terms: The indices of the rule's terms.
        weights: The starting weight of each term.
        lapse: The starting probability of a lapse.
        prior: Shape (2, terms): the mean and the variance of each weight's normal prior.
        lapse_counts: The prior's pseudo-counts of lapses and of other moves.
        max_steps: The most steps to take; 0 only scores the choices.

    Returns:
        The negative log-likelihood, the lapse, and each weight's posterior variance.
    """
    size, width = len(terms), mask.shape[1]
    hessian, step, variances = np.empty((size, size)), np.empty(size), prior[1].copy()
    probabilities, centre = np.empty(width), np.empty(size)
    best_weights, best_lapse, best_loss, best_objective = weights.copy(), lapse, INF, INF
    for _ in range(max_steps + 1):
        loss, lapse_count, move_count = 0.0, lapse_counts[0], lapse_counts[0] + lapse_counts[1]
        objective = -lapse_counts[0] * np.log(lapse) - lapse_counts[1] * np.log1p(-lapse)
        hessian[:] = 0.0
        for i in range(size):
            hessian[i, i], step[i] = 1 / prior[1, i], (prior[0, i] - weights[i]) / prior[1, i]
            objective += (weights[i] - prior[0, i]) ** 2 / prior[1, i] / 2
        for index in range(len(situations)):
            row, chosen, top, total, option_count = situations[index], actions[index], -INF, 0.0, 0
            for action in range(width):
                score = 0.0 if mask[row, action] else -INF
                for i in range(size):
                    score += weights[i] * values[row, action, terms[i]]
                probabilities[action], top = score, max(top, score)
            for action in range(width):
                probabilities[action] = np.exp(probabilities[action] - top)
                total, option_count = (
                    total + probabilities[action],
                    option_count + mask[row, action],
                )
            by_rule = (1 - lapse) * probabilities[chosen] / total
            likelihood = by_rule + lapse / option_count
            loss -= counts[index] * np.log(likelihood)
            weight = counts[index] * by_rule / likelihood
            lapse_count, move_count = (
                lapse_count + counts[index] - weight,
                move_count + counts[index],
            )
            for i in range(size):
                centre[i] = 0.0
                for action in range(width):
                    centre[i] += probabilities[action] / total * values[row, action, terms[i]]
                step[i] += weight * (values[row, chosen, terms[i]] - centre[i])
                for action in range(width):
                    deviation = (
                        weight
                        * probabilities[action]
                        / total
                        * (values[row, action, terms[i]] - centre[i])
                    )
                    for j in range(i + 1):
                        hessian[i, j] += deviation * (values[row, action, terms[j]] - centre[j])
        gain = best_objective - objective - loss
        if not gain >= 0:  # the step overshot
            for i in range(size):
                weights[i] = (weights[i] + best_weights[i]) / 2
            if gain > -_TOLERANCE:
                break
            continue
        best_lapse, best_loss, best_objective = lapse, loss, objective + loss
        factor_cholesky(hessian, size)
        solve_cholesky(hessian, step, size)
        for i in range(size):
            centre[:] = 0.0
            centre[i] = 1.0
            solve_cholesky(hessian, centre, size)
            variances[i], best_weights[i] = centre[i], weights[i]
            weights[i] += step[i]
        lapse = lapse_count / move_count
        if gain < _TOLERANCE:
            break
    for i in range(size):
        weights[i] = best_weights[i]
    return best_loss, best_lapse, variances
