"""The serialisable results of a population analysis. Traits are in their natural units."""

from typing import Literal

import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from playprint.core.display import Displayable
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.environment.transitions import Action
from playprint.players.catalog import Trait
from playprint.players.labels import format_trait_label
from playprint.players.parameters import Range
lazy from playprint.population.frames import build_findings_frames, build_findings_overview

CREDIBLE_LEVEL = 0.95

SampleName = Literal["everyone", "unflagged"]
ContrastKind = Literal["paired", "between", "interaction"]


class Interval(FrozenModel):
    """A posterior median and its central 95% interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: Tensor) -> "Interval":
        """Summarise a vector of posterior `draws`, to six significant digits."""
        levels = torch.tensor([0.5, (1 - CREDIBLE_LEVEL) / 2, (1 + CREDIBLE_LEVEL) / 2]).to(draws)
        estimate, low, high = (float(f"{q:.6g}") for q in draws.quantile(levels).tolist())
        return cls(estimate=estimate, low=low, high=high)

    def contains(self, value: float) -> bool:
        """Return whether `value` is within the bounds, inclusive."""
        return self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{self.estimate:z.2f} [{self.low:z.2f}, {self.high:z.2f}]".replace("-", "−")


class Distribution(FrozenModel):
    """One trait in one condition. `centre` and `spread` are the mean and SD of its scores.

    `score_draws` has posterior draws of the two, which are joint across the rows of one fit.
    """

    trait: Trait
    condition: str
    people: int
    mean: Interval
    median: Interval
    sd: Interval
    centre: float
    spread: float
    score_draws: tuple[tuple[float, float], ...] = Field((), repr=False)


class Contrast(FrozenModel):
    """The differences in one trait, `condition` minus `baseline`.

    Attributes:
        difference: The difference in means.
        standardised: `difference` divided by the pooled latent standard deviation.
        chance_positive: The posterior probability that `difference` is positive.
        kind: In repeated measures, whether it compares occasions, groups or groups' changes.
    """

    trait: Trait
    condition: str
    baseline: str
    difference: Interval
    standardised: Interval
    median_difference: Interval
    sd_difference: Interval
    chance_positive: float
    kind: ContrastKind | None = create_omittable_field()


class Reliability(FrozenModel):
    """The retest reliability of one trait in one group, as consistency ICCs.

    Attributes:
        people: The number of participants who played on every occasion.
        icc: The correlation between occasions of the latent scores.
        observed: ICC(3,1) of the individual estimates, which includes measurement error.
    """

    trait: Trait
    condition: str
    people: int
    icc: Interval
    observed: float | None


class Diagnostics(FrozenModel):
    """The convergence of one fit, for the worst of the quantities that it reports.

    Attributes:
        converged: Whether every diagnostic is within its limit. If not, no interval is given.
        r_hat: The largest rank-normalised split R-hat.
        effective_sample_size: The smallest bulk effective sample size.
        integration_error: The largest error that importance sampling leaves in a posterior mean,
            in posterior standard deviations.
        draw_count: The number of draws, over all chains.
        point_count: The number of importance samples for each participant.
    """

    converged: bool
    r_hat: float
    effective_sample_size: int
    integration_error: float
    draw_count: int
    point_count: int


class FitDiagnostics(Diagnostics):
    """The diagnostics of one of an analysis's fits. Only an association has a `covariate`."""

    sample: SampleName
    result: Literal["distributions", "associations", "agreements", "adjusted"]
    covariate: str | None = None


class Association(FrozenModel):
    """The correlation between a covariate and a trait's latent scores, within conditions."""

    trait: Trait
    covariate: str
    people: int
    correlation: Interval


class AdjustedEstimates(FrozenModel):
    """The results of one regression of the traits on all of `covariates` together.

    Attributes:
        contrasts: The contrasts at equal values of the covariates.
        associations: Each covariate's partial correlations, given the others and the conditions.
    """

    covariates: tuple[str, ...]
    people: int
    contrasts: list[Contrast]
    associations: list[Association]


class PopulationEstimates(FrozenModel):
    """The results of one population fit. Its lists of rows are empty if it did not converge.

    Attributes:
        people: The number of participants.
        parameters: The posterior mean of the model's parameter vector.
        contaminant_fraction: The fraction of the population that clicks at random or on one key.
        adjusted: The results of a further fit, if covariates were to be adjusted for.
    """

    people: int
    distributions: list[Distribution]
    contrasts: list[Contrast]
    parameters: list[float]
    contaminant_fraction: Interval | None = None
    reliabilities: tuple[Reliability, ...] = create_omittable_field(())
    adjusted: AdjustedEstimates | None = create_omittable_field()


class Agreement(FrozenModel):
    """The correlation of one trait between two designs, within conditions.

    `correlation` is between latent scores, and `observed` is between point estimates.
    """

    trait: Trait
    people: int
    correlation: Interval
    observed: float


class ChoiceFrequency(FrozenModel):
    """The observed and predicted fractions of `visits` to a location that chose `action`.

    The location is `row, col` on a grid and `state` on a graph.
    """

    move: int
    row: int | None = None
    col: int | None = None
    state: str | None = create_omittable_field()
    action: Action
    visits: int
    observed: float
    predicted: float


class BoardFit(FrozenModel):
    """The choice check of one board.

    `gap` is the fraction of choices that must change for observed and predicted counts to match.
    """

    board: int
    players: int
    gap: float
    p_value: float
    poor: bool
    choices: list[ChoiceFrequency]


class ModelFit(FrozenModel):
    """The choice check over all boards. `poor` is also true if any one board fits poorly.

    If `is_binned`, each of `boards` instead pools choices with a similar prediction.
    """

    p_value: float
    poor: bool
    boards: list[BoardFit]
    is_binned: bool = False


class Valuation(FrozenModel):
    """The comparison of valuing each payoff with valuing a board's total.

    Attributes:
        lead: The log-likelihood ratio in favour of valuing each payoff.
        se: The standard error of `lead`.
        favouring_totals: The number of participants whose Bayes factor favours totals.
    """

    verdict: Literal["each_payoff", "board_total", "unclear"]
    people: int
    lead: float
    se: float
    favouring_totals: int


class Attendance(FrozenModel):
    """Participant counts in one condition."""

    condition: str
    enrolled: int
    played: int
    finished: int
    flagged: int


class RepeatedMeasures(FrozenModel):
    """The occasions of a repeated-measures sample, and its participant counts by group.

    `incomplete` is the number of analysed participants who missed an occasion.
    """

    occasions: tuple[str, ...]
    attendance: list[Attendance]
    incomplete: int


class Findings(Displayable, FrozenModel):
    """All results of a population analysis.

    Attributes:
        unflagged: The estimates without flagged participants. None if none is flagged, too few
            remain, or the fit did not converge.
        valuation: None if the design cannot distinguish the two player models.
        unmeasured: The free traits that affect no choice in the design. They have no rows.
        repeated: Set for repeated measures, in which a condition is one group on one occasion.
    """

    format: Literal[1, 2] = 2
    version: str
    design: str
    fingerprint: str
    second_design: str | None
    targets: tuple[Trait, ...]
    ranges: dict[Trait, Range]
    payoff_scale: float = create_omittable_field(1.0)
    attendance: list[Attendance]
    flagged: list[str]
    everyone: PopulationEstimates
    unflagged: PopulationEstimates | None
    associations: list[Association]
    unflagged_associations: tuple[Association, ...] = ()
    agreements: list[Agreement]
    fit: ModelFit
    valuation: Valuation | None
    warnings: list[str]
    methods: str = ""
    unmeasured: tuple[Trait, ...] = ()
    diagnostics: tuple[FitDiagnostics, ...] = ()
    repeated: RepeatedMeasures | None = create_omittable_field()

    @property
    def is_outdated(self) -> bool:
        """Whether the format is 1, whose method could report spurious effects."""
        return self.format == 1

    def to_frames(self) -> dict[str, pd.DataFrame]:
        """Return the non-empty tables by name, with the columns of their CSV files."""
        return build_findings_frames(self)

    def _get_headline(self) -> str:
        count = f"{self.everyone.people:,} participants"
        return f"Findings of {count} in {self.design!r}: means with 95% credible intervals"

    def _build_overview(self) -> pd.DataFrame:
        return build_findings_overview(self)

    def _list_notes(self) -> list[str]:
        stake = [f"loss_aversion: {format_trait_label('loss_aversion', self)}."]
        return stake * ("loss_aversion" in self.ranges) + self.warnings

    def select_unflagged(self) -> Findings:
        """Return these findings with the estimates without flagged players as the only ones."""
        if not self.unflagged:
            return self
        estimates = {"everyone": self.unflagged, "associations": list(self.unflagged_associations)}
        return self.model_copy(update=estimates | {"unflagged": None, "unflagged_associations": ()})
