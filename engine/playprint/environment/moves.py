"""Grouping and validation of recorded moves."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from playprint.core.errors import InputError
from playprint.environment.boards import BaseBoard, Board, Move
from playprint.environment.grid import BlockedMoves
from playprint.environment.transitions import can_reach

# One player's recorded moves on one board, in order. Some moves may be missing.
Path = tuple[Move, ...]


def group_by_board(moves: Iterable[Move]) -> list[Path]:
    """Return one player's moves as one path per board, sorted by board number."""
    return [tuple(path) for _, path in groupby(sorted(moves), lambda move: move.board)]


def validate_move(
    boards: Sequence[BaseBoard], blocked_moves: BlockedMoves, move: Move, previous: Move | None
) -> None:
    """Check that a move is possible.

    Args:
        boards: The boards of the design.
        blocked_moves: The design's rule for moves into an edge or a wall.
        move: The move to check.
        previous: The player's last recorded move on the same board, if any.

    Raises:
        InputError: If `move` is out of range, not offered, repeated or unreachable.
    """
    if not 1 <= move.board <= len(boards):
        raise InputError(f"board is {move.board}, but the design has 1 to {len(boards)}")
    board = boards[move.board - 1]
    if not 1 <= move.move <= board.moves:
        raise InputError(f"move is {move.move}, but board {move.board} has 1 to {board.moves}")
    board.validate_action(move, blocked_moves)
    if previous and previous.move == move.move:
        raise InputError(f"move {move.move} of board {move.board} comes twice; keep one")

    topology = board.get_topology(blocked_moves)
    sources = [topology.start]
    if previous:
        (intended, _), *others = board.compile_transitions(blocked_moves).get_outcomes(
            topology.nodes[previous.location], previous.action
        )
        sources = [intended, *(target for target, probability in others if probability)]
    node = topology.nodes[move.location]
    missing_count = move.move - 1 - (previous.move if previous else 0)
    if not any(can_reach(topology, source, node, missing_count) for source in sources):
        is_grid = isinstance(board, Board)
        advice = "cell before the move, with row 1 at the bottom" if is_grid else "state before it"
        raise InputError(
            f"move {move.move} of board {move.board} cannot start on "
            f"{board.format_location(move.location)}; give the {advice}"
        )


def validate_path(boards: Sequence[BaseBoard], blocked_moves: BlockedMoves, path: Path) -> None:
    """Apply `validate_move` to each move of `path`."""
    for previous, move in zip((None, *path), path, strict=False):
        validate_move(boards, blocked_moves, move, previous)
