"""Power analysis for studies that are analysed with `playprint.population`.

Power follows from the Fisher information that `playprint.evaluation.information` simulates.
Inverting the whole matrix accounts for group differences in the other traits.

>>> from playprint import HANDMADE_PATH
>>> population = {"gain_curvature": {"mean": 1, "sd": 0.2}}
>>> question = Question(trait="gain_curvature", population=population, difference=0.1)
>>> result = plan(HANDMADE_PATH, question)
>>> result.participants > result.if_measured_perfectly
True
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

import pandas as pd
import torch
from pydantic import Field, model_validator
from scipy.special import stdtrit
from torch import Tensor

from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.designs import Design
from playprint.evaluation.information import estimate_information, estimate_retest
from playprint.players.catalog import Trait
from playprint.players.parameters import Normal, Range
from playprint.population import hierarchy
from playprint.population.scores import (
    compute_trait_moments,
    solve_score_moments,
    to_positions,
)

MAX_PARTICIPANTS = 100_000
CURVE_POINTS = 24
SIZE_BLOCK_LENGTH = 32
# The even sample sizes that are tried, under 1% apart.
_SIZES = torch.logspace(1, math.log10(MAX_PARTICIPANTS), 1500).div(2).round().unique().double() * 2


type Comparison = Literal["between", "paired", "interaction"]


class Question(FrozenModel):
    """The effect to detect. Exactly one of `difference` and `correlation` must be nonzero.

    Attributes:
        trait: The trait of interest.
        population: The mean and sd of `trait` and of any other free traits. Omitted traits are
            uniform over their ranges.
        difference: The difference in means, in the trait's units.
        correlation: The correlation of a covariate with the true trait, not its estimate.
        power: The required probability of detecting the effect.
        alpha: The two-sided significance level.
        comparison: What `difference` compares: two equal groups, two plays of the same
            participants, or the changes between two plays of two equal groups.
        icc: With two plays, the correlation between a participant's true traits in them.
    """

    trait: Trait
    population: dict[Trait, Normal]
    difference: float | None = None
    correlation: Annotated[float, Field(gt=-1, lt=1)] | None = None
    power: Annotated[float, Field(ge=0.5, le=0.999)] = 0.8
    alpha: Annotated[float, Field(ge=1e-6, le=0.2)] = 0.05
    comparison: Comparison = create_omittable_field("between")
    icc: float = create_omittable_field(0.7, ge=0, le=0.99)

    @model_validator(mode="after")
    def _validate_effect(self) -> Self:
        if bool(self.difference) == bool(self.correlation):
            raise ValueError("give either a difference or a correlation, other than 0")
        if self.correlation and self.comparison != "between":
            raise InputError("needs a difference, not a correlation", ("comparison",))
        if self.trait not in self.population:
            raise InputError("needs a mean and sd", ("population", self.trait))
        return self


class Plan(Displayable, FrozenModel):
    """The result of `plan`. Sample sizes cover both groups, and are None above `MAX_PARTICIPANTS`.

    Attributes:
        participants: The minimum sample size that attains the required power.
        if_measured_perfectly: The same if the traits were observed without error.
        retest: The correlation between a participant's estimates from two plays with equal traits.
        curve: Pairs of a sample size and its power.
    """

    question: Question
    participants: int | None
    if_measured_perfectly: int | None
    retest: float
    curve: list[tuple[int, float]]
    payoff_scale: float = create_omittable_field(1.0)

    def to_frame(self) -> pd.DataFrame:
        """Return the power curve."""
        return pd.DataFrame(self.curve, columns=["participants", "power"])

    def _get_headline(self) -> str:
        question = self.question
        effect = f"a difference of {question.difference or 0:g} in"
        if question.correlation:
            effect = f"a correlation of {question.correlation:g} with"
        return (
            f"Plan: {format_sample_size(self.participants)} participants for "
            f"{100 * question.power:.3g}% power to detect {effect} {question.trait}"
        )

    def _list_notes(self) -> list[str]:
        ideal = format_sample_size(self.if_measured_perfectly)
        return [f"Without measurement error: {ideal}. Retest reliability: {self.retest:.2f}."]


def format_sample_size(size: int | None) -> str:
    """Format a sample size, which is None above `MAX_PARTICIPANTS`."""
    return f"{size:,}" if size else f"over {MAX_PARTICIPANTS:,}"


class _Effect(NamedTuple):
    """An effect as slopes on a predictor with variance 1. Each field is [2 * traits].

    The first half is for the centres, in units of their spreads, and the second for √2 log spread.

    Attributes:
        truth: The true slopes.
        contrast: The linear combination of slopes that is tested.
        prior_precisions: The precision of each slope's prior.
    """

    truth: Tensor
    contrast: Tensor
    prior_precisions: Tensor


def plan(design: Design, question: Question) -> Plan:
    """Compute the sample size that a study needs.

    Args:
        design: The design that participants will play.
        question: The population, the effect and the required power.

    Returns:
        The sample size, the retest reliability and the power curve.

    Raises:
        InputError: If a trait of `question.population` is fixed or does not fit in its range.
    """
    study = _PlannedStudy(design, question)
    information = estimate_information(design, study.scores, study.icc, False)
    required_size = study.find_min_size(information)
    size_count = int((2.5 * (required_size or MAX_PARTICIPANTS) >= _SIZES).sum())
    sizes = _SIZES[torch.linspace(0, size_count - 1, CURVE_POINTS).long().unique()]
    powers = study.compute_power(sizes, information)
    return Plan(
        question=question,
        participants=required_size,
        if_measured_perfectly=study.find_min_size(torch.eye(len(information)).double()),
        retest=float(estimate_retest(design, study.scores)[study.trait_index]),
        payoff_scale=design.model.payoff_scale,
        curve=list(zip(sizes.long().tolist(), powers.tolist(), strict=True)),
    )


def compute_sample_size(design: Design, question: Question, is_coarse: bool = False) -> int | None:
    """Return only the `participants` of `plan`, from a smaller simulation if `is_coarse`."""
    study = _PlannedStudy(design, question)
    return study.find_min_size(estimate_information(design, study.scores, study.icc, is_coarse))


class _PlannedStudy:
    """A `question` about `design`, on the scale of scores."""

    def __init__(self, design: Design, question: Question) -> None:
        ranges = design.model.ranges
        if fixed := [name for name in question.population if name not in ranges]:
            raise InputError(f"{fixed[0]} is fixed in this design; use {', '.join(ranges)}")
        by_trait = dict.fromkeys(ranges, Normal(mean=0, sd=1))
        for name, normal in question.population.items():
            by_trait[name] = solve_score_moments(name, ranges[name], normal.mean, normal.sd)
        self.question, self.scores = question, tuple(by_trait.values())
        self.trait_index = list(ranges).index(question.trait)
        self.effect = _build_effect(question, ranges[question.trait], self.scores, self.trait_index)
        self.icc = None if question.comparison == "between" else question.icc

    def find_min_size(self, information: Tensor) -> int | None:
        """Return the smallest of `_SIZES` that attains the required power with `information`."""
        blocks = _SIZES.split(SIZE_BLOCK_LENGTH)
        powers = self.compute_power(torch.stack([block[-1] for block in blocks]), information)
        for block, power in zip(blocks, powers, strict=True):
            if power >= self.question.power:
                return int(block[self.compute_power(block, information) >= self.question.power][0])
        return None

    def compute_power(self, sizes: Tensor, information: Tensor) -> Tensor:
        """Return the probability that the analysis's interval excludes 0, for each of `sizes`."""
        effect, play_count = self.effect, 1 if self.icc is None else 2
        data = sizes[:, None, None] * self._scale_information(information)
        direction = (data + effect.prior_precisions.diag()).inverse() @ effect.contrast
        weights = (data @ direction[..., None])[..., 0]
        standard_error = (weights * direction).sum(1).clamp_min(1e-24).sqrt()
        # The analysis estimates the information from the plays. As with covariates in a regression,
        # each unidentified moment costs a degree of freedom and inflates the variance.
        residual_dof = sizes - (1 if self.question.comparison == "paired" else 2)
        dof = (residual_dof - (len(information) - information.trace()) / play_count).clamp_min(1)
        critical = torch.from_numpy(stdtrit(dof.numpy(), 1 - self.question.alpha / 2))
        threshold = critical * (direction @ effect.contrast * residual_dof / dof).sqrt()
        # Priors on other parameters can bias the estimate either way; count only downward bias.
        expected = (weights @ effect.truth).minimum(effect.contrast @ effect.truth)
        return to_positions((expected - threshold) / standard_error)

    def _scale_information(self, information: Tensor) -> Tensor:
        """Return one participant's Fisher information about the slopes of `effect`."""
        if self.icc is not None:
            # Squared scores correlate by the square of the scores' correlation.
            variances = torch.tensor([1 - self.icc, 1 - self.icc**2]).double()
            scales = variances.rsqrt().repeat_interleave(len(self.scores))
            return 2 * scales.outer(scales) * information
        # A covariate explains part of the scores' variance.
        explained = torch.zeros_like(information)
        explained[self.trait_index, self.trait_index] = (self.question.correlation or 0) ** 2
        return information @ (torch.eye(len(explained)) - explained @ information).inverse()


def _build_effect(
    question: Question, trait_range: Range, scores: Sequence[Normal], index: int
) -> _Effect:
    spreads = torch.tensor([score.sd for score in scores]).double()
    truth, contrast = torch.zeros(2, 2, len(scores)).double()
    if question.correlation:
        truth[0, index], contrast[0, index] = abs(question.correlation), 1
        # A covariate has no effect on spreads, so their prior is a point mass at 0.
        precisions = [torch.full_like(spreads, p) for p in (hierarchy.SLOPE_SD**-2, 1e12)]
    else:
        normal, half = question.population[question.trait], abs(question.difference or 0) / 2
        low, high = (
            solve_score_moments(question.trait, trait_range, normal.mean + h, normal.sd)
            for h in (-half, half)
        )
        truth[0, index] = (high.mean - low.mean) / 2 / spreads[index]
        truth[1, index] = math.log(high.sd / low.sd) / math.sqrt(2)
        # The scale is nonlinear, so a trait's mean depends on the scores' centre and spread.
        offsets = 1e-4 * torch.eye(3, 2).double()
        centres = scores[index].mean + spreads[index] * offsets[:, 0]
        widths = spreads[index] * (offsets[:, 1] / math.sqrt(2)).exp()
        means = compute_trait_moments(trait_range, centres, widths)[0]
        contrast[:, index] = (means[:2] - means[2]) / 1e-4
        # Linearisation overstates a large difference, so rescale it to the requested one.
        truth *= half / (contrast * truth).sum()
        by_condition = torch.full_like(spreads, hierarchy.LOG_SPREAD_BY_CONDITION_SD**-2)
        precisions = [(2 * spreads / hierarchy.CENTRE_DIFFERENCE_SD).square(), by_condition]
    if question.comparison == "interaction":
        # The slope is a quarter of the difference, and its prior is that of four conditions.
        truth, precisions = truth / 2, [2 * precision for precision in precisions]
    return _Effect(truth.flatten(), contrast.flatten(), torch.cat(precisions))
