"""Timing cases, their inputs and their cost limits."""

import math
import os
import random
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from playprint import HANDMADE_PATH, Board, Design, acba
from playprint.designs import Adaptive
from playprint.designs.presets import get_preset
from playprint.negotiation.simulation import simulate_offers

MAX_REPEATS = 5
REPEAT_BUDGET_SECONDS = 1
# Smaller differences are measurement noise.
TOLERANCE_SECONDS = 0.005


class CostLimit(NamedTuple):
    """`max_growth` is the maximum ratio of costs between a tenfold input and the base input."""

    name: str
    max_growth: float
    max_seconds: float = math.inf


FLAT = CostLimit("flat", 2)
LINEAR = CostLimit("linear", 15)
PAGE = CostLimit("flat, 100 ms", FLAT.max_growth, 0.1)
LONG_PAGE = CostLimit("linear, 100 ms", LINEAR.max_growth, 0.1)
SLOW_PAGE = CostLimit("linear, 2 s", LINEAR.max_growth, 2)
# For pages that show a progress indicator.
PROGRESS_PAGE = CostLimit("linear, 4 s", LINEAR.max_growth, 4)
MOVE_LATENCY = CostLimit("100 ms", math.inf, 0.1)


class TimingCase(NamedTuple):
    """`measure` runs the operation and returns its duration in seconds."""

    feature: str
    interface: str
    size: int
    unit: str
    cost_limit: CostLimit
    measure: Callable[[], float]
    is_repeatable: bool = True


class ScalingResult(NamedTuple):
    """`cold_seconds` is the duration of the first, uncached run on the large input."""

    small_seconds: float
    large_seconds: float
    cold_seconds: float
    failures: list[str]


def compare_scales(small: TimingCase, large: TimingCase) -> ScalingResult:
    """Time `small` and `large` alternately, so that background load affects both equally."""
    cold, warm = (small.measure(), large.measure()), []
    while (
        small.is_repeatable
        and len(warm) < MAX_REPEATS
        and sum(map(sum, warm)) < REPEAT_BUDGET_SECONDS
    ):
        warm.append((small.measure(), large.measure()))
    small_seconds, large_seconds = map(median, zip(*warm or [cold], strict=True))
    failures = {
        "GROWS TOO FAST": large_seconds
        > small.cost_limit.max_growth * small_seconds + TOLERANCE_SECONDS,
        "TOO SLOW": max(small_seconds, large_seconds) > small.cost_limit.max_seconds,
        "FIRST TOO SLOW": cold[1] > max(small.cost_limit.max_seconds, SLOW_PAGE.max_seconds),
    }
    return ScalingResult(
        small_seconds,
        large_seconds,
        cold[1],
        [failure for failure in failures if failures[failure]],
    )


def create_timer(
    action: Callable[[], object], clock: Callable[[], float] = time.process_time
) -> Callable[[], float]:
    def measure() -> float:
        started = clock()
        action()
        return clock() - started

    return measure


def read_child_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def create_python_timer(*arguments: object) -> Callable[[], float]:
    argv = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PLAYPRINT_DATABASE_URL": ""}

    def run() -> None:
        process = subprocess.run(argv, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr

    return create_timer(run, read_child_cpu_seconds)


def create_command_timer(*arguments: object) -> Callable[[], float]:
    return create_python_timer(Path(sys.executable).with_name("playprint"), *arguments)


def sample_grid_design(count: int, rounds: int | None = None) -> Design:
    """Sample `count` boards of the default shape. With `rounds`, they form an adaptive pool."""
    generator, preset = random.Random(count), get_preset("human", "grid")
    rows, cols, moves = (preset.defaults[name] for name in ("rows", "cols", "moves"))

    def sample_payoff() -> int | tuple[int, int]:
        gain, loss = generator.randint(1, 20), -generator.randint(1, 20)
        return generator.choice([gain // 2, loss // 2, (gain, loss)])

    boards = [
        Board(moves=moves, payoffs=[[sample_payoff() for _ in range(cols)] for _ in range(rows)])
        for _ in range(count)
    ]
    return Design(model=preset.model, boards=boards, adaptive=rounds and Adaptive(rounds=rounds))


def compile_search() -> None:
    """Run one program search, which compiles the kernels or loads them from the cache."""
    acba.explain(simulate_offers(1), acba.Request(effort=2))


def create_path_design(moves: int) -> Design:
    """Return the paper's hand-made path, for operations that take minutes on many boards."""
    board = Board(moves=moves, payoffs=HANDMADE_PATH.boards[0].payoffs)
    return Design(model=HANDMADE_PATH.model, boards=[board])
