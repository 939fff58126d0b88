"""Reads the gettext files `catalogs/<language>/<feature>.po`, which need no compilation."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from babel.messages.pofile import read_po

# Maps `msgctxt`, which is a message's key, and `msgid`, its English text, to the translation.
type Catalog = Mapping[tuple[str, str], str]

CATALOG_DIRECTORY = Path(__file__).parent / "catalogs"


@cache
def list_catalog_languages() -> tuple[str, ...]:
    """Return the codes of the languages that have a catalog, in alphabetical order."""
    return tuple(sorted({path.parent.name for path in CATALOG_DIRECTORY.glob("*/*.po")}))


@cache
def load_catalog(language: str) -> Catalog:
    """Return the merged entries of all files of `language`."""
    return _read_catalog(sorted((CATALOG_DIRECTORY / language).glob("*.po")))


@cache
def load_former_defaults() -> Catalog:
    """Return the current English text for the key and the text of each replaced default."""
    catalog = _read_catalog([CATALOG_DIRECTORY / "former_defaults.po"])
    return frozendict({(key, former): current for (key, current), former in catalog.items()})


def _read_catalog(paths: Iterable[Path]) -> Catalog:
    """Return the entries of the files at `paths`, except empty and fuzzy ones."""
    catalog = {}
    for path in paths:
        with path.open("rb") as file:
            for entry in read_po(file, abort_invalid=True):
                if entry.id and entry.string and not entry.fuzzy:
                    catalog[str(entry.context), str(entry.id)] = str(entry.string)
    return frozendict(catalog)
