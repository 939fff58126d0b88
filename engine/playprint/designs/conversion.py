"""A design's boards under another player model, for comparing models."""

from collections.abc import Sequence
from statistics import median

from pydantic import ValidationError

from playprint.core.errors import InputError
from playprint.designs.schema import Design, validate_candidate_models
from playprint.environment.boards import BaseBoard
from playprint.players.catalog import BUILT_IN_MODELS, PlayerModelSource, resolve_player_model
from playprint.players.configuration import MIN_PAYOFF_SCALE, Model
from playprint.players.parameters import Range, TraitSetting
from playprint.players.protocol import CHOICE_PARAMETERS
lazy from playprint.mdp.choice_table import ChoiceTable


def convert_design(design: Design, player_model: PlayerModelSource) -> Design:
    """Return a design with the boards of `design` and the result of `convert_model`.

    Args:
        design: Any design.
        player_model: A model's name, or a subclass of `PlayerModel`.

    Raises:
        InputError: If the player model is unknown or does not apply to the design.
    """
    player = resolve_player_model(player_model)
    if player.name == design.model.player_model:
        return design
    player.validate_boards(design.boards)
    model = convert_model(design.model, player.name, compute_typical_payoff(design.boards))
    converted = Design(
        name=design.name,
        model=model,
        boards=design.boards,
        adaptive=design.adaptive,
        forms=design.forms,
    )
    if player.has_latent_states:
        ChoiceTable(model, converted.boards)  # raises if a board has too many latent states
    return converted


def convert_model(model: Model, player_model: PlayerModelSource, typical_payoff: float) -> Model:
    """Return `model` with another player model, changing as little else as possible.

    Traits that both player models have keep their settings, so that a comparison tests the theories
    and not their priors. Other traits get their default priors. Noise is in units of utility, so
    under another utility function it keeps only a prior that is relative to a `payoff_scale`.

    Args:
        model: The model to convert.
        player_model: A model's name, or a subclass of `PlayerModel`.
        typical_payoff: The `payoff_scale` to use if `model` has none and the utility changes.

    Raises:
        InputError: If the player model is unknown or cannot plan as `model` says.
    """
    old, new = model.player, resolve_player_model(player_model)
    if new.name == old.name:
        return model
    keeps_units = type(new).compute_utility is type(old).compute_utility and (
        new.parameters.keys() >= old.parameters.keys() > CHOICE_PARAMETERS.keys()
    )
    shared = new.parameters.keys() & old.parameters.keys()
    has_scale = model.payoff_scale != 1
    if not keeps_units and not (has_scale and "noise" in model.ranges):
        shared -= {"noise"}
    shared -= {trait for trait, source in model.ties.items() if source not in shared}
    priors = new.get_default_priors(model.planning)
    traits: dict[str, TraitSetting] = {t: prior for t, prior in priors.items() if t not in shared}
    traits |= {trait: setting for trait, setting in model.traits.items() if trait in shared}
    free = [trait for trait in new.parameters if isinstance(traits.get(trait), Range)]
    own = [trait for trait in free if trait not in shared and trait not in CHOICE_PARAMETERS]
    targets = [*(trait for trait in model.targets if trait in free), *own] or free
    changes: dict[str, object] = {"player_model": new.name, "traits": traits, "targets": targets}
    if not keeps_units:
        scale = model.payoff_scale if has_scale else max(MIN_PAYOFF_SCALE, typical_payoff)
        changes |= {"payoff_scale": scale, "prior": "full", "types": None, "emphasis": None}
    try:
        return Model.model_validate(dict(model) | changes)
    except ValidationError as error:
        raise InputError.from_details(error.errors()) from None


def list_candidate_models(
    design: Design, sources: Sequence[PlayerModelSource | Model]
) -> tuple[Model, ...]:
    """Return the design's model, followed by the other models that `sources` name.

    A design's own alternatives keep their priors. Other names are converted as in a search.

    Raises:
        InputError: If a model is unknown, or the models cannot be told apart by play.
    """
    payoffs = (x for board in design.boards for lottery in board.lotteries for x in lottery.payoffs)
    scale = max(map(abs, payoffs)) / 2
    known = {model.player_model: model for model in reversed(design.candidate_models)}
    models = [design.model]
    for source in sources:
        if not isinstance(source, Model):
            name = resolve_player_model(source).name
            source = known.get(name) or convert_model(design.model, name, scale)
        models += [source] * (source not in models)
    validate_candidate_models(models, ("models",))
    if len(models) < 2:
        raise InputError(f"name a model other than {design.model.player_model}", ("models",))
    return tuple(models)


def list_applicable_models(design: Design) -> list[str]:
    """Return the names of the built-in models that `convert_design` accepts for `design`."""
    return [player.name for player in BUILT_IN_MODELS if not find_obstacle(design, player.name)]


def find_obstacle(design: Design, player_model: PlayerModelSource) -> str | None:
    """Return why `player_model` does not apply to `design`, or None if it does."""
    try:
        convert_design(design, player_model)
    except InputError as error:
        return str(error)
    return None


def compute_typical_payoff(boards: Sequence[BaseBoard]) -> float:
    """Return the median magnitude of the payoffs of `boards` other than 0, or 1 if all are 0."""
    payoffs = (x for board in boards for lottery in board.lotteries for x in lottery.payoffs)
    return median([abs(payoff) for payoff in payoffs if payoff] or [1])


def find_outcome_dependent_model(design: Design) -> str | None:
    """Return the name of a model of `design` under which a lottery's draw changes a later move."""
    boards = (board for board in design.boards if board.moves > 1)
    if all(lottery.is_sure for board in boards for lottery in board.lotteries):
        return None
    models = design.model, *(design.alternative_models or ())
    return next((model.player_model for model in models if model.player.has_latent_states), None)
