"""The protocol of a validation study, and the detection of one in any protocol."""

from collections import Counter
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.designs.library import get_library_id
from playprint.population.validation import convert_gambles
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design, get_named_design
from playprint_app.studies.protocol import (
    FEE_PER_MINUTE,
    Protocol,
    create_default_protocol,
    estimate_duration,
)
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import get_design_names, get_protocol_type
from playprint_app.studies.service import create_study
from playprint_app.studies.steps.base import Step, get_games
from playprint_app.studies.steps.game import GameStep
from playprint_app.studies.steps.session import MAX_DAYS, SessionStep

# A multiple of the six combinations of task order and form order.
PLANNED_PARTICIPANTS = 120


class ValidationRequest(FrozenModel):
    """The ids of the two designs, and the days until the retest; 0 for a single session."""

    game: str
    gambles: str
    days: Annotated[float, Field(ge=0, le=MAX_DAYS)] = 0


class ValidationTasks(NamedTuple):
    """The id of the design that everyone plays twice, and that of the gambles."""

    game: str
    gambles: str


def get_default_tasks() -> ValidationTasks:
    """Return the library's designed game and its optimised gambles."""
    return ValidationTasks(get_library_id("lanes"), get_library_id("gambles"))


def find_validation_tasks(db: Database, protocol: Protocol) -> ValidationTasks | None:
    """Return the tasks if each condition plays one design twice, gambles once, and no other."""
    first, *others = (
        Counter(game.design for game in get_games(protocol.get_steps(arm))) for arm in protocol.arms
    )
    if sorted(first.values()) != [1, 2] or any(counts != first for counts in others):
        return None
    tasks = ValidationTasks(*(design_id for design_id, _ in first.most_common()))
    return (
        tasks if all(board.moves == 1 for board in get_design(db, tasks.gambles).boards) else None
    )


def create_validation_study(db: Database, user: User, request: ValidationRequest) -> str:
    """Create a draft in which the game is played twice and the gambles once.

    Returns:
        The study's id.

    Raises:
        InputError: If a design is not accessible, or the two cannot be compared.
    """
    if not {request.game, request.gambles} <= get_design_names(db, user).keys():
        raise InputError("Choose the game and the gambles among your designs.")
    if request.game == request.gambles:
        raise InputError("Choose two different designs.")
    game, game_id = get_named_design(db, request.game), request.game
    convert_gambles(game, get_named_design(db, request.gambles))  # validates
    default = create_default_protocol(get_protocol_type(db), game_id, get_design(db, game_id))
    index = [step.game is None for step in default.steps].index(False)
    before, after = default.steps[:index], default.steps[index + 1 :]
    conditions, tasks = _build_task_steps(ValidationTasks(game_id, request.gambles))
    if request.days:
        conditions, tasks = conditions[:2], tasks[:3]
        retest = [GameStep(name="retest", design=game_id), *after]
        session = SessionStep(name="return", opens_after_days=request.days)
        minutes = estimate_duration([session, *retest], partial(get_design, db))
        after = (session.model_copy(update={"fee": _compute_fee(minutes)}), *retest)
    draft = type(default)(conditions=conditions, steps=(*before, *tasks, *after))
    minutes = draft.estimate_minutes(partial(get_design, db))
    payment = default.payment.model_copy(update={"fee": _compute_fee(minutes)})
    protocol = draft.model_copy(update={"minutes": minutes, "payment": payment})
    name = f"Validation of {game.name}"[:120]
    return create_study(db, user, name, protocol, Recruitment(cap=PLANNED_PARTICIPANTS))


def _build_task_steps(tasks: ValidationTasks) -> tuple[tuple[str, ...], list[Step]]:
    """Return a condition for each position of the gambles, and the steps of all of them."""
    conditions = "gambles first", "gambles second", "gambles last"
    first, second, last = (
        GameStep(name="gambles", design=tasks.gambles, conditions=(name,), shuffle_boards=True)
        for name in conditions
    )
    test, retest = (GameStep(name=name, design=tasks.game) for name in ("test", "retest"))
    return conditions, [first, test, second, retest, last]


def _compute_fee(minutes: int) -> float:
    return round(minutes * FEE_PER_MINUTE, 2)
