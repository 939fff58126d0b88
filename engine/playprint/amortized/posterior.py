"""The trained posterior: a recurrent network with a factored Gaussian output.

It is Gaussian in each trait's *normal score*, the standard normal quantile of its position. A
uniform prior is then exactly a standard normal, and intervals stay within the prior's range.
"""

import json
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from cachetools import LRUCache
from jaxtyping import Float
from safetensors import SafetensorError
from torch import Tensor
from torch.special import ndtr, ndtri

from playprint.amortized.network import (
    HIDDEN_SIZE,
    PlayNetwork,
    encode_moves,
    get_common_length,
    unpack_gaussian,
)
from playprint.amortized.training_data import MAX_CODE_SIZE
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.moves import Path, group_by_board, validate_path
from playprint.inference.estimates import CREDIBLE_LEVEL, Summary, create_estimates
from playprint.mdp.choice_table import NO_MOVE, Plays, get_choice_table
from playprint.players.catalog import Trait
from playprint.players.priors import Prior, draw_sobol_points, get_prior

FORMAT_VERSION = "1"
MAX_BATCH_MOVES = 2**14
MAX_CACHED_PATHS = 4096
NODE_COUNT = 64
# Equal-mass quadrature nodes of a normal, rescaled to unit variance, then the interval bounds.
_NODES = ndtri((torch.arange(NODE_COUNT) + 0.5) / NODE_COUNT)
_INTERVAL_ENDS = ndtri(torch.tensor([1 - CREDIBLE_LEVEL, 1 + CREDIBLE_LEVEL]) / 2)
_SCORES = torch.cat([_NODES / _NODES.std(correction=0), _INTERVAL_ENDS])[:, None, None]


class BatchEstimates(NamedTuple):
    """Estimates of trait values in the order of `Prior.names`, and type probabilities."""

    mean: Float[Tensor, "players traits"]
    sd: Float[Tensor, "players traits"]
    low: Float[Tensor, "players traits"]
    high: Float[Tensor, "players traits"]
    types: Float[Tensor, "players types"]


def create_network(design: Design, generator: torch.Generator) -> PlayNetwork:
    """Create an untrained network for `design`, with frozen codes that the caller must fill."""
    output_size = 2 * len(design.model.ranges) + len(design.model.player_types)
    row_count = get_choice_table(design).row_count
    codes = torch.zeros(row_count, min(row_count, MAX_CODE_SIZE))
    network = PlayNetwork(codes, output_size, generator)
    network.codes.requires_grad_(False)
    return network


def drop_unused_outputs(design: Design, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Remove the outputs for the paper's player types from the `state` of a design without types.

    Version 0.1.0 trained those outputs whenever the ranges contained the types.
    """
    if design.model.player_types:
        return state
    size = 2 * len(design.model.ranges)
    stored = size + len(design.model.get_paper_types())
    shapes = {(stored,), (stored, HIDDEN_SIZE)}
    return {name: t[:size] if t.shape in shapes else t for name, t in state.items()}


def _compute_estimates(prior: Prior, outputs: Tensor) -> BatchEstimates:
    mean, log_sd = unpack_gaussian(outputs, len(prior.names))
    values = prior.compute_values(ndtr(mean + log_sd.exp() * _SCORES))
    bounds = torch.tensor([r.bounds for r in prior.ranges.values()], dtype=torch.double)
    values = values.double().clamp(*bounds.T)
    sd, mean = torch.std_mean(values[:NODE_COUNT], 0, correction=0)
    types = outputs[:, 2 * mean.shape[1] :].softmax(1)
    return BatchEstimates(mean, sd, values[-2], values[-1], types)


def _summarise_outputs(prior: Prior, outputs: Tensor) -> list[Summary]:
    *values, types = _compute_estimates(prior, outputs)
    traits = (create_estimates(prior.names, rows) for rows in torch.stack(values, 2).tolist())
    return [
        Summary(traits=estimates, types=dict(zip(prior.type_names, probabilities, strict=True)))
        for estimates, probabilities in zip(traits, types.tolist(), strict=True)
    ]


@lru_cache(maxsize=16)
def _draw_normal_scores(count: int, trait_count: int) -> Float[Tensor, "count traits"]:
    scores: Tensor = ndtri(draw_sobol_points(count, trait_count))
    return scores


class ConditionedPosteriors(NamedTuple):
    """The network's `outputs` for a batch of `plays`."""

    prior: Prior
    plays: Plays
    outputs: Float[Tensor, "players outputs"]

    def list_summaries(self) -> list[Summary]:
        """Return each player's estimates, without flags."""
        return _summarise_outputs(self.prior, self.outputs)

    def draw_points(self, count: int) -> Float[Tensor, "players count traits"]:
        """Return `count` equally weighted, quasi-random positions for each player."""
        mean, log_sd = unpack_gaussian(self.outputs[:, None], len(self.prior.names))
        positions: Tensor = ndtr(mean + log_sd.exp() * _draw_normal_scores(count, mean.shape[2]))
        return positions

    def compute_heat_map(
        self, index: int, x_trait: Trait, y_trait: Trait, bins: int
    ) -> list[list[float]]:
        """Return the mass of the player at `index`, laid out as by `Posterior.compute_heat_map`."""
        mean, log_sd = unpack_gaussian(self.outputs[index], len(self.prior.names))
        edges = ndtri(torch.linspace(0, 1, bins + 1))[:, None]
        mass = ndtr((edges - mean) / log_sd.exp()).diff(dim=0)
        x, y = (mass[:, self.prior.names.index(trait)] for trait in (x_trait, y_trait))
        heat_map: list[list[float]] = (x.diag() if x_trait == y_trait else y.outer(x)).tolist()
        return heat_map


class _EncodedPath(NamedTuple):
    """A path's rows in the choice table, and the sum of their evidence."""

    rows: list[int]
    evidence: Float[np.ndarray, " evidence"]


class TrainedPosterior:
    """An amortized approximation of the exact posterior, equally invariant to board order.

    Args:
        design: The design that the network was trained for.
        weights: The network's state dict.
    """

    def __init__(self, design: Design, weights: dict[str, Tensor]) -> None:
        self.design, self.prior = design, get_prior(design)
        self.choice_table = get_choice_table(design)
        self.network = create_network(design, torch.Generator()).requires_grad_(False)
        self.network.load_state_dict(weights)
        self._paths: LRUCache[Path, _EncodedPath] = LRUCache(MAX_CACHED_PATHS)
        self._lock = Lock()

    def summary(self, moves: Sequence[Move]) -> Summary:
        """Return the estimates, without flags, for one player's `moves`."""
        return self.summarise_batch([moves])[0]

    def compute_posteriors(self, players: Sequence[Sequence[Move]]) -> ConditionedPosteriors:
        """Run the network on each sequence of moves in `players`, for any number of queries."""
        paths_by_player = [group_by_board(moves) for moves in players]
        encoded = self._encode_paths(dict.fromkeys(chain(*paths_by_player)))
        evidence = np.zeros((len(players), self.network.entry.in_features), np.float32)
        rows: list[list[int]] = [[] for _ in players]
        for index, paths in enumerate(paths_by_player):
            if parts := [encoded[path] for path in paths]:
                evidence[index] = np.add.reduce([part.evidence for part in parts])
                rows[index] = [row for part in parts for row in part.rows]
        outputs = self.network.decode_evidence(torch.from_numpy(evidence))
        return ConditionedPosteriors(self.prior, _pad_rows(rows), outputs)

    def summarise_batch(self, players: Sequence[Sequence[Move]]) -> list[Summary]:
        """Return one summary per sequence of moves in `players`."""
        return self.compute_posteriors(players).list_summaries() if players else []

    def compute_estimates(self, plays: Plays) -> BatchEstimates:
        """Return estimates for `plays` in the layout of `Simulator.play`."""
        outputs = self.network.decode_evidence(self._compute_evidence(plays))
        return _compute_estimates(self.prior, outputs)

    def compute_heat_map(
        self, moves: Sequence[Move], x_trait: Trait, y_trait: Trait, bins: int = 24
    ) -> list[list[float]]:
        """Return the posterior mass given `moves`, laid out as by `Posterior.compute_heat_map`."""
        return self.compute_posteriors([moves]).compute_heat_map(0, x_trait, y_trait, bins)

    def to_bytes(self, dtype: torch.dtype = torch.float) -> bytes:
        """Serialise the weights as safetensors of `dtype`, tagged with the design's fingerprint."""
        metadata = {"format": FORMAT_VERSION, "design": self.design.fingerprint}
        weights = {name: tensor.to(dtype) for name, tensor in self.network.state_dict().items()}
        return safetensors.torch.save(weights, metadata)

    @classmethod
    def from_bytes(cls, design: Design, data: bytes) -> Self:
        """Load the posterior of `design` from `data` written by `to_bytes`.

        Raises:
            InputError: If `data` is corrupt, has an unknown format or belongs to another design.
        """
        try:
            weights = safetensors.torch.load(data)
        except SafetensorError:
            raise _create_load_error("is not a safetensors file") from None
        # safetensors exposes metadata only for files on disk, so the header is parsed here.
        header = data[8 : 8 + int.from_bytes(data[:8], "little")]
        metadata = json.loads(header).get("__metadata__") or {}
        if metadata.get("format") != FORMAT_VERSION:
            raise _create_load_error("is not in a format that this version of Playprint reads")
        if metadata.get("design") != design.fingerprint:
            raise _create_load_error("belongs to another design")
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise _create_load_error("is damaged")
        try:
            return cls(design, drop_unused_outputs(design, weights))
        except RuntimeError:
            raise _create_load_error("is damaged") from None

    def _compute_evidence(self, plays: Plays) -> Float[Tensor, "players evidence"]:
        batches = plays.split(max(1, MAX_BATCH_MOVES // plays.shape[1]))
        return torch.cat([encode_moves(self.network, self.choice_table, b).sum(1) for b in batches])

    def _encode_paths(self, paths: Collection[Path]) -> dict[Path, _EncodedPath]:
        """Encode those of `paths` that are not cached. A live player has at most one new path."""
        with self._lock:
            encoded = {path: known for path in paths if (known := self._paths.get(path))}
        if missing := [path for path in paths if path not in encoded]:
            for path in missing:
                validate_path(self.design.boards, self.design.model.blocked_moves, path)
            rows = list(map(self.choice_table.get_path_rows, missing))
            plays = _pad_rows(rows, get_common_length(self.choice_table) or 1)
            triples = zip(missing, rows, self._compute_evidence(plays).numpy(), strict=True)
            # A copy does not keep the whole batch's array alive in the cache.
            computed = {path: _EncodedPath(own, vector.copy()) for path, own, vector in triples}
            encoded |= computed
            with self._lock:
                self._paths.update(computed)
        return encoded


def _pad_rows(rows: Sequence[list[int]], min_width: int = 1) -> Plays:
    width = max(min_width, *map(len, rows))
    return torch.from_numpy(np.array([play + [NO_MOVE] * (width - len(play)) for play in rows]))


def _create_load_error(reason: str) -> InputError:
    return InputError(f"the trained posterior {reason}; train it again")
