"""The label, the key and the order of the button of each action."""

from typing import NamedTuple

from playprint.environment.grid import OFFSETS
from playprint.environment.transitions import Action, Location
from playprint_app.designs.layout.elements import BoardDrawing, NodeDrawing
from playprint_app.designs.layout.graphs import GraphDrawing
from playprint_app.designs.layout.grids import RouteDrawing, sort_actions
from playprint_app.play.messages import PlayTexts

_ARROW_KEYS = {(1, 0): "ArrowUp", (-1, 0): "ArrowDown", (0, -1): "ArrowLeft", (0, 1): "ArrowRight"}
_KEY_SYMBOLS = {"ArrowUp": "↑", "ArrowDown": "↓", "ArrowLeft": "←", "ArrowRight": "→"}
# The keys of a row of cards, by their number. Longer rows use digits.
_CARD_KEYS = {
    1: ("ArrowRight",),
    2: ("ArrowLeft", "ArrowRight"),
    3: ("ArrowLeft", "ArrowDown", "ArrowRight"),
}
_LANE_LABELS = {1: "lane_up", 0: "lane_straight", -1: "lane_down"}


class Control(NamedTuple):
    """The button of an action.

    Attributes:
        action: The value that it submits.
        label: Its text.
        key: The `KeyboardEvent.key` that presses it, or "" if it has none.
        keypad_digit: The digit of its direction on a numeric keypad, or None on a card.
    """

    action: Action
    label: str
    key: str
    keypad_digit: int | None = None

    @property
    def symbol(self) -> str:
        return _KEY_SYMBOLS.get(self.key, self.key)


def list_controls(drawing: BoardDrawing, node: NodeDrawing, texts: PlayTexts) -> list[Control]:
    """Return the buttons on `node`: a grid's are the same on all cells, even if not offered."""
    topology = drawing.table.topology
    offered = list(topology.get_options(topology.nodes[node.location]))
    if isinstance(drawing, GraphDrawing):
        keys = _list_card_keys(len(offered))
        return [Control(action, action, key) for action, key in zip(offered, keys, strict=True)]
    actions = sort_actions(offered if drawing.is_gamble else topology.actions)
    offsets = [OFFSETS[action] for action in actions]
    is_route = isinstance(drawing, RouteDrawing)
    wording_keys = [_LANE_LABELS[row] for row, _ in offsets] if is_route else actions
    labels = map(texts.format_message, wording_keys)
    if drawing.is_gamble:
        return list(map(Control, actions, labels, _list_card_keys(len(actions)), strict=True))
    keys = [_select_key(offset, offsets) for offset in offsets]
    return list(map(Control, actions, labels, keys, map(_get_keypad_digit, offsets), strict=True))


def _list_card_keys(count: int) -> list[str]:
    digits = (str(number) if number <= 9 else "" for number in range(1, count + 1))
    return list(_CARD_KEYS.get(count, digits))


def _get_keypad_digit(offset: Location) -> int:
    return 5 + 3 * offset[0] + offset[1]


def _select_key(offset: Location, offsets: list[Location]) -> str:
    """Return the arrow key of `offset`, else a vertical one that no other needs, else a digit."""
    if offset in _ARROW_KEYS:
        return _ARROW_KEYS[offset]
    row = offset[0] or -1
    if not any(other != offset and other[0] == row for other in offsets):
        return _ARROW_KEYS[row, 0]
    return str(_get_keypad_digit(offset))
