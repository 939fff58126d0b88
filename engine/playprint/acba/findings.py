"""The analyses over all explanations of a table."""

from dataclasses import dataclass, field

import numpy as np

from playprint.acba import participants
from playprint.acba.clustering import MAX_PROGRAMS, Clustering, cluster_programs
from playprint.acba.dataset import Grouping, SequenceDataset
from playprint.acba.explanations import Explanation, Solution
from playprint.acba.group_tests import compare_groups
from playprint.acba.kernels import Floats
from playprint.acba.patterns import Patterns, SolutionSet
from playprint.acba.permutation_tests import GroupComparison, compute_group_means
from playprint.acba.request import Request
from playprint.acba.strategies.discovery import SharedStrategies, find_strategies
from playprint.acba.summary_text import (
    REHEARSAL_NOTICE,
    describe_comparison,
    describe_prediction,
    describe_sample,
    describe_strategies,
    format_title,
)


@dataclass(frozen=True)
class SolutionStatistics:
    """Statistics of one kind of solution over all sequences. Lengths and RMSEs are medians."""

    length: float
    rmse: float
    heldout_rmse: float
    repeat_rmse: float
    wins: int
    """The number of sequences with a lower held-out RMSE than repeating the last value."""
    losses: int
    """The number with a higher one."""
    significant_count: int
    """The number of sequences in which at most one shuffle in twenty was fitted as well."""


@dataclass(frozen=True)
class AcbaFindings:
    """The explanations of a table, and every analysis derived from them."""

    request: Request
    dataset: SequenceDataset
    explanations: list[Explanation]
    patterns: dict[str, Patterns] = field(default_factory=dict)
    families: dict[str, list[str]] = field(default_factory=dict)
    comparisons: list[GroupComparison] = field(default_factory=list)
    program_clusters: dict[str, Clustering] = field(default_factory=dict)
    participant_clusters: participants.ParticipantClusters | None = None
    consistency: participants.Consistency | None = None
    strategies: SharedStrategies | None = None

    @property
    def title(self) -> str:
        """What the analysis compares."""
        return format_title(self.request, self.dataset.groupings)

    def compute_statistics(self, kind: str) -> SolutionStatistics:
        """Return the statistics of the solutions of `kind`, "fittest" or "concise"."""
        solutions: list[Solution] = [getattr(e, kind) for e in self.explanations]
        heldout = np.array([solution.heldout_rmse for solution in solutions])
        repeat = np.array([explanation.repeat_heldout_rmse for explanation in self.explanations])
        return SolutionStatistics(
            length=float(np.median([solution.length for solution in solutions])),
            rmse=float(np.median([solution.rmse for solution in solutions])),
            heldout_rmse=float(np.median(heldout)),
            repeat_rmse=float(np.median(repeat)),
            wins=int((heldout < repeat - 1e-6).sum()),
            losses=int((heldout > repeat + 1e-6).sum()),
            significant_count=sum(20 * max(s.shuffles_as_good, 1) <= s.shuffles for s in solutions),
        )

    def compute_usage(self, grouping: Grouping) -> dict[str, Floats]:
        """Return the mean probability of each strategy, by level of one of `dataset.groupings`."""
        if not self.strategies:
            return {}
        return compute_group_means(
            Patterns("strategy", [], self.strategies.probabilities), grouping
        )

    def describe_comparison(self, comparison: GroupComparison) -> str:
        """Return how the groups of `comparison` differ, and by how much."""
        grouping = next(g for g in self.dataset.groupings if g.name == comparison.grouping.name)
        return describe_comparison(self.request, comparison, self.compute_usage(grouping))

    def summary(self, list_strategies: bool = True) -> list[str]:
        """Return the main results as sentences, with one per strategy if `list_strategies`."""
        lines = [describe_sample(self.request, self.dataset)]
        if self.strategies:
            lines += describe_strategies(self.request, self.strategies) * list_strategies
            lines.append(describe_prediction(self.request, self.strategies))
        if self.request.simulated:
            lines.insert(0, REHEARSAL_NOTICE)
        return lines + [
            f"By {c.grouping.name}: {self.describe_comparison(c)}" for c in self.comparisons
        ]


def analyse_explanations(
    request: Request, dataset: SequenceDataset, explanations: list[Explanation]
) -> AcbaFindings:
    """Analyse `explanations`, one for each sequence of `dataset`, as `request` specifies."""
    if not explanations:
        return AcbaFindings(request, dataset, explanations)
    random = np.random.default_rng(request.seed)
    solutions = SolutionSet(dataset.sequences, [getattr(e, request.compare) for e in explanations])
    patterns = solutions.compute_patterns()
    if clusters := participants.cluster_participants(solutions):
        patterns.append(clusters.membership)
    return AcbaFindings(
        request,
        dataset,
        explanations,
        {family.kind: family for family in patterns},
        solutions.families,
        compare_groups(request, dataset),
        cluster_programs(solutions.programs.names[:MAX_PROGRAMS]),
        clusters,
        participants.compute_consistency(solutions, random),
        find_strategies(dataset.sequences, request.seed),
    )
