"""The settings of a design search."""

from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.designs import Adaptive, Design
from playprint.designs.layouts import Layout, clear_payoffs, create_template, replace_payoffs
from playprint.designs.pilots import Pilot
from playprint.designs.presets import PRESETS, UNSCALED_MODEL, Preset, PresetName, get_preset
from playprint.designs.request_models import DEFAULT_CANDIDATES, PlayerSettings
from playprint.designs.schema import validate_candidate_models, validate_workload
from playprint.environment.boards import MAX_MOVES, Board
from playprint.environment.graphs import AnyBoard, GraphBoard
from playprint.environment.grid import MAX_CELLS, validate_grid_size
from playprint.environment.lotteries import Cell, Payoff, Probability
from playprint.players.configuration import Model
lazy from playprint.mdp.choice_table import MAX_HISTORY_ROWS
lazy from playprint.mdp.histories import MAX_HISTORIES, get_history_space

Learn = Literal["payoffs", "both"]
Objective = Literal["information", "error", "types", "models"]
LotteryProbabilities = Literal["even", "tenths"]
Effort = Literal["quick", "standard", "thorough"]
Method = Literal["exact", "variational"]

MAX_DESIGNED_BOARDS = 64
POOL_PER_ROUND: dict[Effort, int] = {"quick": 4, "standard": 22, "thorough": 32}
# Selection for `models` keeps every board's likelihoods under every candidate in memory.
MODELS_POOL_PER_ROUND: dict[Effort, int] = {"quick": 3, "standard": 5, "thorough": 12}
SHAPE_FIELDS = ("layout", "rows", "cols", "moves")
_MAX_LANE_MOVES = MAX_CELLS // PRESETS["human"].defaults["rows"] - 1
_STORED_REQUEST_FIELDS = {
    *("preset", "boards", "rows", "cols", "moves", "adaptive", "learn", "lowest_payoff"),
    *("highest_payoff", "max_coins", "max_slips", "locks", "start", "objective", "effort", "seed"),
}
_STORED_POOL_EMPHASIS = {"gain_curvature": 0.6, "loss_curvature": 1.7, "loss_aversion": 1.1}

Count = Annotated[int, Field(ge=1, le=MAX_CELLS)]
Boards = Annotated[tuple[AnyBoard, ...], Field(max_length=MAX_DESIGNED_BOARDS)]
Limit = Annotated[int, Field(ge=0, le=MAX_CELLS)]


class Lock(FrozenModel):
    """A cell that the search leaves as given.

    Row 1 is at the bottom. The n-th state of a graph is at row 1, col n.
    """

    board: Count = 1
    row: Count
    col: Count
    payoff: Cell
    slip: Probability = 0


class DesignRequest(PlayerSettings):
    """A search's settings. Whatever is left out, or None, comes from the preset.

    Attributes:
        pilot: The population to design for. It supplies `base_model`, whose priors are its own.
        topology: Boards, or a `Design`, whose payoffs the search replaces. They are repeated up to
            the number of `boards`. A design also supplies `base_model`.
        layout: With the preset `human`, the default is "grid" if other settings describe a grid.
        start: Boards to improve on. They and `topology` replace the defaults of `SHAPE_FIELDS`.
        probabilities: Whether a lottery is a fair coin, or has any probability in tenths.
    """

    preset: PresetName = "human"
    name: Annotated[str, Field(min_length=1, max_length=120)] | None = None
    boards: Annotated[int, Field(ge=1, le=MAX_DESIGNED_BOARDS)]
    layout: Layout | None = None
    rows: Count | None = None
    cols: Count | None = None
    moves: Annotated[int, Field(ge=1, le=MAX_MOVES)] | None = None
    topology: Boards = ()
    pilot: Pilot | None = None
    adaptive: bool = False
    stop_at: Annotated[float, Field(gt=0, lt=1)] | None = None

    learn: Learn
    lowest_payoff: Annotated[Payoff, Field(strict=False)]
    highest_payoff: Annotated[Payoff, Field(strict=False)]
    probabilities: LotteryProbabilities
    max_coins: Limit
    max_slips: Limit
    locks: tuple[Lock, ...] = ()
    start: Boards = ()

    method: Method = "exact"
    objective: Objective
    effort: Effort = "standard"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @model_validator(mode="before")
    @classmethod
    def _apply_preset_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {field: value for field, value in data.items() if value is not None}
        if "pilot" in data:
            with suppress(ValidationError):  # the field's own validation reports it
                data = _get_pilot_defaults(Pilot.model_validate(data["pilot"])) | data
        if isinstance(source := data.get("topology"), Design):
            data = _get_design_defaults(source) | data
            data["topology"] = source.boards[:MAX_DESIGNED_BOARDS]
        name: PresetName = next((name for name in PRESETS if data.get("preset") == name), "human")
        if name == "human" and not data.get("topology") and "layout" not in data:
            data = _get_stored_request_defaults(data) | data
            data |= {"layout": "grid"} if _is_grid_implied(data) else {}
        defaults = dict(get_preset(name, str(data.get("layout"))).defaults)
        if isinstance(given := data.get("topology") or data.get("start"), list | tuple) and given:
            defaults = {field: v for field, v in defaults.items() if field not in SHAPE_FIELDS}
            defaults["boards"] = min(len(given), MAX_DESIGNED_BOARDS)
        elif data.get("layout", defaults["layout"]) == "lanes":
            defaults |= _get_lane_defaults(data, defaults["moves"])
        if data.get("models"):
            defaults["objective"] = "models"
        elif data.get("objective") == "models":
            data["models"] = DEFAULT_CANDIDATES
        return defaults | data

    @property
    def resolved_preset(self) -> Preset:
        return get_preset(self.preset, self.layout)

    @cached_property
    def candidate_models(self) -> tuple[Model, ...]:
        """The design's model, followed by its alternatives under the objective `models`."""
        default = self.resolved_preset.model
        scale = max(-self.lowest_payoff, self.highest_payoff) / 2
        if default.payoff_scale != 1:
            default = default.model_copy(update={"payoff_scale": scale})
        return self.build_models(default, scale)

    @property
    def model(self) -> Model:
        """The preset's model with this request's overrides."""
        return self.candidate_models[0]

    @cached_property
    def has_latent_states(self) -> bool:
        """Whether any candidate's choices depend on payoff draws that moves do not record."""
        has_history = any(template.moves > 1 for template in self.templates)
        return has_history and any(m.player.has_latent_states for m in self.candidate_models)

    @cached_property
    def templates(self) -> tuple[Board | GraphBoard, ...]:
        """By round, a board with the topology and the locks, whose other payoffs are 0."""
        if given := self.start or self.topology:
            blank = [clear_payoffs(given[index % len(given)]) for index in range(self.boards)]
        else:
            assert self.layout and self.rows and self.cols and self.moves
            shape, first_seed = (self.rows, self.cols, self.moves), self.seed * MAX_DESIGNED_BOARDS
            blank = [
                create_template(self.layout, *shape, first_seed + i) for i in range(self.boards)
            ]
        for lock in self.locks:
            location, index = (lock.row, lock.col), lock.board - 1
            if index >= self.boards or location not in blank[index].get_topology().nodes:
                raise InputError(
                    f"there is no row {lock.row}, col {lock.col} on board {lock.board}", ("locks",)
                )
            if lock.slip and isinstance(blank[index], GraphBoard):
                raise InputError(f"board {lock.board} is a graph, so it has no slips", ("locks",))
            changes = {location: lock.payoff}, {location: lock.slip}
            blank[index] = replace_payoffs(blank[index], *changes)
        return tuple(blank)

    @property
    def pool_size(self) -> int:
        """The number of boards in the design; each player gets `boards` of them."""
        per_round = MODELS_POOL_PER_ROUND if self.models else POOL_PER_ROUND
        return self.boards * (per_round[self.effort] if self.adaptive else 1)

    def create_design(self, boards: tuple[Board | GraphBoard, ...]) -> Design:
        """Return a design of `boards`, with this request recorded as its provenance."""
        request = self.model_dump(mode="json", exclude_none=True)
        pilot = {"pilot": request.pop("pilot")} if self.pilot else {}
        return Design(
            name=self.title,
            model=self.model,
            alternative_models=self.candidate_models[1:],
            boards=boards,
            adaptive=Adaptive(rounds=self.boards, stop_at=self.stop_at) if self.adaptive else None,
            provenance={"playprint": version("playprint"), "request": request, **pilot},
        )

    @property
    def title(self) -> str:
        first, search = self.templates[0], f"{self.effort} search"
        search += f", seed {self.seed}" * bool(self.seed)
        search += ", to identify models" * bool(self.models)
        count = f"{self.boards} {'adaptive ' * self.adaptive}"
        if self.preset == "gambles":
            subject = f"{count}gamble{'s' * (self.boards > 1)}"
        elif self.topology or isinstance(first, GraphBoard):
            subject = f"{count}board{'s' * (self.boards > 1)} on a given topology"
        elif self.layout == "lanes":
            subject = f"{count}board{'s' * (self.boards > 1)} of {first.rows} lanes"
        elif self.boards > 1:
            kind = "mazes" if self.layout == "maze" else "boards"
            subject = f"{count}{kind} of {first.rows} × {first.cols}"
        else:
            kind = "maze" if self.layout == "maze" else "path" if first.rows == 1 else "grid"
            subject = f"{first.rows} × {first.cols} {kind}"
        return self.name or f"{subject}, {search}"

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        stated = {f: value for f in SHAPE_FIELDS if (value := getattr(self, f)) is not None}
        if self.topology and (stated or self.start):
            raise InputError("is set by the topology; leave it out", (next(iter(stated), "start"),))
        if self.start:
            fields = "rows", "cols", "moves"
            shapes = [tuple(getattr(board, f, None) for f in fields) for board in self.start]
            expected = [tuple(map(stated.get, fields, shape, strict=True)) for shape in shapes]
            if len(shapes) != self.boards or shapes != expected:
                raise InputError(
                    f"must be {self.boards} boards with (rows, cols, moves) {expected[0]}; "
                    f"got {shapes}",
                    ("start",),
                )
        elif not self.topology:
            assert self.rows and self.cols and self.moves
            validate_grid_size(self.rows, self.cols, ("rows",))
            if self.layout == "lanes" and self.rows < 2:
                raise InputError("must be at least 2 for lanes", ("rows",))
            if self.layout == "lanes" and self.cols != self.moves + 1:
                raise InputError(
                    f"must be {self.moves + 1} for lanes, one more than the moves", ("cols",)
                )
        if self.preset == "gambles" and (self.topology or self.layout not in (None, "grid")):
            raise InputError("gambles have their own; use the preset 'human'", ("layout",))
        if self.adaptive and self.boards < 2:
            raise InputError(f"adaptive play needs at least 2, not {self.boards}", ("boards",))
        if self.adaptive and (self.locks or self.start):
            raise InputError(
                "a pool cannot have locked cells or boards to start from", ("adaptive",)
            )
        return self

    @model_validator(mode="after")
    def _validate_search_settings(self) -> Self:
        step = 10.0**-self.resolved_preset.payoff_decimals
        if self.highest_payoff - self.lowest_payoff < 2 * step:
            raise InputError(
                f"must be at least {2 * step:g} above the lowest payoff", ("highest_payoff",)
            )
        try:
            validate_candidate_models(self.candidate_models, ("models",))
        except ValidationError as error:
            raise InputError.from_details(error.errors()) from None
        self._validate_workload()
        if self.pilot:
            self.pilot.validate_units(self.model)
        if self.objective == "types" and not self.model.player_types:
            raise InputError(
                "'types' needs player types that fit the traits' ranges", ("objective",)
            )
        if self.models and self.objective != "models":
            raise InputError(f"need the objective 'models', not {self.objective!r}", ("models",))
        if self.objective == "models" and len(self.candidate_models) < 2:
            raise InputError("name at least 2 different models", ("models",))
        if self.stop_at and not self.adaptive:
            raise InputError("only adaptive play can stop early", ("stop_at",))
        if self.method == "variational":
            self._validate_variational_method()
        return self

    def _validate_workload(self) -> None:
        rule, shapes, copies = self.model.blocked_moves, [], self.pool_size // self.boards
        for template in self.templates:
            template.validate_reachable_actions(rule)
            shapes += [self.add_searched_slips(template).get_shape(rule)] * copies
        validate_workload(self.model, shapes, self.boards)
        if self.has_latent_states:
            spaces = list(map(get_history_space, shapes))
            if not all(spaces) or sum(s.choice_count for s in spaces if s) >= MAX_HISTORY_ROWS:
                raise InputError(
                    f"a player model with latent state allows {MAX_HISTORIES:,} sequences of moves "
                    f"on a board and {MAX_HISTORY_ROWS:,} choices in all; use fewer moves",
                    ("moves",),
                )

    def add_searched_slips(self, template: Board | GraphBoard) -> Board | GraphBoard:
        """Return `template`, or a copy that slips everywhere if its slips are to be learned."""
        if self.learn == "payoffs" or isinstance(template, GraphBoard):
            return template
        slip = ((0.5,) * template.cols,) * template.rows
        return template.model_copy(update={"slip": slip})

    def _validate_variational_method(self) -> None:
        if self.adaptive or self.objective != "information":
            raise InputError(
                "'variational' designs fixed boards for the objective 'information' only",
                ("method",),
            )
        first = self.templates[0]
        is_plain = isinstance(first, Board) and not (first.actions or first.walls)
        shape_count = len({template.get_shape() for template in self.templates})
        if not is_plain or shape_count > 1 or self.has_latent_states:
            raise InputError(
                "'variational' needs grids of one size without walls, and a player model without "
                "latent state",
                ("method",),
            )


def _is_grid_implied(data: dict[str, Any]) -> bool:
    """Return whether the settings in `data`, which name no layout, describe grids with `stay`."""
    if isinstance(start := data.get("start"), list | tuple) and start:
        fields = (dict(board) if isinstance(board, BaseModel) else board for board in start)
        return all(isinstance(f, dict) and not (f.get("actions") or "states" in f) for f in fields)
    return bool(
        data.keys() & {"rows", "cols"}
        or (isinstance(moves := data.get("moves"), int) and moves > _MAX_LANE_MOVES)
        or data.get("locks")
        or data.get("learn") == "both"
        or data.get("max_slips") not in (None, 0, "0")
        or data.get("method") == "variational"
        or data.get("planning") == "infinite"
        or (isinstance(traits := data.get("traits"), dict) and "stay_bias" in traits)
    )


def _get_stored_request_defaults(data: dict[str, Any]) -> dict[str, Any]:
    """Return the model that `data` meant if version 0.1.0 stored it, in a job or a design file.

    A stored request states every field, and that version had no `probabilities`.
    """
    if "probabilities" in data or not data.keys() >= _STORED_REQUEST_FIELDS:
        return {}
    emphasis = _STORED_POOL_EMPHASIS if data["adaptive"] else None
    return {"base_model": UNSCALED_MODEL.model_copy(update={"emphasis": emphasis})}


def _get_design_defaults(design: Design) -> dict[str, Any]:
    """Return the settings that a design implies when it is given as the topology."""
    return _get_model_defaults(design.model) | {"boards": min(design.rounds, MAX_DESIGNED_BOARDS)}


def _get_pilot_defaults(pilot: Pilot) -> dict[str, Any]:
    """Return the settings that `pilot` implies."""
    preset = "paper" if pilot.model.planning == "infinite" else "human"
    return _get_model_defaults(pilot.search_model) | {"preset": preset}


def _get_model_defaults(model: Model) -> dict[str, Any]:
    defaults: dict[str, Any] = {"base_model": model}
    if (scale := model.payoff_scale) > 1:
        defaults |= {"lowest_payoff": -2 * scale, "highest_payoff": 2 * scale}
    return defaults


def _get_lane_defaults(data: dict[str, Any], moves: int) -> dict[str, int]:
    """Return the `moves` and `cols` that follow from whichever of them `data` has."""
    try:
        moves = int(data.get("moves") or max(2, int(data.get("cols", moves + 1))) - 1)
    except TypeError, ValueError, OverflowError:
        return {}  # the fields' own validation reports it
    return {"moves": moves, "cols": min(max(moves, 1), MAX_MOVES) + 1}
