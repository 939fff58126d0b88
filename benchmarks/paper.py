"""Reproduce the paper, print its tables as Markdown, and check both methods against its figures.

python -m benchmarks.paper [--out DIR] [--seed S]
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import torch

from playprint.core.tasks import finish
from playprint.paper.published import (
    ACCURACIES,
    HANDMADE,
    LEARNT,
    METHODS,
    SLIPPERY_GRID,
    DesignMethod,
    PaperCase,
)
from playprint.paper.reproduction import Reproduction
from playprint.paper.results import PaperResults
from playprint.paper.tables import ResultTable, TableEntry, build_tables
from playprint.paper.trends import check_reproduced_trends


def format_markdown(table: ResultTable) -> str:
    """Format `table` with each method's measures in one cell, omitting their spreads."""

    def format_cell(entries: list[TableEntry]) -> str:
        return " · ".join(f"{entry.value:.3f}" for entry in entries)

    lines = [
        ["Game", "Published", *(METHODS[method] for method in table.methods)],
        ["---"] * (2 + len(table.methods)),
        *(
            [row.label, str(row.published), *map(format_cell, row.reproduced.values())]
            for row in table.rows
        ),
    ]
    heading = f"{table.title}: {' · '.join(table.measures)}\n\n"
    return heading + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def iter_targets(findings: PaperResults) -> Iterator[tuple[str, float, float]]:
    """Yield each target's name, measured accuracy and threshold."""

    def compute_accuracy(case: PaperCase, maker: DesignMethod) -> float:
        return mean(findings.get_accuracies(case, maker).many)

    handmade_accuracy = max(compute_accuracy(PaperCase(setting), "hand") for setting in HANDMADE)
    for setting in LEARNT:
        accuracy = compute_accuracy(PaperCase(setting), "variational")
        yield f"variational over hand-made: {setting.label}", accuracy, handmade_accuracy
    # "About" is within the standard deviation that the paper gives.
    published, sd = ACCURACIES[best := PaperCase(SLIPPERY_GRID)]
    yield "variational about as published", compute_accuracy(best, "variational"), published - sd
    for case, (published, _) in ACCURACIES.items():
        if case.setting.learn:
            name = f"{case.setting.label}, {case.prior} prior, noise {case.noise}"
            # Classification uses the objective `types`, which has no choice of prior.
            maker: DesignMethod = "types" if case.prior == "full" else "exact"
            information_accuracy = compute_accuracy(case, "exact")
            name += f" (objective types; information gives {information_accuracy:.3f})" * (
                maker == "types"
            )
            yield f"exact over published: {name}", compute_accuracy(case, maker), published


def check_targets(findings: PaperResults) -> bool:
    print(*map(format_markdown, build_tables(findings)), sep="\n")
    for method in "variational", "exact":
        for claim, holds in check_reproduced_trends(findings, method):
            if not holds:
                print(f"Does not hold with the {method} method: {claim}")
    results = list(iter_targets(findings))
    for name, accuracy, threshold in results:
        verdict = "met  " if accuracy > threshold else "SHORT"
        print(f"{verdict} {accuracy:.3f} against {threshold:.3f}  {name}")
    return all(accuracy > threshold for _, accuracy, threshold in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, help="a directory for the report, tables and figures")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    reproduction = Reproduction(seed=arguments.seed)
    files = finish(reproduction)
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (arguments.out / name).write_bytes(content)
    print(f"{time.process_time():.0f} CPU s\n")
    if not check_targets(reproduction.results):
        sys.exit("Short of a target.")


if __name__ == "__main__":
    main()
