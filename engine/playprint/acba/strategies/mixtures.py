"""A mixture of strategies, and the fit of its constants by expectation maximisation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playprint.acba.kernels import Floats
from playprint.acba.strategies.components import Component, ComponentFitter, Indices

_MIN_MEMBERS = 3


@dataclass(frozen=True)
class Mixture:
    """The components, and the fraction of sequences that follows each."""

    components: list[Component]
    fractions: Floats

    def compute_log_joint(self, fitter: ComponentFitter, members: Indices) -> Floats:
        """Return log p(strategy, sequence), of shape (components, members)."""
        scores = [fitter.score(component, members)[0] for component in self.components]
        return np.array(scores) + np.log(self.fractions)[:, None]


class MixtureFit(NamedTuple):
    """A mixture fitted to some sequences."""

    mixture: Mixture
    weights: Floats
    """The probability of each component for every sequence; 0 for those not fitted."""
    log_likelihood: float

    @property
    def nats(self) -> float:
        """The description length of the components and the sequences."""
        count = float(self.weights.sum())
        return sum(c.compute_nats(count) for c in self.mixture.components) - self.log_likelihood


def run_em(
    fitter: ComponentFitter, mixture: Mixture, members: Indices, iteration_count: int
) -> MixtureFit:
    """Refit the constants and fractions to `members`, dropping components with too few."""
    components = mixture.components
    for iteration in range(iteration_count + 1):
        log_joint = mixture.compute_log_joint(fitter, members)
        sizes = np.exp(log_joint - np.logaddexp.reduce(log_joint)).sum(axis=1)
        kept = np.flatnonzero(sizes >= min(_MIN_MEMBERS, sizes.max()))
        log_likelihoods = np.logaddexp.reduce(log_joint[kept])
        weights = np.zeros((len(kept), len(fitter.sequences)))
        weights[:, members] = np.exp(log_joint[kept] - log_likelihoods)
        components = [components[index] for index in kept]
        if iteration < iteration_count:
            components = [
                fitter.fit(c, row, 2)[0] for c, row in zip(components, weights, strict=True)
            ]
        mixture = Mixture(components, weights.sum(axis=1) / len(members))
    return MixtureFit(mixture, weights, float(log_likelihoods.sum()))
