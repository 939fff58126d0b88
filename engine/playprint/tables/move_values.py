"""Model-based regressors: the values and the choice probabilities at every move."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.exact import posterior
from playprint.mdp.action_values import ActionValues, compute_action_values
from playprint.mdp.board_group import split_players
from playprint.players.priors import get_prior
from playprint.spreadsheets import InputTable, Source
from playprint.tables.moves import parse_moves, read_moves_table
from playprint.tables.trait_values import TraitValues, read_trait_values

PLAYER_BATCH_SIZE = 32
SUMMARY_COLUMNS = ("chosen_probability", "log_likelihood", "chosen_advantage", "entropy")
# A data frame's first row is numbered like that of a file with a header line.
FIRST_FRAME_LINE = 2


def compute_move_values(
    design: Design, moves: Source, traits: TraitValues | None = None
) -> pd.DataFrame:
    """Compute the player model's values and choice probabilities at every move.

    Args:
        design: The design that was played.
        moves: A moves table.
        traits: Values for all free traits, as for `simulate`, such as the result of `infer`. The
            default is each participant's posterior mean.

    Returns:
        `moves` with `SUMMARY_COLUMNS`, and with `probability_<action>` and `value_<action>` for
        each action. They are NaN where the action was not offered, or the move was missed. Of a
        file, only the rows with a move and the columns that identify it are returned.

    Raises:
        InputError: If the table or `traits` is invalid.

    Example:
        >>> from playprint import HANDMADE_PATH, simulate
        >>> values = compute_move_values(HANDMADE_PATH, simulate(HANDMADE_PATH, 2))
        >>> bool(values["chosen_probability"].between(0, 1).all())
        True
    """
    table = read_moves_table(design, moves)
    plays = parse_moves(design, table)
    source = _estimate_traits(design, plays) if traits is None else traits
    by_participant = {
        name: iter([values[move] for move in plays[name]])
        for name, values in zip(plays, _iter_action_values(design, plays, source), strict=True)
    }
    pending = {name: iter(play) for name, play in plays.items()}
    ids = list(map(str, table.get_ids("participant")))
    ordered = [next(pending[name]) for name in ids]
    regressors = pd.DataFrame(
        _to_columns(move, next(by_participant[name]))
        for name, move in zip(ids, ordered, strict=True)
    )
    by_action = sorted(regressors.columns.drop(list(SUMMARY_COLUMNS)))
    regressors = regressors[[*SUMMARY_COLUMNS, *by_action]]
    if isinstance(moves, pd.DataFrame):
        return _append_columns(moves, table, regressors)
    keys = pd.DataFrame(
        {"participant": name, "board": move.board, "move": move.move}
        | design.boards[move.board - 1].get_location_columns(move.location)
        | {"action": move.action}
        for name, move in zip(ids, ordered, strict=True)
    )
    return keys.join(regressors)


def _estimate_traits(design: Design, plays: dict[str, list[Move]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"participant": name, **posterior(design, play).summary().to_numeric_columns()}
        for name, play in plays.items()
    )


def _iter_action_values(
    design: Design, plays: dict[str, list[Move]], source: TraitValues
) -> Iterator[dict[Move, ActionValues]]:
    given = read_trait_values(design.model, source).select_participants(list(plays))
    if missing := [trait for trait in design.model.ranges if trait not in given.values]:
        raise InputError(f"give a value for {', '.join(missing)}", ("traits",))
    traits = get_prior(design).complete_traits(given.to_tensors(len(plays)))
    moves = list(plays.values())
    for players, batch in split_players(traits, PLAYER_BATCH_SIZE):
        yield from compute_action_values(design.model, design.boards, moves[players], batch)


def _to_columns(move: Move, offered: ActionValues) -> dict[str, float]:
    logs, values = offered
    others = [value for action, value in values.items() if action != move.action]
    return {
        "chosen_probability": math.exp(logs[move.action]),
        "log_likelihood": logs[move.action],
        "chosen_advantage": values[move.action] - max(others, default=math.nan),
        "entropy": -sum(math.exp(log) * log for log in logs.values()),
        **{f"probability_{action}": math.exp(log) for action, log in logs.items()},
        **{f"value_{action}": value for action, value in values.items()},
    }


def _append_columns(frame: pd.DataFrame, table: InputTable, columns: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with `columns`, which has a row for each row that `table` kept of it."""
    if duplicates := [name for name in columns if name in frame]:
        raise InputError(f"already has a column {duplicates[0]}; drop or rename it", ("moves",))
    aligned = columns.set_axis(table.line_numbers - FIRST_FRAME_LINE).reindex(np.arange(len(frame)))
    return frame.assign(**{str(name): column.to_numpy() for name, column in aligned.items()})
