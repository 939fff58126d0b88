"""Group tests on participants' own offers, isolated from the opponent's replies.

The solutions in the rest of the report cannot be tested: they read the replies, are fitted to as
many rounds as the opponent allowed, and exist only for negotiations that lasted long enough.
This module builds its own patterns from every trajectory, with NaN where one had already ended.
"""

from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from playprint.acba.dataset import RoundSequence, SequenceDataset, Trajectory, build_offer_variables
from playprint.acba.explanations import fit_solution
from playprint.acba.kernels import Floats
from playprint.acba.patterns import Patterns, SolutionSet
from playprint.acba.permutation_tests import GroupComparison, compare_patterns
from playprint.acba.request import SLIDE_CONSTANTS, Request

METHOD_VERSION = 2
"""Stored with each result. In results without a version, the replies could affect the tests."""
MAX_PROGRAM_LENGTH = 5
_MAX_TESTED_ROUNDS = 20
_ROUND_QUANTILE = 0.75
"""Single rounds are tested up to this quantile of the trajectory lengths."""
_PREFIX_QUANTILE = 0.02
"""Programs are fitted to a prefix whose length is this quantile of the trajectory lengths."""


def compare_groups(request: Request, dataset: SequenceDataset) -> list[GroupComparison]:
    """Test each grouping for a difference in what the participants did.

    Args:
        request: The search settings, the seed and the number of permutations.
        dataset: The table, with at least one sequence that is long enough to explain.

    Returns:
        One comparison for each grouping, over all trajectories, including the excluded short ones.
    """
    trajectories, groupings = dataset.trajectories, dataset.trajectory_groupings
    if not groupings:
        return []
    participants = [trajectory.participant for trajectory in trajectories]
    lengths = [len(trajectory.target) for trajectory in trajectories]
    round_count = int(np.quantile(lengths, _ROUND_QUANTILE, method="higher"))
    indices = np.unique(np.linspace(0, round_count - 1, _MAX_TESTED_ROUNDS).round().astype(int))
    min_length = request.min_rounds + (not request.target)
    prefix_length = max(int(np.quantile(lengths, _PREFIX_QUANTILE, method="lower")), min_length)
    round_patterns = _build_round_patterns(trajectories, indices, request)
    input_patterns = _build_input_patterns(trajectories, indices, request)

    @cache
    def get_program_patterns(use_features: bool) -> list[Patterns]:
        return _build_program_patterns(trajectories, prefix_length, request, use_features)

    comparisons = []
    for grouping in groupings:
        # One stream for each test, so that the replies cannot shift the permutations.
        input_random, random = np.random.default_rng(request.seed).spawn(2)
        arguments = grouping, participants, request.permutations
        inputs = compare_patterns([input_patterns], *arguments, input_random)
        differ = bool(inputs.significant)
        patterns = round_patterns + get_program_patterns(bool(request.target) and not differ)
        result = compare_patterns(patterns, *arguments, random, len(groupings), worst_case=differ)
        comparisons.append(replace(result, inputs_differ=differ, prefix_length=prefix_length))
    return comparisons


def _stack_series(series: list[Floats], indices: NDArray[np.int64]) -> Floats:
    """Return a row for each series and a column for each index, with NaN past a series' end."""
    matrix = np.full((len(series), len(indices)), np.nan)
    for row, values in zip(matrix, series, strict=True):
        observed = values[indices[indices < len(values)]]
        row[: len(observed)] = observed
    return matrix


def _build_round_patterns(
    trajectories: list[Trajectory], indices: NDArray[np.int64], request: Request
) -> list[Patterns]:
    """Return the target and the own item counts at `indices`.

    The target also gets its change since the first round, and its distance from the median,
    which detects a group that mixes high and low strategies.
    """
    noun = request.target or "offer"
    names = [f"{noun} {index + 1}" for index in indices]
    targets = _stack_series([trajectory.target for trajectory in trajectories], indices)
    changes = [f"{name} minus {noun} 1" for name in names[1:]]
    distances = np.abs(targets - np.nanmedian(targets, axis=0))
    patterns = [
        Patterns("value", names, targets),
        Patterns("change", changes, targets[:, 1:] - targets[:, :1]),
        Patterns("distance", [f"{name} from the median" for name in names], distances),
    ]
    for column in [] if request.target else trajectories[0].columns:
        if column.startswith("own_") and column != "own_offer_payoff":
            counts = _stack_series([t.columns[column] for t in trajectories], indices)
            labels = [f"{column.removeprefix('own_')} in {name}" for name in names]
            patterns.append(Patterns("item count", labels, counts))
    return patterns


def _build_input_patterns(
    trajectories: list[Trajectory], indices: NDArray[np.int64], request: Request
) -> Patterns:
    """Return the replies or features at `indices`, and their distances from the median.

    Features also get their means over each trajectory. Missing values are drawn from the observed
    ones of the same round, so that the trajectory lengths alone cannot cause a difference.
    """
    random, blocks = np.random.default_rng(request.seed), []
    for column in trajectories[0].columns:
        if request.target or column.startswith("other_"):
            matrix = _stack_series([t.columns[column] for t in trajectories], indices)
            for values in matrix.T:
                is_missing = np.isnan(values)
                observed = [0.0] if is_missing.all() else values[~is_missing]
                values[is_missing] = random.choice(observed, is_missing.sum())
            blocks += [matrix, np.abs(matrix - np.median(matrix, axis=0))]
            if request.target:
                blocks += [block.mean(axis=1, keepdims=True) for block in blocks[-2:]]
    values = np.hstack(blocks)
    return Patterns("input", [str(index) for index in range(values.shape[1])], values)


def _build_program_patterns(
    trajectories: list[Trajectory], prefix_length: int, request: Request, use_features: bool
) -> list[Patterns]:
    """Return the patterns of short programs fitted to each prefix, with NaN where it is missing.

    The search is enumeration only, so equal prefixes get equal programs.
    """
    is_complete = np.array([len(t.target) >= prefix_length for t in trajectories])
    sequences = [
        _build_prefix_sequence(trajectory, prefix_length, request, use_features)
        for trajectory in compress(trajectories, is_complete)
    ]
    names = [
        name
        for name in sequences[0].variables
        if _is_testable(name, np.array([s.variables[name] for s in sequences]), request)
    ]
    sequences = [replace(s, variables={n: s.variables[n] for n in names}) for s in sequences]
    max_length = min(request.max_length, MAX_PROGRAM_LENGTH)
    # Fitted constants would make every program unique, and leave no frequency to compare.
    constants = request.constants or SLIDE_CONSTANTS
    overrides = {"method": "enumeration", "max_length": max_length, "constants": constants}
    settings = request.model_copy(update=overrides)
    keys = [np.array([s.target, *s.variables.values()]).tobytes() for s in sequences]
    distinct = dict(zip(keys, sequences, strict=True))
    solutions = {key: fit_solution(sequence, settings) for key, sequence in distinct.items()}
    padded = []
    for patterns in SolutionSet(sequences, [solutions[key] for key in keys]).compute_patterns():
        values = np.full((len(trajectories), len(patterns.names)), np.nan)
        values[is_complete] = patterns.values
        padded.append(replace(patterns, values=values))
    return padded


def _build_prefix_sequence(
    trajectory: Trajectory, prefix_length: int, request: Request, use_features: bool
) -> RoundSequence:
    """Return the first `prefix_length` rounds, numbered from 1, as a sequence to fit."""
    rounds, target = np.arange(1.0, prefix_length + 1), trajectory.target[:prefix_length]
    variables = {name: values[:prefix_length] for name, values in trajectory.columns.items()}
    if not request.target:
        variables = build_offer_variables(variables | {"round": rounds})
        rounds, target = rounds[1:], target[1:]
    elif not use_features:
        variables = {"Round": rounds}
    return RoundSequence("", trajectory.participant, rounds, variables, target)


def _is_testable(name: str, values: Floats, request: Request) -> bool:
    """Return whether programs may read a variable, given its `values` (a row per sequence).

    A reply variable qualifies only if it is identical in every sequence: it is then a function
    of the round and carries no information about the group.
    """
    if request.target:
        return True
    if name.startswith(("Off", "InitOff")):
        return bool((values == values[0]).all())
    return bool(np.isfinite(values).all())
