"""Commands that import a choice table and analyse a population."""

from pathlib import Path
from typing import Annotated

import typer

import playprint
from playprint.designs import Design
from playprint.players.labels import format_trait_label
from playprint_app.cli.console import DesignFile, check_output, format_examples, show_progress

commands = typer.Typer()

_COLUMNS, _LOTTERIES, _VALUES = "Other headers", "Two lotteries", "Values of the choice column"


def _make_option(description: str, panel: str) -> object:
    metavar = "VALUE" if panel == _VALUES else "COLUMN"
    return typer.Option(help=description, rich_help_panel=panel, metavar=metavar)


@commands.command(
    epilog=format_examples(
        "import-choices choices.csv --out imported",
        "import-choices choices.xlsx --out imported --choice key --accept f --reject j",
    )
)
def import_choices(
    table: Annotated[
        Path,
        typer.Argument(help="CSV or Excel, a row for each choice: subject, gain, loss, choice"),
    ],
    out: Annotated[Path, typer.Option(help="The directory for design.json and moves.csv")],
    participant: Annotated[str | None, _make_option("Who chose", _COLUMNS)] = None,
    choice: Annotated[str | None, _make_option("What they chose", _COLUMNS)] = None,
    gain: Annotated[str | None, _make_option("The gamble's gain", _COLUMNS)] = None,
    loss: Annotated[str | None, _make_option("Its loss, signed or not", _COLUMNS)] = None,
    sure: Annotated[str | None, _make_option("The sure amount; else 0", _COLUMNS)] = None,
    probability: Annotated[str | None, _make_option("Of the gain; else a half", _COLUMNS)] = None,
    a_high: Annotated[str | None, _make_option("One payoff of lottery A", _LOTTERIES)] = None,
    a_probability: Annotated[str | None, _make_option("Its probability", _LOTTERIES)] = None,
    a_low: Annotated[str | None, _make_option("The other payoff of A", _LOTTERIES)] = None,
    b_high: Annotated[str | None, _make_option("One payoff of lottery B", _LOTTERIES)] = None,
    b_probability: Annotated[str | None, _make_option("Its probability", _LOTTERIES)] = None,
    b_low: Annotated[str | None, _make_option("The other payoff of B", _LOTTERIES)] = None,
    accept: Annotated[list[str] | None, _make_option("The gamble, or lottery B", _VALUES)] = None,
    reject: Annotated[list[str] | None, _make_option("The sure amount, or A", _VALUES)] = None,
    missed: Annotated[list[str] | None, _make_option("No response", _VALUES)] = None,
) -> None:
    """Convert a table of choices between gambles to a design and a moves table."""
    from playprint.tables.choices.columns import ROLES
    from playprint.tables.choices.conversion import DESIGN_FILE, MOVES_FILE

    columns = {role: name for role, name in locals().items() if role in ROLES and name is not None}
    imported = playprint.import_choices(
        table,
        columns,
        accept=accept or (),
        reject=reject or (),
        missed=missed or (),
        name=table.stem,
    )
    out.mkdir(parents=True, exist_ok=True)
    for name in DESIGN_FILE, MOVES_FILE:
        check_output(out / name, table)
    imported.save(out)
    for sentence in (*imported.notes, f"Wrote {out / DESIGN_FILE} and {out / MOVES_FILE}"):
        typer.echo(sentence)


@commands.command(
    epilog=format_examples(
        "analyse design.json moves.csv --out results",
        "analyse design.json moves.csv --out results --condition group --covariate age",
    )
)
def analyse(
    file: DesignFile,
    moves: Annotated[Path, typer.Argument(help="A moves table, as CSV or Excel")],
    out: Annotated[Path, typer.Option(help="The directory for report.html, tables and figures")],
    condition: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Each person's group, or a repeated measure if it varies within people. "
            'By default the column condition, if any; "" for none',
        ),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option("--covariate", metavar="COLUMN", help="A number to correlate with the traits"),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="The group to subtract; else control, or the first by name")
    ] = None,
    people: Annotated[
        Path | None, typer.Option(help="A table with a row for each participant, for those columns")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A repeated measure, crossed with groups")
    ] = None,
    adjust_for: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A number to adjust for, together with any others"),
    ] = None,
) -> None:
    """Fit the population model, and write its tables, its figures and a report."""
    from playprint.plots.population_files import build_table_files
    from playprint.population import Analysis, read_sample
    from playprint_app.analyses.kinds import REPORT_FILE
    from playprint_app.cli.report import render_report

    columns = condition, covariates or (), baseline, time, adjust_for or ()
    sample = read_sample(Design.load(file), moves, people, *columns)
    analysis = Analysis(sample)
    out.mkdir(parents=True, exist_ok=True)
    check_output(out / REPORT_FILE)
    with show_progress("Analysing") as on_progress:
        findings = playprint.finish(analysis, on_progress)
        files = build_table_files(sample, findings)
    files[REPORT_FILE] = render_report(files).encode()
    for name in files:
        check_output(out / name, file, moves, *filter(None, [people]))
    for name, content in files.items():
        (out / name).write_bytes(content)
    for row in findings.everyone.distributions:
        trait = format_trait_label(row.trait, findings)
        typer.echo(f"{trait} in {row.condition}: mean {row.mean}, median {row.median}")
    contrasts = {"": findings.everyone.contrasts}
    if adjusted := findings.everyone.adjusted:
        contrasts[f", adjusted for {', '.join(adjusted.covariates)}"] = adjusted.contrasts
    for suffix, rows in contrasts.items():
        for contrast in rows:
            trait = format_trait_label(contrast.trait, findings)
            label = f"{contrast.condition} − {contrast.baseline}{suffix}"
            typer.echo(f"{trait}, {label}: {contrast.difference}")
    for sentence in (*findings.warnings, f"Report: {out / REPORT_FILE}"):
        typer.echo(sentence)
