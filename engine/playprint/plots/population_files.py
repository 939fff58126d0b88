"""The files that report a population analysis: tables, figures, draws and a methods paragraph."""

from collections.abc import Mapping

from playprint.inference.exact import Posterior
from playprint.plots.populations import FIGURES, list_figures
from playprint.population import Findings, Sample, draw_columns, draw_rows, tables
from playprint.population.participant_draws import PosteriorCallback
from playprint.population.result_tables import FindingsTable
from playprint.spreadsheets import stream_csv

FINDINGS_FILE, METHODS_FILE, DRAWS_FILE = "findings.json", "methods.txt", "draws.csv"
TRAITS_FILE = "traits.csv"


def build_files(
    sample: Sample,
    findings: Findings,
    heading: str = "",
    labels: Mapping[str, str] | None = None,
    omit_flagged: bool = False,
    on_posterior: PosteriorCallback | None = None,
) -> dict[str, bytes]:
    """Render the results of an analysis.

    Args:
        sample: The sample that was analysed.
        findings: Its findings.
        heading: Text above each figure.
        labels: Constant columns to append to each table of findings.
        omit_flagged: Whether the figures show only the estimates without flagged players.
        on_posterior: See `draw_rows`.

    Returns:
        The content of each file, by file name.
    """
    files = {
        FINDINGS_FILE: findings.model_dump_json().encode(),
        METHODS_FILE: f"{findings.methods}\n".encode(),
    }
    shown = findings.select_unflagged() if omit_flagged else findings
    for name in list_figures(shown):
        files |= FIGURES[name].render_files(name, shown, heading)
    for name, table in tables(findings).items():
        files[f"{name}.csv"] = encode_table(table, labels)
    draws = draw_rows(sample, findings, on_posterior=on_posterior)
    return files | {DRAWS_FILE: "".join(stream_csv(draw_columns(findings), draws)).encode()}


def build_table_files(sample: Sample, findings: Findings) -> dict[str, bytes]:
    """Like `build_files`, and add a traits table with each participant's estimates."""
    rows: list[dict[str, object]] = []

    def add_row(name: str, exact: Posterior) -> None:
        keys = {
            "participant": sample.get_participant(name),
            "condition": sample.get_condition(name),
        }
        rows.append({**keys, **exact.summary().to_columns(), "moves": len(exact.moves)})

    files = build_files(sample, findings, on_posterior=add_row)
    traits = FindingsTable(list(rows[0]), [list(row.values()) for row in rows])
    return files | {TRAITS_FILE: encode_table(traits)}


def encode_table(table: FindingsTable, labels: Mapping[str, str] | None = None) -> bytes:
    """Return `table` as a CSV file, with a constant column for each of `labels`."""
    labels = labels or {}
    rows = ([*row, *labels.values()] for row in table.rows)
    return "".join(stream_csv([*table.columns, *labels], rows)).encode()
