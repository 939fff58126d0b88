"""The player models, and lookups of models and traits by name.

A model is built in, is passed as a class in this process, or comes from an installed package that
lists it under the entry point group `ENTRY_POINT_GROUP`.
"""

import logging
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from playprint.core.caches import clear_design_caches
from playprint.core.errors import InputError
from playprint.players.classical import ExpectedUtility, ExpectedValue, MeanVariance
from playprint.players.cumulative_payoff import CumulativePayoff
from playprint.players.limited_depth import LimitedDepth
from playprint.players.parameters import ParameterSpec
from playprint.players.prospect_theory import ProspectTheory
from playprint.players.protocol import PlayerModel

type PlayerModelSource = str | PlayerModel | type[PlayerModel]

ENTRY_POINT_GROUP = "playprint.player_models"
BUILT_IN_MODELS: tuple[PlayerModel, ...] = (
    ProspectTheory(),
    ExpectedValue(),
    ExpectedUtility(),
    MeanVariance(),
    CumulativePayoff(),
    LimitedDepth(),
)

log = logging.getLogger(__name__)
_built_in = {player.name: player for player in BUILT_IN_MODELS}
_registered: dict[str, PlayerModel] = {}


def get_player_model(name: str) -> PlayerModel:
    """Return the player model called `name`, or raise an `InputError` that lists the models."""
    found = _built_in.get(name) or _registered.get(name) or _load_installed_models().get(name)
    if isinstance(found, Exception):
        raise InputError(f"the installed player model {name!r} failed to load: {found}")
    if found is None:
        names = ", ".join(player.name for player in iter_player_models())
        raise InputError(
            f"{name[:60]!r} is not a player model here; use one of {names}, or install the package "
            "that provides it"
        )
    return found


def iter_player_models() -> Iterator[PlayerModel]:
    """Yield the built-in models, then those of this process, then those of installed packages."""
    yield from BUILT_IN_MODELS
    yield from list(_registered.values())
    for name, player in _load_installed_models().items():
        if isinstance(player, PlayerModel) and name not in _registered:
            yield player


def register_player_model[Source: PlayerModel | type[PlayerModel]](source: Source) -> Source:
    """Let designs in this process name the model `source`, and return it, as a class decorator.

    It replaces an earlier model of the same name, as when a notebook cell runs again.

    Raises:
        InputError: If the model has no name of its own, or invalid parameters.
    """
    player = _create_model(source)
    previous = _registered.get(player.name)
    if type(previous) is not type(player) or vars(previous) != vars(player):
        _registered[player.name] = player
        clear_design_caches()
    return source


def resolve_player_model(source: PlayerModelSource) -> PlayerModel:
    """Return the model that `source` names, or register `source` if it is a class or an object."""
    if isinstance(source, str):
        return get_player_model(source)
    if built_in := next((p for p in BUILT_IN_MODELS if type(p) in (source, type(source))), None):
        return built_in
    return get_player_model(register_player_model(source).name)


def _create_model(source: object) -> PlayerModel:
    player = source() if isinstance(source, type) and issubclass(source, PlayerModel) else source
    if not isinstance(player, PlayerModel):
        raise InputError(f"{source!r:.60} is not a name or a subclass of PlayerModel")
    label, name = type(player).__name__, getattr(player, "name", None)
    if not isinstance(name, str) or not name.isidentifier() or name in _built_in:
        raise InputError(f"{label}.name must be an identifier that no built-in model has: {name!r}")
    for trait, spec in player.parameters.items():
        is_valid = isinstance(spec, ParameterSpec) and spec.minimum <= spec.default <= spec.maximum
        if not (is_valid and trait.isidentifier()):
            raise InputError(
                f"{label}.parameters[{trait!r}] must be a ParameterSpec whose default is within "
                "its bounds, under a key that is an identifier"
            )
    return player


@cache
def _load_installed_models() -> dict[str, PlayerModel | Exception]:
    """Load every entry point. One that fails is reported only to the designs that name it."""
    models: dict[str, PlayerModel | Exception] = {}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            models[entry_point.name] = player = _create_model(entry_point.load())
            if player.name != entry_point.name:
                raise InputError(f"its class has the name {player.name!r}")
        except Exception as error:
            log.warning("The player model %r failed to load", entry_point.name, exc_info=True)
            models[entry_point.name] = error
    return models


class _TraitSpecs(Mapping[str, ParameterSpec]):
    """The parameters of all models. If two share a name, the earlier model's spec is used."""

    def __getitem__(self, name: str) -> ParameterSpec:
        for player in iter_player_models():
            if name in player.parameters:
                return player.parameters[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for player in iter_player_models() for name in player.parameters})

    def __len__(self) -> int:
        return sum(1 for _ in self)


# For labels where no design is available. Take bounds and defaults from `model.player`.
TRAITS: Mapping[str, ParameterSpec] = _TraitSpecs()


def _validate_trait_name(name: str) -> str:
    if name not in TRAITS:
        raise ValueError(f"{name!r} is not a trait; use one of {', '.join(TRAITS)}")
    return name


_BUILT_IN_TRAITS = list({name: None for player in BUILT_IN_MODELS for name in player.parameters})
Trait = Annotated[
    str,
    AfterValidator(_validate_trait_name),
    WithJsonSchema({"type": "string", "enum": _BUILT_IN_TRAITS}),
]
