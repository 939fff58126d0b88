"""The compiler from grids to transition tables."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Literal

from playprint.core.errors import FieldPath, InputError
from playprint.environment.transitions import (
    MAX_NODES,
    STAY,
    Action,
    Location,
    Topology,
    TransitionTable,
    get_shared_topology,
)

GridAction = Literal[
    "stay", "right", "up", "left", "down", "up_right", "down_right", "up_left", "down_left"
]
BlockedMoves = Literal["stay", "hidden"]

# The (row, col) offset of each action. A topology lists its actions in this order.
OFFSETS: dict[Action, Location] = {
    STAY: (0, 0),
    "right": (0, 1),
    "up": (1, 0),
    "left": (0, -1),
    "down": (-1, 0),
    "up_right": (1, 1),
    "down_right": (-1, 1),
    "up_left": (1, -1),
    "down_left": (-1, -1),
}
DEFAULT_ACTIONS = (STAY, "right", "up")
SLIPPING_ACTION = "right"

MAX_CELLS = MAX_NODES


@dataclass(frozen=True)
class Grid:
    """A grid's shape and rules. Its nodes are the cells without walls, from the bottom left by row.

    Attributes:
        actions: The actions, or None for those of `DEFAULT_ACTIONS` that can leave a cell.
        start: The location at which play starts.
        walls: The locations that cannot be entered.
        has_slips: Whether `SLIPPING_ACTION` has a second outcome, which stays on the cell.
    """

    rows: int
    cols: int
    moves: int
    blocked_moves: BlockedMoves
    actions: tuple[Action, ...] | None = None
    start: Location = (1, 1)
    walls: tuple[Location, ...] = ()
    has_slips: bool = True

    @property
    def cell_count(self) -> int:
        """The number of nodes."""
        return self.rows * self.cols - len(self.walls)

    @cached_property
    def topology(self) -> Topology:
        return _compile_topology(self)

    def get_cell_index(self, row: int, col: int) -> int:
        """Return the node at `row` and `col`, which count from 1."""
        return self.topology.nodes[row, col]

    def get_coordinates(self, cell: int) -> Location:
        """Return the (row, col) of the node `cell`."""
        return self.topology.locations[cell]

    def compile_transitions(self, slips: tuple[float, ...]) -> TransitionTable:
        """Return the transition table of a board with the given slip probability on each node."""
        return _compile_transitions(self.topology, slips)


@lru_cache(maxsize=256)
def _compile_transitions(topology: Topology, slips: tuple[float, ...]) -> TransitionTable:
    by_slip = {
        slip: tuple((1 - slip, slip) if len(ends) > 1 else (1.0,) for ends in topology.targets[0])
        for slip in set(slips)
    }
    return TransitionTable(topology, tuple(by_slip[slip] for slip in slips))


@lru_cache(maxsize=256)
def _compile_topology(grid: Grid) -> Topology:
    names = grid.actions or [a for a in DEFAULT_ACTIONS if grid.rows > 1 or not OFFSETS[a][0]]
    actions, walls = tuple(action for action in OFFSETS if action in names), set(grid.walls)
    cells = product(range(1, grid.rows + 1), range(1, grid.cols + 1))
    locations = tuple(location for location in cells if location not in walls)
    nodes = {location: node for node, location in enumerate(locations)}
    targets, mask, is_hidden = [], [], grid.blocked_moves == "hidden"
    for (row, col), node in nodes.items():
        ends = {a: nodes.get((row + OFFSETS[a][0], col + OFFSETS[a][1])) for a in actions}
        mask.append(tuple(end is not None or not is_hidden for end in ends.values()))
        targets.append(
            tuple(
                (node if end is None else end,)
                + (node,) * (grid.has_slips and action == SLIPPING_ACTION)
                for action, end in ends.items()
            )
        )
    return get_shared_topology(actions, locations, tuple(targets), tuple(mask), nodes[grid.start])


def validate_grid_size(rows: int, cols: int, path: FieldPath = ()) -> None:
    """Raise an `InputError` for the field at `path` unless the cell count is within limits."""
    if not 2 <= rows * cols <= MAX_CELLS:
        raise InputError(
            f"rows x cols is {rows} x {cols}; a board has 2 to {MAX_CELLS} cells", path
        )
