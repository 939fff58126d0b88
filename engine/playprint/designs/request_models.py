"""The players that a design search simulates."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from playprint.core.schema import FrozenModel
from playprint.designs.conversion import convert_model
from playprint.designs.schema import MAX_CANDIDATE_MODELS
from playprint.environment.grid import BlockedMoves
from playprint.players.catalog import Trait, get_player_model, resolve_player_model
from playprint.players.configuration import Emphasis, Model, PlayerTypes, PriorKind
from playprint.players.parameters import Range, TraitSetting
from playprint.players.protocol import CHOICE_PARAMETERS, Weighting

DEFAULT_CANDIDATES = ("prospect_theory", "mean_variance", "cumulative_payoff")

PlayerModelName = Annotated[str, BeforeValidator(lambda source: resolve_player_model(source).name)]
CandidateModel = Annotated[
    Annotated[PlayerModelName, Tag("<name>")] | Annotated[Model, Tag("<model>")],
    Discriminator(lambda value: "<model>" if isinstance(value, dict | Model) else "<name>"),
]


class PlayerSettings(FrozenModel):
    """The fields of `DesignRequest` that describe the players. They override a base model.

    Attributes:
        base_model: A design file's `model`, to use instead of the preset's.
        player_model: A player model's name or class. The default is the first of `models`.
        models: The candidates of the objective `models`, as names, classes or whole models.
    """

    base_model: Model | None = None
    player_model: PlayerModelName | None = None
    models: Annotated[tuple[CandidateModel, ...], Field(max_length=MAX_CANDIDATE_MODELS)] = ()
    planning: Literal["infinite", "finite"] | None = None
    blocked_moves: BlockedMoves | None = None
    payoff_scale: float | None = None
    weighting: Weighting | None = None
    traits: dict[Trait, TraitSetting] = Field(default_factory=dict)
    discount: float | None = None
    targets: tuple[Trait, ...] | None = None
    emphasis: Emphasis | None = None
    prior: PriorKind | None = None
    types: PlayerTypes | None = None

    def build_models(self, default: Model, typical_payoff: float) -> tuple[Model, ...]:
        """Return the design's model, followed by the other candidates of `models`.

        Args:
            default: The base model, unless `base_model` or the first of `models` gives one.
            typical_payoff: The `payoff_scale` of a player model with another utility function, if
                the base model has no scale.
        """
        candidates = list(self.models)
        base = self.base_model or default
        if candidates and isinstance(candidates[0], Model) and not self.base_model:
            base = candidates[0]
            candidates[0] = base.player_model
        names = list(dict.fromkeys(c for c in candidates if isinstance(c, str)))
        name = self.player_model or (names[0] if names else base.player_model)
        rules = self._get_overrides("planning", "blocked_moves", "payoff_scale", "weighting")
        traits = base.traits | self._select_traits(base.player_model)
        base = base.model_copy(update=rules | {"traits": traits})

        alternatives = [
            self._convert_model(base, other, typical_payoff) for other in names if other != name
        ]
        # A trait that no candidate has stays in the design's model, whose validation rejects it.
        foreign = {t for other in alternatives for t in other.player.parameters}
        foreign -= get_player_model(name).parameters.keys()
        model = self._convert_model(base, name, typical_payoff)
        traits = model.traits | {t: s for t, s in self._trait_settings.items() if t not in foreign}
        changes = {"traits": traits} | self._get_overrides("targets", "emphasis", "prior", "types")
        models = model.model_copy(update=changes), *alternatives
        return *map(_validate_model, models), *(c for c in candidates if isinstance(c, Model))

    @cached_property
    def _trait_settings(self) -> dict[Trait, TraitSetting]:
        return self.traits | self._get_overrides("discount")

    def _get_overrides(self, *fields: str) -> dict[str, Any]:
        values = {field: getattr(self, field) for field in fields}
        return {field: value for field, value in values.items() if value not in (None, ())}

    def _select_traits(self, player_model: str) -> dict[Trait, TraitSetting]:
        parameters = get_player_model(player_model).parameters
        return {t: setting for t, setting in self._trait_settings.items() if t in parameters}

    def _convert_model(self, base: Model, name: str, typical_payoff: float) -> Model:
        """Return `base` under the player model `name`, unvalidated, with free traits as targets."""
        if get_player_model(name).get_default_priors(base.planning) or name == base.player_model:
            model = convert_model(base, name, typical_payoff)
        else:
            model = base.model_copy(update={"player_model": name, "traits": {}, "emphasis": None})
        traits = model.traits | self._select_traits(name)
        free = [trait for trait, setting in traits.items() if isinstance(setting, Range)]
        shared = base.player.parameters.keys() | CHOICE_PARAMETERS.keys()
        targets = [t for t in base.targets if t in free] + [t for t in free if t not in shared]
        return model.model_copy(
            update={"traits": traits, "targets": tuple(targets or free or base.targets)}
        )


def _validate_model(model: Model) -> Model:
    return Model.model_validate(dict(model))
