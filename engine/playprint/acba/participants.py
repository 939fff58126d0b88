"""Similarity of solutions between participants, and within each participant."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from playprint.acba.clustering import Clustering, cluster_items
from playprint.acba.kernels import Floats
from playprint.acba.patterns import Patterns, SolutionSet
from playprint.acba.permutation_tests import compute_block_means

_PERMUTATIONS = 999


@dataclass(frozen=True)
class ParticipantClusters:
    """Clusters of participants, with each sequence's membership as indicator patterns."""

    clustering: Clustering
    membership: Patterns
    top_subtrees: list[list[str]]
    """The three most frequent subtrees in each cluster."""


@dataclass(frozen=True)
class ParticipantConsistency:
    """One participant's programs by sequence id, and how consistent they are."""

    participant: str
    programs: dict[str, str]
    similarity: float
    """The mean cosine similarity between the subtree frequencies of two of their sequences."""
    within_rmse: float
    """The median RMSE of their programs on their other sequences."""
    between_rmse: float
    """The median RMSE of their programs on other participants' sequences."""


@dataclass(frozen=True)
class Consistency:
    """A permutation test of the mean within-participant similarity."""

    participants: list[ParticipantConsistency]
    similarity: float
    null_similarity: float
    """The mean similarity when sequences are assigned to participants at random."""
    p: float


def cluster_participants(solutions: SolutionSet) -> ParticipantClusters | None:
    """Cluster participants by the subtrees of their `solutions`; None for fewer than three."""
    codes, names = pd.factorize(np.array([s.participant for s in solutions.sequences], object))
    if len(names) < 3:
        return None
    profiles = _normalise_rows(compute_block_means(solutions.subtrees.values, codes))
    clustering = cluster_items(list(names), pdist(profiles), "ward")
    numbers = np.unique(clustering.labels)
    members = (clustering.labels[codes, None] == numbers) * 1.0
    membership = Patterns("cluster of people", [f"cluster {n}" for n in numbers], members)
    top_subtrees = [
        [solutions.subtrees.names[i] for i in np.argsort(-counts, kind="stable")[:3] if counts[i]]
        for counts in members.T @ solutions.subtrees.values
    ]
    return ParticipantClusters(clustering, membership, top_subtrees)


def compute_consistency(solutions: SolutionSet, random: np.random.Generator) -> Consistency | None:
    """Test whether solutions are more similar within participants than between them.

    Args:
        solutions: The solution of each sequence.
        random: The generator for the permutations.

    Returns:
        The test, or None unless there are two participants and one has several sequences.
    """
    codes, names = pd.factorize(np.array([s.participant for s in solutions.sequences], object))
    sizes = np.bincount(codes)
    repeated = np.flatnonzero(sizes > 1)
    if not len(repeated) or len(names) < 2:
        return None
    rows = np.concatenate([np.flatnonzero(codes == code) for code in repeated])
    profiles, sizes = _normalise_rows(solutions.subtrees.values[rows]), sizes[repeated]
    starts = sizes.cumsum() - sizes

    def compute_similarities(vectors: Floats) -> Floats:
        total = (np.add.reduceat(vectors, starts) ** 2).sum(axis=1)
        diagonal = np.add.reduceat((vectors**2).sum(axis=1), starts)
        return np.asarray((total - diagonal) / (sizes * (sizes - 1)))

    observed = compute_similarities(profiles)
    permuted = (random.permutation(profiles) for _ in range(_PERMUTATIONS))
    null = np.array([compute_similarities(vectors).mean() for vectors in permuted])
    participants = []
    for code, similarity in zip(repeated, observed, strict=True):
        indices = np.flatnonzero(codes == code)
        programs = {solutions.sequences[i].id: solutions.solutions[i].program for i in indices}
        errors = np.array([solutions.compute_errors(program) for program in programs.values()])
        participants.append(
            ParticipantConsistency(
                names[code],
                {name: program.text for name, program in programs.items()},
                float(similarity),
                float(np.median(errors[:, indices][~np.eye(len(indices), dtype=bool)])),
                float(np.median(errors[:, codes != code])),
            )
        )
    p = (1 + (null >= observed.mean() - 1e-9).sum()) / (_PERMUTATIONS + 1)
    return Consistency(participants, float(observed.mean()), float(null.mean()), float(p))


def _normalise_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
