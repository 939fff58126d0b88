"""Generates a short guided board for each kind of board that a participant is about to play."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from playprint.designs import Design
from playprint.designs.reference_designs import create_gamble
from playprint.environment.boards import Board
from playprint.environment.graphs import AnyBoard, GraphBoard
from playprint.environment.grid import DEFAULT_ACTIONS, OFFSETS, SLIPPING_ACTION
from playprint.environment.lotteries import Cell, Lottery
from playprint.environment.transitions import Action, Location
from playprint_app.play.rules import RuleName, get_applicable_rules, index_boards_by_rule

MAX_FREE_MOVES = 3
MAX_EXTRA_DIRECTIONS = 3
# The comprehension check asks about these three cells.
SURE_GAIN: Cell = 3
COIN: Cell = (6, -4)
LOTTERY: Cell = Lottery(payoffs=(6, -4), probabilities=(0.3, 0.7))
OTHER_LOTTERY: Cell = Lottery(payoffs=(4, -1), probabilities=(0.8, 0.2))
FILLER_PAYOFFS = (1, -1, 2, -3, 5)


class Prompt(NamedTuple):
    """A move's wording key, its only allowed action (None for any), and whether it must slip."""

    text_key: str
    action: Action | None = None
    slips: bool = False


class Tutorial(NamedTuple):
    """A board with one prompt for each of its moves."""

    board: AnyBoard
    prompts: list[Prompt]


def build_tutorials(designs: Sequence[Design]) -> list[Tutorial]:
    """Return tutorials for the grids, routes, graphs and gambles of `designs`, in that order."""
    rules, tutorials = get_applicable_rules(*designs), []

    def find_board(*names: RuleName) -> Any:
        """Return the first board to which the first possible rule of `names` applies."""
        indexed = ((d, index_boards_by_rule(d).get(name)) for name in names for d in designs)
        return next((design.boards[indices[0]] for design, indices in indexed if indices), None)

    if grid := find_board("grid", "moves", "path"):
        tutorials.append(_build_grid_tutorial(grid.get_topology().actions, rules))
    if route := find_board("route"):
        tutorials.append(_build_route_tutorial(route, "lotteries" in rules))
    if graph := find_board("transitions", "graph"):
        tutorials.append(_build_graph_tutorial(graph, rules))
    if "cards" in rules:
        board = Board(moves=1, payoffs=((1, LOTTERY),))
        tutorials.append(Tutorial(board, [Prompt("guide_gamble")]))
    if "gambles" in rules:
        tutorials.append(Tutorial(create_gamble(1, 6, -4), [Prompt("guide_gamble")]))
    return tutorials or [_build_grid_tutorial(DEFAULT_ACTIONS[:2], rules)]


def _iter_grid_prompts(actions: Sequence[Action], rules: Sequence[RuleName]) -> Iterator[Prompt]:
    """Go forward, stay, go forward again, and then take the other directions."""
    directions = [action for action in actions if any(OFFSETS[action])]
    forward, *others = directions or actions
    yield Prompt("guide_right", forward)
    yield from (Prompt("guide_stay", action) for action in actions if action not in directions)
    if "slips" in rules and forward == SLIPPING_ACTION:
        yield Prompt("guide_slip", forward, slips=True)
        yield Prompt("guide_again", forward)
    elif directions:
        key = "guide_coin" if "coins" in rules else "guide_loss"
        yield Prompt("guide_lottery" if "lotteries" in rules else key, forward)
    key = "guide_direction" if "grid" in rules else "guide_up"
    yield from (Prompt(key, action) for action in others[:MAX_EXTRA_DIRECTIONS])


def _build_grid_tutorial(actions: Sequence[Action], rules: Sequence[RuleName]) -> Tutorial:
    """Return the smallest grid that holds the prompted path and one more move forward."""
    prompts = list(_iter_grid_prompts(actions, rules))
    path: list[Location] = [(0, 0)]
    for prompt in [*prompts, prompts[0]]:
        assert prompt.action is not None
        row_offset, col_offset = (0, 0) if prompt.slips else OFFSETS[prompt.action]
        path.append((path[-1][0] + row_offset, path[-1][1] + col_offset))
    risky = LOTTERY if "lotteries" in rules else COIN if "coins" in rules else -2
    cells: dict[Location, Cell | None] = dict(
        zip(dict.fromkeys(path), (0, SURE_GAIN, risky), strict=False)
    )
    all_rows, all_cols = zip(*path, strict=True)
    rows = range(min(all_rows), max(all_rows) + 1)
    cols = range(min(all_cols), max(*all_cols, min(all_cols) + 1) + 1)
    locations = [(row, col) for row in rows for col in cols]
    if "walls" in rules and (unvisited := [at for at in locations if at not in path]):
        cells[unvisited[-1]] = None
    cells |= zip((at for at in locations if at not in cells), cycle(FILLER_PAYOFFS), strict=False)
    slip_location = path[1] if any(prompt.slips for prompt in prompts) else None
    board = Board(
        moves=len(prompts) + 1,
        start=(1 - rows[0], 1 - cols[0]),
        actions=tuple(actions),
        payoffs=[[cells[row, col] for col in cols] for row in reversed(rows)],
        slip=[[0.5 * ((row, col) == slip_location) for col in cols] for row in reversed(rows)],
    )
    return Tutorial(board, [*prompts, Prompt("guide_free")])


def _build_route_tutorial(route: Board, has_lotteries: bool) -> Tutorial:
    """Return the first columns of `route` with other payoffs. Its second move is to a lottery."""
    move_count = min(route.moves, MAX_FREE_MOVES)
    second_column = (LOTTERY, OTHER_LOTTERY, COIN) if has_lotteries else (-2, -4, -1)
    columns: list[Sequence[Cell]] = [(0,), (SURE_GAIN, 1, 2), second_column, FILLER_PAYOFFS[2:]]
    payoffs = [
        [
            None if cell is None else column[index % len(column)]
            for cell, column in zip(row[: move_count + 1], columns, strict=False)
        ]
        for index, row in enumerate(route.payoffs)
    ]
    board = Board(moves=move_count, start=route.start, actions=route.actions, payoffs=payoffs)
    keys = "guide_route", "guide_odds" if has_lotteries else "guide_ahead", "guide_free"
    return Tutorial(board, list(map(Prompt, keys[:move_count])))


def _build_graph_tutorial(graph: GraphBoard, rules: Sequence[RuleName]) -> Tutorial:
    """Return `graph` with other payoffs and at most `MAX_FREE_MOVES` moves."""
    has_lotteries = not all(lottery.is_sure for lottery in graph.lotteries)
    payoffs = cycle((SURE_GAIN, LOTTERY if has_lotteries else -2, *FILLER_PAYOFFS))
    states = {
        name: state.model_copy(update={"payoff": next(payoffs)})
        for name, state in graph.states.items()
    }
    keys = (
        "guide_graph",
        "guide_transitions" if "transitions" in rules else "guide_ahead",
        "guide_free",
    )
    board = GraphBoard(moves=min(graph.moves, MAX_FREE_MOVES), start=graph.start, states=states)
    return Tutorial(board, list(map(Prompt, keys[: board.moves])))
