"""The bodies of the play API."""

from typing import Annotated, Self

from pydantic import BaseModel, Field

from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.environment.graphs import AnyBoard
from playprint.environment.transitions import Action
from playprint_app.play.move_service import MoveSubmission
from playprint_app.play.state import Play
from playprint_app.studies.fields import Line
from playprint_app.studies.participation.step_runner import Participant

Location = Annotated[
    dict[str, int | str], Field(description="`row` and `col` on a grid, or `state` on a graph.")
]


class NewParticipant(FrozenModel):
    """A participant to start, or to resume if the study knows the `id`."""

    id: Annotated[Line, Field(max_length=200, description="Stored as `recruiter_id`.")]
    condition: str | None = Field(default=None, description="Default: balanced assignment.")
    session: int = Field(default=1, ge=1, le=1000)
    is_preview: bool = Field(default=False, description="Works in a draft, and is never data.")


class NewMove(MoveSubmission, extra="forbid"):
    """An `action` in the game `step`. `step` and `sequence` are those of the current `game`."""

    step: str


class Arrival(BaseModel):
    """Where an action ends with some `probability`, and the lottery that is then drawn."""

    location: Location
    probability: float
    payoffs: list[float]
    probabilities: list[float]


class GameState(BaseModel):
    """The choice that a participant faces. `round` counts their boards, and `move` is on this one.

    `layout` is the whole board as in a design file, and `board` its number in that file.
    """

    step: str
    sequence: int
    round: int
    round_count: int
    move: int
    board: int
    layout: AnyBoard
    location: Location
    options: dict[Action, list[Arrival]]

    @classmethod
    def from_play(cls, step_name: str, play: Play) -> Self | None:
        """Return the state of `play`, or None if it is over."""
        if (position := play.position) is None:
            return None
        board, location = play.design.boards[position.board - 1], (position.row, position.col)
        return cls(
            step=step_name,
            sequence=len(play.steps) + 1,
            round=play.finished_board_count + 1,
            round_count=play.design.rounds,
            move=position.move,
            board=position.board,
            layout=board,
            location=board.get_location_columns(location),
            options=_list_options(play.design, board, location),
        )


def _list_options(
    design: Design, board: AnyBoard, location: tuple[int, int]
) -> dict[Action, list[Arrival]]:
    table = board.compile_transitions(design.model.blocked_moves)
    topology = table.topology
    node = topology.nodes[location]
    return {
        action: [
            Arrival(
                location=board.get_location_columns(topology.locations[target]),
                probability=probability,
                payoffs=list(board.lotteries[target].payoffs),
                probabilities=list(board.lotteries[target].probabilities),
            )
            for target, probability in table.get_outcomes(node, action)
            if probability > 0
        ]
        for action in topology.get_options(node)
    }


class ParticipantState(BaseModel):
    """A participant in their latest session.

    `step` is null once they are not `active`. If there is a `step` but no `game`, they take that
    step in a browser at `url`, which is their secret. `bonus_cents` is set when they complete.
    """

    number: int
    session: int
    status: str
    condition: str | None
    step: str | None
    game: GameState | None
    bonus_cents: int | None
    url: str

    @classmethod
    def from_session(cls, session: Participant, base_url: object) -> Self:
        """Return the state of `session` on the server at `base_url`, which ends with a slash."""
        row, step = session.row, session.step
        play = session.get_play(step) if step else None
        return cls(
            number=row.number,
            session=row.session,
            status=row.status,
            condition=row.condition,
            step=step.name if step else None,
            game=GameState.from_play(step.name, play) if step and play else None,
            bonus_cents=row.bonus_cents,
            url=f"{base_url}{session.url.removeprefix('/')}",
        )


class MoveOutcome(BaseModel):
    """Where a move ended and what it paid, which is null if the study hides outcomes."""

    location: Location
    payoff: float | None
    participant: ParticipantState
