"""A table that streams as CSV or as JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from pydantic_core import to_json

from playprint.spreadsheets import stream_csv

Rows = Iterable[Sequence[object]]
ROW_BATCH_SIZE = 1000


@dataclass(frozen=True)
class ExportTable:
    """A table whose rows are read on demand.

    Attributes:
        name: The name in URLs and file names.
        description: What a row represents.
        columns: The description of each column, by name.
        iter_rows: Returns the rows, with cells in the order of `columns`.
        iter_csv_chunks: An optional faster source of the same rows, as CSV text without a header.
    """

    name: str
    description: str
    columns: dict[str, str]
    iter_rows: Callable[[], Rows]
    iter_csv_chunks: Callable[[], Iterator[str]] | None = None

    def stream_csv(self, omit_bom: bool = False) -> Iterator[str]:
        """Yield chunks of CSV text, starting with a byte order mark unless `omit_bom`."""
        rows = () if self.iter_csv_chunks else self.iter_rows()
        yield from stream_csv(list(self.columns), rows, omit_bom)
        if self.iter_csv_chunks:
            yield from self.iter_csv_chunks()

    def stream_json(self) -> Iterator[bytes]:
        """Yield chunks of a JSON array with an object for each row."""
        rows, separator = iter(self.iter_rows()), b"["
        while chunk := list(islice(rows, ROW_BATCH_SIZE)):
            objects = [dict(zip(self.columns, row, strict=True)) for row in chunk]
            yield separator + to_json(objects)[1:-1]
            separator = b","
        yield b"[]" if separator == b"[" else b"]"
