"""One strategy of a mixture: its fit to weighted sequences, and the search for its form."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from playprint.acba.constant_fitting import count_decimals
from playprint.acba.dataset import RoundSequence
from playprint.acba.kernels import Floats
from playprint.acba.programs import NATS_PER_NODE, Program
from playprint.acba.strategies.forms import (
    CLAMP_SIGNS,
    INTERCEPT,
    StrategyForm,
    list_basic_forms,
    list_compound_terms,
    list_equivalents,
    list_neighbours,
)
from playprint.acba.strategies.mixed_model import fit_mixed_model

Indices = NDArray[np.intp]

_MIN_WEIGHT = 0.01
_SCREENING_SEQUENCES, _SCREENING_ITERATIONS, _SCREENING_ROWS = 24, 2, 600
_SHORTLIST_SIZE, _FULL_ITERATIONS = 3, 12
_COMPOUND_COUNT = 4
_MAX_SEARCH_STEPS = 4


@dataclass(frozen=True)
class Component:
    """A form with the distribution of its constants and the variance of its noise."""

    form: StrategyForm
    mean: Floats
    covariance: Floats
    variance: float

    def compute_nats(self, sequence_count: float) -> float:
        """Return the description length: the nodes, and each constant's mean and spread."""
        constant_nats = self.form.constant_count * math.log(max(sequence_count, 4))
        return NATS_PER_NODE * self.form.length + constant_nats


class ComponentFitter:
    """Fits components to `sequences`. A weight vector has one element for each sequence.

    Attributes:
        fill_values: The mean of each variable, which stands in where it is missing.
    """

    def __init__(self, sequences: list[RoundSequence]) -> None:
        self.sequences = sequences
        self._target = np.concatenate([sequence.target for sequence in sequences])
        self._starts = np.cumsum([0, *(len(s.target) for s in sequences)], dtype=np.int32)
        self.fill_values: dict[str, float] = {}
        self._values: dict[str, Floats] = {}
        for name in sequences[0].variables:
            values = np.concatenate([sequence.variables[name] for sequence in sequences])
            if (is_known := np.isfinite(values)).any():
                self.fill_values[name] = float(values[is_known].mean())
                self._values[name] = np.where(is_known, values, self.fill_values[name])
        varying = {x.tobytes(): name for name, x in reversed(self._values.items()) if np.ptp(x)}
        self._variables = [Program(name) for name in reversed(varying.values())]
        rounding_variance = 10.0 ** (-2 * count_decimals(self._target)) / 12
        self._min_variance = max(rounding_variance, 1e-6 * float(self._target.var()))
        self._get_column = cache(self._compute_column)

    @cached_property
    def _basic_forms(self) -> list[StrategyForm]:
        return list_basic_forms(self._variables)

    @cached_property
    def _compounds(self) -> list[Program]:
        return list_compound_terms(self._variables)

    def fit(
        self, start: Component | StrategyForm, weights: Floats, iteration_count: int
    ) -> tuple[Component, float]:
        """Return the component after `iteration_count` updates, and its weighted log-likelihood."""
        members = np.flatnonzero(weights >= _MIN_WEIGHT)
        component, scores, _ = self._run_kernel(start, members, weights[members], iteration_count)
        return component, float(weights[members] @ scores)

    def score(self, component: Component, members: Indices) -> tuple[Floats, Floats]:
        """Return the log-likelihood and the most probable constants of each of `members`."""
        return self._run_kernel(component, members, np.ones(len(members)), 0)[1:]

    def search(
        self, weights: Floats, random: np.random.Generator, start: StrategyForm | None = None
    ) -> Component:
        """Find the form with the least description length, by local search from the basic forms.

        Each step screens its candidates on a few sequences, and fits the best ones to all.
        """
        total = float(weights.sum())
        sample_weights = weights.copy()
        sample_weights[
            np.argsort(-weights * random.uniform(0.5, 1, len(weights)))[_SCREENING_SEQUENCES:]
        ] = 0
        best, log_likelihood = self.fit(start or self._basic_forms[0], weights, _FULL_ITERATIONS)
        best_nats, seen = best.compute_nats(total) - log_likelihood, {best.form}
        for step in range(_MAX_SEARCH_STEPS):
            forms = [] if step else self._basic_forms.copy()
            if step or start:
                compounds = self._select_compounds(best, sample_weights)
                forms += list_neighbours(best.form, self._variables, compounds)
            forms = [form for form in dict.fromkeys(forms) if form not in seen]
            seen.update(forms)
            previous = best
            for form in self._screen_forms(forms, sample_weights, total):
                component, log_likelihood = self.fit(form, weights, _FULL_ITERATIONS)
                if (nats := component.compute_nats(total) - log_likelihood) < best_nats:
                    best, best_nats = component, nats
            if best is previous and (step or start):
                break
        equivalents = (
            self.fit(f, weights, _FULL_ITERATIONS)[0] for f in list_equivalents(best.form)
        )
        return min([best, *equivalents], key=lambda component: np.abs(component.mean).sum())

    def list_simple_components(self, weights: Floats, limit: StrategyForm) -> list[Component]:
        """Return the best unbounded basic form of each variable, best first.

        A form has at most as many constants as `limit`.
        """
        total = float(weights.sum())
        fits = [
            self.fit(form, weights, _SCREENING_ITERATIONS)
            for form in self._basic_forms
            if not form.clamp and form.constant_count <= limit.constant_count
        ]
        fits.sort(key=lambda fit: fit[0].compute_nats(total) - fit[1])
        best: dict[frozenset[str], Component] = {}
        for component, _ in fits:
            best.setdefault(component.form.variables, component)
        return list(best.values())

    def _screen_forms(
        self, forms: list[StrategyForm], weights: Floats, total: float
    ) -> list[StrategyForm]:
        """Return the best forms for the sample in `weights`, and for one of size `total`."""
        members = np.flatnonzero(weights >= _MIN_WEIGHT)
        weights = weights[members]
        fits = [self._run_kernel(form, members, weights, _SCREENING_ITERATIONS) for form in forms]
        costs = np.array([component.compute_nats(total) for component, _, _ in fits])
        scores = np.array([weights @ fit[1] for fit in fits])
        rankings = (
            np.argsort(costs - scale * scores, kind="stable")
            for scale in (1, total / weights.sum())
        )
        return list(
            dict.fromkeys(forms[i] for ranking in rankings for i in ranking[:_SHORTLIST_SIZE])
        )

    def _select_compounds(self, component: Component, weights: Floats) -> list[Program]:
        """Return the two-variable terms that best explain what the terms of `component` do not."""
        is_used = np.repeat(weights >= 0.5 * weights.max(), np.diff(self._starts))
        rows = np.flatnonzero(is_used)[:_SCREENING_ROWS]
        values = {Program(name): column[rows] for name, column in self._values.items()}
        values[INTERCEPT] = np.ones(len(rows))
        functions = {"-": np.subtract, "*": np.multiply, "/": np.divide}
        with np.errstate(all="ignore"):
            columns = [
                functions[str(p.symbol)](*(values[child] for child in p.children))
                for p in self._compounds
            ]
        design = self._build_design(component.form)[:, rows]
        matrix = np.nan_to_num(
            np.array([self._target[rows] - design[0], *columns]).T, posinf=0, neginf=0
        )
        basis = np.linalg.qr(design[2:].T)[0]
        residuals = matrix - basis @ (basis.T @ matrix)
        norms = np.linalg.norm(residuals, axis=0) + 1e-6 * np.linalg.norm(matrix, axis=0) + 1e-300
        order = np.argsort(-np.abs(residuals[:, 0] @ residuals / norms)[1:], kind="stable")
        shortlist = (self._compounds[index] for index in order[:_COMPOUND_COUNT])
        return [term for term in shortlist if np.isfinite(self._get_column(term)).all()]

    def _run_kernel(
        self,
        start: Component | StrategyForm,
        members: Indices,
        weights: Floats,
        iteration_count: int,
    ) -> tuple[Component, Floats, Floats]:
        if isinstance(start, StrategyForm):
            size = start.constant_count
            start = Component(start, np.zeros(size), np.zeros((size, size)), math.nan)
        form, mean, covariance = start.form, start.mean.copy(), start.covariance.copy()
        variance, scores, constants = fit_mixed_model(
            self._build_design(form), CLAMP_SIGNS[form.clamp], self._target, self._starts,
            members.astype(np.int32), weights, mean, covariance, start.variance,
            self._min_variance, iteration_count,
        )  # fmt: skip
        return Component(form, mean, covariance, variance), np.fmax(scores, -1e12), constants

    def _build_design(self, form: StrategyForm) -> Floats:
        design = np.array([self._get_column(p) for p in (form.offset, form.bound, *form.terms)])
        design[0] *= form.offset_sign
        return design

    def _compute_column(self, term: Program | None) -> Floats:
        return np.broadcast_to(term.evaluate(self._values) if term else 0.0, self._target.shape)
