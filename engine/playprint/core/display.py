"""Data frames and short text and HTML representations of results, for notebooks."""

from collections.abc import Iterable, Mapping
from html import escape

lazy import pandas as pd

MAX_DISPLAYED_ROWS = 24


class Displayable:
    """A mixin that replaces a field-by-field repr with a headline and one table.

    It must precede `BaseModel` among the bases, and a dataclass needs `repr=False`.
    """

    def _get_headline(self) -> str:
        """Return a line that says what the object is."""
        raise NotImplementedError

    def _build_overview(self) -> pd.DataFrame | None:
        """Return the table that is shown below the headline, if any."""
        return None

    def _list_notes(self) -> list[str]:
        """Return the sentences that are shown below the table."""
        return []

    def __repr__(self) -> str:
        parts = [self._get_headline()]
        if (table := self._build_overview()) is not None and len(table):
            parts.append(
                table.to_string(
                    index=False, max_rows=MAX_DISPLAYED_ROWS, float_format=_format_float, na_rep=""
                )
            )
        return "\n".join([*parts, *self._list_notes()])

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{escape(self._get_headline())}</strong></p>"]
        if (table := self._build_overview()) is not None and len(table):
            parts.append(
                table.to_html(
                    index=False, max_rows=MAX_DISPLAYED_ROWS, float_format=_format_float, na_rep=""
                )
            )
        return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in self._list_notes())])


def create_frame(records: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    """Return a data frame with one row for each of `records`."""
    return pd.DataFrame(list(records))


def _format_float(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"
