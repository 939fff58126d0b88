"""The analysis of a whole table, as a resumable task."""

import json
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from playprint.acba.dataset import read_dataset
from playprint.acba.explanations import Explanation, explain_sequence
from playprint.acba.export_tables import build_tables
from playprint.acba.findings import AcbaFindings, analyse_explanations
from playprint.acba.group_tests import METHOD_VERSION
from playprint.acba.report import render_report
from playprint.acba.report_environment import write_files
from playprint.acba.request import Request
from playprint.acba.summary_text import format_title
from playprint.core.display import Displayable
from playprint.core.tasks import ProgressCallback, finish, ignore_progress
from playprint.spreadsheets import Source, stream_csv

_CHECKPOINT_ADAPTER = TypeAdapter(list[Explanation])


@dataclass(frozen=True, repr=False)
class AcbaResult(Displayable):
    """The findings of an analysis, and the files that report them."""

    findings: AcbaFindings

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The report, the CSV tables and the request that reproduces them, by file name."""
        tables = build_tables(self.findings)
        texts = {
            "report.html": render_report(self.findings),
            **{name: "".join(stream_csv(*table)) for name, table in tables.items()},
            "request.json": self.findings.request.model_dump_json(indent=2),
            "method.json": json.dumps({"group_tests": METHOD_VERSION}),
        }
        return {name: text.encode() for name, text in texts.items()}

    def to_frames(self) -> dict[str, pd.DataFrame]:
        """Return the tables of `files` as data frames, by name without the extension."""
        return {
            name.removesuffix(".csv"): pd.DataFrame(list(rows), columns=columns)
            for name, (columns, rows) in build_tables(self.findings).items()
        }

    def _get_headline(self) -> str:
        return f"AcbaResult of {len(self.findings.explanations):,} sequences: {self.findings.title}"

    def save(self, output_directory: str | Path) -> None:
        """Write `files` to `output_directory`, creating it if necessary."""
        write_files(self.files, output_directory)


class Analysis:
    """A `ResumableTask` that explains one sequence per step.

    Args:
        request: The columns and the search settings.
        table: The table, as a path, bytes or data frame.
        threads: The number of search threads. It does not affect the result.

    Raises:
        InputError: If `table` is invalid.
    """

    def __init__(self, request: Request, table: Source, threads: int = 2) -> None:
        self.request, self.dataset = request, read_dataset(table, request)
        self._explanations: list[Explanation] = []
        self._pool, self._max_pending = ThreadPoolExecutor(threads), 3 * threads
        self._pending: deque[Future[Explanation]] = deque()
        round_counts = [len(sequence.target) for sequence in self.dataset.sequences]
        self._cumulative_costs = np.cumsum([0, *(min(count, 30) ** 2 for count in round_counts)])

    @property
    def title(self) -> str:
        """What the analysis compares."""
        return format_title(self.request, self.dataset.groupings)

    @property
    def progress(self) -> float:
        """The completed fraction of the estimated search cost."""
        total = self._cumulative_costs[-1]
        return float(self._cumulative_costs[len(self._explanations)] / total) if total else 1.0

    def advance(self) -> None:
        """Queue further sequences for the threads, and wait for the next explanation."""
        remaining = self.dataset.sequences[len(self._explanations) :]
        for sequence in remaining[len(self._pending) : self._max_pending]:
            self._pending.append(self._pool.submit(explain_sequence, sequence, self.request))
        if self._pending:
            self._explanations.append(self._pending[0].result())
            self._pending.popleft()

    def checkpoint(self) -> bytes:
        """Return the finished explanations as JSON."""
        return _CHECKPOINT_ADAPTER.dump_json(self._explanations)

    def restore(self, checkpoint: bytes) -> None:
        """Continue from the explanations in `checkpoint`."""
        self._pending.clear()
        self._explanations = _CHECKPOINT_ADAPTER.validate_json(checkpoint)

    def result(self) -> AcbaResult:
        """Run the analyses over all explanations."""
        return AcbaResult(analyse_explanations(self.request, self.dataset, self._explanations))


def explain(
    table: Source,
    request: Request | None = None,
    threads: int = 2,
    on_progress: ProgressCallback = ignore_progress,
) -> AcbaResult:
    """Find and compare the programs that reproduce each sequence in a table.

    Args:
        table: An offers table, or any table of sequences if `request` names its columns.
        request: The columns and the search settings. The default is `Request()`.
        threads: The number of search threads.
        on_progress: Called with the completed fraction after each sequence.

    Returns:
        The findings and their report files.
    """
    return finish(Analysis(request or Request(), table, threads), on_progress)
