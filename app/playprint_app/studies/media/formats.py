"""Identifies a media file by its content, and derives its name from its hash."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from playprint.core.errors import InputError

MAX_IMAGE_BYTES = 10_000_000
MAX_FILE_BYTES = 50_000_000
MAX_UPLOAD_BYTES = MAX_FILE_BYTES + 100_000  # with the form's other fields
CHUNK_BYTES = 256 * 1024
SUPPORTED_FORMATS = "PNG, JPEG, GIF, WebP, SVG, MP3, M4A, WAV, Ogg, MP4 or WebM"

_MP4_SIGNATURE = rb".{4}ftyp(?:iso[m2-9]|mp4[12]|avc1|dash|M4[AV] |MSNV|XAVC)"
_XML_PROLOG = rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+"


class MediaFormat(NamedTuple):
    """A media type, and a pattern that matches the first bytes of its files."""

    media_type: str
    signature: bytes


# By file suffix. If several signatures match, the uploaded suffix decides, and then this order.
FORMATS = {
    "png": MediaFormat("image/png", rb"\x89PNG\r\n\x1a\n"),
    "jpg": MediaFormat("image/jpeg", rb"\xff\xd8\xff"),
    "gif": MediaFormat("image/gif", rb"GIF8[79]a"),
    "webp": MediaFormat("image/webp", rb"RIFF.{4}WEBP"),
    "svg": MediaFormat("image/svg+xml", _XML_PROLOG + rb"<svg\s"),
    "mp4": MediaFormat("video/mp4", _MP4_SIGNATURE),
    "webm": MediaFormat("video/webm", rb"\x1a\x45\xdf\xa3.{0,60}webm"),
    "m4a": MediaFormat("audio/mp4", _MP4_SIGNATURE),
    "mp3": MediaFormat("audio/mpeg", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    "wav": MediaFormat("audio/wav", rb"RIFF.{4}WAVE"),
    "ogg": MediaFormat("audio/ogg", rb"OggS.{24}(?:\x01vorbis|OpusHead)"),
}
# A name includes its content's hash, so the hash of a text that embeds it covers the content.
NAME_PATTERN = re.compile(rf"[a-z0-9-]{{1,30}}-[0-9a-f]{{12}}\.(?:{'|'.join(FORMATS)})")


class MediaFile(NamedTuple):
    """A file's `name`, which matches `NAME_PATTERN`, and its `size` in bytes.

    `alt_text` is only the default of the Markdown that the editor offers.
    """

    name: str
    size: int
    sha256: str
    alt_text: str = ""

    @property
    def markdown(self) -> str:
        """The Markdown that embeds the file."""
        return f"![{re.sub(r'([\\\[\]`*_<&])', r'\\\1', self.alt_text)}]({self.name})"


def get_media_type(name: str) -> str:
    """Returns the media type of the file `name`, which matches `NAME_PATTERN`."""
    return FORMATS[name.rpartition(".")[2]].media_type


def get_media_kind(name: str) -> str:
    """Returns "image", "audio" or "video" for the file `name`, which matches `NAME_PATTERN`."""
    return get_media_type(name).partition("/")[0]


def iter_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yields the rest of the buffered `stream` in chunks of `CHUNK_BYTES`."""
    while chunk := stream.read(CHUNK_BYTES):
        yield chunk


def inspect_file(stream: IO[bytes], filename: str) -> MediaFile:
    """Validates a file, reading it in chunks.

    Args:
        stream: The content, which is consumed.
        filename: The name that it was uploaded with.

    Returns:
        The file's description. A file that is uploaded under its derived name keeps that name.

    Raises:
        InputError: If the content has no supported format, or exceeds its size limit.
    """
    path, chunk = PurePosixPath(filename.lower()), stream.read(CHUNK_BYTES)
    suffixes = [s for s, format in FORMATS.items() if re.match(format.signature, chunk, re.DOTALL)]
    if not suffixes:
        raise InputError(f"{filename[:100]} is not a {SUPPORTED_FORMATS} file.")
    suffix = path.suffix[1:] if path.suffix[1:] in suffixes else suffixes[0]
    kind, digest, size = get_media_kind(suffix), hashlib.sha256(), 0
    max_size = MAX_IMAGE_BYTES if kind == "image" else MAX_FILE_BYTES
    while chunk:
        if (size := size + len(chunk)) > max_size:
            limit = f"{max_size // 10**6} MB for {kind} files"
            raise InputError(f"{filename[:100]} is larger than the limit of {limit}.")
        digest.update(chunk)
        chunk = stream.read(CHUNK_BYTES)
    name = f"{_create_slug(path.stem) or kind}-{digest.hexdigest()[:12]}.{suffix}"
    return MediaFile(name, size, digest.hexdigest())


def _create_slug(stem: str) -> str:
    stem = re.sub(r"-[0-9a-f]{12}$", "", stem)
    ascii_stem = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", ascii_stem))[:30].strip("-")
