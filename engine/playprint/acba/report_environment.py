"""What the reports on sequences and on board play share: templates, filters and saving."""

import math
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from playprint.acba.constant_fitting import round_digits
from playprint.plots.svg import load_macros


def create_environment() -> Environment:
    """Return an autoescaping environment over `templates/`, with number filters and SVG macros."""
    environment = Environment(
        loader=PackageLoader("playprint.acba"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_number": _format_number,
        "format_digits": _format_digits,
        "format_count": "{:,}".format,
        "format_percent": "{:.0%}".format,
    }
    environment.globals.update(svg=load_macros(), zip=zip)
    return environment


def write_files(files: dict[str, bytes], output_directory: str | Path) -> None:
    """Write `files` by name to `output_directory`, creating it if necessary."""
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(output_directory, name).write_bytes(content)


def _format_number(value: float, decimals: int = 2) -> str:
    if not math.isfinite(value):
        return "undefined"
    text = f"{value:.2g}" if abs(value) >= 1e6 else f"{round(value, decimals) + 0.0:,.{decimals}f}"
    return text.replace("-", "−")


def _format_digits(value: float, digit_count: int = 3) -> str:
    return f"{round_digits(value, digit_count):g}".replace("-", "−")
