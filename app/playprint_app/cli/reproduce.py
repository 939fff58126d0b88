"""The command that reproduces the paper."""

from pathlib import Path
from typing import Annotated

import typer

from playprint_app.cli.console import show_progress

commands = typer.Typer()


@commands.command(epilog="Example: playprint reproduce --out paper --quick")
def reproduce(
    out: Annotated[
        Path, typer.Option(help="Folder for the report, tables and figures.", file_okay=False)
    ],
    quick: Annotated[
        bool, typer.Option("--quick", help="A rough run of a minute or two instead of six.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Seed of the searches.", min=0, max=999_999)] = 0,
) -> None:
    """Redo the tables and figures of Yang et al. (2019) with its method and the exact one."""
    # Create the directory first, so that an invalid path fails before the long computation.
    out.mkdir(parents=True, exist_ok=True)

    from playprint.core.tasks import finish
    from playprint.paper.reproduction import Reproduction

    with show_progress("Reproducing") as on_progress:
        files = finish(Reproduction(quick, seed), on_progress)
    for name, content in files.items():
        (out / name).write_bytes(content)
    typer.echo(f"Wrote {len(files)} files. Open {out / 'report.html'}")
