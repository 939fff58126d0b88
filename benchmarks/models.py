"""Measure the comparison of player models, on real choices and on simulated players."""

import time
from collections import Counter

from benchmarks.harness import EVALUATION_SEED, Benchmark

from playprint import Design, simulate
from playprint.designs.conversion import convert_design
from playprint.population import compare_models

MAX_SECONDS = 60
PLAYER_COUNT, BOARD_COUNT = 40, 24
GENERATING_MODELS = ("expected_value", "mean_variance", "prospect_theory", "cumulative_payoff")


def compare_on_real_choices(bench: Benchmark) -> None:
    directory = bench.options.reference / "data/space_adventure"
    start = time.process_time()
    comparison = compare_models(Design.load(directory / "design.json"), directory / "moves.csv")
    seconds = time.process_time() - start
    print(comparison.to_frame().round(4).to_string(index=False))
    bench.check("CPU seconds", seconds, high=MAX_SECONDS)


def recover_generating_models(bench: Benchmark) -> None:
    """Count the studies in which the true model ranks first, and in which it is called worse."""
    source = Design.load(bench.options.reference / "data/space_adventure/design.json")
    design = Design(model=source.model, boards=source.boards[:BOARD_COUNT])
    for name in GENERATING_MODELS:
        winners, rejection_count = Counter[str](), 0
        for seed in bench.get_seeds(5):
            moves = simulate(convert_design(design, name), PLAYER_COUNT, EVALUATION_SEED + seed)
            scores = compare_models(design, moves, GENERATING_MODELS).scores
            winners[scores[0].model] += 1
            rejection_count += any(score.is_worse for score in scores if score.model == name)
        print(f"{name}: ranked first {dict(winners)}; called worse in {rejection_count}")


if __name__ == "__main__":
    Benchmark(
        __doc__, {"real": compare_on_real_choices, "recovery": recover_generating_models}
    ).run()
