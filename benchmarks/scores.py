"""Measure the cost and the accuracy of `evaluate`, and the error rates of the fit check."""

import random
import statistics
import time
from collections.abc import Sequence

import torch
from benchmarks.harness import EVALUATION_SEED, Benchmark
from benchmarks.interfaces_cases import sample_grid_design

from playprint import Design, Move, evaluate, next_board
from playprint.designs.library import load_library_design
from playprint.environment.transitions import Action
from playprint.evaluation.estimates import Score
from playprint.evaluation.player_metrics import compute_player_metrics, get_point_count
from playprint.evaluation.retest import draw_population
from playprint.evaluation.scores import COVERAGE_PLAYERS
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.mdp.choice_table import get_choice_table
from playprint.players.parameters import Traits
from playprint.players.priors import get_prior
from playprint.population.flags import is_inattentive
from playprint.simulation.simulator import Simulator

BRUTE_FORCE_POINTS = 2**19
FLAG_PLAYER_COUNT, ONE_KEY_PLAYER_COUNT = 2000, 100


def measure_growth(bench: Benchmark) -> None:
    evaluate(sample_grid_design(2), 10)  # imports and initialises PyTorch's kernels
    for player_count in (200, 20_000):
        seconds = []
        for design in map(sample_grid_design, (8, 80)):
            start = time.process_time()
            evaluate(design, player_count)
            seconds.append(time.process_time() - start)
        label = f"{player_count:,} players, {seconds[0]:.2f} and {seconds[1]:.1f} CPU s, ratio"
        bench.check(label, seconds[1] / seconds[0], high=20)


def measure_accuracy(bench: Benchmark) -> None:
    """Compare the scores with plain sums over `BRUTE_FORCE_POINTS`, for the same players."""
    for name, design, count in (
        ("lanes", load_library_design("lanes"), 5000),
        ("80 boards", sample_grid_design(80), 400),
    ):
        prior, generator = get_prior(design), torch.Generator().manual_seed(EVALUATION_SEED)
        truth = prior.sample_positions(count, generator)
        simulated = Simulator(design).play(prior.compute_traits(truth), generator)
        metrics = compute_player_metrics(
            design, truth, simulated, get_point_count(prior), min(count, COVERAGE_PLAYERS)
        )
        points, table = prior.draw_points(BRUTE_FORCE_POINTS, seed=1), get_choice_table(design)
        log_evidence, means, _ = compute_batch_posterior(
            table, prior, points, simulated.plays, prior.standardise_traits
        )
        errors = metrics.unexplained, (means - prior.standardise_traits(truth)).square()
        for measure, samples in {
            "information": (metrics.information, simulated.log_likelihood - log_evidence),
            "unexplained": [by_trait[:, prior.targets].mean(1) for by_trait in errors],
        }.items():
            actual, expected = map(Score.from_samples, samples)
            label = f"{name}, {measure} {actual.value:.4f} ({actual.se:.4f}), {expected.value:.4f}"
            gap = abs(actual.value - expected.value) / actual.se
            bench.check(f"{label} by brute force, gap in standard errors", gap, high=1)
        bench.check(f"{name}, coverage", float(metrics.covered.float().mean()), 0.87, 0.93)


def measure_flags(bench: Benchmark) -> None:
    for key in ("lanes", "gambles"):
        measure_flag_rates(bench, load_library_design(key))


def measure_flag_rates(bench: Benchmark, design: Design) -> None:
    prior, table, count = get_prior(design), get_choice_table(design), FLAG_PLAYER_COUNT
    generator, rng = torch.Generator().manual_seed(EVALUATION_SEED), random.Random(EVALUATION_SEED)

    def simulate_players(traits: Traits) -> list[list[Move]]:
        return list(map(table.get_moves, Simulator(design).play(traits, generator).plays.tolist()))

    def check_rate(label: str, plays: Sequence[list[Move]], **limits: float) -> None:
        points, rows = prior.draw_points(get_point_count(prior)), table.encode_plays(plays)
        logs, *_ = compute_batch_posterior(table, prior, points, rows, prior.compute_values)
        flags = (is_inattentive(design, *pair) for pair in zip(plays, logs.tolist(), strict=True))
        bench.check(f"{design.name}, {label} flagged", statistics.fmean(flags), **limits)

    traits = prior.compute_traits(prior.sample_positions(count, generator))
    population = draw_population(design, design.model.payoff_scale, count, EVALUATION_SEED)
    check_rate("players from the prior", simulate_players(traits), high=0.03)
    check_rate("players from the realistic population", simulate_players(population), high=0.03)
    check_rate("random clickers", simulate_players(traits | {"lapse": 1.0}), low=0.98)
    keys = [*design.shapes[0].topology.actions] * ONE_KEY_PLAYER_COUNT
    check_rate("one-key clickers", [simulate_clicker(design, key, rng) for key in keys], low=0.98)


def simulate_clicker(design: Design, key: Action, rng: random.Random) -> list[Move]:
    """Simulate a player who presses `key`, except on a lapse or where it is unavailable."""
    moves: list[Move] = []
    while number := next_board(design, moves):
        board = design.boards[number - 1]
        grid = board.get_grid(design.model.blocked_moves)
        position = grid.topology.locations[grid.topology.start]
        for count in range(1, board.moves + 1):
            offered = list(grid.topology.get_options(grid.topology.nodes[position]))
            is_random = key not in offered or rng.random() < design.model.get_bounds("lapse")[0]
            moves.append(Move(number, count, *position, rng.choice(offered) if is_random else key))
            position = board.apply_move(moves[-1], grid.blocked_moves, rng.random(), 0)[:2]
    return moves


if __name__ == "__main__":
    parts = {"growth": measure_growth, "accuracy": measure_accuracy, "flags": measure_flags}
    Benchmark(__doc__, parts).run()
