"""The base class of player models.

Reading a design needs a model's parameters and must not import torch, so a built-in model's module
imports torch and `playprint.mdp` with `lazy`.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

lazy import torch

from playprint.core.errors import InputError
from playprint.environment.boards import BaseBoard
from playprint.environment.transitions import STAY
from playprint.players.parameters import ParameterSpec, Range, Traits
lazy from playprint.mdp.board_group import count_players
lazy from playprint.mdp.distinct import map_distinct
lazy from playprint.mdp.policies import LogPolicy, compute_softmax_log_policy
lazy from playprint.mdp.solvers import Advantages, compute_expected_value, solve_discounted

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from torch import Tensor

    from playprint.mdp.state_space import BoardTensors, StateSpace
    from playprint.players.configuration import Model

Weighting = Literal["tversky_kahneman", "prelec"]
DEFAULT_WEIGHTING: Weighting = "tversky_kahneman"
MAX_INFINITE_DISCOUNT = 0.999

# The traits of planning and choosing, which `PlayerModel` applies by these names.
CHOICE_PARAMETERS = {
    "noise": ParameterSpec(
        "Noise",
        "The higher, the more random the choices.",
        default=1,
        minimum=0.001,
        maximum=1e6,
        prior=Range(log_uniform=(0.04, 4)),
    ),
    "discount": ParameterSpec(
        "Discount",
        "The weight of the next move; low is short-sighted.",
        default=0.95,
        minimum=0,
        maximum=1,
        prior=Range(uniform=(0, 1)),
    ),
    "lapse": ParameterSpec("Lapse", "The chance of pressing a key at random.", 0, 0, 1),
    "stay_bias": ParameterSpec(
        "Stay bias", "Above 0, a liking for staying, whatever it pays.", 0, -20, 20
    ),
}


class PlayerModel:
    """A family of policies. As it stands, it plans by expected value and chooses by softmax.

    A subclass sets `name` and `parameters`, and overrides `compute_utility`, `evaluate_lottery`,
    or for other ways to plan and choose, `compute_advantages` or `compute_log_policy`. Every
    method must be differentiable, and must broadcast over the traits: each is a number or a tensor
    whose last axis runs over players.

    Attributes:
        name: The value of `model.player_model` in a design file.
        parameters: The spec of each trait, by name. Those of `CHOICE_PARAMETERS` that it leaves
            out keep their defaults.
        has_latent_states: Whether choices depend on payoff draws; see `LatentStateModel`.
        payoff_scale: The design's `model.payoff_scale`.
        weighting: The design's `model.weighting`.
    """

    name: str
    parameters: Mapping[str, ParameterSpec] = CHOICE_PARAMETERS
    has_latent_states = False
    payoff_scale = 1.0
    weighting: Weighting = DEFAULT_WEIGHTING

    def compute_utility(self, payoff: Tensor, traits: Traits) -> Tensor:
        """Return the utility of each `payoff`, given in units of `payoff_scale`."""
        return payoff

    def evaluate_lottery(
        self, values: Sequence[Tensor], probabilities: Sequence[Tensor], traits: Traits
    ) -> Tensor:
        """Combine the utilities of a lottery's payoffs, or the values of an action's outcomes.

        Args:
            values: One tensor for each of two or more outcomes, in no particular order. A shorter
                lottery repeats one of its values, so a sure payoff has equal values.
            probabilities: One tensor for each outcome. They sum to 1, and some may be 0.
            traits: The players' traits.
        """
        return compute_expected_value(values, probabilities)

    def compute_advantages(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> Advantages:
        """Plan on `boards`, and return the result of one of `playprint.mdp.solvers`."""
        rewards, discount = self.compute_rewards(boards, traits), _get_trait(traits, "discount")
        evaluate = partial(self.evaluate_lottery, traits=traits)
        return solve_discounted(space, boards.slip, rewards, discount, evaluate)

    def compute_log_policy(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> LogPolicy:
        """Compute log P(action | state), differentiably in `traits` and `boards`.

        Args:
            space: The states.
            boards: Boards that share that state space.
            traits: For each parameter, a number or a tensor that broadcasts to [boards, players].

        Returns:
            Finite log-probabilities, [states, actions, boards, players]. Those of the actions
            outside `space.mask` must be negligible.
        """
        advantages = self.compute_advantages(space, boards, traits)
        return self.apply_choice_rule(space, advantages, space.mask[..., None, None], traits)

    def compute_log_policy_at(
        self,
        space: StateSpace,
        boards: BoardTensors,
        traits: Traits,
        states: Int[Tensor, " moves"],
        board_indices: Int[Tensor, " moves"],
    ) -> Float[Tensor, "moves actions players"]:
        """Compute `compute_log_policy` only at pairs of a state and a board."""
        if type(self).compute_log_policy is not PlayerModel.compute_log_policy:
            return self.compute_log_policy(space, boards, traits)[states, :, board_indices]
        indices = states * boards.board_count + board_indices
        advantages = [
            advantage.flatten(0, 1).index_select(0, indices)
            for advantage in self.compute_advantages(space, boards, traits)
        ]
        return self.apply_choice_rule(space, advantages, space.mask[states, :, None], traits)

    def compute_payoff_utilities(
        self, payoffs: Float[Tensor, "*shape boards"], traits: Traits
    ) -> Float[Tensor, "*shape boards players"]:
        """Apply `compute_utility` to `payoffs` in points, less the trait `reference` if any."""

        def compute(points: Tensor) -> list[Tensor]:
            gaps = points - traits.get("reference", 0)
            return [self.compute_utility(gaps / self.payoff_scale, traits)]

        (utilities,) = map_distinct(compute, [payoffs[..., None]], traits.values())
        return utilities.expand(*payoffs.shape, count_players(traits))

    def compute_rewards(
        self, boards: BoardTensors, traits: Traits
    ) -> Float[Tensor, "slots boards players"]:
        """Return the value of the lottery on each slot."""
        if len(boards.payoffs) == 1:
            return self.compute_payoff_utilities(boards.payoffs[0], traits)
        # Only the first `risky_count` slots of each board need `evaluate_lottery`.
        boards, risky_count, original_rows = boards.sort_lotteries_first()
        first = self.compute_payoff_utilities(boards.payoffs[0], traits)
        risky, sure = first.split([risky_count, len(first) - risky_count])
        others = [
            self.compute_payoff_utilities(p[:risky_count], traits) for p in boards.payoffs[1:]
        ]
        probabilities = boards.probabilities[:, :risky_count, :, None].unbind()
        rewards = torch.cat([self.evaluate_lottery([risky, *others], probabilities, traits), sure])
        return rewards.flatten(0, 1).index_select(0, original_rows).view_as(rewards)

    def apply_choice_rule(
        self, space: StateSpace, advantages: Advantages, mask: Tensor, traits: Traits
    ) -> Tensor:
        """Return the softmax log-policy with the traits `noise`, `lapse` and `stay_bias`."""
        noise, lapse, bias = (_get_trait(traits, name) for name in ("noise", "lapse", "stay_bias"))
        actions = space.topology.actions
        biases = {actions.index(STAY): bias} if STAY in actions else {}
        return compute_softmax_log_policy(advantages, mask, noise, lapse, biases)

    def configure(self, model: Model) -> Self:
        """Return a copy with the `payoff_scale` and the `weighting` of `model`."""
        configured = copy(self)
        configured.payoff_scale, configured.weighting = model.payoff_scale, model.weighting
        return configured

    def get_default_priors(self, planning: str) -> dict[str, Range]:
        """Return the priors of the traits that are free by default under `planning`."""
        priors = {name: spec.prior for name, spec in self.parameters.items() if spec.prior}
        if planning == "infinite":
            priors.pop("discount", None)
        return priors

    def validate_configuration(self, model: Model) -> None:
        """Raise an `InputError` for settings that are within bounds but cannot be combined."""
        if model.planning == "finite":
            return
        discount = model.get_bounds("discount")[1] if "discount" in self.parameters else 0
        if discount > MAX_INFINITE_DISCOUNT:
            raise InputError(
                f"must be at most {MAX_INFINITE_DISCOUNT} with infinite planning, not {discount:g}",
                ("traits", "discount"),
            )
        self.validate_infinite_planning(model)

    def validate_infinite_planning(self, model: Model) -> None:
        """Raise an `InputError` unless `evaluate_lottery` is the expected value under `model`."""
        is_linear = type(self).evaluate_lottery is PlayerModel.evaluate_lottery
        if self.has_latent_states or not is_linear:
            raise InputError(
                f"must be 'finite' for {self.name}, not {model.planning!r}", ("planning",)
            )

    def validate_boards(self, boards: Sequence[BaseBoard]) -> None:
        """Raise an `InputError` if `boards` cannot show what sets this model apart."""


def validate_several_moves(name: str, boards: Sequence[BaseBoard]) -> None:
    """Raise an `InputError` for the model `name` if every one of `boards` has one move."""
    if all(board.moves == 1 for board in boards):
        raise InputError(f"{name} equals prospect_theory when every board has one move")


def _get_trait(traits: Traits, name: str) -> Tensor | float:
    return traits.get(name, CHOICE_PARAMETERS[name].default)
