"""The choice of the number of strategies, by cross-validation over participants."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from playprint.acba.dataset import RoundSequence
from playprint.acba.strategies.components import ComponentFitter, Indices
from playprint.acba.strategies.mixture_search import SEQUENCES_PER_CLUSTER, MixtureSearch
from playprint.acba.strategies.mixtures import Mixture, run_em

MAX_STRATEGIES = 6
FOLD_COUNT = 3
MIN_PARTICIPANTS = FOLD_COUNT * SEQUENCES_PER_CLUSTER
"""With fewer participants, there is one strategy."""
_MAX_CLUSTERS = 8
_FINAL_ITERATIONS = 15


@dataclass(frozen=True)
class CountScore:
    """The held-out log-likelihood per participant of mixtures with `count` strategies."""

    count: int
    score: float
    standard_error: float
    """The standard error of the paired difference from the best count."""


def fit_mixture(
    fitter: ComponentFitter, random: np.random.Generator
) -> tuple[Mixture, list[CountScore]]:
    """Fit the smallest mixture whose held-out score is within one standard error of the best.

    Returns:
        The mixture, and the score of each count; none if there are too few participants to compare.
    """
    codes = _encode_participants(fitter.sequences)
    everyone, participant_count = np.arange(len(codes)), int(codes.max()) + 1
    count, count_scores = 1, []
    if participant_count >= MIN_PARTICIPANTS:
        folds = assign_folds(fitter.sequences, FOLD_COUNT, random)
        scores, max_count = np.zeros((MAX_STRATEGIES, participant_count)), 1
        for fold in range(FOLD_COUNT):
            heldout = everyone[folds == fold]
            path = list(
                MixtureSearch(fitter, everyone[folds != fold], random).iter_mixtures(_MAX_CLUSTERS)
            )
            max_count = max(max_count, len(path[0].components))
            for index, row in enumerate(scores):
                log_joint = _select_mixture(path, index + 1).compute_log_joint(fitter, heldout)
                np.add.at(row, codes[heldout], np.logaddexp.reduce(log_joint))
        deficits = scores[scores.mean(axis=1).argmax()] - scores
        errors = deficits.std(axis=1, ddof=1) / math.sqrt(participant_count)
        count = int(np.argmax(deficits.mean(axis=1) <= errors)) + 1
        pairs = enumerate(zip(scores.mean(axis=1).tolist(), errors.tolist(), strict=True), start=1)
        count_scores = [CountScore(number, *pair) for number, pair in pairs][:max_count]
    mixtures = MixtureSearch(fitter, everyone, random).iter_mixtures(
        _MAX_CLUSTERS if count > 1 else 1
    )
    mixture = _select_mixture(mixtures, count)
    return run_em(fitter, mixture, everyone, _FINAL_ITERATIONS).mixture, count_scores


def assign_folds(
    sequences: list[RoundSequence], fold_count: int, random: np.random.Generator
) -> Indices:
    """Return a random fold for each sequence, the same for all sequences of one participant."""
    codes = _encode_participants(sequences)
    return (random.permutation(int(codes.max()) + 1) % fold_count)[codes]


def _encode_participants(sequences: list[RoundSequence]) -> Indices:
    codes: Indices = pd.factorize(np.array([s.participant for s in sequences], object))[0]
    return codes


def _select_mixture(path: Iterable[Mixture], max_count: int) -> Mixture:
    return next(mixture for mixture in path if len(mixture.components) <= max_count)
