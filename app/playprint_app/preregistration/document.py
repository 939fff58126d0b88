"""The schema of a protocol file. These files are stored and cited, so they must stay readable."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.players.catalog import Trait
from playprint.players.labels import format_trait_label
from playprint_app.studies.answer_rules import AnswerRule
from playprint_app.studies.monitoring.records import (
    DISTRACTED_FRACTION,
    HASTY_FRACTION,
    HASTY_THRESHOLD_MS,
)

MAX_ANSWER_RULES = 30
TIMING_FLAGS = {
    "hasty": f"made over {HASTY_FRACTION:.0%} of a game's moves within {HASTY_THRESHOLD_MS} ms",
    "distracted": f"left the page during over {DISTRACTED_FRACTION:.0%} of a game's moves",
}


class PrimaryEstimand(FrozenModel):
    """The registered quantity, for one trait in one game.

    It is the contrast `condition` minus `baseline` if those are set, the correlation with `score`
    if that is set, and otherwise the population mean. `game` is a key of `index_games`.

    Attributes:
        change: Two occasions of `find_occasions`. The quantity is then the second minus the first:
            in everyone, in `condition`, or in `condition` minus `baseline`.
        retest: All occasions, if the quantity is their ICC.
        adjusted_for: The scores that a contrast or correlation is adjusted for.
    """

    game: str
    trait: Trait
    condition: str | None = None
    baseline: str | None = None
    score: str | None = None
    change: tuple[str, str] | None = create_omittable_field()
    retest: tuple[str, ...] = create_omittable_field(())
    adjusted_for: tuple[str, ...] = create_omittable_field(())

    @property
    def occasions(self) -> tuple[str, ...]:
        """The occasions that the quantity involves; none unless it is a repeated measure."""
        return self.change or self.retest

    @property
    def is_tested(self) -> bool:
        """Whether the quantity is a contrast or a correlation, which is compared with 0."""
        return bool(self.condition or self.score or self.change)

    def describe(self, setup: StudySetup) -> str:
        """Return the quantity in words, in the units of its design in `setup`."""
        adjustment = f", adjusted for {', '.join(self.adjusted_for)}"
        payoff_scale = setup.designs[self.game].model.get("payoff_scale", 1)
        assert isinstance(payoff_scale, int | float)
        return self._describe_quantity(payoff_scale) + adjustment * bool(self.adjusted_for)

    def _describe_quantity(self, payoff_scale: float) -> str:
        trait = format_trait_label(self.trait, payoff_scale).lower()
        if self.retest:
            return f"Retest reliability (ICC) of {trait} in {' and '.join(self.retest)}"
        if self.change:
            change = f"mean {trait}, {self.change[1]} − {self.change[0]}"
            if self.baseline:
                return f"Difference in the change of {change}, {self.condition} − {self.baseline}"
            return f"Change in {change}" + f", in {self.condition}" * bool(self.condition)
        if self.condition:
            return f"Difference in mean {trait}, {self.condition} − {self.baseline}"
        return f"Correlation of {trait} with {self.score}" if self.score else f"Mean {trait}"


class ExclusionRules(FrozenModel):
    """Who is excluded. The researcher applies the rule `other`, and the analysis all the rest."""

    flagged: bool = False
    unfinished: bool = False
    other: Annotated[str, Field(max_length=5000)] = ""
    answers: tuple[AnswerRule, ...] = create_omittable_field((), max_length=MAX_ANSWER_RULES)
    timing_flags: tuple[Literal["hasty", "distracted"], ...] = create_omittable_field(())
    min_minutes: PositiveFloat | None = create_omittable_field()
    max_minutes: PositiveFloat | None = create_omittable_field()

    @model_validator(mode="after")
    def _validate_durations(self) -> Self:
        if self.min_minutes and self.max_minutes and self.max_minutes <= self.min_minutes:
            raise InputError("must be above the shortest duration", ("max_minutes",))
        return self

    @property
    def clauses(self) -> dict[str, list[str]]:
        """A description of each rule on answers, duration and timing, by those three keys."""
        limits = {"under": self.min_minutes, "over": self.max_minutes}
        return {
            "answer": list(map(str, self.answers)),
            "duration": [f"took {side} {n:g} minutes" for side, n in limits.items() if n],
            "timing": [TIMING_FLAGS[flag] for flag in self.timing_flags],
        }


class RegisteredDesign(FrozenModel):
    """A design's label and fingerprint. `model` includes its priors."""

    name: str
    fingerprint: str
    model: dict[str, JsonValue]


class RegisteredSession(FrozenModel):
    """The window of the later session that the step `name` begins, in these `conditions` or all."""

    name: str
    conditions: tuple[str, ...]
    opens_after_days: float
    open_for_days: float


class StudySetup(FrozenModel):
    """The values that a protocol copies from the study and from this version of Playprint.

    Attributes:
        procedure: The display rules, time limits, random orders and attention items.
        media: The SHA-256 of each file that a text embeds, by name.
    """

    playprint_version: str
    study_version: int
    study_sha256: str
    conditions: tuple[str, ...]
    steps: tuple[str, ...]
    designs: dict[str, RegisteredDesign]
    population_priors: dict[str, str]
    target_participants: int
    later_sessions: tuple[RegisteredSession, ...] = create_omittable_field(())
    hide_outcomes: bool = create_omittable_field(False)
    neutral_style: bool = create_omittable_field(False)
    procedure: tuple[str, ...] = create_omittable_field(())
    media: dict[str, str] = create_omittable_field({})


class ProtocolDocument(FrozenModel):
    """A registered protocol. `amends` is the hash of the protocol that it replaces."""

    format: Literal[1] = 1
    study: str
    fixed_at: datetime
    participants_before: int
    amends: str | None
    setup: StudySetup
    exclusions: ExclusionRules
    primary: PrimaryEstimand
