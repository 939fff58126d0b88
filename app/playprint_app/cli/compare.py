"""The command that compares player models."""

from pathlib import Path
from typing import Annotated

import typer

from playprint.designs import Design
from playprint_app.cli.console import DesignFile, Seed, check_output, format_examples, show_progress
lazy from playprint.population import compare_models
lazy from playprint.spreadsheets import write_frame

commands = typer.Typer()


@commands.command(
    epilog=format_examples(
        "compare design.json moves.csv --out models.csv",
        "compare design.json moves.csv --out models.csv --model expected_value",
    )
)
def compare(
    file: DesignFile,
    moves: Annotated[Path, typer.Argument(help="The moves table, as CSV or Excel")],
    out: Annotated[Path, typer.Option(help="The table of models to write")],
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to compare with prospect_theory; default: all that apply"),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Compare player models by their loss on each participant's held-out boards."""
    design = Design.load(file)
    check_output(out, file, moves)
    with show_progress("Comparing") as on_progress:
        comparison = compare_models(design, moves, model or (), seed=seed, on_progress=on_progress)
    write_frame(out, table := comparison.to_frame())
    typer.echo(table.to_string(index=False, float_format="{:.4f}".format))
    typer.echo("\n".join([*comparison.describe(), f"Wrote {out}"]), err=True)
