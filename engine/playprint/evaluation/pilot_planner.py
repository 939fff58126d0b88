"""Carries a pilot's uncertainty about the population into a range for the sample size."""

import math
from contextlib import suppress

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.pilots import Moments, Pilot, find_pilot
from playprint.evaluation.planner import (
    MAX_PARTICIPANTS,
    Plan,
    Question,
    compute_sample_size,
    format_sample_size,
    plan,
)
from playprint.players.parameters import Normal

RANGE_LEVEL = 0.8


class PilotPlan(Plan):
    """A `Plan` with the central 80% posterior interval of `participants`.

    Attributes:
        low: The lower bound. Like `high`, it is None above `MAX_PARTICIPANTS`.
        high: The sample size that attains the required power with a posterior probability of 90%.
    """

    low: int | None
    high: int | None

    def _list_notes(self) -> list[str]:
        bounds = f"{format_sample_size(self.low)} to {format_sample_size(self.high)}"
        return [f"{RANGE_LEVEL:.0%} range, given the pilot: {bounds}.", *super()._list_notes()]


def plan_from_pilot(design: Design, question: Question, pilot: Pilot | None = None) -> PilotPlan:
    """Compute the sample size for `question`, and again for each of the pilot's posterior draws.

    The draws use smaller simulations with common random numbers. Each gives a ratio to the same
    small simulation of `question` itself, which scales the result of `plan`.

    Args:
        design: The design that participants will play.
        question: As for `plan`. Its `population` is usually `pilot.population`. If it differs, the
            draws are shifted and scaled to match.
        pilot: The result of `summarize_pilot`. The default is the pilot that `design` was made for.

    Raises:
        InputError: If there is no pilot, its traits have other units, or `plan` rejects `question`
            or most of the draws.
    """
    if not (pilot := pilot or find_pilot(design)):
        raise InputError(f"{design.name!r} was not made for a pilot; pass one", ("pilot",))
    pilot.validate_units(design.model)
    result, sizes = plan(design, question), []
    for draw in pilot.draws:
        varied = question.model_copy(update={"population": _shift_moments(question, pilot, draw)})
        with suppress(InputError):  # the effect does not fit between the trait's bounds
            sizes.append(compute_sample_size(design, varied, is_coarse=True) or math.inf)
    if 2 * len(sizes) < len(pilot.draws):
        raise InputError(
            f"only {len(sizes)} of its {len(pilot.draws)} draws fit in the design's ranges with "
            "this effect; use a smaller effect, or a design with wider ranges",
            ("pilot",),
        )
    reference = compute_sample_size(design, question, is_coarse=True)
    scale = (result.participants or MAX_PARTICIPANTS) / (reference or MAX_PARTICIPANTS)
    # The k-th of n draws exceeds a further draw with the probability k / (n + 1).
    rank = max(1, round((len(sizes) + 1) * (1 - RANGE_LEVEL) / 2))
    estimate, sizes = result.participants or math.inf, sorted(sizes)
    low, high = min(scale * sizes[rank - 1], estimate), max(scale * sizes[-rank], estimate)
    return PilotPlan(**dict(result), low=_round_size(low), high=_round_size(high))


def _shift_moments(question: Question, pilot: Pilot, draw: Moments) -> Moments:
    """Return the population of `question`, moved as `draw` departs from the pilot's estimate."""
    moments = dict(question.population)
    for trait in moments.keys() & draw.keys():
        given, estimate, drawn = moments[trait], pilot.population[trait], draw[trait]
        mean, sd = given.mean + drawn.mean - estimate.mean, given.sd * drawn.sd / estimate.sd
        moments[trait] = Normal(mean=mean, sd=sd)
    return moments


def _round_size(size: float) -> int | None:
    return 2 * round(size / 2) if size <= MAX_PARTICIPANTS else None
