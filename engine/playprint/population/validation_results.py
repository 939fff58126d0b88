"""The serialisable results of a validation study. Intervals hold 95%."""

from typing import Literal

from playprint.core.schema import FrozenModel
from playprint.players.catalog import Trait
from playprint.population.findings import Interval

PlayName = Literal["first", "second", "gambles"]
TaskName = Literal["game", "gambles"]


class PlayEstimate(FrozenModel):
    """One play's exact posterior means, and the `bits` by which it narrowed the compared traits."""

    means: dict[Trait, float]
    bits: float
    seconds: float | None
    is_flagged: bool


class TraitValidity(FrozenModel):
    """The results for one trait. A field is None if it is undefined or its fit did not converge.

    Attributes:
        retest: The correlation of individual estimates between the two plays of the game.
        unflagged_retest: The same without participants who have a flagged play.
        stability: The correlation of true scores between those plays.
        change: The change in the population's mean from the first play to the second.
        agreement: The correlation of individual estimates between the first play and the gambles.
        true_agreement: The correlation of true scores between those two.
    """

    retest: Interval | None
    unflagged_retest: Interval | None
    stability: Interval | None
    change: Interval | None
    agreement: Interval | None
    true_agreement: Interval | None


class TaskEfficiency(FrozenModel):
    """The results for one task. Those of the game are for its first play.

    Attributes:
        noise: The population's median noise, if the model estimates it.
        bits: The mean information of a play.
        minutes: The mean sum of a play's response times.
        bits_per_minute: The mean information divided by the mean minutes, in the timed plays.
    """

    noise: Interval | None
    bits: Interval | None
    minutes: Interval | None
    bits_per_minute: Interval | None


class ValidationResult(FrozenModel):
    """All results of a validation study. Ratios are the game's value divided by the gambles'.

    Attributes:
        plays: Each participant's estimates.
        flagged_count: How many have a flagged play.
        timed_count: How many have response times for both the first play and the gambles.
    """

    format: Literal[1] = 1
    game: str
    gambles: str
    payoff_scale: float
    traits: dict[Trait, TraitValidity]
    tasks: dict[TaskName, TaskEfficiency]
    noise_ratio: Interval | None
    rate_ratio: Interval | None
    flagged_count: int
    timed_count: int
    plays: dict[str, dict[PlayName, PlayEstimate]]
