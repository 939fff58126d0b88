"""A differentiable parameterisation of the boards that a request allows."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from playprint.designs.layouts import replace_payoffs
from playprint.designs.requests import DesignRequest
from playprint.environment.boards import Board
from playprint.environment.graphs import GraphBoard
from playprint.environment.lotteries import Cell, PayoffDistribution
from playprint.environment.transitions import list_reachable_nodes
from playprint.mdp.state_space import BoardTensors, get_state_space

# The gene PROBABILITY exists only if the probabilities of lotteries are searched.
HEADS, TAILS, SLIP, PROBABILITY = range(4)
# A lottery becomes a sure payoff if its sides differ by at most this fraction of the larger
# magnitude, or by one rounding unit.
MIN_COIN_GAP = 0.25
# The probability of heads lies within this distance of 0.5, in steps of 0.1.
MAX_PROBABILITY_OFFSET = 0.4
# A model with latent state solves boards together only if their lotteries are on the same slots, so
# this many candidates share those slots.
SHARED_LOTTERY_BLOCK = 8


class Candidates(NamedTuple):
    """A batch of candidate designs.

    Attributes:
        genes: Each slot's heads, tails, slip and probability parameter, from -1 to 1.
        active: Which genes are used: heads always, tails and probability on lotteries, and slip on
            slippery cells.
    """

    genes: Float[Tensor, "genes slots boards candidates"]
    active: Bool[Tensor, "genes slots boards candidates"]

    @property
    def size(self) -> int:
        return self.genes.shape[-1]

    @property
    def complexity(self) -> Tensor:
        """The number of lotteries and slips, [boards, candidates]."""
        return self.active[TAILS:PROBABILITY].sum((0, 1))

    def take(self, indices: Tensor) -> Candidates:
        """Return detached copies of the candidates at `indices`."""
        return Candidates(self.genes.detach()[..., indices], self.active[..., indices])

    def concatenate(self, others: Candidates) -> Candidates:
        """Return these candidates followed by `others`."""
        return Candidates(*(torch.cat(pair, -1) for pair in zip(self, others, strict=True)))


class SearchSpace:
    """Converts between genes and boards, subject to a request's ranges, caps and locks.

    A payoff is the signed square of its gene, rescaled to the payoff range. This gives small
    payoffs as much resolution as large ones, and utilities a finite gradient near zero. Whatever
    has no gene, such as a graph's transitions or a locked payoff, comes from the templates.

    Args:
        request: The design request.
        rounds: For each board, the index of its template in the request. They share one shape.
        device: The device of `to_tensors` results. Candidates are small and stay on the CPU.

    Attributes:
        board_shape: The topology and the move count of the boards.
        shape: The shape of one candidate's genes.
        locked: Whether a slot keeps its template's payoff and slip, [slots, boards, 1].
        is_searched: Whether a slot's payoff comes from its genes, in the same shape.
        layers: For each slot, the index of the first move that can enter it, or else 0.
    """

    def __init__(
        self, request: DesignRequest, rounds: Sequence[int], device: torch.device | str = "cpu"
    ) -> None:
        self.request, self.preset, self.device = request, request.resolved_preset, device
        self.templates = [request.templates[index] for index in rounds]
        slippery = request.add_searched_slips(self.templates[0])
        self.board_shape = slippery.get_shape(request.model.blocked_moves)
        self.state_space = get_state_space(self.board_shape, request.model.planning, device)
        self._cpu_space = space = get_state_space(self.board_shape, request.model.planning)
        self.locations = [space.topology.locations[node] for node in space.nodes]
        gene_count = PROBABILITY + (request.probabilities == "tenths" and request.max_coins > 0)
        self.shape = (gene_count, len(space.nodes), len(rounds))
        self._learns_slips = slippery is not self.templates[0] and bool(space.stochastic_actions)
        scale = 10**self.preset.payoff_decimals
        lowest = math.ceil(round(request.lowest_payoff * scale, 6)) / scale
        highest = math.floor(round(request.highest_payoff * scale, 6)) / scale
        self._roots = [math.copysign(abs(end) ** 0.5, end) for end in (lowest, highest)]

        locks = {(lock.board - 1, (lock.row, lock.col)) for lock in request.locks}
        is_locked = [[(index, at) in locks for index in rounds] for at in self.locations]
        self.locked = torch.tensor(is_locked)[..., None]
        self._set_fixed_tensors()
        self._set_caps()
        all_active = self.select_active(torch.ones(*self.shape, 1))
        self.max_complexity = max(1, int(all_active[TAILS:PROBABILITY].sum()) // len(rounds))

    def _set_fixed_tensors(self) -> None:
        """Store the templates' tensors, padded to the number of payoffs that candidates have."""
        payoffs, probabilities, slip = BoardTensors.from_boards(self.templates, self._cpu_space)
        width = max(len(payoffs), 1 + (self.request.max_coins > 0))
        self._has_fair_coins = self.shape[0] == PROBABILITY and all(
            lottery.is_sure or lottery.is_fair_coin
            for template in self.templates
            for lottery in template.lotteries
        )
        self._fixed_payoffs = payoffs[torch.arange(width).clamp_max(len(payoffs) - 1), ..., None]
        padding = 0, 0, 0, 0, 0, width - len(payoffs)
        self._fixed_probabilities = pad(probabilities.expand_as(payoffs), padding)[..., None]
        self._fixed_slip = None if slip is None else slip[..., None]
        if self._learns_slips and self._fixed_slip is not None:
            self._fixed_slip = self._fixed_slip * self.locked

    def _set_caps(self) -> None:
        """Store where a lottery or a slip can affect play, and how many of each remain free."""
        space, max_slips = self._cpu_space, self.request.max_slips * self._learns_slips
        reachable = list_reachable_nodes(space.topology, space.topology.start, space.move_count)

        def create_mask(node_sets: Iterable[frozenset[int]]) -> Tensor:
            nodes = frozenset[int]().union(*node_sets)
            return torch.tensor([node in nodes for node in space.nodes])

        is_entered, can_slip = create_mask(reachable[1:]), create_mask(reachable[:-1])
        by_move = torch.stack([create_mask([nodes]) for nodes in reachable[1:]])
        self.layers = by_move.byte().argmax(0).clamp_max(len(space.nodes) - 1)
        if self._learns_slips:
            ends = space.targets[:, space.stochastic_actions[0]]
            can_slip &= ends[:, 0] != ends[:, 1]
        self._eligible = torch.stack([is_entered, can_slip])[..., None, None] & ~self.locked
        # Only an infinite horizon plans for the slots that play cannot enter.
        self.is_searched = ~self.locked & (is_entered | (not space.is_finite))[:, None, None]
        is_coin = (self._fixed_payoffs != self._fixed_payoffs[:1]).any(0)
        slips = torch.zeros_like(is_coin) if self._fixed_slip is None else self._fixed_slip[0] > 0
        caps = torch.tensor([self.request.max_coins, max_slips]).view(2, 1, 1, 1)
        self._caps = caps - torch.stack([is_coin, slips]).sum(1, keepdim=True)
        self._has_slip_genes = max_slips > 0

    def sample_candidates(
        self, count: int, generator: torch.Generator, spread: float = 1
    ) -> Candidates:
        """Draw `count` candidates with genes uniform in ±`spread`, and all allowed genes active."""
        genes = (2 * torch.rand(*self.shape, count, generator=generator) - 1) * spread
        return Candidates(genes, self.select_active(self.sample_priorities(count, generator)))

    def sample_priorities(self, count: int, generator: torch.Generator) -> Tensor:
        """Draw uniform priorities for `select_active`, for `count` candidates."""
        draws = torch.rand(*self.shape, count, generator=generator)
        if self.request.has_latent_states:
            draws[:] = draws[:, :, :1, torch.arange(count) // SHARED_LOTTERY_BLOCK]
        return draws

    def select_active(self, priority: Float[Tensor, "genes slots boards candidates"]) -> Tensor:
        """Return the mask of genes with the highest positive `priority`, up to the caps."""
        priority = priority[TAILS:PROBABILITY] * self._eligible
        ranks = priority.argsort(dim=1, descending=True, stable=True).argsort(1)
        coins, slips = (ranks < self._caps) & (priority > 0)
        return torch.stack([torch.ones_like(coins), coins, slips, coins][: self.shape[0]])

    def encode_boards(self, boards: Sequence[Board | GraphBoard]) -> Candidates:
        """Return the single candidate that is nearest to `boards`."""
        payoffs, probabilities, slips = BoardTensors.from_boards(boards, self._cpu_space)
        probability = probabilities.expand_as(payoffs)[0]
        payoffs, (low, high) = payoffs[[0, -1]], self._roots
        heads, tails = payoffs
        slip = torch.zeros_like(heads) if slips is None else slips[0]
        fractions = (payoffs.sign() * payoffs.abs().sqrt() - low) / (high - low)
        genes = 2 * torch.cat([fractions, slip[None] / self.preset.highest_slip]) - 1
        offset = (probability - 0.5) * (heads != tails) / MAX_PROBABILITY_OFFSET
        genes = torch.cat([genes, offset[None]])[: self.shape[0]].clamp(-1, 1)
        priority = torch.stack([heads, (heads - tails).abs(), slip])
        return Candidates(genes[..., None], self.select_active(priority[..., None]))

    def to_tensors(self, candidates: Candidates, rounded: bool = False) -> BoardTensors:
        """Return all boards of `candidates` as one batch, ordered by board and then candidate.

        If `rounded`, values are rounded as in a saved board, with straight-through gradients.
        """
        heads, tails, slip, probability = self._decode_genes(candidates, rounded)
        width = len(self._fixed_payoffs)
        payoffs = torch.stack([heads, *[tails] * (width - 1)])
        payoffs = payoffs.where(self.is_searched, self._fixed_payoffs).flatten(2).to(self.device)
        slips = slip[None] if self._has_slip_genes else None
        if self._fixed_slip is not None:
            fixed = self._fixed_slip.expand(-1, *heads.shape)
            slips = fixed if slips is None else slips + fixed
        slips = None if slips is None else slips.flatten(2).to(self.device)
        if self._has_fair_coins:
            return BoardTensors.from_coins(payoffs.unbind(), slips)
        unused = [torch.zeros_like(heads)] * (width - 2)
        probabilities = torch.stack([probability, 1 - probability, *unused])
        probabilities = probabilities.where(~self.locked, self._fixed_probabilities)
        return BoardTensors(payoffs, probabilities.flatten(2).to(self.device), slips)

    def to_boards(self, candidate: Candidates) -> tuple[Board | GraphBoard, ...]:
        """Return the rounded boards of `candidate`, a batch of size 1."""
        candidate = candidate._replace(genes=candidate.genes.detach().double())
        values = torch.stack(self._decode_genes(candidate, rounded=True))[..., 0] + 0.0
        boards = []
        for index, template in enumerate(self.templates):
            payoffs, slips = {}, {}
            for slot, (heads, tails, slip, probability) in enumerate(values[..., index].T.tolist()):
                if self.is_searched[slot, index]:
                    payoffs[self.locations[slot]] = _to_cell(heads, tails, probability)
                if self._learns_slips and not self.locked[slot, index]:
                    slips[self.locations[slot]] = slip
            boards.append(replace_payoffs(template, payoffs, slips))
        return tuple(boards)

    def _decode_genes(self, candidates: Candidates, rounded: bool) -> list[Tensor]:
        """Return the heads, tails, slip and probability of heads, each [slots, boards, size]."""
        genes, active = candidates
        fractions, (low, high) = (genes + 1) / 2, self._roots
        roots = low + (high - low) * fractions[:SLIP]
        payoffs, slip = roots * roots.abs(), fractions[SLIP] * self.preset.highest_slip
        coin, probability = active[TAILS], torch.full_like(slip, 0.5)
        if len(genes) > PROBABILITY:
            probability = probability + MAX_PROBABILITY_OFFSET * genes[PROBABILITY]
        if rounded:
            payoffs = _round_straight_through(payoffs, self.preset.payoff_decimals)
            slip = _round_straight_through(slip, self.preset.slip_decimals)
            # A tenth is a large step, so probabilities stay fixed while the payoffs adapt to them.
            probability = probability.detach().round(decimals=1)
            resolution = 10.0**-self.preset.payoff_decimals
            min_gap = (MIN_COIN_GAP * payoffs.abs().amax(0)).clamp_min(1.5 * resolution)
            coin = coin & ((payoffs[HEADS] - payoffs[TAILS]).abs() > min_gap)
        heads, tails = payoffs
        return [heads, tails.where(coin, heads), slip * active[SLIP], probability]


def _round_straight_through(values: Tensor, decimals: int) -> Tensor:
    return values.detach().round(decimals=decimals) + (values - values.detach())


def _to_cell(heads: float, tails: float, probability: float) -> Cell:
    if heads == tails:
        return heads
    return PayoffDistribution((heads, tails), (probability, round(1 - probability, 1))).to_cell()
