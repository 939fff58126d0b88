"""An unsaved copy of a design with edited or locked cells and states."""

from collections import defaultdict
from functools import cached_property
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter, ValidationError

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.environment.graphs import AnyBoard
from playprint.environment.lotteries import PayoffDistribution
from playprint.environment.transitions import Location
from playprint_app.designs.edits import (
    CellEdit,
    Edit,
    RulesEdit,
    StateEdit,
    apply_edits,
    describe_nodes,
    rename_states,
)
from playprint_app.web.forms import label_error, label_errors

# The 1-based number of a board, and the location of a node on it.
type NodeKey = tuple[int, int, int]

_EDITS_ADAPTER = TypeAdapter(list[Edit])


class DesignDraft:
    """A design with edits applied.

    Args:
        original: The saved design.
        edits_json: A JSON array of `Edit` objects. The last edit of a cell or a state wins.

    Attributes:
        boards: The boards with the edits applied.

    Raises:
        InputError: If an edit is invalid, or makes its board invalid.
    """

    def __init__(self, original: Design, edits_json: str = "[]") -> None:
        try:
            edits = _EDITS_ADAPTER.validate_json(edits_json)
        except ValidationError as error:
            cause = label_error(InputError.from_details(error.errors()), {})
            raise InputError(cause.message, label=f"changed cell {cause.label}".strip()) from None
        self.original = original
        self._edits: dict[int, list[Edit]] = defaultdict(list)
        for edit in {edit.key: edit for edit in edits}.values():
            self._edits[edit.board].append(edit)
        if (number := max(self._edits, default=0)) > len(original.boards):
            raise InputError(f"there is no board {number}")
        self.boards = tuple(
            self._edit_board(board, number) if number in self._edits else board
            for number, board in enumerate(original.boards, 1)
        )

    def _edit_board(self, board: AnyBoard, number: int) -> AnyBoard:
        try:
            with label_errors({}):
                edits = self._edits[number]
                edited = rename_states(apply_edits(board, edits), edits)
                edited.validate_reachable_actions(self.original.model.blocked_moves)
        except InputError as error:
            label = f"Board {number} {' '.join(map(str, error.path))}".strip()
            raise InputError(error.message, label=label) from None
        return edited

    def describe_nodes(self, number: int) -> dict[Location, CellEdit | StateEdit]:
        """Return the nodes of the edited board `number`, with states named as the edits do."""
        board = apply_edits(self.original.boards[number - 1], self._edits.get(number, ()))
        return describe_nodes(board, number)

    @cached_property
    def _edited_nodes(self) -> dict[NodeKey, tuple[CellEdit | StateEdit, bool]]:
        """The content of each edited node that exists, and whether it is locked."""
        nodes = {}
        for number, edits in self._edits.items():
            locks = {edit.key: edit.locked for edit in edits if not isinstance(edit, RulesEdit)}
            for location, node in self.describe_nodes(number).items():
                if node.key in locks:
                    nodes[number, *location] = node, locks[node.key]
        return nodes

    @cached_property
    def changed_nodes(self) -> set[NodeKey]:
        """The cells and states that differ from the original."""
        originals = {
            node.key: _get_content(node)
            for number in self._edits
            for node in describe_nodes(self.original.boards[number - 1], number).values()
        }
        return {
            (number, row, col)
            for (number, row, col), (node, _) in self._edited_nodes.items()
            if _get_content(node) != originals.get(node.key)
            or (
                isinstance(node, StateEdit)
                and self.boards[number - 1].get_location_columns((row, col))["state"] != node.state
            )
        }

    @cached_property
    def is_changed(self) -> bool:
        """Whether any board differs from the original."""
        return any(self.boards[n - 1] != self.original.boards[n - 1] for n in self._edits)

    @cached_property
    def locks(self) -> dict[NodeKey, dict[str, Any]]:
        """The fields of the `Lock` of each locked cell and state."""
        return {
            key: dict(zip(("board", "row", "col"), key, strict=True))
            | node.model_dump(include={"payoff", "slip"})
            for key, (node, is_locked) in self._edited_nodes.items()
            if is_locked and node.payoff is not None
        }

    @property
    def search_request(self) -> object:
        """The unvalidated request of the search that produced the original, or None."""
        provenance = self.original.provenance or {}
        source = provenance.get("edited_from", provenance)
        return source.get("request") if isinstance(source, dict) else None

    @label_errors({})
    def build_design(self, name: str | None = None) -> Design:
        """Return the edited design, named `name` or else like the original.

        Extra keys from other tools, such as scores, describe the original and are dropped.
        """
        original = self.original
        source: dict[str, Any] = {"name": original.name, "fingerprint": original.fingerprint}
        source["request"] = self.search_request
        return Design(
            name=name or original.name,
            model=original.model,
            alternative_models=original.alternative_models,
            boards=self.boards,
            adaptive=original.adaptive,
            forms=original.forms,
            provenance={"playprint": version("playprint"), "edited_from": source},
        )


def _get_content(node: CellEdit | StateEdit) -> object:
    """Return what `node` states, regardless of the order of its payoffs."""
    if node.payoff is None:
        return None
    outcomes = sorted(zip(*PayoffDistribution.from_cell(node.payoff), strict=True))
    return outcomes, node.model_dump(exclude={"payoff"})
