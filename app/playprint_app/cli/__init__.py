"""The `playprint` command. Commands import the engine only when they run, so help is fast."""

import atexit
import gc
import sys

import typer
from pydantic import ValidationError

from playprint.core.errors import InputError
from playprint_app.cli import admin, choices, compare, designs, explain, moves, reproduce, serve

app = typer.Typer(
    help="Design games that reveal how people weigh gains and losses, and read their play.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (serve, designs, moves, choices, compare, reproduce, explain, admin):
    app.add_typer(module.commands)


def main() -> None:
    """Run the command in `sys.argv`, reporting invalid input as one line on standard error."""
    atexit.register(gc.freeze)  # collecting PyTorch's objects at exit takes half a second
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        message = " ".join(error.format_message().split())
    except ValidationError as error:
        message = str(InputError.from_details(error.errors()))
    except (InputError, OSError) as error:
        message = str(error)
    sys.exit(f"error: {message}")
