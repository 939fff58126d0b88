"""The edits that the board editor sends, and their application to a board."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Discriminator, PositiveInt, Tag

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.environment.boards import Board
from playprint.environment.graphs import AnyBoard, GraphBoard, Name
from playprint.environment.grid import validate_grid_size
from playprint.environment.lotteries import Cell, PayoffDistribution, Probability
from playprint.environment.transitions import Location


class CellEdit(FrozenModel):
    """A cell's new payoff, or None for a wall. A search does not change a cell that is `locked`."""

    board: PositiveInt
    row: PositiveInt
    col: PositiveInt
    payoff: Cell | None
    slip: Probability = 0
    locked: bool = False

    @property
    def key(self) -> object:
        return self.board, self.row, self.col


class TransitionEdit(FrozenModel):
    """One next state of an action."""

    target: str
    probability: Probability


class ActionEdit(FrozenModel):
    """An action of a state. It has lists, because JavaScript reorders an object's numeric keys."""

    name: str
    outcomes: tuple[TransitionEdit, ...]


class StateEdit(FrozenModel):
    """The new content of a graph's `state`, which is added if it does not exist.

    A `name` renames it. All edits still refer to it by `state`, so a rename changes no other edit.
    """

    board: PositiveInt
    state: str
    name: Name | None = None
    payoff: Cell
    actions: tuple[ActionEdit, ...]
    position: tuple[float, float] | None = None
    locked: bool = False
    is_removed: bool = False

    @property
    def key(self) -> object:
        return self.board, self.state

    @classmethod
    def from_state(cls, board: GraphBoard, number: int, name: str) -> Self:
        """Return the edit that leaves the state `name` of the board with `number` unchanged."""
        state = board.states[name]
        actions = [
            {"name": action, "outcomes": [{"target": t, "probability": p} for t, p in ends.items()]}
            for action, ends in state.actions.items()
        ]
        return cls.model_validate(
            dict(state) | {"board": number, "state": name, "actions": actions}
        )


class RulesEdit(FrozenModel):
    """A board's new move count, its start and, for a grid, its actions and its (rows, cols).

    A grid grows and shrinks at the top and the right, so its other cells keep their locations.
    """

    board: PositiveInt
    moves: int
    start: str | tuple[int, int]
    actions: tuple[str, ...] = ()
    size: tuple[PositiveInt, PositiveInt] | None = None

    @property
    def key(self) -> object:
        return self.board


def _get_edit_tag(edit: Any) -> str:
    keys = edit if isinstance(edit, dict) else ()
    return "<rules>" if "moves" in keys else "<state>" if "state" in keys else "<cell>"


Edit = Annotated[
    Annotated[CellEdit, Tag("<cell>")]
    | Annotated[StateEdit, Tag("<state>")]
    | Annotated[RulesEdit, Tag("<rules>")],
    Discriminator(_get_edit_tag),
]


def describe_rules(board: AnyBoard, number: int) -> RulesEdit:
    """Return the edit that leaves the rules of `board`, which has the 1-based `number`, as is."""
    if isinstance(board, GraphBoard):
        return RulesEdit(board=number, moves=board.moves, start=board.start)
    return RulesEdit(
        board=number,
        moves=board.moves,
        start=board.start_location,
        actions=board.get_topology().actions,
        size=(board.rows, board.cols),
    )


def describe_nodes(board: AnyBoard, number: int) -> dict[Location, CellEdit | StateEdit]:
    """Return for each cell, wall or state of `board` the edit that leaves it unchanged."""
    if isinstance(board, GraphBoard):
        return {board.get_location(s): StateEdit.from_state(board, number, s) for s in board.states}
    slips = dict(zip(board.get_topology().locations, board.slips, strict=True))
    return {
        (row, col): CellEdit(
            board=number, row=row, col=col, payoff=cell, slip=slips.get((row, col), 0)
        )
        for row, cells in enumerate(reversed(board.payoffs), 1)
        for col, cell in enumerate(cells, 1)
    }


def apply_edits(board: AnyBoard, edits: Sequence[Edit]) -> AnyBoard:
    """Return `board` with `edits` applied, except for the renames that `rename_states` applies.

    Raises:
        InputError: If an edit does not fit `board`.
        ValidationError: If the edited board is invalid.
    """
    fields = {name: getattr(board, name) for name in type(board).model_fields}
    if isinstance(board, GraphBoard):
        fields["states"] = dict(board.states)
    else:
        fields["payoffs"] = list(map(list, board.payoffs))
        fields["slip"] = list(map(list, board.slip or [[0.0] * board.cols] * board.rows))
    # The rules come first, because they set the size that a cell's location must be within.
    for edit in sorted(edits, key=lambda edit: not isinstance(edit, RulesEdit)):
        if isinstance(edit, RulesEdit):
            # An unchanged value stays implicit, so that the board keeps its format.
            unchanged = describe_rules(board, edit.board)
            fields |= {name: value for name, value in edit if value != getattr(unchanged, name)}
            if size := fields.pop("size", None):
                _resize_grid(fields, *size)
        elif isinstance(edit, CellEdit):
            _apply_cell_edit(fields, edit)
        else:
            _apply_state_edit(board, fields, edit)
    if isinstance(board, Board) and not any(map(any, fields["slip"])):
        fields["slip"] = None
    return type(board).model_validate(fields)


def rename_states(board: AnyBoard, edits: Sequence[Edit]) -> AnyBoard:
    """Return `board` with the `name` of each of `edits` in its states, transitions and start."""
    renames = {e.state: e.name for e in edits if isinstance(e, StateEdit) and e.name}
    if not (renames and isinstance(board, GraphBoard)):
        return board
    names = {state: renames.get(state, state) for state in board.states}
    ((name, count),) = Counter(names.values()).most_common(1)
    if count > 1:
        raise InputError(f"two states are named {name!r}")
    states = {}
    for key, state in board.states.items():
        actions = {
            action: {names[target]: probability for target, probability in outcomes.items()}
            for action, outcomes in state.actions.items()
        }
        states[names[key]] = state.model_copy(update={"actions": actions})
    return GraphBoard(moves=board.moves, start=names[board.start], states=states)


def _resize_grid(fields: dict[str, Any], rows: int, cols: int) -> None:
    """Crop or pad the grids of `fields`, whose first row is the top one. New cells pay 0."""
    if "payoffs" not in fields:
        raise InputError("a graph has no rows and columns", ("size",))
    validate_grid_size(rows, cols)
    for name in ("payoffs", "slip"):
        grid = ([[]] * rows + fields[name])[-rows:]
        fields[name] = [(row + [0] * cols)[:cols] for row in grid]


def _simplify_cell(cell: Cell) -> Cell:
    return PayoffDistribution.from_cell(cell).to_cell()


def _apply_cell_edit(fields: dict[str, Any], edit: CellEdit) -> None:
    grid = fields.get("payoffs", ())
    if edit.row > len(grid) or edit.col > len(grid[0]):
        raise InputError(f"there is no row {edit.row}, column {edit.col}")
    payoff = None if edit.payoff is None else _simplify_cell(edit.payoff)
    fields["payoffs"][-edit.row][edit.col - 1] = payoff
    fields["slip"][-edit.row][edit.col - 1] = 0 if payoff is None else edit.slip


def _apply_state_edit(board: AnyBoard, fields: dict[str, Any], edit: StateEdit) -> None:
    if not isinstance(board, GraphBoard):
        raise InputError(f"there is no state {edit.state!r}, because the board is a grid")
    if edit.is_removed:
        fields["states"].pop(edit.state, None)
        return
    actions: dict[str, dict[str, float]] = {}
    for name, outcomes in ((action.name, action.outcomes) for action in edit.actions):
        if name in actions:
            raise InputError(f"two actions are named {name!r}", ("states", edit.state))
        ends = actions[name] = {}
        for outcome in outcomes:
            ends[outcome.target] = round(ends.get(outcome.target, 0) + outcome.probability, 12)
    payoff = _simplify_cell(edit.payoff)
    fields["states"][edit.state] = {"payoff": payoff, "actions": actions, "position": edit.position}
