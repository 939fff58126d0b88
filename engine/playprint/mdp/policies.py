"""The softmax choice rule."""

from collections.abc import Mapping

import torch
from jaxtyping import Bool, Float
from torch import Tensor

type LogPolicy = Float[Tensor, "states actions boards players"]

MIN_PROBABILITY = 1e-30
# Finite, so that a count of zero times its log-probability is zero.
MASKED_LOGIT = -1e4


def compute_softmax_log_policy(
    advantages: list[Float[Tensor, "states *batch"]],
    mask: Bool[Tensor, "states actions *#batch"],
    noise: Tensor | float = 1,
    lapse: Tensor | float = 0,
    biases: Mapping[int, Tensor | float] | None = None,
) -> Float[Tensor, "states actions *batch"]:
    """Compute the log of P(a) = (1 - lapse) softmax(Q / noise + bias) + lapse / offered actions.

    Args:
        advantages: A solver's result. If it omits action 0, that action's advantage is 0.
        mask: Whether each action is offered.
        noise: The softmax temperature.
        lapse: The probability of a uniformly random offered action.
        biases: What is added to the logits of some actions, by action index.

    Returns:
        The log-probability of each action.
    """
    if isinstance(noise, Tensor) or noise != 1:
        inverse_temperature = 1 / noise
        advantages = [advantage * inverse_temperature for advantage in advantages]
    idle = [torch.zeros_like(advantages[0])] if len(advantages) < mask.shape[1] else []
    logits = torch.stack([*idle, *advantages], 1)
    for action, bias in (biases or {}).items():
        if isinstance(bias, Tensor) or bias:
            logits[:, action] += bias
    logits += MASKED_LOGIT * ~mask
    if not isinstance(lapse, Tensor) and lapse == 0:
        return logits.log_softmax(1)
    uniform = lapse * (mask / mask.sum(1, keepdim=True)) + MIN_PROBABILITY
    return (logits.softmax(1) * (1 - lapse)).add_(uniform).log()
