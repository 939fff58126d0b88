"""The search for the fittest programs of each length: enumeration, then genetic programming."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from playprint.acba.constant_fitting import ConstantFitter, count_decimals, count_digits
from playprint.acba.enumeration import MAX_TIES, TIE_RATIO, enumerate_length
from playprint.acba.genetic import evolve_population
from playprint.acba.kernels import INF, Floats
from playprint.acba.program_index import build_index, get_max_level_count
from playprint.acba.programs import NATS_PER_NODE, Program, compute_rmse, decode_program
from playprint.acba.request import MAX_ROUNDS, MAX_VARIABLES, SLIDE_CONSTANTS, SearchSettings
from playprint.acba.shapes import MAX_SHAPE_LENGTH
from playprint.acba.simplification import simplify
from playprint.core.errors import InputError

_BASIC_PASSES = ((3, 1, False), (5, 2, False), (7, 2, True))
"""The enumeration passes, cheapest first, as (length, index levels, exact fits only)."""
_PASSES = (*_BASIC_PASSES, (7, 2, False), (9, 3, True))
"""The passes if a third index level fits in memory. Building it costs more than it saves below
9 nodes.
"""
_MIN_POPULATION, _MAX_POPULATION = 300, 2_000
_GENERATIONS = 100
_DIGIT_NATS = math.log(10)
_TYPICAL_DIGITS = 3
"""The digits that pruning assumes in the constants of a program that is not yet found."""


@dataclass(frozen=True)
class ProgramFit:
    """Programs of one length with equal RMSE, those with fewer variables first."""

    programs: tuple[Program, ...]
    rmse: float

    @property
    def length(self) -> int:
        """The number of nodes in each program."""
        return self.programs[0].length


@dataclass(frozen=True)
class ParetoFront:
    """The trade-off of length against error: each fit is longer and better than the previous."""

    fits: list[ProgramFit]
    is_exact: bool
    fittest_up_to: int
    """The length up to which enumeration over the listed constants was exhaustive."""
    exact_up_to: int
    """The length up to which an exact program would have been found."""
    concise: ProgramFit
    """The fit with the minimum description length. Another of its length can be fitter."""
    has_fitted_constants: bool
    exact_shapes_up_to: int
    """The length up to which the search solved shapes for constants that fit exactly."""

    @property
    def fittest(self) -> ProgramFit:
        """The fit with the lowest RMSE."""
        return self.fits[-1]

    def is_shortest(self, fit: ProgramFit) -> bool:
        """Return whether it is proven that no shorter program is as good as `fit`."""
        is_exact = self.is_exact and fit.rmse <= self.fittest.rmse
        covered = self.exact_up_to if is_exact else self.fittest_up_to
        if self.has_fitted_constants:  # longer shapes are fitted locally, which proves nothing
            covered = min(covered, 3 if is_exact else 1)
        return fit.length <= max(covered + 2, 1)


class ProgramSearcher:
    """Searches programs over fixed `variables`, reusing its indexes for any number of targets."""

    def __init__(self, variables: Mapping[str, Floats], settings: SearchSettings) -> None:
        self._variables, self._settings = variables, settings
        listed = settings.constants or SLIDE_CONSTANTS
        self._constants = [float(constant) for constant in dict.fromkeys(listed)]
        self._symbols: list[str | float] = [*self._constants, *variables]
        fits_constants = settings.constants is None and settings.method != "genetic"
        self._fitter = ConstantFitter(variables) if fits_constants else None
        self._terminals = np.array([Program(s).evaluate(variables) for s in self._symbols])
        self._max_levels = get_max_level_count(self._terminals)
        self._get_index = cache(partial(build_index, self._terminals))
        self._decode = partial(decode_program, terminals=self._symbols)

    def find_front(
        self,
        target: Floats,
        random: np.random.Generator,
        prune: bool = False,
        prefix_front: ParetoFront | None = None,
    ) -> ParetoFront:
        """Return the front for `target`, of shape (rounds,). `random` seeds the genetic search.

        With `prune`, fitted constants and an `effort` up to 1, the costly searches (exact shapes of
        7 nodes, and all longer programs) are skipped if they cannot shorten the description.
        If `prefix_front`, the front for the leading rounds, rules out an exact program, the
        searches for one are not repeated.
        """
        tolerance, max_length = _compute_tolerance(target), self._settings.max_length
        fits = [self._select_fittest(map(Program, self._symbols), target)]
        fittest_up_to = exact_up_to = fitted_up_to = exact_shapes_up_to = 1
        if (
            prefix_front
            and not prefix_front.is_exact
            and prefix_front.exact_up_to == _PASSES[-1][0]
        ):
            exact_up_to = prefix_front.exact_up_to
        is_inexact = exact_up_to > 1

        def get_min_rmse() -> float:
            return min(fit.rmse for fit in fits)

        def is_pruned(length: int) -> bool:
            if not (prune and self._fitter and self._settings.effort <= 1):
                return False
            exact_nats = NATS_PER_NODE * length + _DIGIT_NATS * _TYPICAL_DIGITS
            return any(self._compute_nats(fit, target) < exact_nats for fit in fits)

        def add_fitted_programs(length: int) -> None:
            nonlocal exact_shapes_up_to
            if self._fitter and (rmse := get_min_rmse()) > tolerance:
                seek_exact = length < MAX_SHAPE_LENGTH or not (is_inexact or is_pruned(length))
                exact_shapes_up_to = length if seek_exact else exact_shapes_up_to
                programs = self._fitter.find_programs(target, length, rmse, tolerance, seek_exact)
                fits.extend([self._select_fittest(programs, target)] if programs else [])

        add_fitted_programs(1)
        for length, levels, exact_only in self._list_passes(max_length):
            if get_min_rmse() <= tolerance or (length > MAX_SHAPE_LENGTH and is_pruned(length)):
                break
            if exact_only and is_inexact:
                continue
            rmse = min(fit.rmse for fit in fits if fit.length < length)
            index, improved = self._get_index(levels), rmse / TIE_RATIO**2 - tolerance
            max_rmse = tolerance if exact_only else max(improved, tolerance)
            codes, is_complete = enumerate_length(index, target, length, max_rmse, tolerance)
            if codes:
                fits.append(self._select_fittest(map(self._decode, codes), target))
            if is_complete and length == exact_up_to + 2:
                exact_up_to = length
            if is_complete and not exact_only:
                fittest_up_to = length
            if fitted_up_to < length <= MAX_SHAPE_LENGTH:
                add_fitted_programs(fitted_up_to := length)
        next_length = fittest_up_to + 2
        if get_min_rmse() > tolerance and max_length >= next_length and not is_pruned(next_length):
            evolved = self._evolve_programs(target, max_length, tolerance, random, exhaustive=True)
            evolved += self._search_shorter(evolved, target, exact_up_to, random)
            fits += [self._select_fittest([program], target) for program in evolved]
        front = self._select_front(fits, target)
        reach, is_exact = (fittest_up_to, exact_up_to), front[-1].rmse <= tolerance
        concise = min(front + fits, key=lambda fit: self._compute_nats(fit, target))
        return ParetoFront(front, is_exact, *reach, concise, bool(self._fitter), exact_shapes_up_to)

    def can_match(
        self, front: ParetoFront, fit: ProgramFit, target: Floats, random: np.random.Generator
    ) -> bool:
        """Return whether the search behind `front` matches the RMSE and the length of `fit`.

        Exact shapes are solved only as far as they were for `front`.
        """
        tolerance = _compute_tolerance(target)
        bound = max(fit.rmse * TIE_RATIO, tolerance)
        if min(compute_rmse(values, target) for values in self._terminals) <= bound:
            return True
        covered, reach = 1, max(front.exact_up_to, MAX_SHAPE_LENGTH)
        for length, levels, exact_only in self._list_passes(min(fit.length, reach)):
            if length > covered and (bound == tolerance or not exact_only):
                index, covered = self._get_index(levels), length
                if enumerate_length(index, target, length, bound, tolerance, stop_at_first=True)[0]:
                    return True
        max_exact_length = front.exact_shapes_up_to if bound == tolerance else 0
        if self._fitter and self._fitter.can_match(target, fit.length, bound, max_exact_length):
            return True
        if fit.length <= covered:
            return False
        evolved = self._evolve_programs(target, fit.length, bound, random)
        return any(self._compute_rmse(program, target) <= bound for program in evolved)

    def _compute_nats(self, fit: ProgramFit, target: Floats) -> float:
        """Return the description length of `target`, with residuals at its own precision."""
        spread = 2 * math.pi * math.e * (fit.rmse * 10 ** count_decimals(target)) ** 2
        digit_count = min(map(count_digits, fit.programs)) if self._fitter else 0
        program_nats = NATS_PER_NODE * fit.length + _DIGIT_NATS * digit_count
        return program_nats + len(target) / 2 * math.log1p(spread)

    def _select_front(self, candidates: list[ProgramFit], target: Floats) -> list[ProgramFit]:
        """Return the fittest programs of each length at which the RMSE improves."""
        tolerance = _compute_tolerance(target)
        front: list[ProgramFit] = []
        for length in sorted({fit.length for fit in candidates}):
            fits = [fit for fit in candidates if fit.length == length]
            best = min(fits, key=lambda fit: fit.rmse)
            ties = [fit for fit in fits if fit.rmse <= max(best.rmse * TIE_RATIO, tolerance)]
            if len(ties) > 1:
                best = self._select_fittest((p for fit in ties for p in fit.programs), target)
            if not front or max(best.rmse, tolerance) < front[-1].rmse / TIE_RATIO**2 - tolerance:
                front.append(best)
        return front

    def _search_shorter(
        self, programs: list[Program], target: Floats, covered: int, random: np.random.Generator
    ) -> list[Program]:
        """Rerun the genetic search with a lower length limit while it finds an exact program."""
        tolerance = _compute_tolerance(target)
        lengths = [p.length for p in programs if self._compute_rmse(p, target) <= tolerance]
        if not lengths or min(lengths) - 2 <= covered:
            return []
        shorter = self._evolve_programs(target, min(lengths) - 2, tolerance, random)
        return shorter + self._search_shorter(shorter, target, covered, random)

    def _list_passes(self, max_length: int) -> list[tuple[int, int, bool]]:
        if self._settings.method == "genetic":
            return []
        passes = _PASSES if self._max_levels > 2 else _BASIC_PASSES
        return [step for step in passes if step[0] <= max_length]

    def _compute_rmse(self, program: Program, target: Floats) -> float:
        return compute_rmse(program.evaluate(self._variables), target)

    def _evolve_programs(
        self,
        target: Floats,
        max_length: int,
        max_rmse: float,
        random: np.random.Generator,
        exhaustive: bool = False,
    ) -> list[Program]:
        """Restart the genetic search until it reaches `max_rmse` or exhausts its budget.

        Unless `exhaustive`, it also stops after a run that ends above twice `max_rmse`.
        """
        if self._settings.method == "enumeration":
            return []
        row_count = len(target)
        # Few rounds cannot support a long program, and many make each evaluation slow.
        budget = min(100 * row_count**3, 10**8 // row_count)
        if self._settings.method == "genetic":
            budget = max(budget, 200_000)
        budget = max(int(budget * self._settings.effort), 2 * _MIN_POPULATION)
        size = min(max(budget // _GENERATIONS, _MIN_POPULATION), _MAX_POPULATION)
        best = np.zeros((max_length + 1, max_length), np.int32)
        errors, stop_error = np.full(max_length + 1, INF), row_count * max_rmse**2
        for spent in range(0, budget, size * _GENERATIONS):
            steps, seed = min(budget - spent, size * _GENERATIONS), int(random.integers(2**32))
            evolve_population(self._terminals, target, best, errors, size, steps, stop_error, seed)
            if errors.min() <= stop_error or (not exhaustive and errors.min() > 4 * stop_error):
                break
        programs = map(self._decode, best[errors < INF].tolist())
        return [simplify(program, self._constants) for program in programs]

    def _select_fittest(self, programs: Iterable[Program], target: Floats) -> ProgramFit:
        errors = {p: self._compute_rmse(p, target) for p in dict.fromkeys(programs)}
        max_rmse = max(min(errors.values()) * TIE_RATIO, _compute_tolerance(target))
        normalised = {}
        for program, error in errors.items():
            if error <= max_rmse:
                ordered = simplify(program, self._constants)
                normalised[ordered if ordered.length == program.length else program] = error
        ties = sorted(normalised, key=lambda p: (round(normalised[p], 9), len(p.variables), p.text))
        return ProgramFit(tuple(ties[:MAX_TIES]), normalised[ties[0]])


def search(
    variables: Mapping[str, ArrayLike], target: ArrayLike, settings: SearchSettings | None = None
) -> ParetoFront:
    """Find the fittest programs of each length that compute `target` from `variables`.

    Args:
        variables: The values of each variable, each of shape (rounds,).
        target: The finite values to reproduce, of shape (rounds,).
        settings: The constants, limits and seed. The default is `SearchSettings()`.

    Returns:
        The front of length against RMSE.

    Raises:
        InputError: If the shapes differ, `target` is not finite, or a size limit is exceeded.

    >>> search({"x": [1, 2, 4, 9, 12]}, [22, 21, 19, 14, 11]).fittest.programs
    (parse('(23-x)'),)
    """
    settings = settings or SearchSettings()
    columns = {name: np.array(values, float) for name, values in variables.items()}
    targets = np.array(target, float)
    if not 1 <= len(columns) <= MAX_VARIABLES:
        raise InputError(f"variables needs 1 to {MAX_VARIABLES} entries, got {len(columns)}")
    if targets.ndim != 1 or not 1 <= targets.size <= MAX_ROUNDS:
        raise InputError(f"target needs 1 to {MAX_ROUNDS} values, got shape {targets.shape}")
    if not (is_finite := np.isfinite(targets)).all():
        raise InputError(f"target needs finite numbers, got {targets[~is_finite][0]}")
    if shapes := {name: x.shape for name, x in columns.items() if x.shape != targets.shape}:
        raise InputError(f"variables need one value for each target, got shapes {shapes}")
    random = np.random.default_rng(settings.seed)
    return ProgramSearcher(columns, settings).find_front(targets, random)


def _compute_tolerance(target: Floats) -> float:
    """Return the RMSE that counts as exact: the rounding error of six decimals, scaled."""
    scale = float(np.abs(target).max()) or 1.0
    return max(min(5e-7, 1e-6 * scale), 1e-12 * scale)
