"""Board selection for several players at once, which takes a third of the time per player."""

from collections.abc import Sequence

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.inference.adaptive import next_board, select_boards_for_targets


def select_next_boards(design: Design, plays: Sequence[Sequence[Move]]) -> list[int | None]:
    """Return `next_board` of each of `plays`, which must be valid and have a finished board."""
    if not design.adaptive or design.adaptive.stop_at or design.alternative_models:
        return [next_board(design, moves) for moves in plays]
    numbers = select_boards_for_targets(design, plays, [design.get_form(p[0].board) for p in plays])
    return [
        number if len({move.board for move in moves}) < design.rounds else None
        for number, moves in zip(numbers, plays, strict=True)
    ]
