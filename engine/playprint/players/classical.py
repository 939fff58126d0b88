"""Player models without a reference point: expected value, expected utility and mean-variance."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

lazy import torch

from playprint.core.errors import InputError
from playprint.environment.boards import BaseBoard
from playprint.players.parameters import ParameterSpec, Range, Traits
from playprint.players.protocol import CHOICE_PARAMETERS, PlayerModel
lazy from playprint.mdp.solvers import compute_expected_value

if TYPE_CHECKING:
    from torch import Tensor

# The two priors describe the same attitudes to small risks, where risk aversion a costs a/2 times
# the variance.
RISK_AVERSION = ParameterSpec(
    "Risk aversion",
    "Above 0, each further point counts for less, whether won or not lost.",
    default=0,
    minimum=-10,
    maximum=10,
    prior=Range(uniform=(-0.5, 1)),
)
VARIANCE_AVERSION = ParameterSpec(
    "Variance aversion",
    "Above 0, a wide spread of outcomes lowers their value.",
    default=0,
    minimum=-5,
    maximum=5,
    prior=Range(uniform=(-0.25, 0.5)),
)
# These bounds keep values finite in single precision for any payoffs.
MAX_EXPONENT = 30
MAX_PENALTY = 1e15


class ExpectedValue(PlayerModel):
    """Maximises the expected discounted payoff."""

    name = "expected_value"


class ExpectedUtility(PlayerModel):
    """Has constant absolute risk aversion a: u(x) = (1 - exp(-a x)) / a, or x if a is 0.

    Under this utility alone, attitudes to risk do not depend on the player's unknown wealth.
    """

    name = "expected_utility"
    parameters = {"risk_aversion": RISK_AVERSION} | CHOICE_PARAMETERS

    def compute_utility(self, payoff: Tensor, traits: Traits) -> Tensor:
        aversion = torch.as_tensor(traits["risk_aversion"]).to(payoff)
        exponent = (-aversion * payoff).clamp(-MAX_EXPONENT, MAX_EXPONENT)
        # Near 0 the series keeps the value and the gradient accurate.
        is_small = exponent.abs() < 1e-3
        exact = -exponent.expm1() / aversion.where(aversion.abs() > 1e-15, 1)
        return torch.where(is_small, payoff * (1 + exponent / 2), exact)


class MeanVariance(PlayerModel):
    """Values a lottery, and an action's outcomes, at the mean less a multiple of the variance."""

    name = "mean_variance"
    parameters = {"variance_aversion": VARIANCE_AVERSION} | CHOICE_PARAMETERS

    def evaluate_lottery(
        self, values: Sequence[Tensor], probabilities: Sequence[Tensor], traits: Traits
    ) -> Tensor:
        mean = compute_expected_value(values, probabilities)
        gaps = ((value - mean).clamp(-MAX_PENALTY, MAX_PENALTY) for value in values)
        variance = compute_expected_value([gap.square() for gap in gaps], probabilities)
        return mean - (traits["variance_aversion"] * variance).clamp(-MAX_PENALTY, MAX_PENALTY)

    def validate_boards(self, boards: Sequence[BaseBoard]) -> None:
        for board in boards:
            is_sure = all(lottery.is_sure for lottery in board.lotteries)
            if not is_sure or any(board.compile_transitions().slip_probabilities):
                return
        raise InputError(f"{self.name} equals expected_value when no board involves chance")
