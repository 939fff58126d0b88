"""The division of an adaptive pool among the situations in which players select a board.

This is the splitting step of Linde, Buzo and Gray's (1980) vector quantiser. A board that is
rarely selected is dropped, and one that is selected at very different posteriors is copied.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import pad

from playprint.environment.boards import BaseBoard
from playprint.search.simulated_players import SimulatedPlayers

# A board is dropped if it has less than this fraction of the mean number of players.
MIN_SHARE = 0.25


class Allocation(NamedTuple):
    """For each board to optimise, the index of the board that it replaces, and its players."""

    sources: Int[Tensor, " boards"]
    players: Int[Tensor, "boards players"]


def allocate_pool(
    simulated: SimulatedPlayers, templates: Sequence[BaseBoard], size: int
) -> Allocation:
    """Derive a pool of `size` boards from the pool that `simulated` played.

    Args:
        simulated: The players of the current pool.
        templates: In both pools, the board at index i has `templates[i % len(templates)]`.
        size: The number of boards in the new pool.

    Returns:
        The same number of players for every board, which are repeated or thinned as necessary.
    """
    boards = simulated.boards
    is_first_move = (boards != pad(boards, (1, -1), value=-1)) & (boards >= 0)
    players, move_indices = is_first_move.nonzero(as_tuple=True)
    means = simulated.compute_means_before(players, move_indices).numpy()
    selected = boards[is_first_move].numpy()

    indices_by_template = defaultdict(list)
    for index in range(size):
        indices_by_template[templates[index % len(templates)]].append(index)
    player_count = max(1, len(selected) // size)
    sources = torch.empty(size, dtype=torch.long)
    members = torch.empty(size, player_count, dtype=torch.long)
    for indices in indices_by_template.values():
        clusters = [(index, np.flatnonzero(selected == index)) for index in indices]
        min_count = max(2, MIN_SHARE * len(selected) / size)
        kept = [(index, cases) for index, cases in clusters if len(cases) >= min_count]
        kept = kept or [(indices[0], np.arange(len(selected)))]
        clusters = _split_clusters(kept, means, len(indices))
        for index, (source, cases) in zip(indices, clusters, strict=True):
            sample = cases[np.arange(player_count) * len(cases) // player_count]
            sources[index], members[index] = source, players[sample]
    return Allocation(sources, members)


def _split_clusters(
    clusters: list[tuple[int, np.ndarray]], means: np.ndarray, count: int
) -> list[tuple[int, np.ndarray]]:
    """Bisect the cluster with the largest sum of squares until there are `count` clusters.

    A cluster is a source and some rows of `means`. It is cut across its first principal axis.
    """

    def get_priority(index: int) -> tuple[float, int]:
        rows = clusters[index][1]
        return -float(means[rows].var(0).sum()) * len(rows), index

    heap = sorted(map(get_priority, range(len(clusters))))
    while len(clusters) < count:
        _, index = heapq.heappop(heap)
        source, rows = clusters[index]
        offsets = means[rows] - means[rows].mean(0)
        direction = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
        ordered = rows[np.argsort(offsets @ direction, stable=True)]
        clusters[index] = source, ordered[: (len(rows) + 1) // 2]
        clusters.append((source, ordered[len(rows) // 2 :]))
        for changed in index, len(clusters) - 1:
            heapq.heappush(heap, get_priority(changed))
    return clusters
