"""Patterns in a set of solutions, as one number per sequence and pattern.

A sequence with several equally fit programs divides its weight of 1 equally between them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from playprint.acba.dataset import RoundSequence
from playprint.acba.explanations import Solution
from playprint.acba.kernels import Floats
from playprint.acba.programs import Program, parse

MAX_PATTERNS = 200
"""The number of patterns to keep of each kind, the most frequent first."""
_MAX_MINED_SUBTREES = 60
_MAX_FAMILY_PROGRAMS = 5_000
_MAX_FAMILY_ROWS = 10_000

_Features = Callable[[Program], Iterable[str]]


@dataclass(frozen=True)
class Patterns:
    """The patterns of one kind, and their values in each sequence."""

    kind: str
    names: list[str]
    values: Floats
    """Shape (sequences, names)."""


class SolutionSet:
    """One solution for each sequence, and the patterns in them.

    Attributes:
        programs: The frequency of whole programs.
        subtrees: The frequency of subtrees, including terminals.
        families: Programs with equal output on all sequences, keyed by the most frequent one.
    """

    def __init__(self, sequences: list[RoundSequence], solutions: list[Solution]) -> None:
        self.sequences, self.solutions = sequences, solutions
        self._programs = [[parse(text) for text in solution.programs] for solution in solutions]
        self._variables = {
            name: np.concatenate([sequence.variables[name] for sequence in sequences])
            for name in sequences[0].variables
        }
        self._target = np.concatenate([sequence.target for sequence in sequences])
        self._sizes = np.array([len(sequence.target) for sequence in sequences])
        self.programs = self._compute_frequencies("program", lambda program: [program.text])
        self.subtrees = self._compute_frequencies("part", lambda program: program.subtree_texts)
        self.families = self._find_families()

    def compute_patterns(self) -> list[Patterns]:
        """Return the patterns of every kind that the report shows."""
        family = {member: [name] for name, members in self.families.items() for member in members}
        return [
            self._compute_characteristics(),
            self.programs,
            self._compute_frequencies("sub-program", lambda p: p.subtree_texts - p.terminal_texts),
            self._compute_frequencies("terminal", lambda p: p.terminal_texts),
            self._find_combinations(),
            self._compute_frequencies("family", lambda p: family.get(p.text, [])),
            self._compute_robustness(),
        ]

    def compute_errors(self, program: Program) -> Floats:
        """Return the RMSE of `program` on each sequence, of shape (sequences,)."""
        with np.errstate(over="ignore"):
            squares = (program.evaluate(self._variables) - self._target) ** 2
            sums = np.add.reduceat(squares, self._sizes.cumsum() - self._sizes)
        return np.where(np.isfinite(sums), np.sqrt(sums / self._sizes), np.inf)

    def _count_features(self, features: _Features) -> list[dict[str, float]]:
        counts = (Counter(name for p in ties for name in features(p)) for ties in self._programs)
        return [
            {name: count / len(ties) for name, count in counted.items()}
            for counted, ties in zip(counts, self._programs, strict=True)
        ]

    def _compute_frequencies(self, kind: str, features: _Features) -> Patterns:
        weights = self._count_features(features)
        names = _select_most_frequent(weights, MAX_PATTERNS)
        return Patterns(kind, names, np.array([[v.get(n, 0.0) for n in names] for v in weights]))

    def _compute_characteristics(self) -> Patterns:
        values = [
            (len(ties), s.length, np.mean([len(program.variables) for program in ties]), s.rmse)
            for s, ties in zip(self.solutions, self._programs, strict=True)
        ]
        names = ["solutions", "length", "distinct variables", "rmse"]
        return Patterns("characteristic", names, np.array(values))

    def _find_combinations(self) -> Patterns:
        """Return the frequent sets of two or three subtrees in which none contains another."""
        frequent = {n: parse(n).subtree_texts for n in self.subtrees.names[:_MAX_MINED_SUBTREES]}

        def iter_combinations(program: Program) -> Iterable[str]:
            present = sorted(program.subtree_texts & frequent.keys())
            for subset in (*combinations(present, 2), *combinations(present, 3)):
                pairs = combinations(subset, 2)
                if not any(a in frequent[b] or b in frequent[a] for a, b in pairs):
                    yield " & ".join(subset)

        return self._compute_frequencies("combination", iter_combinations)

    def _find_families(self) -> dict[str, list[str]]:
        step = -(-len(self._target) // _MAX_FAMILY_ROWS)
        sample = {name: values[::step] for name, values in self._variables.items()}
        members, weights = defaultdict(list), self._count_features(lambda p: [p.text])
        for text in _select_most_frequent(weights, _MAX_FAMILY_PROGRAMS):
            with np.errstate(over="ignore"):
                outputs = parse(text).evaluate(sample).astype(np.float32) + np.float32(0)
            members[hash(np.where(np.isfinite(outputs), outputs, np.inf).tobytes())].append(text)
        return {family[0]: family for family in members.values()}

    def _compute_robustness(self) -> Patterns:
        """Return the fitness of programs and subtrees on every sequence, highest mean first."""
        candidates = list(dict.fromkeys(self.programs.names + self.subtrees.names))
        fitness = -np.array([self.compute_errors(parse(text)) for text in candidates]).T
        best = np.argsort(-fitness.mean(axis=0), kind="stable")[:MAX_PATTERNS]
        return Patterns("robustness", [candidates[index] for index in best], fitness[:, best])


def _select_most_frequent(weights: list[dict[str, float]], limit: int) -> list[str]:
    totals: dict[str, float] = defaultdict(float)
    for row in weights:
        for name, fraction in row.items():
            totals[name] += fraction
    return sorted(totals, key=lambda name: (-round(totals[name], 9), len(name), name))[:limit]
