"""The search for the shortest rule, and its weights for each participant."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from playprint.acba.constant_fitting import round_digits
from playprint.acba.heuristics.features import Choices, OptionTable, pool_choices
from playprint.acba.heuristics.logit import fit_logit
from playprint.acba.kernels import Floats
from playprint.acba.programs import NATS_PER_NODE, Program
from playprint.acba.strategies.forms import StrategyForm

MAX_RULE_TERMS = 4
MIN_GAIN = 0.005
"""The nats per move that a term must save, so that large samples also get short rules."""
_MAX_STEPS = 40
_WEIGHT_VARIANCE = 30.0**2
_START_LAPSE = 0.05
_POOLED_LAPSE_MOVES, _INDIVIDUAL_LAPSE_MOVES = 4, 20
_POOLING_ITERATIONS = 6


class Rule(NamedTuple):
    """Indices of terms of an `OptionTable`, their weights on its scale, and the lapse."""

    terms: tuple[int, ...]
    weights: Floats
    lapse: float

    def to_program(self, table: OptionTable) -> Program:
        """Return the score in log odds, strongest term first; 0 if there is no term."""
        order = np.argsort(-np.abs(self.weights), kind="stable")
        terms = tuple(table.terms[self.terms[index]] for index in order)
        weights = (self.weights / table.scales[list(self.terms)])[order]
        constants = [round_digits(weight, 2) for weight in weights]
        return StrategyForm(terms).instantiate(constants) if terms else Program(0.0)


RANDOM_RULE = Rule((), np.empty(0), _START_LAPSE)


def search_rule(table: OptionTable, choices: Choices, max_terms: int = MAX_RULE_TERMS) -> Rule:
    """Minimise the description length of `choices`, adding or removing one term at a time."""
    move_count = float(choices.counts.sum())
    costs = [
        max(
            NATS_PER_NODE * (term.length + 1) + math.log(move_count) / 2,
            MIN_GAIN * move_count + term.length,
        )
        for term in table.terms
    ]
    best, best_nats, seen = (
        RANDOM_RULE,
        compute_loss(table, RANDOM_RULE, choices),
        {frozenset[int]()},
    )
    while True:
        start, weights = best, dict(zip(best.terms, best.weights, strict=True))
        for term in range(len(table.terms)):
            terms = frozenset(start.terms) ^ {term}
            if len(terms) > max_terms or terms in seen:
                continue
            seen.add(terms)
            ordered = tuple(sorted(terms))
            # Halved, because Newton steps stall where the softmax is saturated.
            candidate = Rule(
                ordered, np.array([weights.get(t, 0) / 2 for t in ordered], float), _START_LAPSE
            )
            prior = np.outer([0, _WEIGHT_VARIANCE], np.ones(len(terms)))
            rule, loss, _ = _fit_rule(table, candidate, choices, prior, _POOLED_LAPSE_MOVES)
            if (nats := loss + sum(costs[t] for t in terms)) < best_nats:
                best, best_nats = rule, nats
        if best is start:
            return best


def search_shared_rule(
    table: OptionTable, choices: Sequence[Choices], max_terms: int = MAX_RULE_TERMS
) -> tuple[Rule, list[Rule]]:
    """Find one rule for all participants, then partially pool their weights by empirical Bayes.

    Returns:
        The rule with the pooled weights, and the rule with each participant's weights.
    """
    pooled = search_rule(table, pool_choices(choices), max_terms)
    rules, prior = (
        [pooled] * len(choices),
        np.array([pooled.weights, (pooled.weights / 2) ** 2 + 1e-6]),
    )
    lapse = pooled.lapse
    for _ in range(_POOLING_ITERATIONS):
        start = Rule(pooled.terms, prior[0], lapse)
        fits = [_fit_rule(table, start, own, prior, _INDIVIDUAL_LAPSE_MOVES) for own in choices]
        rules = [rule for rule, _, _ in fits]
        weights, variances = np.array([(rule.weights, x) for rule, _, x in fits]).swapaxes(0, 1)
        prior = np.array([weights.mean(axis=0), weights.var(axis=0) + variances.mean(axis=0)])
        lapse = float(np.mean([rule.lapse for rule in rules]))
    return pooled, rules


def compute_loss(table: OptionTable, rule: Rule, choices: Choices) -> float:
    """Return the negative log probability of `choices` under `rule`, in nats."""
    return _fit_rule(table, rule, choices, np.ones((2, len(rule.terms))), 1, max_steps=0)[1]


def _fit_rule(
    table: OptionTable,
    start: Rule,
    choices: Choices,
    prior: Floats,
    lapse_moves: int,
    max_steps: int = _MAX_STEPS,
) -> tuple[Rule, float, Floats]:
    """Fit from `start`, whose lapse counts as `lapse_moves` moves of prior evidence."""
    weights, terms = start.weights.copy(), np.array(start.terms, np.int32)
    lapse_counts = lapse_moves * start.lapse, lapse_moves * (1 - start.lapse)
    loss, lapse, variances = fit_logit(
        table.values,
        table.mask,
        *choices,
        terms,
        weights,
        start.lapse,
        prior,
        lapse_counts,
        max_steps,
    )
    return Rule(start.terms, weights, lapse), loss, variances
