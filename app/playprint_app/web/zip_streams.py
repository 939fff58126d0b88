"""Streams a ZIP archive without holding it in memory."""

import io
import zipfile
from collections.abc import Iterable, Iterator


class _UnseekableBuffer(io.RawIOBase):
    """An output stream that cannot seek, so that `zipfile` writes each byte once."""

    def __init__(self) -> None:
        self.written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.written += data
        return len(data)

    def drain(self) -> bytes:
        """Return and clear the bytes written since the last call."""
        data, self.written = bytes(self.written), bytearray()
        return data


def stream_zip(
    files: Iterable[tuple[str, Iterable[str | bytes]]], uncompressed_prefixes: tuple[str, ...] = ()
) -> Iterator[bytes]:
    """Yield the chunks of an archive of `files`, each a path and its chunks. Text is UTF-8.

    A file whose path starts with one of `uncompressed_prefixes` is not compressed.
    """
    buffer = _UnseekableBuffer()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, chunks in files:
            archive.compresslevel = 0 if path.startswith(uncompressed_prefixes) else 1
            with archive.open(path, "w", force_zip64=True) as file:
                for chunk in chunks:
                    file.write(chunk.encode() if isinstance(chunk, str) else chunk)
                    yield buffer.drain()
    yield buffer.drain()
