"""The paper's Tables 1 to 4, with reproduced values next to the published ones."""

from collections.abc import Iterator
from statistics import mean, stdev
from typing import NamedTuple

from playprint.paper import published as paper
from playprint.paper.classifier import TEST_SIZE
from playprint.paper.published import METHODS, DesignMethod, PaperCase
from playprint.paper.results import PaperResults
from playprint.spreadsheets import stream_csv


class TableEntry(NamedTuple):
    """A value, with a standard deviation over seeds or a standard error over players."""

    value: float
    spread: float | None = None

    def __str__(self) -> str:
        return f"{self.value:.3f}" + ("" if self.spread is None else f" ({self.spread:.3f})")


class ResultRow(NamedTuple):
    """One case's published entry and, by method, one reproduced entry per measure."""

    case: PaperCase
    label: str
    published: TableEntry
    reproduced: dict[DesignMethod, list[TableEntry]]


class ResultTable(NamedTuple):
    """One table. `measures` maps each column heading of a method to its CSV column name."""

    name: str
    title: str
    measures: dict[str, str]
    rows: list[ResultRow]

    @property
    def methods(self) -> list[DesignMethod]:
        return list(self.rows[0].reproduced)

    def to_csv(self) -> bytes:
        """Return the table as a CSV file, with a `_spread` column after each value."""
        names = [f"{method}_{name}" for method in self.methods for name in self.measures.values()]
        columns = [f"{name}{part}" for name in ["published", *names] for part in ("", "_spread")]
        key_columns = ["game", "prior", "noise"]
        return "".join(stream_csv([*key_columns, *columns], self._iter_csv_rows())).encode()

    def _iter_csv_rows(self) -> Iterator[list[object]]:
        for case, _, published, reproduced in self.rows:
            entries = [published, *(entry for entries in reproduced.values() for entry in entries)]
            numbers = [n if n is None else round(n, 5) for entry in entries for n in entry]
            yield [case.setting.label, case.prior, case.noise, *numbers]


def build_tables(results: PaperResults) -> list[ResultTable]:
    """Return the five tables of a finished reproduction; Table 4 has one for each measure."""
    games = {PaperCase(setting): setting.label for setting in (*paper.HANDMADE, *paper.LEARNT)}
    noises = {
        PaperCase(setting, noise=noise): f"{setting.label}; noise {noise}"
        for setting in (paper.HAND_PATH, paper.PATH, paper.SLIPPERY_GRID)
        for noise in paper.NOISES
    }
    priors = {
        case: f"{setting.label}; {case.prior}"
        for setting in paper.LEARNT
        for case in (PaperCase(setting), PaperCase(setting, "diagonal"))
    }
    untyped: list[DesignMethod] = ["variational", "exact"]
    loss = {"Squared error": "squared_error", "Information": "information"}
    test_sizes = TEST_SIZE, results.plan.test_players
    accuracy = {f"{n:,} players": f"classifier_{n}" for n in test_sizes} | {"Bayes": "bayes"}
    tables = []
    for name, title, measures, cases, methods in (
        ("table-1", "Table 1. Loss", loss, games, untyped),
        ("table-2", "Table 2. Accuracy", accuracy, games, list(METHODS)),
        ("table-3", "Table 3. Accuracy with noise", accuracy, noises, list(METHODS)),
        ("table-4-loss", "Table 4. Loss by prior", loss, priors, untyped),
        ("table-4-accuracy", "Table 4. Accuracy by prior", accuracy, priors, untyped),
    ):
        get_entries = _get_losses if measures is loss else _get_accuracies
        rows = []
        for case, label in cases.items():
            published = (paper.LOSSES[case],) if measures is loss else paper.ACCURACIES[case]
            reproduced = {method: get_entries(results, case, method) for method in methods}
            rows.append(ResultRow(case, label, TableEntry(*published), reproduced))
        tables.append(ResultTable(name, title, measures, rows))
    return tables


def _get_losses(results: PaperResults, case: PaperCase, method: DesignMethod) -> list[TableEntry]:
    scores = results.get_game(case, method).scores
    assert scores is not None
    return [TableEntry(s.value, s.se) for s in (scores.squared_error, scores.information)]


def _get_accuracies(
    results: PaperResults, case: PaperCase, method: DesignMethod
) -> list[TableEntry]:
    accuracies = results.get_accuracies(case, method)
    assert accuracies.bayes is not None
    by_seed = [TableEntry(mean(s), stdev(s)) for s in (accuracies.few, accuracies.many)]
    return [*by_seed, TableEntry(accuracies.bayes.value, accuracies.bayes.se)]
