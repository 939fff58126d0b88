"""The commands that run the web app and its workers."""

from pathlib import Path
from typing import Annotated, Any

import typer

lazy from playprint_app.runtime.server import run_server
lazy from playprint_app.runtime.settings import Settings
lazy from playprint_app.runtime.worker import run_standalone_worker

commands = typer.Typer()

DataDir = Annotated[
    Path | None, typer.Option(help="Folder for the database.", show_default="playprint-data")
]


def read_settings(**options: Any) -> Settings:
    """Return the settings from the environment, overridden by the `options` that are not None."""
    return Settings(**{name: value for name, value in options.items() if value is not None})


@commands.command(epilog="Example: playprint serve --port 8080 --data-dir ~/playprint-data")
def serve(
    host: Annotated[
        str | None,
        typer.Option(
            help="Address to listen on; 0.0.0.0 lets others in.", show_default="127.0.0.1"
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="Port to listen on; 0 picks a free one.", show_default="8000")
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(help="Address for links, such as https://study.example.org."),
    ] = None,
    data_dir: DataDir = None,
    worker: Annotated[
        bool | None, typer.Option(help="Run jobs here too.", show_default="worker")
    ] = None,
) -> None:
    """Run the web app and its worker. Set PLAYPRINT_DATABASE_URL to use PostgreSQL."""
    run_server(
        read_settings(host=host, port=port, public_url=public_url, data_dir=data_dir, worker=worker)
    )


@commands.command(epilog="Example: PLAYPRINT_DATABASE_URL=postgresql://db/lab playprint worker")
def worker(data_dir: DataDir = None) -> None:
    """Run jobs and nothing else. Any number of workers can share a database."""
    run_standalone_worker(read_settings(data_dir=data_dir))
