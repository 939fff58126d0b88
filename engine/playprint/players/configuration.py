"""The `model` section of a design file: the player model, its traits' priors, and player types."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.environment.grid import BlockedMoves
from playprint.environment.lotteries import MAX_PAYOFF
from playprint.players.catalog import Trait, get_player_model, resolve_player_model
from playprint.players.parameters import Normal, Range, TraitSetting
from playprint.players.prospect_theory import CURVATURES, ProspectTheory
from playprint.players.protocol import DEFAULT_WEIGHTING, PlayerModel, Weighting

DEFAULT_PLAYER_MODEL = ProspectTheory.name
MIN_PAYOFF_SCALE = 1e-6


def _sort_traits(by_trait: dict[Trait, Any]) -> dict[Trait, Any]:
    """Order the keys so that results and fingerprints depend on no file's or list's order."""
    names = [*ProspectTheory.parameters, *sorted(by_trait)]
    return {trait: by_trait[trait] for trait in names if trait in by_trait}


_SORTED = AfterValidator(_sort_traits)
Emphasis = Annotated[dict[Trait, Annotated[float, Field(ge=0.01, le=100)]], _SORTED]


class PlayerType(FrozenModel):
    """A named cluster of players. Traits that it leaves out follow their ranges."""

    name: Annotated[str, Field(min_length=1, max_length=60)]
    traits: Annotated[dict[Trait, Normal], Field(min_length=1), _SORTED]
    weight: Annotated[float, Field(gt=0)] = 1


PAPER_TYPES = tuple(
    PlayerType(
        name=name,
        traits={t: Normal(mean=mean, sd=0.1) for t, mean in zip(CURVATURES, means, strict=True)},
    )
    for name, means in {
        "Loss-neutral": (1.0, 1.0),
        "Gain-seeking": (1.2, 0.7),
        "Loss-averse": (0.7, 1.2),
    }.items()
)

PriorKind = Literal["full", "diagonal", "types"]
PlayerTypes = Annotated[tuple[PlayerType, ...], Field(min_length=2, max_length=12)]


class Model(FrozenModel):
    """How players choose, and the prior over their traits.

    Attributes:
        player_model: The name of the player model. A subclass of `PlayerModel` is also accepted.
        planning: Whether players plan to the last move or over an infinite horizon.
        blocked_moves: Whether a move into an edge or a wall stays in place or is not offered.
        payoff_scale: The unit in which players see payoffs: the stake at which `loss_aversion` is
            the ratio of a loss to a gain.
        weighting: The form of the probability weighting function.
        traits: A fixed value, a range, or the name of another trait, for each parameter. Those left
            out have their defaults.
        targets: The free traits to measure.
        prior: Whether the free traits are independent (`full`), have one curvature high where the
            other is low (`diagonal`), or are a mixture of `types`.
        types: The player types.
        emphasis: The weight of each target's error when boards are designed and selected.
    """

    player_model: str = create_omittable_field(DEFAULT_PLAYER_MODEL)
    planning: Literal["infinite", "finite"]
    blocked_moves: BlockedMoves
    payoff_scale: float = create_omittable_field(1.0, ge=MIN_PAYOFF_SCALE, le=MAX_PAYOFF)
    weighting: Weighting = create_omittable_field(DEFAULT_WEIGHTING)
    traits: Annotated[dict[Trait, TraitSetting], _SORTED]
    targets: Annotated[tuple[Trait, ...], Field(min_length=1)]
    prior: PriorKind = "full"
    types: PlayerTypes | None = None
    emphasis: Emphasis | None = None

    @property
    def player(self) -> PlayerModel:
        return get_player_model(self.player_model).configure(self)

    @property
    def ranges(self) -> dict[Trait, Range]:
        """The priors of the free traits."""
        return {name: prior for name, prior in self.traits.items() if isinstance(prior, Range)}

    @property
    def ties(self) -> dict[Trait, Trait]:
        """For each tied trait, the trait whose value it shares."""
        return {name: source for name, source in self.traits.items() if isinstance(source, str)}

    @property
    def required_format(self) -> int:
        """The lowest design file format that can state this model."""
        defaults = DEFAULT_PLAYER_MODEL, 1, DEFAULT_WEIGHTING
        has_new_keys = (self.player_model, self.payoff_scale, self.weighting) != defaults
        has_new_priors = not all(prior.is_flat for prior in self.ranges.values())
        return 2 if has_new_keys or has_new_priors or self.ties or "stay_bias" in self.traits else 1

    @property
    def player_types(self) -> tuple[PlayerType, ...]:
        """The model's own types, or else the paper's three for the paper's model or prior."""
        if self.types:
            return self.types
        # The paper's types differ only in curvature, and mislabel players who differ otherwise.
        is_paper_model = (
            self.player_model == ProspectTheory.name
            and self.ranges.keys() == set(CURVATURES)
            and self.get_bounds("loss_aversion") == (1, 1)
        )
        return self.get_paper_types() if is_paper_model or self.prior == "types" else ()

    def get_paper_types(self) -> tuple[PlayerType, ...]:
        """Return the paper's three player types if the ranges contain them."""
        return () if any(map(self._find_unsupported_trait, PAPER_TYPES)) else PAPER_TYPES

    def get_source(self, trait: Trait) -> Trait:
        """Return the trait whose value `trait` shares, or `trait` itself if it is not tied."""
        setting = self.traits.get(trait)
        return setting if isinstance(setting, str) else trait

    def get_bounds(self, trait: Trait) -> tuple[float, float]:
        """Return the lowest and the highest value of `trait`; they are equal if it is fixed."""
        source = self.get_source(trait)
        setting = self.traits.get(source, self.player.parameters[source].default)
        assert not isinstance(setting, str)
        return setting.bounds if isinstance(setting, Range) else (setting, setting)

    def _find_unsupported_trait(self, player_type: PlayerType) -> Trait | None:
        """Return a trait of the type that is fixed, or whose mean is outside its range."""
        for trait, normal in player_type.traits.items():
            prior = self.ranges.get(trait)
            if prior is None or not prior.bounds[0] <= normal.mean <= prior.bounds[1]:
                return trait
        return None

    @field_validator("player_model", mode="before")
    @classmethod
    def _validate_player_model(cls, source: Any) -> str:
        return resolve_player_model(source).name

    @model_validator(mode="after")
    def _validate_traits(self) -> Self:
        parameters = self.player.parameters
        for trait in self.traits:
            if not (spec := parameters.get(trait)):
                raise InputError(f"is not a parameter of {self.player_model}", ("traits", trait))
            if (source := self.get_source(trait)) not in parameters:
                raise InputError(
                    f"{source!r} is not a number, a prior or a parameter of {self.player_model}",
                    ("traits", trait),
                )
            if source in self.ties:
                raise InputError(
                    f"is tied to {source}, which must then be fixed or free", ("traits", trait)
                )
            for value in self.get_bounds(trait):
                if not spec.minimum <= value <= spec.maximum:
                    raise InputError(
                        f"must lie between {spec.minimum} and {spec.maximum}, not {value:g}",
                        ("traits", trait),
                    )
        self.player.validate_configuration(self)
        return self

    @model_validator(mode="after")
    def _validate_targets_and_types(self) -> Self:
        for target in self.targets:
            if target not in self.ranges:
                raise InputError("this target has no prior; give it a range", ("traits", target))
            if self.targets.count(target) > 1:
                raise InputError(f"{target} is named twice", ("targets",))
        names = [player_type.name for player_type in self.types or ()]
        for player_type in self.types or ():
            if trait := self._find_unsupported_trait(player_type):
                raise InputError(
                    f"the type {player_type.name!r} needs a range that holds its mean",
                    ("traits", trait),
                )
            if names.count(player_type.name) > 1:
                raise InputError(f"two have the same name, {player_type.name!r}", ("types",))
        if self.prior == "types" and not self.player_types:
            raise InputError("'types' needs player types; list them under types", ("prior",))
        if self.prior == "diagonal" and not set(CURVATURES) <= set(self.ranges):
            raise InputError("'diagonal' needs a range for both curvatures", ("prior",))
        return self
