"""A player who values each payoff by cumulative prospect theory (Tversky and Kahneman 1992)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

lazy from torch import Tensor

from playprint.core.errors import InputError
from playprint.environment.lotteries import MAX_PAYOFF
from playprint.players.parameters import ParameterSpec, Range, Traits
from playprint.players.protocol import CHOICE_PARAMETERS, PlayerModel
lazy from playprint.mdp.policies import MIN_PROBABILITY
lazy from playprint.players.rank_dependence import compute_cpt_value

if TYPE_CHECKING:
    from playprint.players.configuration import Model

CURVATURES = ("gain_curvature", "loss_curvature")
_CURVATURE_PRIOR = Range(uniform=(0.3, 1.4))

PARAMETERS = {
    "gain_curvature": ParameterSpec(
        "Gain curvature",
        "Below 1, each further point won counts for less.",
        default=1,
        minimum=0.01,
        maximum=4,
        prior=_CURVATURE_PRIOR,
    ),
    "loss_curvature": ParameterSpec(
        "Loss curvature",
        "Below 1, each further point lost hurts less.",
        default=1,
        minimum=0.01,
        maximum=4,
        prior=_CURVATURE_PRIOR,
    ),
    "reference": ParameterSpec(
        "Reference point", "The payoff that feels like neither.", 0, -MAX_PAYOFF, MAX_PAYOFF
    ),
    "loss_aversion": ParameterSpec(
        "Loss aversion",
        "How many times more a loss weighs than an equal gain.",
        default=1,
        minimum=0,
        maximum=100,
        prior=Range(log_uniform=(0.4, 4.5)),
    ),
    "probability_weighting": ParameterSpec(
        "Probability weighting",
        "Below 1, small chances loom larger than they are.",
        default=1,
        minimum=0.1,
        maximum=5,
        prior=Range(uniform=(0.5, 1.2)),
    ),
} | CHOICE_PARAMETERS


class ProspectTheory(PlayerModel):
    """Arriving in s is worth v(payoff) + discount * V(s), and actions are chosen by softmax."""

    name = "prospect_theory"
    parameters: Mapping[str, ParameterSpec] = PARAMETERS

    def compute_utility(self, payoff: Tensor, traits: Traits) -> Tensor:
        """Return v(x) = x^α for x ≥ 0, else -λ(-x)^β. `payoff` is relative to `reference`."""
        sign = payoff.detach().sign()
        is_gain, is_loss = sign.relu(), (-sign).relu()
        # Arithmetic on these indicators is several times faster than `torch.where`.
        curvature = is_gain * traits["gain_curvature"] + is_loss * traits["loss_curvature"]
        scale = is_gain - is_loss * traits["loss_aversion"]
        # A payoff of 0 has a scale of 0. Its base is 1, since `exp` is slow where it underflows.
        base = payoff.abs().clamp_min(MIN_PROBABILITY) + (payoff == 0)
        return scale * (curvature * base.log()).exp()

    def evaluate_lottery(
        self, values: Sequence[Tensor], probabilities: Sequence[Tensor], traits: Traits
    ) -> Tensor:
        exponent = traits["probability_weighting"]
        return compute_cpt_value(values, probabilities, exponent, self.weighting)

    def get_default_priors(self, planning: str) -> dict[str, Range]:
        priors = super().get_default_priors(planning)
        if planning == "infinite":
            priors.pop("probability_weighting", None)
        return priors

    def validate_infinite_planning(self, model: Model) -> None:
        if type(self).evaluate_lottery is not ProspectTheory.evaluate_lottery:
            super().validate_infinite_planning(model)
        if values := set(model.get_bounds("probability_weighting")) - {1}:
            raise InputError(
                f"must be 1 unless planning is finite, not {min(values):g}",
                ("traits", "probability_weighting"),
            )
