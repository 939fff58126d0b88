"""The repeated-measures analysis and its planner against their targets.

With --out, finished studies are kept in that file, and a later run continues from them.
"""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.harness import Benchmark
from benchmarks.repeated_studies import PLANTED_TRAIT, SMALL_DESIGN, Scenario

from playprint import GAMBLES
from playprint.evaluation.planner import Question, plan
from playprint.population import Sample
from playprint.population.estimates import fit_sample, summarize_population
from playprint.population.findings import Contrast

COVERAGE = (0.90, 0.99)
MAX_FALSE_ALARM_RATE = 0.08
MAX_POWER_ERROR = 0.10
MIN_STUDY_COUNT = 100
UNPAIRED_STRIDE = 5
# The planner was developed on the harness's seeds, which start at 100.
SEED_OFFSET = 900
SCENARIOS = {
    "paired": Scenario(SMALL_DESIGN, 30, icc=0.8, change=0.55),
    "interaction": Scenario(SMALL_DESIGN, 40, icc=0.8, change=1.0, group_count=2, dropout=0.1),
    "interaction-null": Scenario(SMALL_DESIGN, 40, icc=0.8, change=0, group_count=2, dropout=0.1),
    "six-traits": Scenario(GAMBLES, 30, icc=0.8, change=0.5),
}


def estimate_changes(sample: Sample) -> dict[str, Contrast]:
    """Return each trait's leading contrast; none if the fit did not converge."""
    contrasts = summarize_population(sample, fit_sample(sample)).contrasts
    return {row.trait: row for row in reversed(contrasts)}


def run_study(scenario: Scenario, seed: int) -> dict:
    sample, start = scenario.simulate(seed), time.process_time()
    intervals = {trait: row.difference for trait, row in estimate_changes(sample).items()}
    record = {"seconds": time.process_time() - start}
    record["estimates"] = {trait: i.estimate for trait, i in intervals.items()}
    record["intervals"] = {trait: [i.low, i.high] for trait, i in intervals.items()}
    if (
        seed % UNPAIRED_STRIDE == 0
        and scenario.design == SMALL_DESIGN
        and scenario.group_count == 1
    ):
        unpaired = estimate_changes(sample.ignore_pairing())[PLANTED_TRAIT].difference
        record["unpaired_width"] = unpaired.high - unpaired.low
    return record


def collect_studies(bench: Benchmark, name: str, default_count: int) -> pd.DataFrame:
    path = bench.options.out
    lines = path.read_text().splitlines() if path and path.exists() else []
    stored = {(row["scenario"], row["seed"]): row for row in map(json.loads, lines)}
    seeds = [SEED_OFFSET + seed for seed in bench.get_seeds(default_count)]
    for seed in seeds:
        if (name, seed) not in stored:
            stored[name, seed] = {"scenario": name, "seed": seed} | run_study(SCENARIOS[name], seed)
            if path:
                with path.open("a") as file:
                    print(json.dumps(stored[name, seed]), file=file)
    return pd.DataFrame([stored[name, seed] for seed in seeds])


def predict_power(scenario: Scenario, comparison: str) -> float:
    """Return the planner's power for the participants who are expected to play twice."""
    values, names = scenario.draw_treated_values(), list(scenario.design.model.ranges)
    means, sds = values.mean((0, 1)).tolist(), values.var(1).mean(0).sqrt().tolist()
    question = Question(
        trait=PLANTED_TRAIT,
        population={n: {"mean": m, "sd": sd} for n, m, sd in zip(names, means, sds, strict=True)},
        difference=float(values.mean(1).diff(dim=0)[0, names.index(PLANTED_TRAIT)]),
        comparison=comparison,
        icc=scenario.icc,
    )
    sizes, powers = zip(*plan(scenario.design, question).curve, strict=True)
    return float(np.interp(scenario.size * (1 - scenario.dropout), sizes, powers))


def measure_scenario(bench: Benchmark, name: str, default_count: int) -> None:
    scenario, studies = SCENARIOS[name], collect_studies(bench, name, default_count)
    names = list(scenario.design.model.ranges)
    changes = scenario.draw_treated_values().mean(1).diff(dim=0)[0].tolist()
    truths = dict(zip(names, changes, strict=True))
    converged = studies[studies.intervals.map(bool)]
    rows = pd.DataFrame(
        [(trait, *bounds) for row in converged.intervals for trait, bounds in row.items()],
        columns=["trait", "low", "high"],
    )
    rows["detected"] = (rows.low > 0) | (rows.high < 0)
    rows["covered"] = rows.trait.map(truths).between(rows.low, rows.high)
    planted = rows[rows.trait == PLANTED_TRAIT]
    null = rows[~rows.trait.isin(["noise", PLANTED_TRAIT] if scenario.change else ["noise"])]
    # Fewer studies cannot resolve the targets, so their rates are only reported.
    has_targets = len(studies) >= MIN_STUDY_COUNT
    bench.check("studies", len(studies))
    bench.check("fits that converged", len(converged) / len(studies))
    bench.check("median CPU seconds of a fit", studies.seconds.median())
    bench.check("planted change covered", planted.covered.mean(), *COVERAGE * has_targets)
    estimates = converged.estimates.str[PLANTED_TRAIT]
    label = f"mean estimate of {truths[PLANTED_TRAIT]:z.3f} (standard error {estimates.sem():.3f})"
    bench.check(label, estimates.mean())
    bench.check("change in noise covered", rows[rows.trait == "noise"].covered.mean())
    limit = MAX_FALSE_ALARM_RATE if has_targets else None
    bench.check(f"false alarms in {len(null)} unchanged traits", null.detected.mean(), high=limit)
    if "unpaired_width" in studies:
        widths = converged.intervals.map(lambda row: np.ptp(row[PLANTED_TRAIT]))
        ratios = (widths / converged.unpaired_width).dropna()
        bench.check(f"width over unpaired, in {len(ratios)} studies", ratios.mean(), high=0.8)
    if not scenario.change:
        return
    power = (planted.low > 0).sum() / len(studies)
    predicted = predict_power(scenario, "paired" if scenario.group_count == 1 else "interaction")
    bench.check("simulated power", power)
    bench.check("planner's power", predicted)
    bench.check("gap", abs(power - predicted), high=MAX_POWER_ERROR if has_targets else None)


def measure_swap(bench: Benchmark) -> None:
    """Swap the occasions' labels and reverse the participants, which changes every random draw."""
    gaps = []
    for seed in bench.get_seeds(3):
        sample = SCENARIOS["paired"].simulate(seed)
        schedule = replace(sample.schedule, occasions=sample.schedule.occasions[::-1])
        swapped = replace(sample, schedule=schedule, moves=dict(reversed(sample.moves.items())))
        first, second = estimate_changes(sample), estimate_changes(swapped)
        for a, b in ((first[trait].difference, second[trait].difference) for trait in first):
            gaps.append(abs(a.estimate + b.estimate) / (a.high - a.low))
    bench.check("largest gap, in interval widths", max(gaps), high=0.1)


if __name__ == "__main__":
    parts = {
        "paired": lambda bench: measure_scenario(bench, "paired", MIN_STUDY_COUNT),
        "interaction": lambda bench: measure_scenario(bench, "interaction", 30),
        "interaction-null": lambda bench: measure_scenario(bench, "interaction-null", 30),
        "six-traits": lambda bench: measure_scenario(bench, "six-traits", 4),
        "swap": measure_swap,
    }
    Benchmark(__doc__, parts, out=Path).run()
