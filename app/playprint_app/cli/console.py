"""Arguments, help text and progress bars shared by the commands."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from playprint.core.errors import InputError

DesignFile = Annotated[Path, typer.Argument(help="A design file (JSON)", metavar="DESIGN")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seed of the random draws")]


def format_examples(*commands: str) -> str:
    """Return a help epilog that lists `commands`, each prefixed with the program name."""
    return "\n\n".join(["Examples:", *(f"playprint {command}" for command in commands)])


def check_output(out: Path, *inputs: Path) -> None:
    """Raise `InputError` if `out` is not writable or is one of `inputs`, before any long work."""
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder; name a file")
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"--out: cannot write in the folder {out.parent}; choose one that exists")
    if any(out.resolve() == path.resolve() for path in inputs):
        raise InputError(f"--out: {out} is also an input; choose another name")


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Show a bar with `label` on standard error, and yield a setter for its fraction, 0 to 1."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=1)
        yield lambda fraction: progress.update(task, completed=fraction)
