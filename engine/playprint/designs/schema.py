"""The design file: a player model and the boards to play."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_serializer,
    model_validator,
)
lazy import pandas as pd

from playprint.core.display import Displayable
from playprint.core.errors import FieldPath, InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.designs.frames import build_payoffs_frame, build_traits_frame
from playprint.environment.boards import LOCATION_COLUMNS
from playprint.environment.graphs import AnyBoard
from playprint.environment.transitions import BoardShape, HasShape, list_reachable_nodes
from playprint.players.configuration import Model

MAX_BOARDS = 100_000
# The limits of a design that can be played. One of single moves may exceed them for analysis.
MAX_PLAYABLE_BOARDS = 2000
MAX_STATES = 20_000
MAX_TOTAL_MOVES = 2000
MAX_POOL_MOVES = 50_000

# Infinite planning solves a linear system over the states of a graph with uncertain transitions.
MAX_LINEAR_SYSTEM_STATES = 200
MAX_FILE_BYTES = 25_000_000
# Spaces, escapes and default values make a file at most this many times as long as compact JSON.
MAX_EXPANSION = 6
MAX_JSON_DEPTH = 64
MAX_CANDIDATE_MODELS = 6
MAX_FORMS = 6
_FINGERPRINT_KEYS = {"model", "alternative_models", "boards", "adaptive", "forms"}
_SIZE_MESSAGE = f"a design file has at most {MAX_FILE_BYTES:,} bytes"
_DEPTH_MESSAGE = f"the JSON of a design file is nested at most {MAX_JSON_DEPTH} levels deep"


class Adaptive(FrozenModel):
    """Each player gets `rounds` boards of the pool, selected from their posterior so far.

    With `stop_at`, play ends early once no target has more than that fraction of its prior
    variance left. With `alternative_models`, boards are selected to identify the model, and play
    ends once the likeliest model is wrong with at most that probability.
    """

    rounds: Annotated[int, Field(ge=1)]
    stop_at: Annotated[float, Field(gt=0, lt=1)] | None = None


class Design(Displayable, FrozenModel):
    """A player model with priors, and the boards to play or, if `adaptive`, to select from.

    Attributes:
        alternative_models: The other models that the design is meant to tell apart from `model`.
        forms: The number of parallel forms. `boards` lists each form's boards or pool in turn, and
            a play uses one form.
    """

    # Keys that other tools add at the top level are kept.
    model_config = ConfigDict(extra="allow")

    format: Literal[1, 2] = 1
    name: Annotated[str, Field(min_length=1, max_length=120)] = "Untitled design"
    model: Model
    alternative_models: tuple[Model, ...] = create_omittable_field(())
    boards: Annotated[tuple[AnyBoard, ...], Field(min_length=1, max_length=MAX_BOARDS)]
    adaptive: Adaptive | None = None
    forms: Annotated[int, Field(ge=1, le=MAX_FORMS)] = create_omittable_field(1)
    provenance: dict[str, JsonValue] | None = None

    @model_validator(mode="before")
    @classmethod
    def _validate_structure(cls, data: Any) -> Any:
        """Reject oversized input before it is parsed. The schema bounds the depth of `boards`."""
        if not isinstance(data, dict):
            return data
        if isinstance(boards := data.get("boards"), list) and len(boards) > MAX_BOARDS:
            raise InputError(
                f"there are {len(boards):,} and the limit is {MAX_BOARDS:,}", ("boards",)
            )
        for key in data.keys() - {"boards"}:
            if _is_too_deep(data[key], MAX_JSON_DEPTH - 1):
                raise InputError(_DEPTH_MESSAGE, (str(key)[:60],))
        return data

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if len(self.boards) % self.forms:
            raise InputError(
                f"{len(self.boards)} boards do not divide into {self.forms}", ("forms",)
            )
        if self.forms > 1 and self.alternative_models:
            raise InputError("a design with alternative_models has only one", ("forms",))
        if self.rounds > self.form_size:
            raise ValueError(
                f"adaptive.rounds is {self.rounds} but the pool has {self.form_size} boards"
            )
        validate_candidate_models(self.candidate_models, ("alternative_models",))
        for index in sorted({s: i for i, s in reversed(list(enumerate(self.shapes)))}.values()):
            try:
                self.boards[index].validate_reachable_actions(self.model.blocked_moves)
            except InputError as error:
                raise InputError(error.message, ("boards", index)) from None
        is_table = self.model.planning == "finite" and all(b.moves == 1 for b in self.boards)
        if self.adaptive or not is_table:
            self.validate_playable()
        vars(self)["format"] = self._get_required_format(self.format)
        self._validate_size()
        return self

    def _validate_size(self) -> None:
        """Limit the file that `to_json` writes, so that any design can be read again."""
        rest = self.model_dump_json(exclude={*_FINGERPRINT_KEYS, "format"})
        if MAX_EXPANSION * (self._digest[1] + len(rest.encode())) <= MAX_FILE_BYTES:
            return
        if (size := len(self.to_json())) > MAX_FILE_BYTES:
            raise InputError(f"{_SIZE_MESSAGE}, and this one is written with {size:,}")

    def validate_playable(self) -> None:
        """Raise an `InputError` if the design is too large to play, simulate or train for.

        Such a design holds the one-move boards of a table of choices, of which each participant saw
        a few. It supports only the exact posterior and population analysis.
        """
        validate_workload(self.model, self.shapes, self.rounds)

    @cached_property
    def is_playable(self) -> bool:
        """Whether `validate_playable` passes."""
        try:
            self.validate_playable()
        except InputError:
            return False
        return True

    @field_serializer("format")
    def _get_required_format(self, _stated: int) -> int:
        """Return the lowest format that can state the design, whichever one its file named."""
        if self.alternative_models or self.forms > 1:
            return 2
        return max(self.model.required_format, *(board.required_format for board in self.boards))

    @property
    def candidate_models(self) -> tuple[Model, ...]:
        return self.model, *self.alternative_models

    def __str__(self) -> str:
        boards = (f"Board {n}, moves: {b.moves}\n{b}" for n, b in enumerate(self.boards, 1))
        return "\n\n".join([self.name, *boards])

    def to_frames(self) -> dict[str, pd.DataFrame]:
        """Return the model's `traits` and the boards' `payoffs` as data frames."""
        return {"traits": build_traits_frame(self.model), "payoffs": build_payoffs_frame(self)}

    def _get_headline(self) -> str:
        boards = f"{self.rounds:,} board{'s' * (self.rounds > 1)}"
        boards += f" of a pool of {self.form_size:,}" * bool(self.adaptive)
        boards += f" in each of {self.forms} forms" * (self.forms > 1)
        return (
            f"Design {self.name!r}: {boards}, {self.total_moves:,} moves, {self.model.player_model}"
        )

    def _build_overview(self) -> pd.DataFrame:
        return build_traits_frame(self.model)

    @cached_property
    def shapes(self) -> tuple[BoardShape, ...]:
        """Each board's topology under the model's `blocked_moves`, with its move count."""
        return tuple(board.get_shape(self.model.blocked_moves) for board in self.boards)

    @cached_property
    def location_columns(self) -> tuple[str, ...]:
        """The columns that locate a move in this design's moves table."""
        used = {column for board in self.boards for column in board.location_columns}
        return tuple(column for column in LOCATION_COLUMNS if column in used)

    @property
    def rounds(self) -> int:
        """The maximum number of boards that one player gets."""
        return self.adaptive.rounds if self.adaptive else self.form_size

    @property
    def form_size(self) -> int:
        """The number of boards in each form, or in each form's pool."""
        return len(self.boards) // self.forms

    def list_form_boards(self, form: int) -> range:
        """Return the numbers of the boards of `form`. Forms and boards count from 1."""
        if not 1 <= form <= self.forms:
            raise InputError(f"form is {form}, but the design has 1 to {self.forms}")
        return range((form - 1) * self.form_size + 1, form * self.form_size + 1)

    def get_form(self, board: int) -> int:
        """Return the form that has the `board`. Forms and boards count from 1."""
        return (board - 1) // self.form_size + 1

    @cached_property
    def total_moves(self) -> int:
        """The maximum number of moves that one player makes."""
        return _count_max_moves(self.shapes, self.rounds)

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the keys that affect play and inference, so not of the name or notes."""
        return self._digest[0]

    @cached_property
    def _digest(self) -> tuple[str, int]:
        """The fingerprint, and the number of bytes that it hashes."""
        content = self.model_dump_json(include=_FINGERPRINT_KEYS, exclude_defaults=True).encode()
        return sha256(content).hexdigest(), len(content)

    @classmethod
    def from_json(cls, content: str | bytes) -> Self:
        """Parse the content of a design file, or raise an `InputError` that names the field."""
        if len(content) > MAX_FILE_BYTES:
            raise InputError(_SIZE_MESSAGE)
        try:
            return cls.model_validate(json.loads(content))
        except ValidationError as error:
            raise InputError.from_details(error.errors()) from None
        except RecursionError:
            raise InputError(_DEPTH_MESSAGE) from None
        except ValueError as error:
            raise InputError(f"the design file is not JSON: {error}") from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read the design file at `path`; see `from_json`."""
        with Path(path).open("rb") as file:
            return cls.from_json(file.read(MAX_FILE_BYTES + 1))

    def to_json(self) -> str:
        """Return the content of the design file, with one board per line."""
        content = self.model_dump(mode="json", exclude_none=True)
        boards = ",\n".join(f"  {json.dumps(board)}" for board in content.pop("boards"))
        keys = "".join(f" {json.dumps(k)}: {json.dumps(v)},\n" for k, v in content.items())
        return f'{{\n{keys} "boards": [\n{boards}\n ]\n}}\n'

    def save(self, path: str | Path) -> None:
        """Write the design file to `path`."""
        Path(path).write_text(self.to_json(), encoding="utf-8")


def validate_candidate_models(models: Sequence[Model], path: FieldPath) -> None:
    """Raise an `InputError` for the field at `path` unless `models` can be told apart by play."""
    if len(models) > MAX_CANDIDATE_MODELS:
        raise InputError(f"give at most {MAX_CANDIDATE_MODELS} models, not {len(models)}", path)
    if any(models.count(model) > 1 for model in models):
        raise InputError("two of the models are equal", path)
    if len({(model.planning, model.blocked_moves) for model in models}) > 1:
        raise InputError("all models must have the same planning and blocked_moves", path)


def count_states(model: Model, shape: HasShape) -> int:
    """Return the number of states of `shape`: nodes, or with finite planning (move, node) pairs."""
    topology = shape.topology
    if model.planning == "infinite":
        return len(topology.distances)
    return sum(map(len, list_reachable_nodes(topology, topology.start, shape.moves)[:-1]))


def validate_workload(model: Model, shapes: Iterable[HasShape], rounds: int) -> None:
    """Raise an `InputError` if `shapes` have too many states, or `rounds` too many moves."""
    counts = Counter(shapes)
    if (boards := counts.total()) > MAX_PLAYABLE_BOARDS:
        raise InputError(
            f"there are {boards:,} boards and the limit for play is {MAX_PLAYABLE_BOARDS:,}",
            ("boards",),
        )
    for topology in (shape.topology for shape in counts if model.planning == "infinite"):
        size = len(topology.distances)
        if size > MAX_LINEAR_SYSTEM_STATES and not topology.has_one_exit_per_action:
            raise InputError(
                f"a graph with uncertain transitions has {size:,} states and the limit with "
                f"infinite planning is {MAX_LINEAR_SYSTEM_STATES}; use finite planning",
                ("boards",),
            )
    if (states := sum(n * count_states(model, shape) for shape, n in counts.items())) > MAX_STATES:
        raise InputError(
            f"there are {states:,} situations to plan for and the limit is {MAX_STATES:,}; "
            "use fewer boards, cells or moves",
            ("boards",),
        )
    if (moves := _count_max_moves(counts.elements(), rounds)) > MAX_TOTAL_MOVES:
        raise InputError(
            f"a play would last {moves:,} moves and the limit is {MAX_TOTAL_MOVES:,}; "
            "use fewer boards or moves",
            ("boards",),
        )
    if (moves := sum(count * shape.moves for shape, count in counts.items())) > MAX_POOL_MOVES:
        raise InputError(
            f"the pool has {moves:,} moves and the limit is {MAX_POOL_MOVES:,}; "
            "use fewer boards or moves",
            ("boards",),
        )


def _is_too_deep(value: Any, depth: int) -> bool:
    """Return whether `value` has more than `depth` levels of objects and arrays."""
    if not isinstance(value, dict | list | tuple):
        return False
    children = value.values() if isinstance(value, dict) else value
    return depth < 1 or any(_is_too_deep(child, depth - 1) for child in children)


def _count_max_moves(shapes: Iterable[HasShape], rounds: int) -> int:
    return sum(sorted((shape.moves for shape in shapes), reverse=True)[:rounds])
