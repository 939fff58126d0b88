"""What a pilot study says about a population, and the designs that are derived from it."""

from importlib.metadata import version
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator
lazy import pandas as pd

from playprint.core.display import Displayable, create_frame
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.designs.frames import describe_prior
from playprint.designs.schema import Design
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint.players.parameters import Normal

MAX_DRAW_COUNT = 100
MAX_NAME_LENGTH = 120
# The fields of a model on which the meaning of a trait's value depends.
_UNIT_FIELDS = ("player_model", "payoff_scale", "weighting")

type Moments = dict[Trait, Normal]


class Pilot(Displayable, FrozenModel):
    """A pilot's population, from `playprint.population.summarize_pilot`. It describes no person.

    Attributes:
        name: The name of the pilot.
        people: The number of participants.
        model: The pilot design's model, in which each measured trait's prior is the posterior
            predictive distribution of a new participant.
        population: Each measured trait's mean and standard deviation within conditions.
        draws: Posterior draws of `population`.
    """

    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
    people: Annotated[int, Field(ge=1)]
    model: Model
    population: Annotated[Moments, Field(min_length=1)]
    draws: Annotated[tuple[Moments, ...], Field(min_length=1, max_length=MAX_DRAW_COUNT)]

    @model_validator(mode="after")
    def _validate_traits(self) -> Self:
        if fixed := self.population.keys() - self.model.ranges.keys():
            raise InputError("is not a free trait of the model", ("population", min(fixed)))
        if any(draw.keys() != self.population.keys() for draw in self.draws):
            raise InputError("each must have the traits of population", ("draws",))
        return self

    @property
    def search_model(self) -> Model:
        """`model`, with a prior for `discount` if it has none, as after a table of gambles."""
        prior = self.model.player.get_default_priors(self.model.planning).get("discount")
        if prior is None or "discount" in self.model.traits:
            return self.model
        return Model.model_validate(
            dict(self.model) | {"traits": self.model.traits | {"discount": prior}}
        )

    def validate_units(self, model: Model) -> None:
        """Raise an `InputError` unless traits have the same meaning in `model` as in the pilot."""
        for field in _UNIT_FIELDS:
            if (actual := getattr(model, field)) != (expected := getattr(self.model, field)):
                message = f"its traits hold for the {field} {expected!r}, not {actual!r}"
                raise InputError(message, ("pilot",))

    def apply_to(self, design: Design) -> Design:
        """Return the boards of `design` with this pilot's priors, and the pilot as provenance.

        Raises:
            InputError: If `validate_units` rejects the model of `design`.
        """
        self.validate_units(design.model)
        priors = {t: self.model.ranges[t] for t in self.population if t in design.model.ranges}
        model = dict(design.model) | {"traits": design.model.traits | priors, "prior": "full"}
        return derive_design(design, "after a pilot", self, model=model)

    def to_frame(self) -> pd.DataFrame:
        """Return each measured trait's mean, standard deviation and new prior."""
        return create_frame(
            {"trait": trait, **dict(normal), "prior": describe_prior(self.model.ranges[trait])}
            for trait, normal in self.population.items()
        )

    def _get_headline(self) -> str:
        return f"Pilot {self.name!r}: {self.people:,} participants"

    def _build_overview(self) -> pd.DataFrame:
        return self.to_frame()


def find_pilot(design: Design) -> Pilot | None:
    """Return the pilot that the provenance of `design` records, if it is valid for `design`."""
    sources = design.provenance or {}, _get_origin(design)
    try:
        pilot = Pilot.model_validate(next((s["pilot"] for s in sources if "pilot" in s), None))
        pilot.validate_units(design.model)
    except ValidationError, InputError:
        return None
    return pilot


def derive_design(design: Design, suffix: str, pilot: Pilot | None, **changes: object) -> Design:
    """Return a validated copy of `design`, whose provenance records its origin and `pilot`.

    Args:
        design: The original design.
        suffix: Words to append to its name.
        pilot: The pilot of the copy, if any.
        **changes: The fields to replace.

    Raises:
        InputError: If the copy is invalid.
    """
    origin = {key: value for key, value in _get_origin(design).items() if key != "pilot"}
    provenance: dict[str, object] = {"playprint": version("playprint"), "edited_from": origin}
    provenance |= {"pilot": pilot.model_dump(mode="json", exclude_none=True)} if pilot else {}
    name = f"{design.name[: MAX_NAME_LENGTH - len(suffix) - 2]}, {suffix}"
    try:
        return Design.model_validate(
            dict(design) | {"name": name, "provenance": provenance} | changes
        )
    except ValidationError as error:
        raise InputError.from_details(error.errors()) from None


def _get_origin(design: Design) -> dict[str, Any]:
    origin = (design.provenance or {}).get("edited_from", design.provenance)
    return origin if isinstance(origin, dict) else {}
