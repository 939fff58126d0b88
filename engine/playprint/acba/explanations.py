"""The solutions for one sequence, with their held-out errors and shuffle tests."""

import math
import zlib
from functools import cache

import numpy as np
from pydantic import BaseModel, ConfigDict

from playprint.acba.dataset import RoundSequence
from playprint.acba.program_search import ParetoFront, ProgramFit, ProgramSearcher
from playprint.acba.programs import Program, compute_rmse, parse
from playprint.acba.request import Request

_MAX_SHUFFLE_FITS = 4
_OVERFIT_DIVISOR = 4
"""Divides the shuffles of a fittest solution whose description is longer than the concise one."""


class _CheckpointModel(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Solution(_CheckpointModel):
    """The equally fit programs of one length. The field names are checkpoint keys."""

    programs: tuple[str, ...]
    """The text of every program found with this length and RMSE."""
    length: int
    rmse: float
    proven_shortest: bool
    heldout_rmse: float
    """The RMSE in the last rounds, of the program that the same search finds without them."""
    shuffles: int
    shuffles_as_good: int

    @property
    def program(self) -> Program:
        """The first of `programs`, parsed."""
        return parse(self.programs[0])

    @property
    def shuffle_fit_fraction(self) -> float | None:
        """The fraction of shuffled targets that were fitted as well; None without shuffles."""
        return self.shuffles_as_good / self.shuffles if self.shuffles else None


class Explanation(_CheckpointModel):
    """The search result for one sequence. The field names are checkpoint keys."""

    id: str
    fittest: Solution
    concise: Solution
    """The solution with the minimum description length."""
    tradeoff: tuple[tuple[str, float], ...]
    """A program and its RMSE for each length that improves on the shorter ones."""
    exact: bool
    fittest_up_to: int
    exact_up_to: int
    heldout_rounds: int
    repeat_heldout_rmse: float


def count_training_rounds(sequence: RoundSequence) -> int:
    """Return the number of leading rounds that remain when the last quarter is held out."""
    return len(sequence.target) - max(1, round(len(sequence.target) / 4))


def explain_sequence(sequence: RoundSequence, request: Request) -> Explanation:
    """Search `sequence` with the settings of `request`, and validate both solutions.

    A second search, without the last quarter of the rounds, gives the held-out errors.
    """
    # Seeded by id, so that a result does not depend on the other sequences or on their order.
    random = np.random.default_rng([request.seed, zlib.crc32(sequence.id.encode())])
    target = sequence.target
    split = count_training_rounds(sequence)
    training_searcher = ProgramSearcher(sequence.select_prefix(split).variables, request)
    training_front = training_searcher.find_front(target[:split], random, prune=True)
    searcher = ProgramSearcher(sequence.variables, request)
    front = searcher.find_front(target, random, prune=True, prefix_front=training_front)

    @cache
    def count_shuffle_fits(fit: ProgramFit) -> tuple[int, int]:
        """Count the shuffles tried and matched, stopping early (Besag and Clifford, 1991)."""
        is_analysed = fit in (front.concise, getattr(front, request.compare))
        limit = request.shuffles if is_analysed else math.ceil(request.shuffles / _OVERFIT_DIVISOR)
        tried = matched = 0
        while tried < limit and matched < _MAX_SHUFFLE_FITS:
            tried += 1
            shuffled = random.permutation(target)
            is_same = bool((shuffled == target).all())
            matched += is_same or searcher.can_match(front, fit, shuffled, random)
        return tried, matched

    def validate_solution(kind: str) -> Solution:
        fit, training_fit = getattr(front, kind), getattr(training_front, kind)
        predicted = training_fit.programs[0].evaluate(sequence.variables)
        heldout_rmse = compute_rmse(predicted[split:], target[split:])
        return _build_solution(front, fit, heldout_rmse, *count_shuffle_fits(fit))

    return Explanation(
        id=sequence.id,
        fittest=validate_solution("fittest"),
        concise=validate_solution("concise"),
        tradeoff=tuple((fit.programs[0].text, fit.rmse) for fit in front.fits),
        exact=front.is_exact,
        fittest_up_to=front.fittest_up_to,
        exact_up_to=front.exact_up_to,
        heldout_rounds=len(target) - split,
        repeat_heldout_rmse=compute_rmse(target[split - 1 : -1], target[split:]),
    )


def fit_solution(sequence: RoundSequence, request: Request) -> Solution:
    """Search once, without the held-out search and the shuffles.

    Args:
        sequence: The rounds to fit.
        request: The search settings; `compare` selects the concise or the fittest solution.

    Returns:
        The solution, with a `heldout_rmse` of NaN.
    """
    random = np.random.default_rng(request.seed)
    front = ProgramSearcher(sequence.variables, request).find_front(sequence.target, random)
    fit = getattr(front, request.compare)
    return _build_solution(front, fit, heldout_rmse=math.nan, tried=0, matched=0)


def _build_solution(
    front: ParetoFront, fit: ProgramFit, heldout_rmse: float, tried: int, matched: int
) -> Solution:
    return Solution(
        programs=tuple(program.text for program in fit.programs),
        length=fit.length,
        rmse=fit.rmse,
        proven_shortest=front.is_shortest(fit),
        heldout_rmse=heldout_rmse,
        shuffles=tried,
        shuffles_as_good=matched,
    )
