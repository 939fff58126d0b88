"""Benchmark ACBA against its targets: `make bench-acba ARGS="short long groups --seed 7"`.

Times are CPU seconds of one process, after the kernels are compiled.
"""

import json
import resource
import subprocess
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.acba_heuristics import HEURISTICS, sample_design, simulate_heuristics
from benchmarks.acba_opponents import DESIGNS, sample_game, simulate_null_study, simulate_svo_study
from benchmarks.acba_planted import (
    WITHOUT_CONDITIONAL,
    PlantedProblem,
    plant_program,
    plant_real_constants,
)
from benchmarks.acba_strategies import (
    STRATEGIES,
    compute_accuracy,
    compute_oracle_probabilities,
    simulate_strategies,
)
from benchmarks.harness import Benchmark, ensure_baseline_python

from playprint.acba import SLIDE_CONSTANTS, Request, SearchSettings, explain, search
from playprint.acba.dataset import read_dataset
from playprint.acba.group_tests import compare_groups
from playprint.acba.operators import SYMBOLS
from playprint.acba.permutation_tests import ALPHA
from playprint.acba.programs import compute_rmse
from playprint.acba.strategies.components import ComponentFitter
from playprint.acba.strategies.mixture_selection import fit_mixture
from playprint.acba.summary_text import format_interval
from playprint.negotiation.game import NegotiationGame
from playprint.negotiation.simulation import simulate_offers
lazy from playprint import Design, simulate
lazy from playprint.acba import explain_moves
lazy from playprint.acba.heuristics.findings import MovesFindings

# In CPU seconds, for both searches. A later result counts as a failure.
TIMEOUT, LONG_TIMEOUT = 2, 5
LISTED = SearchSettings(constants=SLIDE_CONSTANTS)


def run_playprint(problems: list[PlantedProblem], settings: SearchSettings) -> np.ndarray:
    """Return each problem's CPU seconds to an exact program, and to one no longer than planted."""
    times = []
    for problem in problems:
        start = time.process_time()
        program = search(problem.variables, problem.target, settings).fittest.programs[0]
        seconds = time.process_time() - start
        is_exact = compute_rmse(program.evaluate(problem.variables), problem.target) < 1e-6
        is_short = is_exact and program.length <= problem.program.length
        times.append(np.where([is_exact, is_short], seconds, np.inf))
    return np.array(times)


def run_operon(
    problems: list[PlantedProblem], settings: SearchSettings, timeout: float
) -> np.ndarray:
    """Like `run_playprint`. Operon is told the planted length, so that it can stop there."""
    python = ensure_baseline_python("operon", "pyoperon==0.6.2")
    constants = settings.constants or ()
    tasks = [
        {
            "table": np.column_stack(
                np.broadcast_arrays(*constants, *problem.variables.values(), problem.target)
            ).tolist(),
            "max_length": settings.max_length,
            "planted_length": problem.program.length,
            "timeout": timeout,
            "fit_constants": not constants,
        }
        for problem in problems
    ]
    command = [python, Path(__file__).with_name("acba_operon.py")]
    return np.array(
        json.loads(subprocess.check_output(command, input=json.dumps(tasks), text=True))
    )


def compare_with_operon(
    bench: Benchmark, problems: list[PlantedProblem], settings: SearchSettings, timeout: float
) -> float:
    """Print both searches' results, and return the fraction that Playprint solves in full."""
    times = np.stack([run_playprint(problems, settings), run_operon(problems, settings, timeout)])
    for label, seconds in zip(("exact", "also no longer"), times.transpose(2, 0, 1), strict=True):
        is_solved = seconds <= timeout
        (count, baseline), is_common = is_solved.sum(1), is_solved.all(0)
        bench.check(
            f"{label}, of {len(problems)}: Operon {baseline}, Playprint", count, low=baseline
        )
        if is_common.any():
            ours, theirs = np.median(seconds[:, is_common], axis=1)
            print(f"    median CPU s on the {is_common.sum()} both solve: {theirs:.3f}, {ours:.3f}")
    return float(np.mean(times[0, :, 1] <= timeout))


def measure_short_programs(bench: Benchmark) -> None:
    """Recover programs of 3 to 9 nodes from 5 to 7 rounds."""
    options = bench.options
    rng, lengths = np.random.default_rng(options.seed), np.resize([3, 5, 7, 9], options.programs)
    problems, conditional_problems = (
        [plant_program(length, rng.integers(5, 8), symbols, rng) for length in lengths]
        for symbols in (WITHOUT_CONDITIONAL, SYMBOLS)
    )
    bench.check("share recovered", compare_with_operon(bench, problems, LISTED, TIMEOUT), low=0.95)
    is_recovered = run_playprint(conditional_problems, LISTED)[:, 1] <= TIMEOUT
    bench.check("share recovered, with conditionals", is_recovered.mean(), low=0.95)


def measure_long_programs(bench: Benchmark) -> None:
    """Recover programs of 11 to 15 nodes from 30 rows."""
    options = bench.options
    rng, lengths = np.random.default_rng(options.seed), np.resize([11, 13, 15], options.tables)
    problems = [plant_program(length, 30, WITHOUT_CONDITIONAL, rng) for length in lengths]
    compare_with_operon(bench, problems, LISTED, LONG_TIMEOUT)


def measure_real_constants(bench: Benchmark) -> None:
    """Recover programs of 3 to 7 nodes with one or two real constants from 8 to 10 rounds."""
    rng = np.random.default_rng(bench.options.seed)
    lengths = np.resize([3, 5, 7, 5, 7], bench.options.cases)
    problems = [plant_real_constants(length, rng.integers(8, 11), rng) for length in lengths]
    fraction = compare_with_operon(bench, problems, SearchSettings(), TIMEOUT)
    bench.check("share recovered", fraction, low=0.95)


def measure_strategies(bench: Benchmark) -> None:
    """Assign 200 simulated participants to each set of four strategies, and to each single one."""
    rng = np.random.default_rng(bench.options.seed)
    for count in (4, 1):
        accuracies, ceilings, is_count_right = [], [], []
        for names in combinations(STRATEGIES, count):
            offers = simulate_strategies(names, 200, rng)
            fitter = ComponentFitter(read_dataset(offers, Request()).sequences)
            mixture = fit_mixture(fitter, np.random.default_rng(0))[0]
            log_joint = mixture.compute_log_joint(fitter, np.arange(200))
            accuracies.append(compute_accuracy(offers, log_joint.T))
            ceilings.append(compute_accuracy(offers, compute_oracle_probabilities(offers)))
            is_count_right.append(len(log_joint) == count)
            print(
                f"  {', '.join(names)}: {len(log_joint)} found, {accuracies[-1]:.1%} right, "
                f"{ceilings[-1]:.1%} by the oracle",
                flush=True,
            )
        bench.check(f"mean share assigned rightly among {count}", np.mean(accuracies), low=0.85)
        bench.check("the oracle's mean share", np.mean(ceilings))
        bench.check(
            f"share of runs that find {count}",
            np.mean(is_count_right),
            low=1 if count == 1 else None,
        )


def print_rules(findings: MovesFindings) -> None:
    for row in findings.compare_losses(findings.groups[0]).values():
        difference = format_interval(row.difference, 3) if row.difference else ""
        print(f"    {row.model}: {row.loss:.3f} {difference} {row.program}", flush=True)


def measure_heuristics(bench: Benchmark) -> None:
    """Explain 60 simulated players on 16 random boards, and the real moves in --moves."""
    options = bench.options
    design = sample_design(16, options.seed)
    for name in ("Worst", "Target", "prospect theory"):
        if is_planted := name in HEURISTICS:
            moves = simulate_heuristics(design, [name], 60, options.seed)
        else:
            moves = simulate(design, 60, options.seed)
        findings = explain_moves(design, moves).findings
        print(f"  {name}")
        print_rules(findings)
        difference = findings.compare_losses(everyone := findings.groups[0])["shared"].difference
        if is_planted:
            bench.check("rule recovered", everyone.shared.signs == {name: 1}, low=1)
            bench.check(
                "own rules recovered", np.mean([f.signs == {name: 1} for f in findings.own])
            )
            bench.check("upper limit of its loss less prospect theory's", difference.high, high=0)
        else:
            bench.check("the rule's loss less prospect theory's", difference.mean, low=0)
    if options.moves:
        start, design = time.process_time(), Design.load(options.moves / "design.json")
        findings = explain_moves(design, options.moves / "moves.csv").findings
        print(f"  {options.moves.name}, {time.process_time() - start:.0f} CPU s")
        print_rules(findings)
        print(
            *(f"    {text} {counts}" for text, counts in findings.count_leading_terms()), sep="\n"
        )


def measure_group_analysis(bench: Benchmark) -> None:
    """Run the full analysis on participants simulated with the slides' strategies."""
    options = bench.options
    offers = simulate_offers(options.people, seed=options.seed)
    start, wall = time.process_time(), time.perf_counter()
    result = explain(offers, Request(), options.threads)
    size = sum(map(len, result.files.values()))
    seconds, wall = time.process_time() - start, time.perf_counter() - wall
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    findings = result.findings
    print(*(f"  {sentence}" for sentence in findings.summary()), sep="\n")
    bench.check(f"CPU s ({wall:.0f} s on {options.threads} threads)", seconds, high=240)
    bench.check(f"peak MB ({size / 1e6:.1f} MB of files)", megabytes, high=2048)
    bench.check("patterns that differ", len(findings.comparisons[0].significant), low=1)


def detect_difference(offers: pd.DataFrame, seed: int) -> bool:
    """Runs the group tests of `explain`, which do not use its other searches.

    Args:
        offers: An offers table with one grouping.
        seed: The seed of the permutations.

    Returns:
        Whether a difference is reported, which it never is if no negotiation can be explained.
    """
    request = Request(seed=seed, permutations=999)
    dataset = read_dataset(offers, request)
    return bool(dataset.sequences and compare_groups(request, dataset)[0].significant)


def measure_error_rates(bench: Benchmark) -> None:
    """Measures false alarms by condition and the power for the planted SVO difference.

    Args:
        bench: The options: `runs` null studies, and a fifth as many for each power figure.
    """
    rng, run_count = np.random.default_rng(bench.options.seed), bench.options.runs
    alarms = [
        detect_difference(simulate_null_study(DESIGNS[run % len(DESIGNS)], rng), run)
        for run in range(run_count)
    ]
    for index, design in enumerate(DESIGNS):
        subset = alarms[index :: len(DESIGNS)]
        print(f"  {design}: {sum(subset)} false alarms in {len(subset)} runs")
    bench.check("false alarm rate by condition", float(np.mean(alarms)), high=ALPHA)
    for label, opponent_count in (("the default opponent", 0), ("two random opponents", 2)):
        detections = []
        for run in range(max(1, run_count // 5)):
            games = [sample_game(rng) for _ in range(opponent_count)] or [NegotiationGame()]
            detections.append(detect_difference(simulate_svo_study(games, 64, rng), run))
        name = f"power for SVO in {len(detections)} runs of 64 people, {label}"
        bench.check(name, float(np.mean(detections)), low=0.8)


def measure_real_data(bench: Benchmark) -> None:
    """Analyse every offers table in the directory given by --data."""
    if not bench.options.data:
        print("  not run: it needs --data")
        return
    paths = sorted(bench.options.data.glob("*.csv"))
    bench.check("tables", len(paths), low=1)
    for path in paths:
        start = time.process_time()
        findings = explain(path, Request(), bench.options.threads).findings
        print(f"  {path.name}, {time.process_time() - start:.0f} CPU s")
        print(*(f"    {sentence}" for sentence in findings.summary()), sep="\n")
        if findings.strategies:
            difference = findings.strategies.heldout_difference
            bench.check(
                "upper limit of the held-out error less repeating's", difference.high, high=0
            )
        for choice in ("concise", "fittest") if findings.explanations else ():
            print(f"    {choice}: {findings.compute_statistics(choice)}")
        if consistency := findings.consistency:
            print(f"    similarity {consistency.similarity:.2f} within people, ", end="")
            print(f"{consistency.null_similarity:.2f} between (p = {consistency.p:.2g})")


if __name__ == "__main__":
    parts = {
        "short": measure_short_programs,
        "long": measure_long_programs,
        "constants": measure_real_constants,
        "strategies": measure_strategies,
        "heuristics": measure_heuristics,
        "groups": measure_group_analysis,
        "real": measure_real_data,
        "errors": measure_error_rates,
    }
    sizes = {"programs": 200, "tables": 60, "cases": 100, "people": 405, "runs": 200}
    bench = Benchmark(
        __doc__, parts, seed=int(time.time()), threads=2, data=Path, moves=Path, **sizes
    )
    explain(simulate_offers(1), Request(effort=2))  # compiles the kernels
    print(f"Seed {bench.options.seed}")
    bench.run(one_torch_thread=False)
