"""Finds the rules that apply to a design, from which instructions and checks are generated."""

from collections.abc import Iterator
from threading import Lock
from typing import Literal, get_args

from cachetools import LRUCache, cached

from playprint.designs import Design
from playprint.environment.boards import Board
from playprint.environment.graphs import AnyBoard
from playprint.environment.grid import OFFSETS, BlockedMoves
from playprint.environment.transitions import Action
from playprint_app.designs.drawing import get_board_kind

# The wording key of a rule is `rule_<name>`. Instructions list the rules in this order.
RuleName = Literal[
    "moves",
    "path",
    "grid",
    "stay",
    "walls",
    "blocked",
    "route",
    "graph",
    "transitions",
    "coins",
    "lotteries",
    "slips",
    "gambles",
    "cards",
    "hidden",
]
_LOTTERY_RULES = {"coins", "lotteries", "gambles", "cards"}


def get_applicable_rules(*designs: Design, hides_outcomes: bool = False) -> list[RuleName]:
    """Return the rules that apply to a board of `designs`, given the option `hides_outcomes`."""
    rules = {rule for design in designs for rule in index_boards_by_rule(design)}
    if "cards" in rules:  # it also covers fair coins
        rules.discard("gambles")
    if hides_outcomes and rules & _LOTTERY_RULES:
        rules.add("hidden")
    return [rule for rule in get_args(RuleName) if rule in rules]


@cached(LRUCache(64), key=lambda design: design.fingerprint, lock=Lock())
def index_boards_by_rule(design: Design) -> dict[RuleName, list[int]]:
    """Return the 0-based indices of the boards of `design` to which each rule applies."""
    indices: dict[RuleName, list[int]] = {}
    for index, board in enumerate(design.boards):
        for rule in _iter_board_rules(board, design.model.blocked_moves):
            indices.setdefault(rule, []).append(index)
    return indices


def list_grid_actions(*designs: Design) -> list[Action]:
    """Return the actions of the boards of `designs` to which the rule "grid" applies."""
    actions = {
        action
        for design in designs
        for index in index_boards_by_rule(design).get("grid", ())
        for action in design.shapes[index].topology.actions
    }
    return [action for action in OFFSETS if action in actions]


def _iter_board_rules(board: AnyBoard, blocked_moves: BlockedMoves) -> Iterator[RuleName]:
    kind, table = get_board_kind(board, blocked_moves), board.compile_transitions(blocked_moves)
    lotteries = [lottery for lottery in board.lotteries if not lottery.is_sure]
    has_only_coins = all(lottery.is_fair_coin for lottery in lotteries)
    if kind == "gamble":
        yield "gambles" if has_only_coins else "cards"
        return
    if lotteries:
        yield "coins" if kind == "grid" and has_only_coins else "lotteries"
    if kind == "route":
        yield "route"
    elif isinstance(board, Board):
        yield from _iter_grid_rules(board, blocked_moves)
        if any(table.slip_probabilities):
            yield "slips"
    else:
        yield "graph"
        if any(len(outcomes) > 1 for by_action in table.probabilities for outcomes in by_action):
            yield "transitions"


def _iter_grid_rules(board: Board, blocked_moves: BlockedMoves) -> Iterator[RuleName]:
    actions = board.get_topology().actions
    default_actions = Board(moves=1, payoffs=((0, 0),) * min(board.rows, 2)).get_topology().actions
    if (actions, board.start_location) == (default_actions, (1, 1)):
        yield "moves" if board.rows > 1 else "path"
    else:
        yield "grid"
        if not all(any(OFFSETS[action]) for action in actions):
            yield "stay"
    if board.walls:
        yield "walls"
    if blocked_moves == "stay" and board.required_format > 1:
        yield "blocked"
