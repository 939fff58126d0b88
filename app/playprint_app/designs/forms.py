"""Map the design and planner forms to engine requests. A blank field takes its default."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import TypeAdapter
from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.layouts import Layout
from playprint.designs.presets import PRESETS, get_preset
from playprint.designs.requests import DesignRequest
from playprint.evaluation.board_planner import validate_participant_count
from playprint.evaluation.planner import Question
from playprint.players.catalog import TRAITS, Trait, iter_player_models
from playprint.players.configuration import Model
from playprint.players.prospect_theory import CURVATURES
from playprint_app.web.forms import label_errors, read_text_fields

LABELS = {
    "preset": "Preset",
    "effort": "Effort",
    "name": "Name",
    "layout": "Layout",
    "boards": "Boards",
    "rows": "Rows",
    "cols": "Columns",
    "moves": "Moves per board",
    "adaptive": "Adaptive play",
    "stop_at": "Stop early at",
    "lowest_payoff": "Lowest payoff",
    "highest_payoff": "Highest payoff",
    "max_coins": "Lottery limit",
    "probabilities": "Lotteries",
    "max_slips": "Slip limit",
    "learn": "Optimise",
    "objective": "Objective",
    "method": "Method",
    "player_model": "Player model",
    "planning": "Planning",
    "payoff_scale": "Payoff scale",
    "weighting": "Weighting function",
    "prior": "Joint prior",
    "seed": "Seed",
}
TYPE_TRAITS: tuple[Trait, ...] = (*CURVATURES, "loss_aversion")
TYPE_ROW_COUNT = 6
DEFAULT_TYPE_SD = 0.1

ERROR_LABELS = (
    LABELS
    | {"targets": "Targets", "types": "Player types", "sd": "standard deviation"}
    | {"alpha": "Significance level", "power": "Power", "trait": "Trait"}
    | {"comparison": "Between", "icc": "Stability"}
    | {"difference": "Difference", "correlation": "Correlation", "mean": "mean", "weight": "weight"}
    | {"topology": "Boards of another design", "models": "Models to tell apart"}
    | {"participants": "Participants available", "pilot": "The pilot"}
    | {trait: spec.label for trait, spec in TRAITS.items()}
)


@label_errors(ERROR_LABELS)
def parse_design_request(form: FormData, topology: Design | None = None) -> DesignRequest:
    """Return the request in the design `form`, or raise an `InputError` that labels the field.

    `topology` is the design that the form's field of that name refers to.
    """
    fields = read_text_fields(form)
    values: dict[str, Any] = {name: fields[name] for name in LABELS if name in fields}
    # The form always submits a layout, also where it is hidden or overridden.
    if topology or values.get("preset", "human") != "human":
        values.pop("layout", None)
    values["topology"], values["models"] = topology, form.getlist("models") or None
    values["traits"] = {
        t: setting for t in TRAITS if (setting := _parse_trait(fields, t)) is not None
    }
    values["targets"] = form.getlist("targets") or None
    values["types"] = [
        player_type
        for row in range(TYPE_ROW_COUNT)
        if (player_type := _parse_player_type(fields, row))
    ] or None
    # An option that requires another setting also sets its default.
    if values.get("max_slips", "0") != "0":
        values.setdefault("learn", "both")
    if values.get("method") == "variational":
        values.setdefault("objective", "information")
    return DesignRequest.model_validate(values)


def _parse_trait(fields: dict[str, str], trait: Trait) -> Any:
    """Return the fixed value, range or tie of `trait`, or None to use the preset."""
    shape, low, high = (fields.get(f"{trait}.{key}") for key in ("shape", "low", "high"))
    if shape is None or shape in TRAITS:
        return shape
    if shape == "fixed":
        if low is None:
            raise InputError("give the value to fix it at", (trait,))
        return low
    if low is None or high is None:
        raise InputError("give both ends of the range", (trait,))
    return {shape: (low, high)}


def _parse_player_type(fields: dict[str, str], row: int) -> dict[str, Any] | None:
    """Return the player type in the 0-based `row`, or None if the row is blank."""
    prefix = f"types.{row}."
    values = {name.removeprefix(prefix): v for name, v in fields.items() if name.startswith(prefix)}
    if not values:
        return None
    if "name" not in values or values.keys().isdisjoint(TYPE_TRAITS):
        raise InputError(f"row {row + 1} needs a name and at least one trait's mean", ("types",))
    sd = values.get("sd", DEFAULT_TYPE_SD)
    traits = {trait: {"mean": values[trait], "sd": sd} for trait in TYPE_TRAITS if trait in values}
    return {"name": values["name"], "traits": traits, "weight": values.get("weight", 1)}


def parse_planner_question(model: Model, form: Mapping[str, str]) -> Question:
    """Read the planner's form.

    Args:
        model: The design's model, whose free traits the form lists.
        form: The submitted form.

    Returns:
        The validated question. Call under `label_errors(ERROR_LABELS)` to reword its errors.
    """
    fields = read_text_fields(form)
    effect = "correlation" if fields.get("effect") == "correlation" else "difference"
    if effect not in fields:
        raise InputError(f"give the {effect} that you want to detect")
    population = {}
    for trait in model.ranges:
        mean, sd = fields.get(f"{trait}.mean"), fields.get(f"{trait}.sd")
        if mean and sd:
            population[trait] = {"mean": mean, "sd": sd}
        elif mean or sd or trait == fields.get("trait"):
            message = "give both its mean and its standard deviation among your participants"
            raise InputError(message, (trait,))
    values = {name: fields[name] for name in ("trait", effect, "power", "alpha") if name in fields}
    if effect == "difference" and fields.get("comparison", "between") != "between":
        values |= {name: fields[name] for name in ("comparison", "icc") if name in fields}
    return Question.model_validate(values | {"population": population})


def parse_available_participants(form: Mapping[str, str]) -> int | None:
    """Read the planner's optional sample size, under `label_errors(ERROR_LABELS)`."""
    fields = {name: text for name, text in read_text_fields(form).items() if name == "participants"}
    participants = TypeAdapter(dict[str, int]).validate_python(fields).get("participants")
    if participants is not None:
        validate_participant_count(participants)
    return participants


def build_form_context() -> dict[str, Any]:
    """Return the constants of the design form, and the player models that are available."""
    by_layout = {layout: get_preset("human", layout) for layout in get_args(Layout)}
    return {
        "LABELS": LABELS,
        "PRESETS": PRESETS,
        "DEFAULTS": by_layout | {name: PRESETS[name] for name in ("gambles", "paper")},
        "PLAYER_MODELS": list(iter_player_models()),
        "TYPE_TRAITS": TYPE_TRAITS,
        "TYPE_ROW_COUNT": TYPE_ROW_COUNT,
        "DEFAULT_TYPE_SD": DEFAULT_TYPE_SD,
    }
