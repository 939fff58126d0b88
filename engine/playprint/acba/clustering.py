"""Agglomerative clustering, and three distances between programs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from playprint.acba.kernels import Floats
from playprint.acba.programs import Program, parse

MAX_CLUSTERS = 8
MAX_PROGRAMS = 100

LinkageMethod = Literal["average", "ward"]


@dataclass(frozen=True)
class Clustering:
    """A hierarchical clustering of `names`, cut where the silhouette is highest."""

    names: list[str]
    merges: Floats
    """SciPy's linkage matrix."""
    labels: NDArray[np.int64]
    """The cluster of each name, numbered from 1."""
    silhouette: float


def compute_terminal_distance(first: Program, second: Program) -> float:
    """Return the Jaccard distance between the terminals of `first` and `second`."""
    return _compute_jaccard_distance(first.terminal_texts, second.terminal_texts)


def compute_expression_distance(first: Program, second: Program) -> float:
    """Return the Jaccard distance between the subtrees of `first` and `second`."""
    return _compute_jaccard_distance(first.subtree_texts, second.subtree_texts)


def compute_tree_edit_distance(first: Program, second: Program) -> float:
    """Count the node insertions, deletions and relabellings that turn `first` into `second`.

    This is the algorithm of Zhang and Shasha (1989). In prefix order a subtree is a slice, so the
    table holds the distances between suffixes of two slices.
    """
    (left, left_ends), (right, right_ends) = _flatten_tree(first), _flatten_tree(second)
    subtrees = [[0] * len(right) for _ in left]
    for i, j in product(_find_key_roots(left_ends), _find_key_roots(right_ends)):
        rows, columns = left_ends[i], right_ends[j]
        suffixes = {rows: [columns - b for b in range(columns + 1)]}
        for a in range(rows - 1, i - 1, -1):
            suffixes[a] = row = [rows - a] * (columns + 1)
            for b in range(columns - 1, j - 1, -1):
                deleted = 1 + min(suffixes[a + 1][b], row[b + 1])
                if left_ends[a] == rows and right_ends[b] == columns:
                    relabelled = suffixes[a + 1][b + 1] + (left[a] != right[b])
                    row[b] = subtrees[a][b] = min(deleted, relabelled)
                else:
                    row[b] = min(deleted, subtrees[a][b] + suffixes[left_ends[a]][right_ends[b]])
    return subtrees[0][0]


def _flatten_tree(program: Program) -> tuple[list[str | float], list[int]]:
    """Return each node's symbol and the end index of its subtree, in prefix order."""
    nodes = list(program.iter_nodes())
    return [node.symbol for node in nodes], [i + node.length for i, node in enumerate(nodes)]


def _find_key_roots(ends: list[int]) -> list[int]:
    """Return the root of the largest subtree for each end index, inner subtrees first."""
    return sorted({ends.index(end) for end in ends}, reverse=True)


DISTANCES: dict[str, Callable[[Program, Program], float]] = {
    "tree edit": compute_tree_edit_distance,
    "expression": compute_expression_distance,
    "terminal": compute_terminal_distance,
}


def cluster_programs(texts: list[str]) -> dict[str, Clustering]:
    """Cluster the programs `texts` by each of `DISTANCES`. Fewer than two give an empty result."""
    pairs = list(combinations(map(parse, texts), 2))
    return {
        name: cluster_items(texts, np.array([distance(*pair) for pair in pairs], float), "average")
        for name, distance in DISTANCES.items()
        if pairs
    }


def cluster_items(names: list[str], distances: Floats, method: LinkageMethod) -> Clustering:
    """Cluster `names` by the linkage `method`. `distances` is condensed, as from SciPy's pdist."""
    merges, square = linkage(distances, method), squareform(distances)
    labels, best = np.ones(len(names), np.int64), 0.0
    for count in range(2, min(MAX_CLUSTERS, len(names) - 1) + 1):
        cut = fcluster(merges, count, "maxclust").astype(np.int64)
        if cut.max() > 1 and (score := _compute_silhouette(square, cut - 1)) > best:
            labels, best = cut, score
    return Clustering(names, merges, labels, best)


def _compute_silhouette(distances: Floats, labels: NDArray[np.int64]) -> float:
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    sums = distances @ np.eye(len(sizes))[labels]
    inside = sums[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    sums[rows, labels] = np.inf
    nearest = (sums / sizes).min(axis=1)
    widths = (nearest - inside) / np.maximum(np.maximum(nearest, inside), 1e-12)
    return float(np.where(sizes[labels] > 1, widths, 0).mean())


def _compute_jaccard_distance(first: set[str], second: set[str]) -> float:
    return 1 - len(first & second) / len(first | second)
