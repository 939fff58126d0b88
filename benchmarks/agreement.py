"""Compare policies, scores and posteriors with an independent implementation in --reference."""

import io
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.harness import Benchmark
from pydantic import ValidationError
from tests.engine.boards import multiply_payoffs

from playprint import Design, Move, evaluate, infer, simulate
from playprint.environment.grid import OFFSETS
from playprint.environment.transitions import list_reachable_nodes
from playprint.mdp.choice_table import get_choice_table
from playprint.players.priors import get_prior

PLAYER_COUNT = 5000
POLICY_DESIGN_COUNT = 200
# Runs in a process of its own. Each move is its own participant, to get its log-probability.
POLICY_SCRIPT = """
import json, runpy, sys, numpy
referee, logs = runpy.run_path(sys.argv[1]), []
for design, points, rows in json.load(sys.stdin):
    traits = referee["compute_traits"](design["model"], numpy.array(points))
    rows = [row | {"participant": index} for index, row in enumerate(rows)]
    by_row = referee["sum_log_likelihoods"](design, rows, traits)
    logs += [by_row[index].tolist() for index in range(len(rows))]
print(json.dumps(logs))
"""


def sample_irregular_design(seed: int) -> Design:
    """Sample boards of mixed shapes with coins and slips, for a model with unusual free traits."""
    rng, finite = random.Random(seed), seed % 2

    def sample_board() -> dict[str, object]:
        rows, cols = rng.choice([(1, 2), (1, 9), (4, 1), (2, 5), (4, 4)])

        def sample_cell() -> object:
            sides = [round(rng.uniform(-6, 6), 1) for _ in range(2)]
            return sides if rng.random() < 0.3 else sides[0]

        return {
            "moves": rng.randint(1, 12),
            "payoffs": [[sample_cell() for _ in range(cols)] for _ in range(rows)],
            "slip": [rng.choices([0, 0, 0.25, 0.9, 1], k=cols) for _ in range(rows)],
        }

    ranges = {
        "gain_curvature": {"uniform": [0.4, 1.3]},
        "reference": {"uniform": [-2, 2]},
        "loss_aversion": {"log_uniform": [0.5, 4]},
        "noise": {"log_uniform": [0.5, 5]},
        "discount": {"uniform": [0.1, 0.9]},
        "lapse": {"uniform": [0, 0.3]},
    } | ({"probability_weighting": {"uniform": [0.4, 1.4]}} if finite else {})
    traits = dict(rng.sample(list(ranges.items()), 1 + seed))
    model = {
        "planning": "finite" if finite else "infinite",
        "blocked_moves": ("stay", "hidden")[seed // 2 % 2],
        "traits": traits,
        "targets": list(traits)[:2],
    }
    return Design(name=f"Odd boards {seed}", model=model, boards=[sample_board() for _ in range(3)])


def sample_format_2_design(seed: int, free_count: int = 9) -> Design:
    """Sample a maze, lanes and a graph, for a model with a random choice of the format 2 keys."""
    rng = random.Random(seed)
    finite = rng.random() < 0.7

    def sample_distribution(values: Sequence[object]) -> dict[object, float]:
        chosen = rng.sample(values, rng.randint(1, 3))
        weights = [rng.randint(1, 9) for _ in chosen]
        return {value: w / sum(weights) for value, w in zip(chosen, weights, strict=True)}

    def sample_cell() -> object:
        lottery = sample_distribution(range(-20, 21))
        cell = {"payoffs": list(lottery), "probabilities": list(lottery.values())}
        return rng.choice([cell, cell, rng.randint(-20, 20), rng.sample(range(-20, 21), 2)])

    def sample_maze() -> dict[str, object]:
        rows, cols = rng.randint(2, 4), rng.randint(2, 4)
        payoffs = [
            [None if rng.random() < 0.2 else sample_cell() for _ in range(cols)]
            for _ in range(rows)
        ]
        row, col = rng.randint(1, rows), rng.randint(1, cols)
        payoffs[-row][col - 1] = sample_cell()
        return {
            "moves": rng.randint(2, 6),
            "start": [row, col],
            "actions": rng.sample(list(OFFSETS), rng.randint(2, 9)),
            "payoffs": payoffs,
            "slip": [rng.choices([0, 0, 0.3, 1], k=cols) for _ in range(rows)],
        }

    def sample_lanes() -> dict[str, object]:
        moves = rng.randint(1, 5)
        return {
            "moves": moves,
            "start": [2, 1],
            "actions": ["up_right", "right", "down_right"],
            "payoffs": [[x, *(sample_cell() for _ in range(moves))] for x in (None, 0, None)],
        }

    def sample_graph() -> dict[str, object]:
        names = [f"s{index}" for index in range(rng.randint(3, 8))]
        states = {}
        for name in names:
            actions = rng.sample(["stay", "walk", "run", "jump"], rng.randint(1, 4))
            outcomes = {action: sample_distribution(names) for action in actions}
            states[name] = {"payoff": sample_cell(), "actions": outcomes}
        return {"moves": rng.randint(1, 6), "start": rng.choice(names), "states": states}

    ranges = {
        "gain_curvature": {"uniform": [0.4, 1.3]},
        "loss_aversion": {"log_uniform": [0.5, 4]},
        "stay_bias": {"uniform": [-2, 2]},
    }
    others = {
        "reference": {"uniform": [-3, 3]},
        "noise": {"log_uniform": [0.1, 3]},
        "discount": {"uniform": [0.1, 0.95]},
        "lapse": {"uniform": [0, 0.2]},
    }
    ranges |= {"probability_weighting": {"uniform": [0.4, 1.4]}} if finite else {}
    ranges |= dict(rng.sample(list(others.items()), min(len(others), free_count - len(ranges))))
    model = {
        "planning": "finite" if finite else "infinite",
        "blocked_moves": rng.choice(["stay", "hidden"]),
        "payoff_scale": rng.choice([2.5, 10, 10]),
        "weighting": rng.choice(["tversky_kahneman", "prelec"]),
        "traits": {"discount": 0.8, "loss_curvature": rng.choice(["gain_curvature", 0.8])} | ranges,
        "targets": ["gain_curvature", "loss_aversion"],
    }
    while True:
        with suppress(ValidationError):  # a maze can have a dead end
            boards = [sample_maze(), sample_lanes(), sample_graph()]
            return Design(name=f"Format 2, seed {seed}", model=model, boards=boards)


def iter_designs(bench: Benchmark) -> Iterator[Design]:
    """Yield the designs whose names contain --only."""
    designs = chain(
        map(Design.load, sorted((bench.options.reference / "examples").glob("*.json"))),
        map(sample_irregular_design, range(6)),
        (sample_format_2_design(seed, 4) for seed in bench.get_seeds(8)),
    )
    yield from (design for design in designs if bench.options.only in design.name)


def compare_policies(bench: Benchmark) -> None:
    """Compare the probability of every choice, for a few players on each of many designs."""
    designs = [sample_format_2_design(seed) for seed in range(POLICY_DESIGN_COUNT)]
    cases, actual = [], []
    for design in designs:
        table, prior = get_choice_table(design), get_prior(design)
        points, moves = prior.draw_points(8), list(iter_possible_moves(design))
        probabilities = table.compute_log_probabilities(prior.compute_traits(points)).exp()
        actual += probabilities[list(map(table.get_row, moves))].tolist()
        rows = [
            {"board": number, "move": move, "action": action}
            | design.boards[number - 1].get_location_columns((row, col))
            for number, move, row, col, action in moves
        ]
        cases.append((json.loads(design.to_json()), points.tolist(), rows))
    command = [sys.executable, "-c", POLICY_SCRIPT, bench.options.reference / "referee.py"]
    expected = json.loads(subprocess.check_output(command, input=json.dumps(cases), text=True))
    label = f"{len(actual):,} choices on {3 * len(designs)} boards, largest gap in probability"
    bench.check(label, abs(np.array(actual) - np.exp(expected)).max(), high=1e-3)


def iter_possible_moves(design: Design) -> Iterator[Move]:
    for number, (topology, move_count) in enumerate(design.shapes, 1):
        reachable = list_reachable_nodes(topology, topology.start, move_count - 1)
        for move, nodes in enumerate(reachable, 1):
            for node in nodes:
                for action in topology.get_options(node):
                    yield Move(number, move, *topology.locations[node], action)


def compare_units(bench: Benchmark) -> None:
    """Estimate the same moves with payoffs and `payoff_scale` multiplied by 100."""
    design = Design.load(bench.options.reference / "examples" / "lanes.json")
    content = json.loads(design.to_json())
    content["model"]["payoff_scale"] *= 100
    content["boards"] = multiply_payoffs(content["boards"], 100)
    moves = simulate(design, 20)
    original, scaled = (
        infer(each, moves).select_dtypes("number") for each in (design, Design(**content))
    )
    bench.check("largest relative change", (scaled / original - 1).abs().max(axis=None), high=1e-4)


def compare_scores(bench: Benchmark) -> None:
    for design in iter_designs(bench):
        start = time.perf_counter()
        expected = json.loads(bench.run_referee("score", design, "--players", PLAYER_COUNT))
        middle = time.perf_counter()
        actual = evaluate(design, PLAYER_COUNT).flatten()
        times = f"{time.perf_counter() - middle:.1f} s against {middle - start:.1f} s"
        differences = [
            abs(actual[name] - expected[name])
            / math.hypot(actual[f"{name}_se"], expected[f"{name}_se"], 1e-4)
            for name in expected
            if not name.endswith("_se")
        ]
        bench.check(
            f"{design.name} ({times}), largest gap in standard errors", max(differences), high=3.5
        )


def compare_posteriors(bench: Benchmark) -> None:
    for design in iter_designs(bench):
        with tempfile.TemporaryDirectory() as directory:
            bench.run_referee(
                "simulate", design, moves := Path(directory) / "moves.csv", "--players", 50
            )
            expected = pd.read_csv(
                io.StringIO(bench.run_referee("infer", design, moves)), index_col=0
            )
            actual = infer(design, moves).set_index("participant")[expected.columns]
        sds = expected[[f"{name.rsplit('_', 1)[0]}_sd" for name in expected]].to_numpy()
        differences = (actual.loc[expected.index] - expected) / sds
        label = f"{design.name}, gap of means and sds in posterior sds (root mean square)"
        bench.check(label, math.sqrt((differences**2).mean(axis=None)), high=0.1)


def compare_human_data(bench: Benchmark) -> None:
    directory = bench.options.reference / "data" / "tom2007"
    expected = pd.read_csv(directory / "expected.csv", index_col=0)
    design = Design.load(directory / "design.json")
    actual = infer(design, directory / "moves.csv").set_index("participant")
    differences = (actual[expected.columns] / expected - 1).abs()
    bench.check("Tom et al. (2007), largest relative gap", differences.max(axis=None), high=0.02)


if __name__ == "__main__":
    parts = {
        "policies": compare_policies,
        "units": compare_units,
        "scores": compare_scores,
        "posteriors": compare_posteriors,
        "people": compare_human_data,
    }
    Benchmark(__doc__, parts, only="").run()
