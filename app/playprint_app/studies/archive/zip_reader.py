"""Reads named members of an untrusted ZIP archive in bounded time and memory.

Nothing is extracted to disk, so a member's path has no effect.
"""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from playprint.core.errors import InputError

# Also the largest single read, and so about 20,000 members.
MAX_DIRECTORY_BYTES = 1_000_000
# Other methods decompress a whole read at once, whatever size the member declares.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTION_FLAG = 0x1
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    ValueError,
)


class _BoundedStream:
    """Rejects a long read, which is how `zipfile` loads a central directory before parsing it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def read(self, size: int = -1) -> bytes:
        if size > MAX_DIRECTORY_BYTES:
            raise InputError("The archive lists too many files.")
        return self._stream.read(size)


@contextmanager
def _report_corruption(message: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _CORRUPTION_ERRORS:
        raise InputError(message) from None


class ZipReader:
    """An archive whose paths are relative to the directory of one known member.

    Args:
        stream: The seekable archive.
        marker_path: The member that marks the root. It can be one directory down, as in an archive
            that was extracted and compressed again.

    Raises:
        InputError: If `stream` is not a ZIP archive with exactly one such member.
    """

    def __init__(self, stream: IO[bytes], marker_path: str) -> None:
        with _report_corruption("This is not a ZIP archive, or it is incomplete."):
            self._archive = zipfile.ZipFile(cast(IO[bytes], _BoundedStream(stream)))
        paths = [p for p in self._archive.namelist() if marker_path in (p, p.partition("/")[2])]
        if len(paths) != 1:
            raise InputError(f"The archive has {'more than one' if paths else 'no'} {marker_path}.")
        self._root = paths[0].removesuffix(marker_path)

    def get_size(self, path: str) -> int:
        """Returns the declared size of the member `path`, which no read of it exceeds."""
        return self._get_info(path).file_size

    @contextmanager
    def open_member(self, path: str) -> Iterator[IO[bytes]]:
        """Yields the member `path`, to be read in chunks of at most `MAX_DIRECTORY_BYTES`."""
        info = self._get_info(path)
        if info.flag_bits & _ENCRYPTION_FLAG or info.compress_type not in _BOUNDED_METHODS:
            raise InputError(
                f"{path} is encrypted, or compressed with a method other than deflate."
            )
        with _report_corruption(f"{path} is corrupt."), self._archive.open(info) as member:
            yield member

    def read_member(self, path: str) -> bytes:
        """Returns the content of the member `path`, whose size the caller has checked."""
        with self.open_member(path) as member:
            return b"".join(iter(lambda: member.read(MAX_DIRECTORY_BYTES), b""))

    def _get_info(self, path: str) -> zipfile.ZipInfo:
        try:
            return self._archive.getinfo(self._root + path)
        except KeyError:
            raise InputError(f"The archive has no {path[:100]}.") from None
