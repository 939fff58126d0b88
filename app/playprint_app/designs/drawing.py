"""Selects a board's layout and shading. `designs/_board.html` renders the result as SVG."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any, Literal

from cachetools import LRUCache, cached
from fastapi import HTTPException
from pydantic import TypeAdapter

from playprint.designs import Design
from playprint.environment.boards import Board
from playprint.environment.graphs import AnyBoard, GraphBoard
from playprint.environment.grid import BlockedMoves
from playprint_app.designs.layout.elements import BoardDrawing, NodeDrawing
from playprint_app.designs.layout.graphs import draw_graph
from playprint_app.designs.layout.grids import draw_grid, draw_route, is_gamble, is_route
from playprint_app.i18n.locales import ENGLISH, Locale
from playprint_app.web.formatting import format_count

THUMBNAILS_PER_PAGE = 8

BoardKind = Literal["grid", "route", "graph", "gamble"]

BOARD_ADAPTER: TypeAdapter[AnyBoard] = TypeAdapter(AnyBoard)


def get_board_kind(board: AnyBoard, blocked_moves: BlockedMoves) -> BoardKind:
    """Return the form in which players see `board`."""
    if isinstance(board, GraphBoard):
        return "graph"
    if is_gamble(board, blocked_moves):
        return "gamble"
    return "route" if is_route(board, blocked_moves) else "grid"


def compute_max_payoff(boards: Iterable[AnyBoard]) -> float:
    """Return the maximum absolute payoff of `boards`."""
    lotteries = (lottery for board in boards for lottery in board.lotteries)
    return max(abs(payoff) for lottery in lotteries for payoff in lottery.payoffs)


@cached(LRUCache(64), key=lambda design: design.fingerprint, lock=Lock())
def get_payoff_scale(design: Design) -> float:
    """Return the maximum absolute payoff of `design`, cached by fingerprint."""
    return compute_max_payoff(design.boards)


def draw_board(
    board: AnyBoard, scale: float, blocked_moves: BlockedMoves = "hidden", locale: Locale = ENGLISH
) -> BoardDrawing:
    """Lay out `board`. `scale` is the absolute payoff with the darkest shade, one per design."""
    if isinstance(board, GraphBoard):
        drawing: BoardDrawing = draw_graph(board, scale, locale)
    else:
        draw = draw_route if is_route(board, blocked_moves) else draw_grid
        drawing = draw(board, scale, blocked_moves)
    if locale is ENGLISH:
        return drawing
    return replace(drawing, nodes=tuple(_localize_node(node, locale) for node in drawing.nodes))


def _get_drawing_key(design: Design, number: int, locale: Locale = ENGLISH) -> Hashable:
    return design.fingerprint, number, locale


@cached(LRUCache(2048), key=_get_drawing_key, lock=Lock())
def draw_design_board(design: Design, number: int, locale: Locale = ENGLISH) -> BoardDrawing:
    """Lay out the board of `design` with the 1-based `number`, with its numbers in `locale`."""
    board = design.boards[number - 1]
    return draw_board(board, get_payoff_scale(design), design.model.blocked_moves, locale)


def _localize_node(node: NodeDrawing, locale: Locale) -> NodeDrawing:
    localize = locale.localize_number
    outcomes = tuple(
        outcome._replace(text=localize(outcome.text), percent=localize(outcome.percent))
        for outcome in node.outcomes
    )
    return node._replace(outcomes=outcomes, slip=node.slip and localize(node.slip))


def draw_boards(boards: Sequence[AnyBoard | dict[str, Any]]) -> list[BoardDrawing]:
    """Template filter that lays out `boards`, or their JSON form, with a common payoff scale."""
    validated = [BOARD_ADAPTER.validate_python(board) for board in boards]
    scale = compute_max_payoff(validated) if validated else 0
    return [draw_board(board, scale) for board in validated]


def list_page_numbers(board_count: int, number: int) -> range:
    """Return the 1-based board numbers on the page of thumbnails that contains `number`."""
    if not 1 <= number <= board_count:
        raise HTTPException(404, f"This design's boards are 1 to {board_count}.")
    start = (number - 1) // THUMBNAILS_PER_PAGE * THUMBNAILS_PER_PAGE
    return range(start + 1, min(start + THUMBNAILS_PER_PAGE, board_count) + 1)


def describe_design(design: Design) -> str:
    """Template filter that summarises `design`, such as "2 boards of 3 × 3, 10 moves"."""
    blocked_moves = design.model.blocked_moves
    kinds = {get_board_kind(board, blocked_moves) for board in design.boards}
    if kinds == {"gamble"}:
        text = format_count(design.rounds, "gamble")
    else:
        text = format_count(design.rounds, "route" if kinds == {"route"} else "board")
        if (
            len(sizes := {_describe_size(board, kinds == {"route"}) for board in design.boards})
            == 1
        ):
            text += f" of {sizes.pop()}"
        text += f", {format_count(design.total_moves, 'move')}"
    if design.adaptive:
        prefix = "up to " if design.adaptive.stop_at else ""
        text = f"{prefix}{text}, picked from {design.form_size:,}"
    return text + f", in {design.forms} parallel forms" * (design.forms > 1)


def _describe_size(board: AnyBoard, counts_lanes: bool) -> str:
    if not isinstance(board, Board):
        return format_count(len(board.states), "state")
    return format_count(board.rows, "lane") if counts_lanes else f"{board.rows} × {board.cols}"
