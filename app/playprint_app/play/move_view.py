"""What a player may see of a move that was made. Every page gets a move's outcome from here."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from playprint.environment.transitions import Location
from playprint_app.designs.drawing import draw_design_board
from playprint_app.designs.layout.elements import BoardDrawing, NodeDrawing
from playprint_app.designs.layout.grids import RouteDrawing
from playprint_app.play.messages import PlayTexts
from playprint_app.play.state import Play


class Presentation(NamedTuple):
    """A study's options for its boards.

    Attributes:
        hides_outcomes: Whether the payoffs that lotteries draw are withheld until the study's end.
        is_neutral: Whether no colour depends on a payoff.
    """

    hides_outcomes: bool = False
    is_neutral: bool = False


DEFAULT_PRESENTATION = Presentation()


@dataclass(frozen=True)
class MoveView:
    """A move that ended on `node` of `drawing`.

    Attributes:
        trail: On a route, the SVG path of the board's moves up to this one; otherwise empty.
        outcome_index: The index of the payoff in `node.outcomes`, or None if it is hidden.
    """

    drawing: BoardDrawing
    node: NodeDrawing
    trail: str
    outcome_index: int | None
    slipped: bool
    ended_board: bool
    message: str


@lru_cache(maxsize=4096)
def _format_trail(drawing: RouteDrawing, locations: tuple[Location, ...]) -> str:
    return drawing.format_polyline(locations)


def build_move_view(
    play: Play, index: int, texts: PlayTexts, hides_outcome: bool = False
) -> MoveView:
    """Describe a move of a play.

    Args:
        play: The play.
        index: The 0-based index of the move in `play.steps`.
        texts: The messages.
        hides_outcome: Whether to omit everything that depends on a lottery's draw.

    Returns:
        The view.
    """
    step = play.steps[index]
    drawing = draw_design_board(play.design, step.board, texts.locale)
    ended_board = play.is_board_end(step)
    node, trail = drawing.get_node(step.end_location), ""
    if isinstance(drawing, RouteDrawing):
        starts = ((s.row, s.col) for s in play.steps[index + 1 - step.move : index + 1])
        trail = _format_trail(drawing, (*starts, node.location))
        trail += f"H{drawing.finish_x}" * ended_board
    is_lottery = len(node.outcomes) > 1
    if is_lottery and hides_outcome:
        outcome_index, message = None, texts.outcome_hidden
    else:
        outcome_index = [outcome.payoff for outcome in node.outcomes].index(step.payoff)
        name = "lottery_drawn" if is_lottery else "received"
        if node.is_coin and (drawing.marks_coins or drawing.is_gamble):
            name = "coin_landed"
        message = texts.format_message(name, payoff=node.outcomes[outcome_index].text)
    if step.slipped:
        message = f"{texts.slipped} {message}"
    return MoveView(drawing, node, trail, outcome_index, step.slipped, ended_board, message)
