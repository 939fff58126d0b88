"""The state of a play, which derives from a design, a secret seed and a log of moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.transitions import Action, Location

PlayKind = Literal["playtest", "shared", "preview", "bot", "participant"]


# Plays share their moves, so that cached ones leave the garbage collector few objects to visit.
_create_move = lru_cache(maxsize=2**14)(Move._make)


class MoveRecord(NamedTuple):
    """A move and its outcome. `next_board` is None after the last move of the play.

    As in a `Move`, the n-th state of a graph has the row 1 and the column n.
    """

    board: int
    move: int
    row: int
    col: int
    action: Action
    end_row: int
    end_col: int
    payoff: float
    slipped: bool
    next_board: int | None

    @property
    def end_location(self) -> Location:
        return self.end_row, self.end_col

    def to_move(self) -> Move:
        """Return the move without its outcome."""
        return _create_move(self[: len(Move._fields)])


class PlayPosition(NamedTuple):
    """The fields of the next `Move`, except its action. All are 1-based."""

    board: int
    move: int
    row: int
    col: int


@dataclass(frozen=True)
class Play:
    """A row of `plays`, with its design and the moves so far in `steps`."""

    id: int
    design_id: str
    kind: PlayKind
    token: str
    seed: str
    first_board: int
    board_order: Sequence[int] | None
    design: Design
    steps: tuple[MoveRecord, ...]

    @property
    def moves(self) -> list[Move]:
        return [step.to_move() for step in self.steps]

    @property
    def finished_board_count(self) -> int:
        return sum(map(self.is_board_end, self.steps))

    @cached_property
    def position(self) -> PlayPosition | None:
        """The position of the next move, or None if the play is over."""
        if not self.steps:
            return self._get_start(self.first_board)
        last = self.steps[-1]
        if last.next_board is None:
            return None
        if self.is_board_end(last):
            return self._get_start(last.next_board)
        return PlayPosition(last.board, last.move + 1, last.end_row, last.end_col)

    def is_board_end(self, step: MoveRecord | Move) -> bool:
        """Return whether `step` is the last move on its board."""
        return step.move == self.design.boards[step.board - 1].moves

    def _get_start(self, board: int) -> PlayPosition:
        return PlayPosition(board, 1, *self.design.boards[board - 1].start_location)
