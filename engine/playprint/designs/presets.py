"""The presets that supply a design request's defaults."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from playprint.environment.grid import MAX_CELLS
from playprint.players.configuration import Model
from playprint.players.parameters import Range
from playprint.players.prospect_theory import CURVATURES

PresetName = Literal["human", "gambles", "paper"]


@dataclass(frozen=True)
class Preset:
    """A player model with the search settings that suit it.

    Attributes:
        purpose: One plain sentence, shown to researchers.
        model: The player model and its priors.
        defaults: Default values of `DesignRequest` fields.
        payoff_decimals: The precision to which the search rounds payoffs.
        slip_decimals: The precision to which the search rounds slip probabilities.
        highest_slip: The maximum slip probability.
    """

    purpose: str
    model: Model
    defaults: dict[str, Any]
    payoff_decimals: int
    slip_decimals: int
    highest_slip: float


# Payoffs and noise are relative to `payoff_scale`, which a request sets to half its largest payoff.
HUMAN_MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    payoff_scale=10,
    traits={
        "gain_curvature": Range(uniform=(0.3, 1.4)),
        "loss_curvature": Range(uniform=(0.3, 1.4)),
        "loss_aversion": Range(log_uniform=(0.4, 4.5)),
        "noise": Range(log_uniform=(0.04, 1.6)),
        "probability_weighting": Range(uniform=(0.5, 1.2)),
        "discount": Range(uniform=(0, 1)),
        "lapse": 0.02,
    },
    targets=(*CURVATURES, "loss_aversion"),
)


def _derive_model(traits: dict[str, Range], **changes: Any) -> Model:
    """Return `HUMAN_MODEL` with the priors of `traits` and the fields of `changes`."""
    traits_field = {"traits": HUMAN_MODEL.traits | traits}
    return Model.model_validate(dict(HUMAN_MODEL) | traits_field | changes)


# The `human` model of version 0.1.0, which its stored requests and published designs keep.
UNSCALED_MODEL = _derive_model({"noise": Range(log_uniform=(0.2, 5))}, payoff_scale=1)

_HUMAN = Preset(
    purpose="Measure people: eight short routes, allowing for noise and short sight.",
    model=HUMAN_MODEL,
    defaults={
        "layout": "lanes",
        "boards": 8,
        "rows": 3,
        "cols": 6,
        "moves": 5,
        "learn": "payoffs",
        "objective": "error",
        "lowest_payoff": -20,
        "highest_payoff": 20,
        "probabilities": "tenths",
        "max_coins": 8,
        "max_slips": 2,
    },
    payoff_decimals=0,
    slip_decimals=1,
    highest_slip=0.9,
)


def _derive_preset(model: Model = HUMAN_MODEL, **defaults: Any) -> Preset:
    """Return the `human` preset with `model` and `defaults`."""
    return replace(_HUMAN, model=model, defaults=_HUMAN.defaults | defaults)


_HUMAN_BY_LAYOUT: dict[str | None, Preset] = {
    "grid": _derive_preset(
        _derive_model({"stay_bias": Range(uniform=(-2, 2))}),
        layout="grid",
        cols=4,
        probabilities="even",
        max_coins=4,
    ),
    "maze": _derive_preset(layout="maze", rows=4, cols=5),
}

PRESETS: dict[PresetName, Preset] = {
    "human": _HUMAN,
    "gambles": replace(
        _derive_preset(layout="grid", boards=40, rows=1, cols=2, moves=1, max_coins=2, max_slips=0),
        purpose="Plain gambles: forty choices of two options, each a sure payoff or a lottery.",
    ),
    "paper": Preset(
        purpose="The setting of Yang et al. (2019): one long board and two traits.",
        model=Model(
            planning="infinite",
            blocked_moves="stay",
            traits={
                "gain_curvature": Range(uniform=(0.5, 1.5)),
                "loss_curvature": Range(uniform=(0.5, 1.5)),
                "discount": 0.95,
            },
            targets=CURVATURES,
        ),
        defaults={
            "layout": "grid",
            "boards": 1,
            "rows": 3,
            "cols": 6,
            "moves": 15,
            "learn": "both",
            "objective": "information",
            "lowest_payoff": -5,
            "highest_payoff": 5,
            "probabilities": "even",
            "max_coins": 0,
            "max_slips": MAX_CELLS,
        },
        payoff_decimals=2,
        slip_decimals=2,
        highest_slip=0.95,
    ),
}


def get_preset(name: PresetName, layout: str | None) -> Preset:
    """Return the preset `name` for `layout`, which is None for given boards."""
    return _HUMAN_BY_LAYOUT.get(layout, _HUMAN) if name == "human" else PRESETS[name]
