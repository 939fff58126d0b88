"""The moves table, with one row per move: simulation, parsing and validation."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
import torch

from playprint.core.errors import InputError
from playprint.core.tasks import ProgressCallback, ignore_progress
from playprint.designs import Design
from playprint.environment.boards import LOCATION_COLUMNS, Move
from playprint.environment.graphs import GraphBoard
from playprint.environment.moves import validate_move
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator
from playprint.spreadsheets import InputTable, Source, read_table
from playprint.tables.participants import PARTICIPANT_ALIASES
from playprint.tables.trait_values import TraitValues, read_trait_values

MAX_SIMULATED_MOVES = 5_000_000

log = logging.getLogger(__name__)


def get_moves_columns(design: Design) -> tuple[str, ...]:
    """Return the columns of a moves table: `row, col` for grids, and `state` for graphs."""
    return "participant", "board", "move", *design.location_columns, "action"


def simulate(
    design: Design,
    players: int | None = None,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_progress,
    *,
    traits: TraitValues | None = None,
) -> pd.DataFrame:
    """Simulate players whose traits are given, or drawn from the prior.

    Args:
        design: The design to play.
        players: The number of players. The default is the number of values in `traits`.
        seed: The random seed.
        on_progress: Called with the completed fraction.
        traits: A number, or one for each player, by trait, with optional ids under `participant`;
            or a traits table from `infer`. Free traits that it leaves out are drawn from the prior.

    Returns:
        A moves table, with an additional `true_<trait>` column per free or given trait.

    Raises:
        InputError: If `players` is below 1, the table could exceed `MAX_SIMULATED_MOVES` rows, or
            `traits` is invalid.
    """
    design.validate_playable()
    given = read_trait_values(design.model, {} if traits is None else traits)
    if (players := given.player_count if players is None else players) is None:
        raise InputError("give their number, or one trait value for each", ("players",))
    if given.player_count not in (None, players):
        raise InputError(f"is {players}, but traits has {given.player_count} rows", ("players",))
    max_players = MAX_SIMULATED_MOVES // design.total_moves
    if not 1 <= players <= max_players:
        raise InputError(f"players must be 1 to {max_players:,} for this design")
    generator = torch.Generator().manual_seed(seed)
    prior, simulator = get_prior(design), Simulator(design)
    positions = prior.sample_positions(players, generator)
    drawn = dict(zip(prior.names, prior.compute_values(positions).T, strict=True))
    values = prior.complete_traits(drawn | given.to_tensors(players))
    plays = simulator.play(values, generator, on_progress).plays.numpy()
    player, move_index = plays.nonzero()
    rows, indices = np.unique(plays[player, move_index], return_inverse=True)
    choices = [
        {"board": number, **design.boards[number - 1].get_location_columns((row, col)), "action": a}
        for number, row, col, a in map(simulator.choice_table.choices.__getitem__, rows)
    ]
    table = pd.DataFrame(choices, columns=["board", *design.location_columns, "action"])
    if len(design.location_columns) == len(LOCATION_COLUMNS):
        table = table.astype({"row": "Int64", "col": "Int64"})
    table = table.take(indices).reset_index(drop=True)
    is_first = (np.diff(table["board"], prepend=0) != 0) | (move_index == 0)
    table.insert(1, "move", move_index - move_index[is_first][is_first.cumsum() - 1] + 1)
    names = given.participants or [f"sim{n + 1}" for n in range(players)]
    table.insert(0, "participant", pd.Index(names).take(player))
    truth = {name: value.double().round(decimals=6).numpy() for name, value in drawn.items()}
    for name, column in (truth | given.values).items():
        table[f"true_{name}"] = np.broadcast_to(column, players)[player]
    return table


def read_moves(design: Design, source: Source) -> dict[str, list[Move]]:
    """Read a moves table and validate it against a design.

    Args:
        design: The design that was played.
        source: A data frame, or a CSV or Excel file, with the columns of `get_moves_columns`.

    Returns:
        Each participant's moves, with participants in order of first appearance.

    Raises:
        InputError: If the table is malformed or a move is impossible.
    """
    return parse_moves(design, read_moves_table(design, source))


def read_moves_table(design: Design, source: Source) -> InputTable:
    """Return the rows of the moves table `source` that have an action, and log how many do not."""
    table = read_table(source, get_moves_columns(design), PARTICIPANT_ALIASES)
    is_missed = table.find_blanks("action")
    if is_missed.any():  # a graph may have an action with a name such as "none"
        names = {a.lower() for shape in set(design.shapes) for a in shape.topology.actions}
        cells = table.get_text("action")[is_missed]
        is_missed[is_missed.copy()] = [cell.lower() not in names for cell in cells]
    table.skip_rows(is_missed, "without an action")
    if table.skipped:
        log.warning(table.describe_skipped())
    return table


def parse_moves(design: Design, table: InputTable) -> dict[str, list[Move]]:
    """Return the result of `read_moves` for `design` and a `table` from `read_moves_table`."""
    return parse_plays(design, table, map(str, table.get_ids("participant")))


def parse_plays[Key](
    design: Design, table: InputTable, keys: Iterable[Key]
) -> dict[Key, list[Move]]:
    """Like `parse_moves`, for plays that `keys` identifies, with one key for each row."""
    moves = _parse_rows(design, table)
    row_indices = defaultdict(list)
    for index, key in enumerate(keys):
        row_indices[key].append(index)

    validated: set[tuple[Move, Move | None]] = set()
    for indices in row_indices.values():
        previous: Move | None = None
        for index in sorted(indices, key=moves.__getitem__):
            move = moves[index]
            transition = move, previous if previous and previous.board == move.board else None
            if transition not in validated:
                try:
                    validate_move(design.boards, design.model.blocked_moves, *transition)
                except InputError as error:
                    raise InputError(f"{table.format_location(index)}: {error}") from None
                validated.add(transition)
            previous = move
    return {name: [moves[index] for index in indices] for name, indices in row_indices.items()}


def _parse_rows(design: Design, table: InputTable) -> list[Move]:
    """Return the move of each row. Only the columns that a row's board uses are read."""

    # Few moves are distinct, so interning them avoids the garbage collection cost of one object per
    # row.
    @cache
    def create_move(number: int, move: int, row: int, col: int, state: str, action: str) -> Move:
        board = design.boards[number - 1] if 1 <= number <= len(design.boards) else None
        if not isinstance(board, GraphBoard):
            return Move(number, move, row, col, action.lower())
        if action not in board.actions:
            action = next((a for a in board.actions if a.lower() == action.lower()), action)
        return Move(number, move, *board.get_location(state), action)

    numbers, move_numbers = table.get_integers("board"), table.get_integers("move")
    graphs = [n for n, board in enumerate(design.boards, 1) if isinstance(board, GraphBoard)]
    states = table.get_text("state").tolist() if graphs else [""] * len(table)
    coordinates = [[0] * len(table)] * 2
    if "row" in design.location_columns:
        is_graph = np.isin(numbers, graphs)
        coordinates = [table.get_integers(name, is_graph).tolist() for name in ("row", "col")]
    columns = numbers.tolist(), move_numbers.tolist(), *coordinates, states
    moves: list[Move] = []
    try:
        for cells in zip(*columns, table.get_text("action"), strict=True):
            moves.append(create_move(*cells))
    except InputError as error:
        raise InputError(f"{table.format_location(len(moves))}: {error}") from None
    return moves
