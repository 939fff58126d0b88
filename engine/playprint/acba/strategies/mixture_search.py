"""The search for mixtures of each size, by merging, splitting and removing strategies."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, ward

from playprint.acba.dataset import RoundSequence
from playprint.acba.kernels import Floats
from playprint.acba.programs import NATS_PER_NODE
from playprint.acba.strategies.components import Component, ComponentFitter, Indices
from playprint.acba.strategies.forms import list_reductions
from playprint.acba.strategies.mixtures import Mixture, MixtureFit, run_em

SEQUENCES_PER_CLUSTER = 6
_MAX_SEARCHED_SEQUENCES = 450
_EM_ITERATIONS = 5
_REMOVAL_CANDIDATES = 3
_MAX_WEIGHT_CHANGE = 0.2
"""A component's form is searched again once this fraction of its members has changed."""
_MIN_OVERLAP = 0.03
"""Components that share less than this fraction of the smaller one's members stay separate."""
_MAX_SHARING_LOSS = 2.0
"""A form that loses more nats per sequence than this is not tried in the whole mixture."""
_SPLIT_ROUNDS, _SPLIT_FORM_COUNT = 2, 4


class MixtureSearch:
    """Fits mixtures of distinct strategies to a sample of `members`.

    The constants of one strategy are rarely normal, so two components of its form fit it better
    than one. Components that overlap, and that one form fits, therefore count as one strategy.
    """

    def __init__(
        self, fitter: ComponentFitter, members: Indices, random: np.random.Generator
    ) -> None:
        self._fitter, self._random = fitter, random
        self._members = np.sort(random.permutation(members)[:_MAX_SEARCHED_SEQUENCES])
        self._searched_weights: list[Floats] = []

    def iter_mixtures(self, max_count: int) -> Iterator[Mixture]:
        """Yield mixtures of at most `max_count` strategies, each smaller than the last."""
        fit = self._merge_duplicates(self._fit_clusters(max_count))
        for _ in range(_SPLIT_ROUNDS):
            fit = self._merge_duplicates(self._split_components(fit, max_count))
        yield fit.mixture
        while len(fit.weights) > 1:
            fit = self._merge_duplicates(self._update_forms(self._remove_component(fit)))
            yield fit.mixture

    def _fit_clusters(self, max_count: int) -> MixtureFit:
        sequences = self._fitter.sequences
        labels = _cluster_sequences([sequences[index] for index in self._members], max_count)
        weights = np.zeros((labels.max() + 1, len(sequences)))
        weights[labels, self._members] = 1
        self._searched_weights += list(weights)
        components = [self._fitter.search(row, self._random) for row in weights]
        return self._update_forms(self._run_em(components, weights.sum(axis=1)))

    def _run_em(
        self, components: list[Component], sizes: Floats, iteration_count: int = _EM_ITERATIONS
    ) -> MixtureFit:
        mixture = Mixture(components, sizes / sizes.sum())
        return run_em(self._fitter, mixture, self._members, iteration_count)

    def _update_forms(self, fit: MixtureFit) -> MixtureFit:
        """Search again for the form of each component whose members have changed."""
        components = fit.mixture.components.copy()
        for index, row in enumerate(fit.weights):
            change = min(np.abs(row - old).sum() for old in self._searched_weights)
            if change > _MAX_WEIGHT_CHANGE * row.sum():
                components[index] = self._fitter.search(row, self._random, components[index].form)
                self._searched_weights.append(row)
        return self._run_em(components, fit.mixture.fractions)

    def _merge_duplicates(self, fit: MixtureFit) -> MixtureFit:
        while pair := self._find_duplicate(fit):
            weights = fit.weights[list(pair)].sum(axis=0)
            merged = self._fitter.search(
                weights, self._random, fit.mixture.components[pair[0]].form
            )
            self._searched_weights.append(weights)
            others = [index for index in range(len(fit.weights)) if index not in pair]
            components = [merged, *(fit.mixture.components[index] for index in others)]
            fit = self._run_em(components, np.r_[weights.sum(), fit.weights[others].sum(axis=1)], 2)
        return self._update_forms(fit)

    def _find_duplicate(self, fit: MixtureFit) -> tuple[int, int] | None:
        """Return two overlapping components, of which the first has a form that fits both."""
        components, weights = fit.mixture.components, fit.weights
        overlaps = {
            (i, j): np.minimum(weights[i], weights[j]).sum() / weights[[i, j]].sum(axis=1).min()
            for i, j in permutations(range(len(weights)), 2)
        }
        pairs = [
            (i, j)
            for (i, j), overlap in overlaps.items()
            if overlap >= _MIN_OVERLAP and components[i].form.length <= components[j].form.length
        ]
        pairs.sort(key=lambda pair: (components[pair[0]].form.length, -overlaps[pair]))
        for i, j in pairs:
            if components[i].form == components[j].form:
                return i, j
        return next((pair for pair in pairs if self._can_share_form(fit, *pair)), None)

    def _can_share_form(self, fit: MixtureFit, source: int, target: int) -> bool:
        """Return whether giving `target` the form of `source` shortens the description."""
        components, weights = fit.mixture.components.copy(), fit.weights[target]
        form = components[source].form
        own_log_likelihood = self._fitter.fit(components[target], weights, 0)[1]
        components[target], log_likelihood = self._fitter.fit(form, weights, _EM_ITERATIONS)
        if own_log_likelihood - log_likelihood > _MAX_SHARING_LOSS * weights.sum():
            return False
        shared = self._run_em(components, fit.mixture.fractions)
        return shared.nats - NATS_PER_NODE * form.length <= fit.nats

    def _split_components(self, fit: MixtureFit, max_count: int) -> MixtureFit:
        """Replace each component by two of different forms, if they fit its members better."""
        components, sizes = [], []
        spare_count = max_count - len(fit.weights)
        for component, weights in zip(fit.mixture.components, fit.weights, strict=True):
            parts = Mixture([component], np.ones(1))
            if spare_count and (weights > 0.5).sum() >= 2 * SEQUENCES_PER_CLUSTER:
                parts = self._split_component(component, weights)
            spare_count -= len(parts.components) - 1
            components += parts.components
            sizes += list(weights.sum() * parts.fractions)
        return self._update_forms(self._run_em(components, np.array(sizes)))

    def _split_component(self, component: Component, weights: Floats) -> Mixture:
        members = np.flatnonzero(weights > 0.5)
        candidates = self._fitter.list_simple_components(weights, component.form)[
            :_SPLIT_FORM_COUNT
        ]
        reductions = [form for form in list_reductions(component.form) if len(form.terms) > 1]
        candidates += [self._fitter.fit(form, weights, _EM_ITERATIONS)[0] for form in reductions]
        trials = [
            run_em(self._fitter, Mixture(list(pair), np.full(2, 0.5)), members, 2 * _EM_ITERATIONS)
            for pair in combinations(candidates, 2)
        ]
        whole = run_em(self._fitter, Mixture([component], np.ones(1)), members, 1)
        best = min(trials, key=lambda trial: trial.nats, default=whole)
        best = run_em(self._fitter, best.mixture, members, 4 * _EM_ITERATIONS)
        return best.mixture if best.log_likelihood > whole.log_likelihood else whole.mixture

    def _remove_component(self, fit: MixtureFit) -> MixtureFit:
        """Return the fit without the component whose sequences the others explain best."""
        components, fractions = fit.mixture.components, fit.mixture.fractions
        log_joint = fit.mixture.compute_log_joint(self._fitter, self._members)
        remaining = [
            np.logaddexp.reduce(np.delete(log_joint, index, axis=0)).sum()
            for index in range(len(components))
        ]
        trials = [
            self._run_em(components[:index] + components[index + 1 :], np.delete(fractions, index))
            for index in np.argsort(remaining)[::-1][:_REMOVAL_CANDIDATES]
        ]
        return min(trials, key=lambda trial: trial.nats)


def _cluster_sequences(sequences: list[RoundSequence], max_count: int) -> Indices:
    """Return starting labels from the level, spread and correlations of each target."""
    count = min(max_count, len(sequences) // SEQUENCES_PER_CLUSTER)
    if count < 2:
        return np.zeros(len(sequences), np.intp)
    summaries, correlations = [], []
    for sequence in sequences:
        target, changes = sequence.target, np.diff(sequence.target)
        summaries.append((target.mean(), target.std(), target[0], changes.mean(), changes.std()))
        centred = np.array([target, *sequence.variables.values()])
        centred -= centred.mean(axis=1, keepdims=True)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
        correlations.append(np.nan_to_num(centred[1:] @ centred[0]))
    ranks = pd.DataFrame(summaries).rank(pct=True).to_numpy()
    labels = fcluster(ward(np.hstack([3 * ranks, correlations])), count, "maxclust")
    return np.unique(labels, return_inverse=True)[1]
