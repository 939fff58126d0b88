"""Measure the quality of the exact search's designs, and its running time."""

import resource
import statistics
import time

import torch
from benchmarks.harness import EVALUATION_SEED, Benchmark

import playprint
from playprint import (
    ADAPTIVE_GAMBLES,
    GAMBLES,
    Design,
    DesignRequest,
    finish,
    posterior,
)
from playprint.designs.library import load_library_design
from playprint.evaluation.identification import IdentificationTask
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator

COVERAGE_PLAYER_COUNT = 2000
# The search was tuned on the first three.
PATH_SETTINGS = [
    {"learn": "payoffs", "objective": "types"},
    {"learn": "payoffs"},
    {"learn": "both"},
    {"learn": "payoffs", "objective": "types", "cols": 9, "moves": 20},
    {"learn": "payoffs", "objective": "error", "cols": 5, "traits": {"noise": 0.5}},
    {"learn": "both", "objective": "types", "cols": 4, "moves": 8, "traits": {"noise": 2.5}},
]


def time_searches(bench: Benchmark, seed_count: int, **settings: object) -> list[Design]:
    designs, start, wall_start = [], time.process_time(), time.perf_counter()
    for seed in bench.get_seeds(seed_count):
        designs.append(playprint.design(seed=seed, **settings))
    bench.check(f"{settings}, CPU seconds each", (time.process_time() - start) / len(designs))
    bench.check("  wall seconds each", (time.perf_counter() - wall_start) / len(designs))
    return designs


def compute_median_scores(bench: Benchmark, designs: list[Design]) -> dict[str, float]:
    scores = [bench.score(design) for design in designs]
    for name in ("information", "squared_error", "accuracy"):
        print(f"    {name} by seed:", *(f"{score[name]:.3f}" for score in scores))
    return {name: statistics.median(score[name] for score in scores) for name in scores[0]}


def measure_paper_preset(bench: Benchmark) -> None:
    designs = time_searches(bench, 10, preset="paper")
    bench.check("peak MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, high=1000)
    scores = compute_median_scores(bench, designs)
    bench.check("information", scores["information"], low=1.70)
    bench.check("squared error", scores["squared_error"], high=0.039)
    bench.check("accuracy", scores["accuracy"], low=0.87)
    scores = compute_median_scores(
        bench, time_searches(bench, 10, preset="paper", objective="types")
    )
    bench.check("accuracy", scores["accuracy"], low=0.93)


def measure_thorough_effort(bench: Benchmark) -> None:
    scores = compute_median_scores(
        bench, time_searches(bench, 3, preset="paper", effort="thorough")
    )
    bench.check("information", scores["information"], low=1.80)
    scores = compute_median_scores(
        bench, time_searches(bench, 3, preset="paper", effort="thorough", objective="error")
    )
    bench.check("squared error", scores["squared_error"], high=0.029)


def measure_paths(bench: Benchmark) -> None:
    """Check that every seed scores close to the best seed on the search's objective."""
    for settings in PATH_SETTINGS:
        scores = [
            bench.score(d) for d in time_searches(bench, 10, preset="paper", rows=1, **settings)
        ]
        objective_values = {
            "information": [score["information"] for score in scores],
            "types": [score["accuracy"] for score in scores],
            "error": [1 - score["unexplained"] for score in scores],
        }[settings.get("objective", "information")]
        bench.check("best score", max(objective_values))
        bench.check(
            "worst seed's share of the best", min(objective_values) / max(objective_values), low=0.9
        )


def check_unexplained(bench: Benchmark, design: Design, limit: float | None = None) -> float:
    print(f"  {design.name}")
    scores = bench.score(design)
    for name in (f"unexplained_{target}" for target in design.model.targets):
        print(f"    {name}: {scores[name]:.3f} ({scores[f'{name}_se']:.3f})")
    bench.check("  unexplained", scores["unexplained"], high=limit)
    return scores["unexplained"]


def measure_fixed_boards(bench: Benchmark) -> None:
    """Optimise 40 moves on lanes and 40 gambles, under the same model."""
    designs = time_searches(bench, 3)
    for design in designs:
        check_unexplained(bench, design, 0.26)
    check_coverage(bench, designs[0])
    for design in time_searches(bench, 1, preset="gambles"):
        check_unexplained(bench, design)


def measure_adaptive_boards(bench: Benchmark) -> None:
    """Optimise a pool of lanes and a pool of gambles, from which each player gets 40 moves."""
    (lanes, *_), (gambles, *_) = (
        time_searches(bench, 1, preset=preset, adaptive=True) for preset in ("human", "gambles")
    )
    ratio = check_unexplained(bench, lanes, 0.21) / check_unexplained(bench, gambles)
    bench.check("as a share of the gambles' figure", ratio, high=0.85)
    check_coverage(bench, lanes)


def measure_reference_gambles(bench: Benchmark) -> None:
    check_unexplained(bench, GAMBLES)
    check_unexplained(bench, ADAPTIVE_GAMBLES)


def measure_model_identification(bench: Benchmark) -> None:
    """Compare designs for the objective `models` with the default boards, on the same players."""
    models = DesignRequest(objective="models").candidate_models

    def compute_error(design: Design) -> float:
        result = finish(IdentificationTask(Simulator(design), models, 6000, EVALUATION_SEED))
        for name, row in result.confusion.items():
            print(f"    {name}:", *(f"{score.value:.3f}" for score in row.values()))
        bench.check("error", result.error.value)
        return result.error.value

    default_error = compute_error(load_library_design("lanes"))
    compute_error(time_searches(bench, 1, objective="models", preset="gambles", effort="quick")[0])
    for adaptive in False, True:
        design, *_ = time_searches(bench, 1, objective="models", adaptive=adaptive)
        ratio = compute_error(design) / default_error
        bench.check("as a share of the default boards' error", ratio, high=0.5)


def check_coverage(bench: Benchmark, design: Design) -> None:
    """Check interval coverage, using the posterior that participants get."""
    prior, simulator = get_prior(design), Simulator(design)
    generator = torch.Generator().manual_seed(EVALUATION_SEED)
    truth = prior.sample_positions(COVERAGE_PLAYER_COUNT, generator)
    plays = simulator.play(prior.compute_traits(truth), generator).plays.tolist()
    summaries = [
        posterior(design, simulator.choice_table.get_moves(play)).summary() for play in plays
    ]
    for target, values in zip(
        design.model.targets, prior.compute_values(truth).T[prior.targets], strict=True
    ):
        estimates = (summary.traits[target] for summary in summaries)
        hits = [e.low <= value <= e.high for e, value in zip(estimates, values, strict=True)]
        bench.check(f"coverage of {target}", statistics.fmean(hits), 0.87, 0.94)


if __name__ == "__main__":
    parts = {
        "paper": measure_paper_preset,
        "thorough": measure_thorough_effort,
        "paths": measure_paths,
        "fixed": measure_fixed_boards,
        "adaptive": measure_adaptive_boards,
        "gambles": measure_reference_gambles,
        "models": measure_model_identification,
    }
    Benchmark(__doc__, parts).run()
