"""The shared Matplotlib style, and serialisation of figures.

>>> @with_style
... def draw_diagonal() -> Figure:
...     figure = Figure(figsize=(3, 3))
...     figure.subplots().plot([0, 1], [0, 1])
...     return figure
>>> to_bytes(draw_diagonal(), "pdf")[:4]
b'%PDF'
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from io import BytesIO
from threading import RLock
from typing import Any, Literal

from matplotlib import rc_context, style
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.typing import RcStyleType

from playprint.plots.fonts import add_fallback_fonts

Format = Literal["svg", "pdf", "png"]
MEDIA_TYPES: dict[Format, str] = {
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "png": "image/png",
}

TEXT, MUTED, LINE = "#171c26", "#5c6573", "#d5d8dd"
# Distinguishable with the common kinds of colour blindness.
SERIES = ("#2459c4", "#e07b1a", "#0b7d72", "#b04a9b", "#56b4e9", "#7d4a00", "#8a93a1")
PAYOFFS = LinearSegmentedColormap.from_list("payoffs", ["#f0923f", "#f6f6f3", "#336cd3"])
PROBABILITIES = LinearSegmentedColormap.from_list("probabilities", ["#f6f6f3", "#0b7d72"])

_STYLE: dict[Any, Any] = {
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "text.color": TEXT,
    "axes.prop_cycle": cycler(color=SERIES),
    "axes.edgecolor": LINE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": LINE,
    "grid.linewidth": 0.5,
    "xtick.color": LINE,
    "ytick.color": LINE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "savefig.dpi": 200,
    # Journals reject the default, Type 3, fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "playprint",
}
# Omitting the date makes the files reproducible.
_METADATA: dict[Format, dict[str, None]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}
# Matplotlib's settings are global.
_style_lock = RLock()
_overrides: ContextVar[RcStyleType] = ContextVar("style_overrides", default=())


@contextmanager
def override_style(overrides: RcStyleType) -> Iterator[None]:
    """Make `with_style` apply the Matplotlib style `overrides` on top of the shared style."""
    with _overrides.set(overrides):
        yield


def with_style[**Arguments, Drawn](draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Decorate `draw` to run with the shared style, under the lock on Matplotlib's settings."""

    @wraps(draw)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawn:
        with _style_lock, rc_context(_STYLE):
            style.use(_overrides.get())
            return draw(*args, **kwargs)

    return wrapper


@with_style
def to_bytes(figure: Figure, format: Format) -> bytes:
    """Return `figure` as a file in `format`."""
    file = BytesIO()
    # Without an installed font for some letter, an SVG keeps its text for the viewer to draw.
    font_type = "path" if add_fallback_fonts(figure) else "none"
    with rc_context({"svg.fonttype": font_type}):
        figure.savefig(file, format=format, metadata=_METADATA[format])
    return file.getvalue()


def escape_mathtext(text: str) -> str:
    """Escape the dollar signs in user-supplied `text`, which would otherwise start a formula."""
    return text.replace("$", r"\$")
