"""Write SQLite files atomically, readable only by their owner."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def reserve_scratch_file(directory: Path) -> Iterator[Path]:
    """Yield an unused path in a private subdirectory of `directory` that is deleted on exit.

    The system's temporary directory is avoided because it may be small or unencrypted.
    """
    with TemporaryDirectory(prefix=".playprint-", dir=directory) as scratch:
        yield Path(scratch) / "scratch.sqlite"


def write_snapshot(source: Path, output_file: Path) -> None:
    """Write a consistent copy of `source` to `output_file`, even under concurrent writes."""
    with reserve_scratch_file(output_file.parent) as copy:
        with closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as reader:
            reader.execute("VACUUM INTO ?", [str(copy)])
        copy.chmod(0o600)
        with copy.open("rb+") as written:
            os.fsync(written.fileno())
        copy.replace(output_file)
