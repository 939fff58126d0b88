"""Font fallback for scripts that Matplotlib's default font lacks, such as Chinese or Thai."""

from contextlib import suppress
from functools import lru_cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"


def add_fallback_fonts(figure: Figure) -> bool:
    """Give the texts of `figure` installed fonts for the letters that `DEFAULT_FAMILY` lacks.

    Returns:
        Whether every letter has a glyph.
    """
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    default = get_font(findfont(DEFAULT_FAMILY))
    letters = {letter for text in texts for letter in text.get_text() if letter.isalpha()}
    missing = frozenset(letter for letter in letters if not default.get_char_index(ord(letter)))
    if not missing:
        return True
    families, is_covered = _find_families(missing)
    for text in texts:
        text.set_fontfamily([DEFAULT_FAMILY, *families, "sans-serif"])
    return is_covered


@lru_cache(maxsize=32)
def _find_families(letters: frozenset[str]) -> tuple[list[str], bool]:
    """Return the fewest families that a greedy search finds for `letters`, and if they suffice."""
    coverage: dict[tuple[str, str], set[str]] = {}
    # Matplotlib's own list is a cache, which lacks fonts that were installed after its first run.
    for path in sorted(findSystemFonts(), key=lambda path: ("sans" not in path.lower(), path)):
        with suppress(OSError, RuntimeError):  # not a font that FreeType can open
            font = FT2Font(path)
            if font.scalable and not font.style_flags.value:  # neither bold nor italic
                covered = {letter for letter in letters if font.get_char_index(ord(letter))}
                coverage[path, font.family_name] = covered
    families, remaining = [], set(letters)
    while any(remaining & covered for covered in coverage.values()):
        path, family = max(coverage, key=lambda key: len(remaining & coverage[key]))
        fontManager.addfont(path)
        families.append(family)
        remaining -= coverage[path, family]
    return families, not remaining
