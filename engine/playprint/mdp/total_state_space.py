"""A state space that tracks the total payoff on a board."""

from threading import Lock

import torch
from cachetools import LRUCache, cached
from jaxtyping import Float, Int
from torch import Tensor

from playprint.environment.transitions import Topology
from playprint.mdp.histories import HistorySpace
from playprint.mdp.state_space import BoardTensors, Stage, StateSpace, UnsupportedBoardError

MAX_STATES = 40_000
MAX_CACHED_STATES = 400_000
# If exact totals need too many states, payoffs are rounded to these fractions of the largest.
RESOLUTIONS = (1e-6, 1 / 100, 1 / 40, 1 / 15)


class TotalStateSpace(StateSpace):
    """The (move, slot, total) states of one board. Use `get_total_state_space`.

    The moves table does not record payoff draws, so the total is latent.

    Args:
        topology: The topology of the board.
        move_count: The number of its moves.
        keys: An integer for each payoff. Paths whose keys have the same sum share a state.
        resolution: The one of `RESOLUTIONS` to which payoffs are rounded.

    Attributes:
        total_indices: By stage, the index in `compute_totals` of each state that follows it.
    """

    def __init__(
        self,
        topology: Topology,
        move_count: int,
        keys: Int[Tensor, "payoffs slots"],
        resolution: float,
    ) -> None:
        super().__init__(topology, move_count, True, keys.device)
        self._resolution, width = resolution, len(self.nodes)
        # A state or an afterstate is encoded as `sum of keys * width + slot`.
        codes, state_count = keys.new_zeros(1), 0
        stages, sums = [], []
        # By stage, one state and one payoff (a flat index) that lead to each state that follows.
        self._parents: list[tuple[Tensor, Tensor]] = []
        for _ in range(move_count):
            slots = codes % width
            ends = self.targets[slots]
            if not self.has_idle_action:  # a masked action must not add a state
                offered = ends.take_along_dim(
                    self.slot_mask[slots].byte().argmax(1).view(-1, 1, 1), 1
                )
                ends = ends.where(self.slot_mask[slots, :, None], offered)
            afterstates, targets = ((codes - slots)[:, None, None] + ends).unique(
                return_inverse=True
            )
            entered = afterstates % width
            drawn = afterstates[:, None] + keys.T[entered] * width
            codes, successors = drawn.unique(return_inverse=True)
            if (state_count := state_count + len(codes)) > MAX_STATES:
                raise UnsupportedBoardError(f"more than {MAX_STATES:,} states")
            stages.append(Stage(slots, targets[:, 0, 0], targets, successors, entered))
            sums.append(codes // width)
            draws = _find_first_indices(successors, len(codes))
            afterstate, payoff = draws // len(keys), draws % len(keys)
            parents = _find_first_indices(targets, len(afterstates)) // targets[0].numel()
            self._parents.append((parents[afterstate], payoff * width + entered[afterstate]))
        self.history_tree = None
        self._set_stages(stages, codes % width)
        distinct, indices = torch.cat(sums).unique(return_inverse=True)
        self._representatives = _find_first_indices(indices, len(distinct))
        self.total_indices = indices.split(list(map(len, sums)))

    def compute_totals(self, boards: BoardTensors) -> Float[Tensor, "totals boards"]:
        """Return the distinct totals of `boards` with this space, differentiably in the payoffs."""
        steps, units = _round_to_units(boards.payoffs.flatten(0, 1), self._resolution)
        by_stage = [torch.zeros_like(steps[:1])]
        for parents, payoffs in self._parents:
            by_stage.append(by_stage[-1].index_select(0, parents) + steps.index_select(0, payoffs))
        totals = torch.cat(by_stage[1:]).index_select(0, self._representatives)
        return (totals * units).to(boards.payoffs.dtype)


def compute_history_totals(
    space: HistorySpace, boards: BoardTensors
) -> list[Float[Tensor, "histories boards"]]:
    """Return the total of each history after each move, on `boards` without lotteries."""
    steps, units = _round_to_units(boards.payoffs[0], RESOLUTIONS[0])
    by_move = [steps.new_zeros(1, 1)]
    for parents, slots in zip(space.parents, space.slots_by_move[1:], strict=True):
        by_move.append(by_move[-1][parents] + steps[slots])
    return [(totals * units).to(boards.payoffs.dtype) for totals in by_move[1:]]


def get_total_state_space(space: StateSpace, board: BoardTensors) -> TotalStateSpace:
    """Return the space of one `board` at the finest resolution that fits within `MAX_STATES`.

    If the payoffs require gradients, totals that are equal by coincidence stay apart where they
    fit, since a shared state would pass its gradient to only one of their paths.

    Raises:
        UnsupportedBoardError: If even the coarsest resolution needs too many states.
    """
    payoffs = board.payoffs.detach()[..., 0].double()

    def find_space(keys: Tensor, resolution: float) -> TotalStateSpace | None:
        rows = tuple(map(tuple, keys.long().tolist()))
        return _create_space(space.topology, space.move_count, rows, resolution, payoffs.device)

    if board.payoffs.requires_grad:
        hashes = torch.randint(2**40, payoffs.shape, generator=torch.Generator().manual_seed(0))
        first_equal = (payoffs[:, None] == payoffs).byte().argmax(1)
        if found := find_space(hashes.gather(0, first_equal.cpu()), RESOLUTIONS[0]):
            return found
    for resolution in RESOLUTIONS:
        if found := find_space((payoffs / _compute_unit(payoffs, resolution)).round(), resolution):
            return found
    raise UnsupportedBoardError(
        f"the totals of a board with moves={space.move_count} need more than {MAX_STATES:,} "
        "states; use fewer moves or lotteries"
    )


@cached(
    LRUCache(MAX_CACHED_STATES, lambda space: 100 + (len(space.state_slots) if space else 0)),
    lock=Lock(),
)
def _create_space(
    topology: Topology,
    move_count: int,
    keys: tuple[tuple[int, ...], ...],
    resolution: float,
    device: torch.device,
) -> TotalStateSpace | None:
    try:
        return TotalStateSpace(topology, move_count, torch.tensor(keys, device=device), resolution)
    except UnsupportedBoardError:
        return None


def _find_first_indices(values: Tensor, count: int) -> Int[Tensor, " count"]:
    """Return the first flat index in `values` of each number below `count`."""
    indices = torch.arange(values.numel(), device=values.device)
    return indices.new_zeros(count).scatter_reduce_(
        0, values.flatten(), indices, "amin", include_self=False
    )


def _round_to_units(
    payoffs: Float[Tensor, "payoffs boards"], resolution: float
) -> tuple[Tensor, Tensor]:
    """Return `payoffs` as whole numbers of each board's unit, with their gradient, and the units.

    Sums of whole numbers are exact, so payoffs that cancel give 0, where utility is steepest.
    """
    units = [_compute_unit(board, resolution) for board in payoffs.detach().T]
    steps = payoffs.double() / (unit_tensor := payoffs.new_tensor(units, dtype=torch.double))
    return steps.detach().round() + (steps - steps.detach()), unit_tensor


def _compute_unit(payoffs: Tensor, resolution: float) -> float:
    """Round `resolution` of the largest payoff to 1, 2 or 5 times a power of ten.

    Round payoffs then stay exact.
    """
    largest = float(payoffs.detach().abs().max()) or 1
    digit, exponent = map(int, f"{largest * resolution:.0e}".split("e"))
    return max(leading for leading in (1, 2, 5) if leading <= digit) * 10.0**exponent
