"""Graph boards, which state any finite Markov decision process."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Self
from unicodedata import is_normalized

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.environment.boards import BaseBoard, Board, Move
from playprint.environment.grid import BlockedMoves
from playprint.environment.lotteries import (
    MAX_OUTCOMES,
    Cell,
    PayoffDistribution,
    Probability,
    normalise_probabilities,
    validate_total_probability,
)
from playprint.environment.transitions import (
    MAX_NODES,
    Action,
    Location,
    TransitionTable,
    get_shared_topology,
)

MAX_ACTIONS = 64
MAX_NAME_LENGTH = 60


def _validate_name(name: str) -> str:
    """Accept the names that a moves table returns unchanged."""
    is_plain = name == name.strip() and name.isprintable() and is_normalized("NFC", name)
    if not (is_plain and 1 <= len(name) <= MAX_NAME_LENGTH):
        raise ValueError(
            f"a name has 1 to {MAX_NAME_LENGTH} printable characters in Unicode form NFC, without "
            "spaces at its ends"
        )
    return name


def _validate_outcomes(outcomes: dict[str, float]) -> dict[str, float]:
    validate_total_probability(outcomes.values())
    return outcomes


Name = Annotated[str, AfterValidator(_validate_name)]
Outcomes = Annotated[
    dict[str, Probability], Field(max_length=MAX_OUTCOMES), AfterValidator(_validate_outcomes)
]
Coordinate = Annotated[float, Field(strict=True, ge=-1e6, le=1e6)]


class GraphState(FrozenModel):
    """One state of a graph.

    Attributes:
        payoff: What entering the state pays: a number, a pair for a fair coin, or a `Lottery`.
        actions: For each action, the probability of each next state. A terminal state has none.
        position: Where to draw the state, as (x, y) in any unit, with y increasing upward.
    """

    payoff: Cell
    actions: dict[Name, Outcomes] = Field(default_factory=dict)
    position: tuple[Coordinate, Coordinate] | None = None


class GraphBoard(BaseBoard):
    """Named states and actions. The nodes are the states, in the order written.

    Attributes:
        start: The name of the state in which play starts.
        states: The states by name.
    """

    location_columns: ClassVar[tuple[str, ...]] = ("state",)

    start: str
    states: Annotated[dict[Name, GraphState], Field(min_length=1, max_length=MAX_NODES)]

    @model_validator(mode="after")
    def _validate_graph(self) -> Self:
        if self.start not in self.states:
            raise InputError(f"{self.start!r} is not a state", ("start",))
        for name, state in self.states.items():
            for action, outcomes in state.actions.items():
                if unknown := [target for target in outcomes if target not in self.states]:
                    path = "states", name, "actions", action
                    raise InputError(f"{unknown[0]!r} is not a state", path)
            if (state.position is None) != (self.states[self.start].position is None):
                raise InputError(
                    "is missing; give every state a position, or none",
                    ("states", name if state.position is None else self.start, "position"),
                )
        if len(self.actions) > MAX_ACTIONS:
            raise InputError(
                f"there are {len(self.actions)} action names and the limit is {MAX_ACTIONS}; "
                "reuse names across states",
                ("states",),
            )
        self.validate_reachable_actions("stay")
        return self

    def __hash__(self) -> int:
        return hash((self.moves, self.start, self.state_names, self.lotteries))

    def __str__(self) -> str:
        """Format one state per line, with its payoff and its actions."""
        lines = []
        for (name, state), lottery in zip(self.states.items(), self.lotteries, strict=True):
            actions = (
                f"{action} -> "
                + ", ".join(target + f" ({100 * p:g}%)" * (p < 1) for target, p in ends.items())
                for action, ends in state.actions.items()
            )
            label = f"  {name}{' (start)' * (name == self.start)}: {lottery}"
            lines.append("; ".join([label, *actions]))
        return "\n".join(lines)

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        """The names by node."""
        return tuple(self.states)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        """The action names of all states, in order of first appearance."""
        return tuple({action: None for state in self.states.values() for action in state.actions})

    @property
    def positions(self) -> tuple[tuple[float, float], ...] | None:
        """The drawing positions by node, if the board states them."""
        return tuple(s.position for s in self.states.values() if s.position is not None) or None

    @cached_property
    def lotteries(self) -> tuple[PayoffDistribution, ...]:
        return tuple(PayoffDistribution.from_cell(state.payoff) for state in self.states.values())

    @property
    def required_format(self) -> int:
        return 2

    def compile_transitions(self, blocked_moves: BlockedMoves = "stay") -> TransitionTable:
        return self._transitions

    @cached_property
    def _nodes(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.states)}

    @cached_property
    def _transitions(self) -> TransitionTable:
        targets, probabilities, mask = [], [], []
        for name, state in self.states.items():
            by_action = [
                {self._nodes[end]: p for end, p in state.actions.get(a, {name: 1}).items() if p}
                for a in self.actions
            ]
            targets.append(tuple(map(tuple, by_action)))
            probabilities.append(tuple(normalise_probabilities(o.values()) for o in by_action))
            mask.append(tuple(action in state.actions for action in self.actions))
        locations = tuple(map(self.get_location, self.states))
        topology = get_shared_topology(
            self.actions, locations, tuple(targets), tuple(mask), self._nodes[self.start]
        )
        return TransitionTable(topology, tuple(probabilities))

    def get_location(self, state: str) -> Location:
        """Return the `row, col` of a `Move` in `state`, or raise an `InputError`."""
        if state not in self._nodes:
            names = ", ".join(self.state_names[:20])
            raise InputError(f"state is {state[:MAX_NAME_LENGTH]!r}, but the board has {names}")
        return 1, self._nodes[state] + 1

    def get_location_columns(self, location: Location) -> dict[str, int | str]:
        return {"state": self.state_names[location[1] - 1]}

    def _validate_location(self, move: Move) -> None:
        if move.location not in self.get_topology().nodes:
            raise InputError(
                f"row, col is {move.row}, {move.col}, but the states of board {move.board} are at "
                f"row 1, col 1 to {len(self.states)}"
            )


def _get_board_tag(board: Any) -> str:
    is_graph = isinstance(board, GraphBoard) or (isinstance(board, dict) and "states" in board)
    return "<graph>" if is_graph else "<grid>"


AnyBoard = Annotated[
    Annotated[Board, Tag("<grid>")] | Annotated[GraphBoard, Tag("<graph>")],
    Discriminator(_get_board_tag),
]
