"""The number of boards with which a given sample attains the required power."""

from bisect import bisect_left
from contextlib import suppress
from typing import Literal

import pandas as pd

from playprint.core.display import Displayable
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.designs.resizing import resize_design
from playprint.evaluation.planner import (
    MAX_PARTICIPANTS,
    Question,
    compute_sample_size,
    format_sample_size,
    plan,
)

MIN_PARTICIPANTS = 10
MAX_DOUBLINGS = 3
# Successive candidates differ by a factor of at most about 2 ** (1 / STEPS_PER_DOUBLING).
STEPS_PER_DOUBLING = 6


class BoardOption(FrozenModel):
    """The sample size that a design needs with this many `boards`, and `moves` in all."""

    boards: int
    moves: int
    participants: int | None


class BoardPlan(Displayable, FrozenModel):
    """The result of `plan_boards`.

    Attributes:
        participants: The sample size that was given.
        boards: The fewest boards that attain the power with it, or None if no number does.
        limit: If `boards` is None, whether even traits measured without error need a larger
            `sample`, or the longest design that was tried has too few `boards`.
        if_measured_perfectly: The sample size below which no number of boards suffices.
        options: The numbers of boards that were tried, in ascending order.
    """

    question: Question
    participants: int
    boards: int | None
    limit: Literal["sample", "boards"] | None
    if_measured_perfectly: int | None
    options: list[BoardOption]

    def to_frame(self) -> pd.DataFrame:
        """Return `options` as a data frame."""
        return pd.DataFrame(map(dict, self.options)).astype({"participants": "Int64"})

    def _get_headline(self) -> str:
        answer = f"need {self.boards} board{'s' * (self.boards != 1)} each"
        if self.limit == "sample":
            ideal = format_sample_size(self.if_measured_perfectly)
            answer = f"are too few: even without measurement error it takes {ideal}"
        elif self.limit:
            answer = f"need more than {self.options[-1].boards:,} boards each"
        return f"BoardPlan: {self.participants:,} participants {answer}"

    def _build_overview(self) -> pd.DataFrame:
        return self.to_frame()


def plan_boards(design: Design, question: Question, participants: int) -> BoardPlan:
    """Compute how many boards each of `participants` must play, by bisection with `plan`.

    The candidates are those of `resize_design`, up to `MAX_DOUBLINGS` doublings in length.
    Repeated boards are taken as independent plays, so nobody learns or tires.

    Args:
        design: The design to shorten or lengthen.
        question: The population, the effect and the required power.
        participants: The sample size, over all groups.

    Raises:
        InputError: If `participants` is out of range, or `plan` rejects `question`.
    """
    validate_participant_count(participants)
    ideal, options = plan(design, question).if_measured_perfectly, {}

    def has_power(candidate: Design) -> bool:
        size = compute_sample_size(candidate, question)
        options[candidate.rounds] = BoardOption(
            boards=candidate.rounds, moves=candidate.total_moves, participants=size
        )
        return size is not None and size <= participants

    boards: int | None = None
    limit: Literal["sample", "boards"] | None = "sample"
    is_sufficient = has_power(design)
    if ideal is not None and ideal <= participants:
        candidates = _list_candidates(design, is_shorter=is_sufficient)
        if (index := bisect_left(candidates, True, key=has_power)) < len(candidates):
            boards = candidates[index].rounds
        elif is_sufficient:
            boards = design.rounds
        limit = None if boards else "boards"
    return BoardPlan(
        question=question,
        participants=participants,
        boards=boards,
        limit=limit,
        if_measured_perfectly=ideal,
        options=[options[count] for count in sorted(options)],
    )


def validate_participant_count(participants: int) -> None:
    """Raise an `InputError` unless `plan_boards` accepts this many `participants`."""
    if not MIN_PARTICIPANTS <= participants <= MAX_PARTICIPANTS:
        message = f"must be {MIN_PARTICIPANTS} to {MAX_PARTICIPANTS:,}, not {participants}"
        raise InputError(message, ("participants",))


def _list_candidates(design: Design, is_shorter: bool) -> list[Design]:
    """Return the shorter or the longer versions of `design`, in ascending order of length."""
    low, high = (-design.rounds.bit_length(), 0) if is_shorter else (0, MAX_DOUBLINGS)
    steps = range(low * STEPS_PER_DOUBLING, high * STEPS_PER_DOUBLING + 1)
    counts = {round(design.rounds * 2 ** (step / STEPS_PER_DOUBLING)) for step in steps}
    candidates = []
    for count in sorted(counts - {0, design.rounds}):
        with suppress(InputError):  # too large to play, or larger than the adaptive pool
            candidates.append(resize_design(design, count))
    return candidates
