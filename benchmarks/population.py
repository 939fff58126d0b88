"""The population analysis against its targets. The part `nuts` needs --reference."""

import time
from dataclasses import replace
from functools import cache
from itertools import cycle, islice, product

import pandas as pd
from benchmarks.harness import Benchmark
from benchmarks.population_nuts import compare_with_nuts
from benchmarks.population_studies import (
    CONDITIONS,
    NOISE_LEVELS,
    PLANNED_DESIGN,
    PLANNED_POPULATION,
    simulate_planned_study,
    simulate_study,
)
from scipy.special import ndtr

import playprint
from playprint import ADAPTIVE_GAMBLES, GAMBLES, Design, Move, Question, plan
from playprint.population import analyse, read_sample
from playprint.population.estimates import fit_sample, summarize_associations, summarize_population

COVERAGE = (0.91, 0.98)
MAX_FALSE_ALARM_RATE = 0.08
MAX_SECONDS = 60
MIN_STUDY_COUNT = 200
PUBLISHED_MEDIAN = 1.93
PLANNED_POWER, MAX_POWER_ERROR = 0.7, 0.1


@cache
def load_boards(path: str) -> Design:
    """Return the design at `path`, or else the default search's."""
    return Design.load(path) if path else playprint.design()


def run_study(
    design: Design, noise_level: str, index: int, group_size: int, seed: int
) -> list[dict]:
    """Return a row for each interval of one study, whose conditions differ in one target.

    Every third study, by `index`, is also fitted with its unrelated covariate.
    """
    planted = design.model.targets[index % len(design.model.targets)]
    study = simulate_study(design, noise_level, planted, group_size, seed)
    fit = fit_sample(study.sample)
    rows = [{"kind": "converged", "trait": "all", "hit": fit.diagnostics.converged}]
    for row in summarize_population(study.sample, fit).contrasts:
        is_covered = row.difference.contains(study.differences[row.trait])
        kind = "planted covered" if row.trait == planted else "false contrast"
        rows.append({"kind": kind, "trait": row.trait, "hit": is_covered == (row.trait == planted)})
    if index % 3 == 0:
        fit = fit_sample(study.sample, "x", fit.posterior.samples)
        rows.append({"kind": "converged", "trait": "all", "hit": fit.diagnostics.converged})
        for row in summarize_associations(study.sample, "x", fit):
            is_false = not row.correlation.contains(0)
            rows.append({"kind": "false association", "trait": row.trait, "hit": is_false})
    return rows


def measure_calibration(bench: Benchmark) -> None:
    options, rows = bench.options, []
    designs = {
        "gambles": GAMBLES,
        "adaptive": ADAPTIVE_GAMBLES,
        "boards": load_boards(options.boards),
    }
    cells = list(product(designs, NOISE_LEVELS))
    for index, (name, noise_level) in enumerate(islice(cycle(cells), options.studies)):
        seed = options.seed * options.studies + index
        results = run_study(designs[name], noise_level, index // len(cells), options.each, seed)
        rows += [row | {"design": name, "noise": noise_level} for row in results]
        if options.out:
            pd.DataFrame(rows).to_csv(options.out, index=False)
    table = pd.DataFrame(rows)
    for column in ("design", "noise", "trait"):
        print(table.pivot_table("hit", column, "kind").to_string(float_format="{:.1%}".format))
    rates = table.groupby("kind").hit.mean()
    bench.check("studies", options.studies, low=MIN_STUDY_COUNT)
    bench.check("fits that converged", rates["converged"])
    bench.check("planted differences covered", rates["planted covered"], *COVERAGE)
    for kind in ("false contrast", "false association"):
        bench.check(f"{kind}s", rates[kind], high=MAX_FALSE_ALARM_RATE)


def measure_label_swap(bench: Benchmark) -> None:
    """Swap the labels and reverse the participants' order, which changes every random draw."""
    sample = simulate_study(
        GAMBLES, "low noise", None, bench.options.each, bench.options.seed
    ).sample
    swap = dict(zip(CONDITIONS, reversed(CONDITIONS), strict=True))
    conditions = {name: swap[condition] for name, condition in sample.conditions.items()}
    swapped = replace(sample, moves=dict(reversed(sample.moves.items())), conditions=conditions)
    contrasts = (
        summarize_population(variant, fit_sample(variant)).contrasts
        for variant in (sample, swapped)
    )
    for first, second in zip(*contrasts, strict=True):
        original, mirrored = first.difference, second.difference
        gap = abs(original.estimate + mirrored.estimate) / (original.high - original.low)
        bench.check(
            f"{first.trait}: {original} and {mirrored}, gap in interval widths", gap, high=0.1
        )


def measure_planner(bench: Benchmark) -> None:
    """Simulate studies of the size at which the planner expects a power of `PLANNED_POWER`."""
    for effect in {"difference": 0.25}, {"correlation": 0.4}:
        question = Question(
            trait="loss_aversion", population=PLANNED_POPULATION, power=PLANNED_POWER, **effect
        )
        size, intervals = plan(PLANNED_DESIGN, question).participants, []
        for seed in bench.get_seeds(40):
            sample = simulate_planned_study(question, size, seed)
            if question.correlation:
                rows = summarize_associations(sample, "x", fit_sample(sample, "x"))
                intervals.append(rows[0].correlation)
            else:
                rows = summarize_population(sample, fit_sample(sample)).contrasts
                intervals.append(rows[0].difference)
        # This varies less than the rate of detections, which is also reported.
        lows = pd.Series([interval.low for interval in intervals])
        label = f"{effect} with {size} people: {(lows > 0).mean():.0%} detected; implied power"
        bounds = PLANNED_POWER - MAX_POWER_ERROR, PLANNED_POWER + MAX_POWER_ERROR
        bench.check(label, ndtr(lows.mean() / lows.std()), *bounds)


def measure_speed(bench: Benchmark) -> None:
    design = load_boards(bench.options.boards)
    sample = simulate_study(
        design, "noisy", design.model.targets[0], 150, bench.options.seed
    ).sample
    table = pd.DataFrame(
        [
            (name, sample.conditions[name], sample.covariates["x"][name], *move)
            for name, moves in sample.moves.items()
            for move in moves
        ],
        columns=["participant", "condition", "x", *Move._fields],
    )
    wall, cpu = time.perf_counter(), time.process_time()
    findings = analyse(design, table.to_csv(index=False).encode(), covariates=["x"])
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    bench.check("fits that converged", sum(fit.converged for fit in findings.diagnostics), low=4)
    bench.check(
        f"seconds for 300 people and a covariate ({cpu:.1f} of CPU)", wall, high=MAX_SECONDS
    )


def measure_against_nuts(bench: Benchmark) -> None:
    if not bench.options.reference:
        print("  not run: it needs --reference")
        return
    directory = bench.options.reference / "data" / "tom2007"
    samples = {
        "Tom et al. (2007)": read_sample(
            Design.load(directory / "design.json"), directory / "moves.csv"
        ),
        "simulated": simulate_study(
            GAMBLES, "low noise", None, bench.options.each, bench.options.seed
        ).sample,
    }
    for name, sample in samples.items():
        print(f" {name}")
        estimates = compare_with_nuts(bench, sample)
        if name != "simulated":
            median = next(d.median for d in estimates.distributions if d.trait == "loss_aversion")
            bench.check(
                f"the published median, against {median}", PUBLISHED_MEDIAN, median.low, median.high
            )


if __name__ == "__main__":
    parts = {
        "speed": measure_speed,
        "swap": measure_label_swap,
        "nuts": measure_against_nuts,
        "planner": measure_planner,
        "calibration": measure_calibration,
    }
    bench = Benchmark(__doc__, parts, studies=204, each=20, seed=1, boards="", out="", draws=1000)
    bench.run(one_torch_thread=False)
