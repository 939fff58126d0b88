"""The interface that all boards share, grid boards, and the result of one move on a board."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from types import NoneType
from typing import Annotated, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.environment.grid import BlockedMoves, Grid, GridAction, validate_grid_size
from playprint.environment.lotteries import Cell, Lottery, PayoffDistribution, Probability
from playprint.environment.transitions import (
    Action,
    BoardShape,
    Location,
    Topology,
    TransitionTable,
)

MAX_MOVES = 1000
# The columns of a moves table that can identify a location.
LOCATION_COLUMNS = ("row", "col", "state")

_get_shared_grid = lru_cache(maxsize=256)(Grid)


class Move(NamedTuple):
    """One recorded move. All numbers count from 1.

    `row, col` is the location before the move. The n-th state of a graph has the location (1, n);
    `BaseBoard.get_location_columns` and `GraphBoard.get_location` convert to and from its name.
    """

    board: int
    move: int
    row: int
    col: int
    action: Action

    @property
    def location(self) -> Location:
        return self.row, self.col


class Outcome(NamedTuple):
    """The location at which a move ended, its payoff, and whether it slipped on a grid."""

    row: int
    col: int
    payoff: float
    slipped: bool


class BaseBoard(FrozenModel, ABC):
    """What grids and graphs have in common. Sequences *by node* follow `Topology.locations`.

    Attributes:
        moves: The number of moves that the board lasts.
        location_columns: The columns of a moves table that identify a location on this board.
    """

    location_columns: ClassVar[tuple[str, ...]]

    moves: Annotated[int, Field(ge=1, le=MAX_MOVES)]

    @property
    @abstractmethod
    def lotteries(self) -> tuple[PayoffDistribution, ...]:
        """The payoff distribution by node. A sure payoff has one outcome."""

    @property
    @abstractmethod
    def required_format(self) -> int:
        """The lowest design file format that can state this board."""

    @abstractmethod
    def compile_transitions(self, blocked_moves: BlockedMoves = "stay") -> TransitionTable:
        """Return the transition table. `blocked_moves` affects only the mask of a grid."""

    @abstractmethod
    def get_location_columns(self, location: Location) -> dict[str, int | str]:
        """Return the value of each of `location_columns` for a valid `location`."""

    @abstractmethod
    def _validate_location(self, move: Move) -> None:
        """Raise an `InputError` unless the location of `move` is a node of this board."""

    def _is_slip(self, intended: int, actual: int) -> bool:
        return False

    def get_topology(self, blocked_moves: BlockedMoves = "stay") -> Topology:
        """Return the nodes, the start, and the offered actions with their targets."""
        return self.compile_transitions(blocked_moves).topology

    def get_shape(self, blocked_moves: BlockedMoves = "stay") -> BoardShape:
        """Return the topology and the move count. Boards of equal shape are solved together."""
        return BoardShape(self.get_topology(blocked_moves), self.moves)

    @property
    def start_location(self) -> Location:
        topology = self.get_topology()
        return topology.locations[topology.start]

    def format_location(self, location: Location) -> str:
        """Return `row 1, col 2` or `state 'A'`, for messages."""
        columns = self.get_location_columns(location)
        return ", ".join(f"{name} {value!r}" for name, value in columns.items())

    def validate_action(self, move: Move, blocked_moves: BlockedMoves) -> None:
        """Raise an `InputError` unless the location of `move` exists and offers its action."""
        topology = self.get_topology(blocked_moves)
        if move.location not in topology.nodes:
            self._validate_location(move)
        if move.action not in (options := topology.get_options(topology.nodes[move.location])):
            advice = f"use {' or '.join(options)}" if options else "it offers no action"
            raise InputError(
                f"action: {move.action!r} is not allowed on {self.format_location(move.location)} "
                f"of board {move.board}; {advice}"
            )

    def apply_move(
        self, move: Move, blocked_moves: BlockedMoves, transition_draw: float, payoff_draw: float
    ) -> Outcome:
        """Compute the result of a move.

        Args:
            move: The location before the move, and the action.
            blocked_moves: The rule for moves into an edge or a wall.
            transition_draw: A uniform draw from [0, 1) that selects the next node. On a grid, the
                move slips if the draw is below the slip probability.
            payoff_draw: A uniform draw from [0, 1) that selects the payoff of that node's lottery.

        Returns:
            The location after the move, and its payoff.

        Raises:
            InputError: If the action is not offered at the location.
        """
        self.validate_action(move, blocked_moves)
        table = self.compile_transitions(blocked_moves)
        node = table.topology.nodes[move.location]
        end = table.sample_target(node, move.action, transition_draw)
        slipped = self._is_slip(table.topology.get_options(node)[move.action], end)
        payoff = self.lotteries[end].sample_payoff(payoff_draw)
        return Outcome(*table.topology.locations[end], payoff, slipped)

    def validate_reachable_actions(self, blocked_moves: BlockedMoves) -> None:
        """Raise an `InputError` if play can reach a node without actions before the last move."""
        topology = self.get_topology(blocked_moves)
        for node, distance in topology.terminal_distances.items():
            if distance < self.moves:
                raise InputError(
                    f"{self.format_location(topology.locations[node])} is a dead end: it offers no "
                    f"action, but play can be there before move {distance + 1} of {self.moves}"
                )


class Board(BaseBoard):
    """A grid, with payoffs and slip probabilities as drawn, top row first.

    Attributes:
        start: The row and column on which play starts. Row 1 is at the bottom.
        actions: The actions. The default is stay, right and, with more than one row, up.
        payoffs: A number, a pair for a fair coin, a `Lottery`, or None for a wall.
        slip: The probability that `right` fails, by the cell from which it starts.
    """

    location_columns: ClassVar[tuple[str, ...]] = ("row", "col")

    start: tuple[int, int] | None = create_omittable_field()
    actions: Annotated[tuple[GridAction, ...], Field(min_length=1)] | None = (
        create_omittable_field()
    )
    payoffs: Annotated[tuple[tuple[Cell | None, ...], ...], Field(min_length=1)]
    slip: tuple[tuple[Probability, ...], ...] | None = None

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        for number, row in enumerate(self.payoffs, 1):
            if len(row) != self.cols:
                raise ValueError(
                    f"payoffs row {number} has {len(row)} cells but the first has {self.cols}; "
                    "make all rows the same length"
                )
        validate_grid_size(self.rows, self.cols)
        if self.slip and (lengths := list(map(len, self.slip))) != [self.cols] * self.rows:
            raise ValueError(
                f"slip must be {self.rows} x {self.cols}, like payoffs; "
                f"got {len(lengths)} rows of {min(lengths)} to {max(lengths)} cells"
            )
        if self.actions and len(set(self.actions)) < len(self.actions):
            repeated = max(self.actions, key=self.actions.count)
            raise InputError(f"{repeated} is named twice", ("actions",))
        row_number, col_number = self.start or (1, 1)
        start = f"row {row_number}, col {col_number}"
        if not (1 <= row_number <= self.rows and 1 <= col_number <= self.cols):
            raise InputError(f"{start} is outside the {self.rows} x {self.cols} grid", ("start",))
        if self.payoffs[-row_number][col_number - 1] is None:
            raise InputError(f"{start} is a wall; row 1 is at the bottom", ("start",))
        return self

    @property
    def rows(self) -> int:
        return len(self.payoffs)

    @property
    def cols(self) -> int:
        return len(self.payoffs[0])

    @cached_property
    def walls(self) -> tuple[Location, ...]:
        return tuple(
            (row, col)
            for row, cells in enumerate(reversed(self.payoffs), 1)
            for col, cell in enumerate(cells, 1)
            if cell is None
        )

    @cached_property
    def lotteries(self) -> tuple[PayoffDistribution, ...]:
        cells = (cell for row in reversed(self.payoffs) for cell in row if cell is not None)
        return tuple(map(PayoffDistribution.from_cell, cells))

    @property
    def sides(self) -> tuple[tuple[float, float], ...]:
        """The first and the last payoff by node; they are equal if the payoff is sure."""
        return tuple((payoffs[0], payoffs[-1]) for payoffs, _ in self.lotteries)

    @cached_property
    def slips(self) -> tuple[float, ...]:
        """The slip probabilities by node."""
        rows = zip(self.payoffs, self.slip or [[0.0] * self.cols] * self.rows, strict=True)
        pairs = (pair for row in reversed(list(rows)) for pair in zip(*row, strict=True))
        return tuple(probability for cell, probability in pairs if cell is not None)

    @property
    def required_format(self) -> int:
        has_new_cells = any(type(c) in (Lottery, NoneType) for row in self.payoffs for c in row)
        return 2 if has_new_cells or self.start or self.actions else 1

    def __str__(self) -> str:
        """Format the board as drawn, with a slip as `(30%)` and a wall as `#`."""
        entries = zip(self.get_topology().locations, self.lotteries, self.slips, strict=True)
        texts = {at: f"{lottery}" + f" ({slip:.0%})" * (slip > 0) for at, lottery, slip in entries}
        width = max(map(len, texts.values())) + 2
        return "\n".join(
            "".join(texts.get((row, col), "#").rjust(width) for col in range(1, self.cols + 1))
            for row in range(self.rows, 0, -1)
        )

    def get_grid(self, blocked_moves: BlockedMoves = "stay") -> Grid:
        """Return the board's shape under the given rule for moves into an edge or a wall."""
        # With `stay`, slips reach no further cell, so boards with and without them share a shape.
        has_slips = self.actions is None or "stay" in self.actions or any(self.slips)
        layout = self.actions, self.start or (1, 1), self.walls, has_slips
        return _get_shared_grid(self.rows, self.cols, self.moves, blocked_moves, *layout)

    def get_topology(self, blocked_moves: BlockedMoves = "stay") -> Topology:
        return self.get_grid(blocked_moves).topology

    def compile_transitions(self, blocked_moves: BlockedMoves = "stay") -> TransitionTable:
        return self._hidden_transitions if blocked_moves == "hidden" else self._stay_transitions

    @cached_property
    def _stay_transitions(self) -> TransitionTable:
        return self.get_grid("stay").compile_transitions(self.slips)

    @cached_property
    def _hidden_transitions(self) -> TransitionTable:
        return self.get_grid("hidden").compile_transitions(self.slips)

    def get_location_columns(self, location: Location) -> dict[str, int | str]:
        return dict(zip(self.location_columns, location, strict=True))

    def _validate_location(self, move: Move) -> None:
        for field, value, limit in ("row", move.row, self.rows), ("col", move.col, self.cols):
            if not 1 <= value <= limit:
                raise InputError(f"{field} is {value}, but board {move.board} has 1 to {limit}")
        if move.location in self.walls:
            raise InputError(
                f"{self.format_location(move.location)} of board {move.board} is a wall"
            )

    def _is_slip(self, intended: int, actual: int) -> bool:
        return actual != intended
