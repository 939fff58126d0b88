from pathlib import Path

import matplotlib
import pytest
from matplotlib.figure import Figure

from playprint.plots import fonts, populations
from playprint.plots.style import to_bytes
from playprint.population.findings import Interval

STIX_FONT = str(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"))


def render_title(title, extension):
    figure = Figure(figsize=(2, 1))
    figure.suptitle(title)
    return to_bytes(figure, extension)


@pytest.fixture
def install_fonts(monkeypatch):
    fonts._find_families.cache_clear()
    yield lambda *paths: monkeypatch.setattr(fonts, "findSystemFonts", lambda: paths)
    fonts._find_families.cache_clear()


@pytest.mark.filterwarnings("error:Glyph")
def test_letter_missing_from_default_font_uses_installed_font(install_fonts):
    install_fonts(STIX_FONT)
    assert b"STIXGeneral" in render_title("\N{HIRAGANA LETTER NO}", "pdf")


@pytest.mark.filterwarnings("ignore:Glyph")
def test_svg_keeps_text_that_no_installed_font_covers(install_fonts):
    install_fonts()
    assert ">損失回避</text>" in render_title("損失回避", "svg").decode()


def test_one_wide_interval_does_not_set_the_axis_limits():
    bounds = [(0.2, 1.0), (-0.5, 0.5), (-40, 90)]
    intervals = [Interval(estimate=0.3, low=low, high=high) for low, high in bounds]
    assert populations._compute_axis_limits(intervals) == pytest.approx((-0.62, 1.12))
