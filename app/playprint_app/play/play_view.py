"""The view model of `play/_play_view.html`. It contains no estimate, no seed and no total."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import jinja2
from cachetools import LRUCache, cached

from playprint.designs import Design
from playprint.environment.transitions import Action
from playprint_app.designs.drawing import draw_design_board
from playprint_app.designs.layout.elements import BoardDrawing, NodeDrawing
from playprint_app.i18n.locales import Locale
from playprint_app.play.controls import list_controls
from playprint_app.play.messages import PlayTexts
from playprint_app.play.move_view import (
    DEFAULT_PRESENTATION,
    MoveView,
    Presentation,
    build_move_view,
)
from playprint_app.play.state import Play

HTML_CACHE_BYTES = 32_000_000
MAX_CACHED_PARTS = 8192
# The number of parts of the map that `play.css` shows behind successive boards.
REGION_COUNT = 4
# No name on a board can contain this, since it is not printable.
_TRAIL_MARKER = "\0trail\0"


class BoardPosition(NamedTuple):
    """What determines the HTML of a board and its controls.

    Attributes:
        board_key: Identifies `drawing` among those of all designs.
        options: The actions that the player may choose.
    """

    board_key: Hashable
    drawing: BoardDrawing
    node: NodeDrawing
    options: tuple[Action, ...]


@dataclass(frozen=True)
class PlayView:
    """The state shown to a player.

    Attributes:
        trail: The SVG path of the moves made on a route, and otherwise empty.
        region: The index of the part of the map behind the board.
    """

    texts: PlayTexts
    move_url: str
    sequence: int
    position: BoardPosition
    trail: str
    region: int
    is_neutral: bool
    counters: list[str]
    progress: float
    last_move: MoveView | None
    message: str

    @property
    def is_over(self) -> bool:
        return not self.position.options


class PositionHtml(NamedTuple):
    """The HTML before and after a route's trail, and that of the controls."""

    before_trail: str
    after_trail: str
    controls: str


def _get_position_key(
    templates: jinja2.Environment, position: BoardPosition, texts: PlayTexts
) -> Hashable:
    return templates, position.board_key, position.node.location, position.options, texts


@jinja2.pass_environment
@cached(
    LRUCache(HTML_CACHE_BYTES, lambda parts: sum(map(len, parts))), _get_position_key, lock=Lock()
)
def render_position(
    templates: jinja2.Environment, position: BoardPosition, texts: PlayTexts
) -> PositionHtml:
    """Template filter that renders the board and its controls, which is most of a move's cost."""
    macros: Any = templates.get_template("play/_position.html").module
    _, drawing, node, options = position
    arguments = drawing, node, options, list_controls(drawing, node, texts), texts
    before_trail, _, after_trail = macros.board(*arguments, _TRAIL_MARKER).partition(_TRAIL_MARKER)
    return PositionHtml(before_trail, after_trail, macros.controls(*arguments))


def iter_positions(design: Design, locale: Locale) -> Iterator[BoardPosition]:
    """Yield each position of `design` in which a player can have to move, by board."""
    for number, (board, shape) in enumerate(zip(design.boards, design.shapes, strict=True), 1):
        for node, distance in shape.topology.distances.items():
            if distance < board.moves:
                yield _get_position(design, number, node, locale)


def _get_position(design: Design, board: int, node: int, locale: Locale) -> BoardPosition:
    drawing = draw_design_board(design, board, locale)
    options = tuple(drawing.table.topology.get_options(node))
    return BoardPosition((design.fingerprint, board), drawing, drawing.nodes[node], options)


@lru_cache(maxsize=MAX_CACHED_PARTS)
def call_cached(macro: Callable[..., str], *arguments: Hashable, **options: Hashable) -> str:
    """Template filter that calls `macro`, for a part that many positions of a board share."""
    return macro(*arguments, **options)


def build_play_view(
    play: Play, move_url: str, texts: PlayTexts, presentation: Presentation = DEFAULT_PRESENTATION
) -> PlayView:
    """Build the view of the current position.

    Args:
        play: The play to show.
        move_url: The URL that accepts a `MoveSubmission`.
        texts: The messages.
        presentation: The study's options.

    Returns:
        The view. For a finished play it has the last board and no options.
    """
    design, position = play.design, play.position
    count, hides_outcome = len(play.steps), presentation.hides_outcomes
    last_move = build_move_view(play, count - 1, texts, hides_outcome) if count else None
    board = position.board if position else play.steps[-1].board
    location = (position.row, position.col) if position else play.steps[-1].end_location
    node = design.shapes[board - 1].topology.nodes[location]
    shown = _get_position(design, board, node, texts.locale)
    drawing = shown.drawing
    return PlayView(
        texts,
        move_url,
        sequence=count + 1,
        position=shown if position else shown._replace(options=()),
        trail=last_move.trail if last_move and not last_move.ended_board else "",
        region=0 if drawing.is_gamble else board % REGION_COUNT,
        is_neutral=presentation.is_neutral,
        counters=_format_counters(play, drawing.is_gamble, texts),
        progress=count / design.total_moves if position else 1,
        last_move=last_move,
        message=_format_status(last_move, drawing, texts, is_over=position is None),
    )


def _format_counters(play: Play, is_gamble: bool, texts: PlayTexts) -> list[str]:
    design, position, counters = play.design, play.position, []
    if position and design.rounds > 1:
        name, number = "choice_count" if is_gamble else "board_count", play.finished_board_count + 1
        counters.append(texts.format_message(name, number=number, total=design.rounds))
    if position and not is_gamble:
        if design.model.planning == "finite":
            moves_left = design.boards[position.board - 1].moves - position.move + 1
            counters.append(texts.format_message("moves_left", number=moves_left))
        else:
            counters.append(texts.format_message("move_number", number=position.move))
    return counters


def _format_status(
    last_move: MoveView | None, drawing: BoardDrawing, texts: PlayTexts, is_over: bool
) -> str:
    if last_move is None:
        return "" if drawing.is_gamble else texts.your_move
    if not last_move.ended_board:
        return last_move.message
    if is_over or drawing.is_gamble:
        return texts.format_message("last_choice", outcome=last_move.message)
    return f"{last_move.message} {texts.new_board}"
