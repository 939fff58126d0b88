"""Commands that write and read moves tables."""

from pathlib import Path
from typing import Annotated

import typer
lazy from pandas import DataFrame

import playprint
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint_app.cli.console import DesignFile, Seed, check_output, format_examples, show_progress
lazy from playprint import TrainedPosterior

commands = typer.Typer()


@commands.command(
    epilog=format_examples("simulate design.json --players 200 --seed 1 --out moves.csv")
)
def simulate(
    file: DesignFile,
    out: Annotated[Path, typer.Option(help="The moves table to write")],
    players: Annotated[int, typer.Option(help="Simulated players")] = 100,
    seed: Seed = 0,
) -> None:
    """Write the moves of simulated players, with their traits in true_<trait> columns."""
    design = Design.load(file)
    check_output(out, file)
    with show_progress("Simulating") as on_progress:
        _write_table(playprint.simulate(design, players, seed, on_progress), out)


@commands.command(epilog=format_examples("infer design.json moves.csv --out traits.csv"))
def infer(
    file: DesignFile,
    moves: Annotated[
        Path, typer.Argument(help="CSV or Excel with participant, board, move, row, col, action")
    ],
    out: Annotated[Path, typer.Option(help="The traits table to write")],
    trained: Annotated[
        bool, typer.Option("--trained", help="Add the trained posterior's columns")
    ] = False,
) -> None:
    """Estimate each participant's traits with the exact posterior."""
    design, weights = Design.load(file), file.with_suffix(".safetensors")
    check_output(out, file, moves)
    if trained and not weights.exists():
        raise InputError(f"--trained: there is no {weights}; run playprint train {file}")
    network = TrainedPosterior.from_bytes(design, weights.read_bytes()) if trained else None
    with show_progress("Inferring") as on_progress:
        _write_table(playprint.infer(design, moves, network, on_progress), out)


def _write_table(table: DataFrame, out: Path) -> None:
    from playprint.spreadsheets import write_frame

    write_frame(out, table)
    typer.echo(f"Wrote {len(table):,} rows to {out}", err=True)
