"""Probability weighting, and the value of a lottery by cumulative prospect theory."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import torch
from torch import Tensor

from playprint.mdp.distinct import map_distinct
from playprint.mdp.policies import MIN_PROBABILITY
from playprint.mdp.solvers import compute_expected_value
from playprint.players.protocol import DEFAULT_WEIGHTING, Weighting

type WeightFunction = Callable[[Tensor], Tensor]

# With more outcomes, sorting them is faster than summing over their subsets.
MAX_UNSORTED_OUTCOMES = 4


def compute_probability_weight(
    probability: Tensor, exponent: Tensor | float, weighting: Weighting = DEFAULT_WEIGHTING
) -> Tensor:
    """Return p^c / (p^c + (1 - p)^c)^(1/c), or for "prelec" exp(-(-ln p)^c), for `exponent` c."""
    if weighting == "prelec":
        # A probability of 0 is replaced by 1, since `exp` is slow where it underflows.
        surprisal = -(probability.clamp_min(MIN_PROBABILITY) + (probability <= 0)).log()
        return (-_compute_power(surprisal, exponent)).exp() * (probability > 0)
    return _compute_complementary_weights(probability, exponent, weighting)[0]


def _compute_complementary_weights(
    probability: Tensor, exponent: Tensor | float, weighting: Weighting
) -> list[Tensor]:
    """Return w(p) and w(1 - p), which share a denominator in Tversky and Kahneman's form."""
    pair = probability, 1 - probability
    if weighting == "prelec":
        return [compute_probability_weight(p, exponent, weighting) for p in pair]
    power, complement = (_compute_power(p, exponent) for p in pair)
    scale = ((power + complement).log() * (-1 / exponent)).exp()
    return [power * scale, complement * scale]


def _compute_power(base: Tensor, exponent: Tensor | float) -> Tensor:
    """Return `base ** exponent` for `base` ≥ 0. `torch.pow` is several times slower."""
    return (exponent * base.clamp_min(MIN_PROBABILITY).log()).exp() * (base > 0).to(base)


def compute_cpt_value(
    values: Sequence[Tensor],
    probabilities: Sequence[Tensor],
    exponent: Tensor | float,
    weighting: Weighting = DEFAULT_WEIGHTING,
) -> Tensor:
    """Compute the value of a lottery, with gains and losses each ranked from the extreme inward.

    Args:
        values: The utility of each outcome, [..., players].
        probabilities: The probability of each outcome, [..., 1].
        exponent: The parameter of the weighting function.
        weighting: The form of the weighting function.

    Returns:
        The value, in the broadcast shape of the arguments.
    """
    if not isinstance(exponent, Tensor) and exponent == 1:
        return compute_expected_value(values, probabilities)
    weigh = partial(compute_probability_weight, exponent=exponent, weighting=weighting)
    if len(values) > MAX_UNSORTED_OUTCOMES:
        return _evaluate_by_sorting(values, probabilities, weigh)
    if len(values) == 2:
        weigh_pair = partial(_compute_complementary_weights, exponent=exponent, weighting=weighting)
        weight, complement = map_distinct(weigh_pair, probabilities[:1], [exponent])
        return _evaluate_pair(values[0], values[1], weight, 1 - complement)
    masses = map_distinct(partial(_compute_subset_masses, weigh), probabilities, [exponent])
    return _evaluate_by_subsets(values, masses)


def _evaluate_pair(
    first: Tensor, second: Tensor, extreme_weight: Tensor, inner_weight: Tensor
) -> Tensor:
    """The weights are those of `first` if it is the extreme gain or loss, and if it is not."""
    gap, extra_gain = first - second, first.relu() - second.relu()
    extremes = extra_gain.relu() - (extra_gain - gap).relu()
    return second + inner_weight * gap + (extreme_weight - inner_weight) * extremes


def _compute_subset_masses(weigh: WeightFunction, *probabilities: Tensor) -> list[Tensor]:
    """Return the masses whose sum over the subsets of any set T of outcomes is w(P(T)).

    These are the Möbius transform of the weights. Subset s holds outcome i if bit i of s is set,
    and the result starts with subset 1.
    """
    sums = [probabilities[0].new_zeros(())]
    for probability in probabilities:
        sums += [total + probability for total in sums]
    # Dividing by the total makes a certain subset's probability exactly 1, where w is steep.
    masses = [sums[0], *(weigh(total / sums[-1]) for total in sums[1:-1]), sums[0] + 1]
    for bit in (1 << index for index in range(len(probabilities))):
        masses = [mass - masses[s ^ bit] if s & bit else mass for s, mass in enumerate(masses)]
    return masses[1:]


def _evaluate_by_subsets(values: Sequence[Tensor], masses: Sequence[Tensor]) -> Tensor:
    """Sum each subset's mass times its value nearest to 0, or times 0 if its signs differ."""
    nearest = [values[0]]
    for value in values[1:]:
        low, high = value.clamp_max(0), value.clamp_min(0)
        nearest += [value, *(other.clamp(low, high) for other in nearest)]
    terms = zip(masses[1:], nearest[1:], strict=True)
    return reduce(lambda total, term: total.addcmul(*term), terms, masses[0] * nearest[0])


def _evaluate_by_sorting(
    values: Sequence[Tensor], probabilities: Sequence[Tensor], weigh: WeightFunction
) -> Tensor:
    tensors = torch.broadcast_tensors(*values, *probabilities)
    ascending, order = torch.stack(tensors[: len(values)]).sort(0)
    masses = torch.stack(tensors[len(values) :]).gather(0, order)

    def evaluate_gains(descending: Tensor, sorted_masses: Tensor) -> Tensor:
        gains, tails = descending.relu(), sorted_masses.cumsum(0)
        return (-gains.diff(dim=0) * weigh(tails[:-1] / tails[-1])).sum(0) + gains[-1]

    return evaluate_gains(ascending.flip(0), masses.flip(0)) - evaluate_gains(-ascending, masses)
