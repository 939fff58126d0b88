"""Compare the exact search with the paper's variational method, and measure how a step scales."""

import math
import time
from itertools import product
from statistics import median, median_low
from typing import get_args

import torch
from benchmarks.harness import EVALUATION_SEED, Benchmark

from playprint import Design, DesignRequest, start_search
from playprint.core.caches import cache_per_design
from playprint.designs.requests import Effort, Method
from playprint.evaluation.player_metrics import compute_player_metrics
from playprint.players.priors import Prior, get_prior
from playprint.search.objectives import PointGroups, estimate_objective
from playprint.search.space import SearchSpace
from playprint.simulation.simulator import Simulator

SCORING_PLAYERS, SCORING_POINTS = 8192, 2048
# The best boards are scored whenever the CPU time has grown by this factor.
SNAPSHOT_INTERVAL_FACTOR = 1.1
CURVE_SECONDS = (0.1, 0.3, 1, 3, 10, 30, 100)

# The CPU seconds of each snapshot, and the information of its boards.
type Curve = list[tuple[float, float]]


@cache_per_design
def compute_information(design: Design) -> float:
    """Return the information on quasi-random players that no search has seen."""
    prior, generator = get_prior(design), torch.Generator().manual_seed(EVALUATION_SEED)
    truth = prior.draw_points(SCORING_PLAYERS, EVALUATION_SEED)
    simulated = Simulator(design).play(prior.compute_traits(truth), generator)
    metrics = compute_player_metrics(design, truth, simulated, SCORING_POINTS)
    return float(metrics.information.mean())


def record_curve(request: DesignRequest) -> Curve:
    """Run a search to completion. Its set-up is timed, and the snapshots are not."""
    snapshots, elapsed, start = [], 0.0, time.process_time()
    search = start_search(request)
    while search.progress < 1:
        search.advance()
        elapsed += time.process_time() - start
        # A variational advance is 50 steps, and skipping one would count against that method.
        is_due = request.method == "variational" or search.progress == 1 or not snapshots
        if is_due or elapsed > SNAPSHOT_INTERVAL_FACTOR * snapshots[-1][0]:
            snapshots.append((elapsed, request.create_design(search.get_best_boards())))
        start = time.process_time()
    return [(seconds, compute_information(design)) for seconds, design in snapshots]


def find_first_time(curve: Curve, target: float) -> float:
    return next((seconds for seconds, information in curve if information >= target), math.inf)


def get_information_at(curve: Curve, time_limit: float) -> float:
    return next((value for seconds, value in reversed(curve) if seconds <= time_limit), 0)


def report_race(bench: Benchmark, curves: dict[tuple[Method, Effort], list[Curve]]) -> None:
    """Print median curves, and compare the times to the variational method's median result."""
    print(f"  Median information after {CURVE_SECONDS} CPU s, and at the end")
    for (method, effort), runs in curves.items():
        limits = *CURVE_SECONDS, math.inf
        medians = (median(get_information_at(run, limit) for run in runs) for limit in limits)
        total = f"({median(run[-1][0] for run in runs):.1f} s)"
        print(f"    {method}, {effort}:", *(f"{value:.2f}" for value in medians), total)
    target = median_low(run[-1][1] for run in curves["variational", "standard"])
    times = {key: [find_first_time(run, target) for run in runs] for key, runs in curves.items()}
    for (method, effort), seconds in times.items():
        print(f"  {method}, {effort}, CPU s to {target:.3f}:", *(f"{s:.2f}" for s in seconds))
        if method == "exact":
            ratio = median_low(times["variational", "standard"]) / median(seconds)
            bench.check("times sooner", ratio, low=50)


def compare_methods(bench: Benchmark) -> None:
    """Record information against CPU time on the `paper` preset, alternating the methods."""
    curves = {("variational", "standard"): [], ("exact", "quick"): [], ("exact", "standard"): []}
    for method in get_args(Method):  # imports and initialises PyTorch's kernels
        start_search(DesignRequest(preset="paper", method=method)).advance()
    for seed, (method, effort) in product(bench.get_seeds(5), curves):
        request = DesignRequest(preset="paper", method=method, effort=effort, seed=seed)
        curves[method, effort].append(record_curve(request))
    report_race(bench, curves)


def measure_step_cost(boards: int, settings: dict[str, object]) -> tuple[float, float]:
    """Return the CPU seconds and allocated bytes of one gradient step on 64 points."""
    request = DesignRequest(**settings)
    space, prior, generator = SearchSpace(request, [0]), Prior(request.model), torch.Generator()
    candidates = space.sample_candidates(boards, generator)
    candidates.genes.requires_grad_()
    points, draws = (
        PointGroups([prior.draw_points(64)[None, None]]),
        torch.rand(2, request.moves, 1, 64),
    )

    def step() -> float:
        start, board_tensors = time.process_time(), space.to_tensors(candidates)
        estimate_objective(
            request.objective, [prior], space.state_space, board_tensors, points, draws
        ).surrogate.backward()
        return time.process_time() - start

    seconds = median(step() for _ in range(15))
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    return seconds, sum(max(0, event.self_cpu_memory_usage) for event in profile.events())


def measure_step_growth(bench: Benchmark) -> None:
    """Measure step cost at ten times the size. The search limits finite planning to 4 boards."""
    larger = {"cells": {"rows": 10, "cols": 18}, "moves": {"moves": 150}}
    for preset, boards in {"paper": 64, "human": 4}.items():
        base_settings = {"preset": preset, "boards": 1, "rows": 3, "cols": 6, "moves": 15}
        for dimension, change in larger.items():
            costs = zip(
                measure_step_cost(boards, base_settings | change),
                measure_step_cost(boards, base_settings),
                strict=True,
            )
            for cost, (large, small) in zip(("time", "memory"), costs, strict=True):
                bench.check(
                    f"{preset}, 10 x the {dimension}: times the {cost}", large / small, high=15
                )


if __name__ == "__main__":
    Benchmark(__doc__, {"race": compare_methods, "growth": measure_step_growth}).run()
