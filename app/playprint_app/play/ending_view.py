"""The view model of `play/_ending.html`: the draw of one move among all that were made."""

from collections.abc import Sequence
from typing import NamedTuple

from playprint_app.play.messages import PlayTexts
from playprint_app.play.move_service import compute_random_draws
from playprint_app.play.move_view import (
    DEFAULT_PRESENTATION,
    MoveView,
    Presentation,
    build_move_view,
)
from playprint_app.play.state import Play

# Moves are numbered from 1, so no move uses the draws of this sequence number.
_ENDING_SEQUENCE = 0


class PayableMove(NamedTuple):
    """A payoff that can be drawn. Unless `play` is None, it is that of `play.steps[step_index]`."""

    payoff: float
    play: Play | None
    step_index: int


class EndingView(NamedTuple):
    """The end of all plays.

    Attributes:
        payoffs: The payoff of every move, in order.
        number: The 1-based number of the move that was drawn, if one was.
        move: That move, if it was made on a board.
        presentation: If it hid the outcomes, `payoffs` are now listed.
    """

    payoffs: list[float]
    number: int | None
    move: MoveView | None
    presentation: Presentation


def build_ending_view(
    moves: Sequence[PayableMove],
    number: int | None,
    texts: PlayTexts,
    presentation: Presentation = DEFAULT_PRESENTATION,
) -> EndingView:
    """Describe the draw of the 1-based `number` among `moves`; None if no move is drawn."""
    move = None
    if number and (drawn := moves[number - 1]).play:
        move = build_move_view(drawn.play, drawn.step_index, texts)
    return EndingView([move.payoff for move in moves], number, move, presentation)


def draw_example_ending(play: Play, texts: PlayTexts) -> EndingView | None:
    """Draw a move of the unpaid `play` from its seed, or return None if it is not over."""
    if play.position:
        return None
    moves = [PayableMove(step.payoff, play, index) for index, step in enumerate(play.steps)]
    draw, _ = compute_random_draws(play.seed, _ENDING_SEQUENCE)
    return build_ending_view(moves, int(draw * len(moves)) + 1, texts)
