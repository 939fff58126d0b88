"""The strategies of a sample, who follows each, and how well they predict held-out rounds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from playprint.acba.constant_fitting import round_digits
from playprint.acba.dataset import RoundSequence
from playprint.acba.explanations import count_training_rounds
from playprint.acba.kernels import Floats
from playprint.acba.paired import PairedDifference, compute_paired_difference
from playprint.acba.programs import Program, compute_rmse
from playprint.acba.strategies.components import Component, ComponentFitter
from playprint.acba.strategies.mixture_selection import CountScore, assign_folds, fit_mixture
from playprint.acba.strategies.mixtures import Mixture

_DIGITS = 3
_HELDOUT_FOLD_COUNT = 2
_CONSTANT_NAMES = "abcd"


@dataclass(frozen=True)
class Strategy:
    """A program that several sequences follow, each with its own constants."""

    program: Program
    """The program with the pooled constants."""
    template: Program
    """The program with the constants named a, b and so on."""
    constants: dict[str, tuple[float, float]]
    """The mean and the standard deviation between sequences of each constant, by name."""
    noise: float
    """The typical standard deviation of a sequence around its own program."""
    fraction: float


@dataclass(frozen=True)
class SharedStrategies:
    """The strategies, most frequent first. Arrays have a row for each sequence."""

    strategies: list[Strategy]
    probabilities: Floats
    """Shape (sequences, strategies)."""
    programs: list[Program]
    """Each sequence's most probable strategy, with its own constants."""
    count_scores: list[CountScore]
    heldout_rmse: Floats
    """The RMSE in the last quarter of the rounds, as `predict_heldout_rounds` predicts them."""
    repeat_rmse: Floats
    heldout_difference: PairedDifference
    """`heldout_rmse` minus `repeat_rmse`."""


def find_strategies(sequences: list[RoundSequence], seed: int = 0) -> SharedStrategies:
    """Find the strategies that `sequences` share, and validate them on held-out rounds."""
    fitter, everyone = ComponentFitter(sequences), np.arange(len(sequences))
    mixture, count_scores = fit_mixture(fitter, np.random.default_rng(seed))
    order = np.argsort(-mixture.fractions, kind="stable")
    components = [mixture.components[index] for index in order]
    probabilities = softmax(mixture.compute_log_joint(fitter, everyone), axis=0)[order].T
    constants = [fitter.score(component, everyone)[1] for component in components]
    programs = [
        _build_program(components[strategy], constants[strategy][index])
        for index, strategy in enumerate(probabilities.argmax(axis=1))
    ]
    errors = []
    for sequence, predicted in zip(sequences, predict_heldout_rounds(sequences, seed), strict=True):
        actual, previous = (
            sequence.target[-len(predicted) :],
            sequence.target[-len(predicted) - 1 : -1],
        )
        errors.append((compute_rmse(predicted, actual), compute_rmse(previous, actual)))
    heldout, repeat = np.array(errors).T
    difference = compute_paired_difference(heldout - repeat, [s.participant for s in sequences])
    strategies = list(
        map(_build_strategy, components, probabilities.mean(axis=0).tolist(), strict=True)
    )
    return SharedStrategies(
        strategies, probabilities, programs, count_scores, heldout, repeat, difference
    )


def predict_heldout_rounds(sequences: list[RoundSequence], seed: int) -> list[Floats]:
    """Predict each round in the last quarter of each sequence from the rounds before it.

    For each fold of participants, the forms, their number and the pooled constants are fitted
    without these rounds of that fold. The other fold keeps all its rounds: a bound that takes
    effect only late cannot be identified from the leading rounds.
    """
    random, predictions = np.random.default_rng(seed), {}
    folds = assign_folds(sequences, _HELDOUT_FOLD_COUNT, random)
    for fold in np.unique(folds):
        training = [
            s.select_prefix(count_training_rounds(s)) if own_fold == fold else s
            for s, own_fold in zip(sequences, folds, strict=True)
        ]
        fitter = ComponentFitter(training)
        mixture = fit_mixture(fitter, np.random.default_rng(seed))[0]
        for index in np.flatnonzero(folds == fold).tolist():
            predictions[index] = _predict_rounds(mixture, fitter.fill_values, sequences[index])
    return [predictions[index] for index in range(len(sequences))]


def _predict_rounds(
    mixture: Mixture, fill_values: dict[str, float], sequence: RoundSequence
) -> Floats:
    """Predict the last quarter of `sequence`, updating its constants after each round."""
    filled = {
        name: np.nan_to_num(sequence.variables[name], nan=value)
        for name, value in fill_values.items()
    }
    rows = range(count_training_rounds(sequence), len(sequence.target))
    prefixes = ComponentFitter(
        [replace(sequence, variables=filled).select_prefix(row) for row in rows]
    )
    indices = np.arange(len(rows))
    outputs = np.array([
        [
            component.form.instantiate(constants.tolist()).evaluate(filled)[row]
            for row, constants in zip(rows, prefixes.score(component, indices)[1], strict=True)
        ]
        for component in mixture.components
    ])  # fmt: skip
    outputs[~np.isfinite(outputs)] = sequence.target[: rows.start].mean()  # a division by zero
    probabilities = softmax(mixture.compute_log_joint(prefixes, indices), axis=0)
    predictions: Floats = (probabilities * outputs).sum(axis=0)
    return predictions


def _build_program(component: Component, constants: Floats) -> Program:
    return component.form.instantiate([round_digits(value, _DIGITS) for value in constants])


def _build_strategy(component: Component, fraction: float) -> Strategy:
    names = _CONSTANT_NAMES[: component.form.constant_count]
    moments = zip(
        component.mean.tolist(), np.sqrt(component.covariance.diagonal()).tolist(), strict=True
    )
    return Strategy(
        _build_program(component, component.mean),
        component.form.instantiate(names),
        dict(zip(names, moments, strict=True)),
        float(np.sqrt(component.variance)),
        fraction,
    )
