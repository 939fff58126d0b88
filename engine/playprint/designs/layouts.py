"""Templates: boards that give a search its topology, and whose payoffs it replaces."""

import random
from collections.abc import Mapping
from typing import Literal

from playprint.environment.boards import Board
from playprint.environment.graphs import GraphBoard
from playprint.environment.grid import OFFSETS, GridAction
from playprint.environment.lotteries import Cell
from playprint.environment.transitions import Location

Layout = Literal["grid", "lanes", "maze"]

LANE_ACTIONS: tuple[GridAction, ...] = ("up_right", "right", "down_right")
MAZE_ACTIONS: tuple[GridAction, ...] = ("right", "up", "left", "down")


def create_template(layout: Layout, rows: int, cols: int, moves: int, seed: int = 0) -> Board:
    """Return a board of `layout` whose payoffs are all 0. `seed` determines a maze's walls.

    >>> print(create_template("lanes", 3, 4, 3))
      #  0  0  0
      0  0  0  0
      #  0  0  0
    """
    if layout == "grid":
        return Board(moves=moves, payoffs=((0,) * cols,) * rows)
    locations = [[(row, col) for col in range(1, cols + 1)] for row in range(rows, 0, -1)]
    middle_row = (rows + 1) // 2
    if layout == "lanes":
        start, actions = (middle_row, 1), LANE_ACTIONS
        cells = {(row, col) for line in locations for row, col in line if abs(row - start[0]) < col}
    else:
        start, actions = (middle_row, (cols + 1) // 2), MAZE_ACTIONS
        cells = _grow_maze(rows, cols, start, random.Random(seed))
    payoffs = tuple(tuple(0 if at in cells else None for at in line) for line in locations)
    return Board(moves=moves, start=start, actions=actions, payoffs=payoffs)


def replace_payoffs(
    board: Board | GraphBoard,
    payoffs: Mapping[Location, Cell],
    slips: Mapping[Location, float],
) -> Board | GraphBoard:
    """Return `board` with `payoffs` and, on a grid, `slips` at the locations that they name."""
    locations = board.get_topology().locations
    if isinstance(board, GraphBoard):
        states = {
            name: state.model_copy(update={"payoff": payoffs.get(location, state.payoff)})
            for (name, state), location in zip(board.states.items(), locations, strict=True)
        }
        return board.model_copy(update={"states": states})
    new_slips = dict(zip(locations, board.slips, strict=True)) | dict(slips)
    rows, cols = range(board.rows, 0, -1), range(1, board.cols + 1)
    cells = tuple(
        tuple(payoffs.get((row, col), board.payoffs[-row][col - 1]) for col in cols) for row in rows
    )
    slip = tuple(tuple(new_slips.get((row, col), 0.0) for col in cols) for row in rows)
    slip_or_none = slip if any(new_slips.values()) else None
    return board.model_copy(update={"payoffs": cells, "slip": slip_or_none})


def clear_payoffs(board: Board | GraphBoard) -> Board | GraphBoard:
    """Return `board` with every payoff set to 0."""
    return replace_payoffs(board, dict.fromkeys(board.get_topology().locations, 0.0), {})


def _grow_maze(rows: int, cols: int, start: Location, generator: random.Random) -> set[Location]:
    """Return connected cells without a 2 x 2 block, by randomised Prim's algorithm."""
    cells: set[Location] = set()
    frontier = [start]
    while frontier:
        # Python guarantees the same stream in every version for random() only.
        row, col = location = frontier.pop(int(generator.random() * len(frontier)))
        completes_block = any(
            {(row + up, col), (row, col + right), (row + up, col + right)} <= cells
            for up in (-1, 1)
            for right in (-1, 1)
        )
        if location in cells or completes_block or not (1 <= row <= rows and 1 <= col <= cols):
            continue
        cells.add(location)
        frontier += [(row + OFFSETS[a][0], col + OFFSETS[a][1]) for a in MAZE_ACTIONS]
    return cells
