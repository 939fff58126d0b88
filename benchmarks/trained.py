"""Compare the trained and exact posteriors on the same simulated players, after their last move.

The part `library` checks the weights that ship, for the keys in --keys or else for all. The part
`designs` trains for --design, or else for the results of three searches.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import torch
from benchmarks.harness import Benchmark

from playprint.amortized.posterior import TrainedPosterior
from playprint.amortized.training import Training
from playprint.core.tasks import finish
from playprint.designs import Design
from playprint.designs.library import LIBRARY_KEYS, load_library_design, read_library_weights
from playprint.inference.batch_posterior import compute_batch_posterior, find_point_count
from playprint.search.start import design as search
from playprint.simulation.simulator import Simulator

MAX_ERROR_RATIO = 1.10
COVERAGE = (0.87, 0.94)
SEED = 20_191_208


def iter_default_designs() -> Iterator[Design]:
    yield search(preset="paper")
    yield search(preset="human")
    yield search(preset="human", adaptive=True)


def measure_posterior(bench: Benchmark, trained: TrainedPosterior) -> None:
    design = trained.design
    prior, choice_table, generator = (
        trained.prior,
        trained.choice_table,
        torch.Generator().manual_seed(SEED),
    )
    positions = prior.sample_positions(bench.options.players, generator)
    plays = Simulator(design).play(prior.compute_traits(positions), generator).plays
    # Fewer points would overestimate the exact error, a bias in the network's favour.
    points = prior.draw_points(4 * find_point_count(choice_table, prior, plays))
    exact = compute_batch_posterior(choice_table, prior, points, plays, prior.compute_values).means
    truth, estimates = prior.compute_values(positions), trained.compute_estimates(plays)
    trained_error, exact_error = (
        (mean - truth).square().mean(0)[prior.targets] for mean in (estimates.mean, exact)
    )
    covered = ((estimates.low <= truth) & (truth <= estimates.high)).double().mean(0)[prior.targets]

    timed_plays = [choice_table.get_moves(play) for play in plays[:200].tolist()]
    start = time.process_time()
    for moves in timed_plays:
        trained.summary(moves)
    milliseconds = 1000 * (time.process_time() - start) / len(timed_plays)

    print(f"  {design.name}: one summary {milliseconds:.2f} ms")
    label = f"squared error {trained_error.sum():.4f} over the exact {exact_error.sum():.4f}"
    bench.check(label, float(trained_error.sum() / exact_error.sum()), high=MAX_ERROR_RATIO)
    for target, error_ratio, coverage in zip(
        design.model.targets, trained_error / exact_error, covered, strict=True
    ):
        bench.check(
            f"{target} (error ratio {error_ratio:.3f}), coverage", float(coverage), *COVERAGE
        )


def measure_designs(bench: Benchmark) -> None:
    file = bench.options.design
    for design in [Design.load(file)] if file else iter_default_designs():
        start = time.process_time()
        trained = finish(Training(design))
        bench.check("training, CPU seconds", time.process_time() - start)
        measure_posterior(bench, trained)


def measure_library(bench: Benchmark) -> None:
    for key in bench.options.keys.split(",") if bench.options.keys else LIBRARY_KEYS:
        weights = read_library_weights(key)
        assert weights, f"{key} has no weights; run make library"
        measure_posterior(bench, TrainedPosterior.from_bytes(load_library_design(key), weights))


if __name__ == "__main__":
    parts = {"library": measure_library, "designs": measure_designs}
    Benchmark(__doc__, parts, players=20_000, design=Path, keys=str).run()
