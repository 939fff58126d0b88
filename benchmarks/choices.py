"""Measures `playprint import-choices` and `playprint analyse` on real and simulated tables."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from benchmarks.harness import Benchmark
from scipy.optimize import minimize

from playprint import Design

PUBLISHED_MEDIAN = 1.93  # Tom, Fox, Trepel and Poldrack (2007)


class Run(NamedTuple):
    """The outputs of both commands, their total CPU time and their peak memory."""

    traits: pd.DataFrame
    distributions: pd.DataFrame
    seconds: float
    gigabytes: float


def run_commands(table: pd.DataFrame) -> Run:
    """Import and analyse `table`, each in a process of its own with one thread."""
    commands = "import-choices choices.csv --out .", "analyse design.json moves.csv --out ."
    program = [sys.executable, "-c", "from playprint_app.cli import main; main()"]
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.DEVNULL}
    seconds = kilobytes = 0.0
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(Path(directory, "choices.csv"), index=False)
        for command in commands:
            process = subprocess.Popen([*program, *command.split()], cwd=directory, **options)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise RuntimeError(f"playprint {command} failed")
            seconds += usage.ru_utime + usage.ru_stime
            kilobytes = max(kilobytes, usage.ru_maxrss)
        outputs = [pd.read_csv(Path(directory, f"{name}.csv")) for name in Run._fields[:2]]
    return Run(*outputs, seconds, kilobytes * 1024 / 1e9)


def read_tom_table(directory: Path) -> pd.DataFrame:
    """Return the design and moves in `directory` as a table of subject, gain, loss and choice."""
    design, moves = Design.load(directory / "design.json"), pd.read_csv(directory / "moves.csv")
    gain, loss = np.array([design.boards[n - 1].lotteries[1].payoffs for n in moves.board]).T
    choice = (moves.action == "right").astype(int)
    return pd.DataFrame(
        {"subject": moves.participant, "gain": gain, "loss": -loss, "choice": choice}
    )


def fit_logistic_ratio(trials: pd.DataFrame) -> float:
    """Return the ratio of loss weight to gain weight in a regression without intercept."""
    signed = np.c_[trials.gain, -trials.loss] * (2 * trials[["choice"]].to_numpy() - 1)
    weights = minimize(lambda w: np.logaddexp(0, -signed @ w).sum(), [0.1, 0.1]).x
    return weights[1] / weights[0]


def measure_agreement(benchmark: Benchmark) -> None:
    """Compare loss aversion in Tom et al. (2007) with a logistic regression for each person."""
    if not benchmark.options.reference:
        return print("The agreement needs --reference, for data/tom2007.")
    table = read_tom_table(benchmark.options.reference / "data/tom2007")
    run, logistic = run_commands(table), table.groupby("subject").apply(fit_logistic_ratio)
    estimates = run.traits.set_index("participant").loss_aversion_mean
    benchmark.check("rank correlation", estimates.corr(logistic, "spearman"), low=0.9)
    row = run.distributions.set_index(["sample", "trait"]).loc["everyone", "loss_aversion"]
    for name in "mean", "median":
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        print(f"population {name} {row[name]:.2f} [{low:.2f}, {high:.2f}]")
        benchmark.check(f"{name} interval holds it", int(low < PUBLISHED_MEDIAN < high), low=1)
    return None


def measure_speed(benchmark: Benchmark) -> None:
    """Analyse `--people` simulated people, who share their gambles unless `--distinct 1`."""
    options, rng = benchmark.options, np.random.default_rng(0)
    shape = options.people, 256
    gain, loss = rng.uniform(5, [[[40]], [[20]]], (2, *shape)).round(2)
    if not options.distinct:
        gain, loss = gain[:1], loss[:1]
    truth, noise = rng.lognormal([[[0.4]], [[0.9]]], 0.4, (2, options.people, 1))
    choice = (gain - truth * loss > noise * rng.logistic(size=shape)).astype(int)
    columns = {
        "subject": np.arange(len(truth))[:, None],
        "gain": gain,
        "loss": loss,
        "choice": choice,
    }
    run = run_commands(
        pd.DataFrame({k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()})
    )
    correlation = np.corrcoef(run.traits.loss_aversion_mean, truth[:, 0])[0, 1]
    print(f"{run.gigabytes:.2f} GB at peak; correlation with true loss aversion {correlation:.3f}")
    benchmark.check("CPU seconds", run.seconds, high=60 * options.people / 108)


if __name__ == "__main__":
    parts = {"agreement": measure_agreement, "speed": measure_speed}
    Benchmark(__doc__, parts, people=108, distinct=0).run()
