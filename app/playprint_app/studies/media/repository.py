"""Stores and reads media files in chunks. It imports no step kind, so a restore can use it."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.studies.media.formats import CHUNK_BYTES, MediaFile
from playprint_app.studies.tables import media_chunks, media_files


def select_files(study_id: str) -> sa.Select[str, int, str, str]:
    """Builds a query for the fields of each `MediaFile` of `study_id`, sorted by name."""
    query = sa.select(*media_files.c[MediaFile._fields]).filter_by(study_id=study_id)
    return query.order_by(media_files.c.name)


def list_files(db: Database, study_id: str) -> list[MediaFile]:
    """Returns the files of `study_id`, sorted by name."""
    return db.fetch_records(select_files(study_id), MediaFile)


def find_file(db: Database, study_id: str, name: str) -> MediaFile | None:
    """Returns the file `name` of `study_id`, or None."""
    return db.fetch_record(select_files(study_id).filter_by(name=name), MediaFile)


def _select_chunk(study_id: str, name: str, index: int) -> sa.Select[bytes]:
    return sa.select(media_chunks.c.content).filter_by(study_id=study_id, name=name, index=index)


def iter_bytes(db: Database, study_id: str, name: str, start: int, stop: int) -> Iterator[bytes]:
    """Yields the bytes from `start` up to `stop` of the file `name` of `study_id`.

    Each chunk is a query of its own, so a slow client holds no connection. Iteration ends early
    if the file is deleted.
    """
    for offset in range(start - start % CHUNK_BYTES, stop, CHUNK_BYTES):
        chunk = db.fetch_scalar(_select_chunk(study_id, name, offset // CHUNK_BYTES))
        if chunk is None:
            return
        yield chunk[max(start - offset, 0) : stop - offset]


def insert_file(
    connection: sa.Connection, study_id: str, file: MediaFile, chunks: Iterable[bytes]
) -> None:
    """Inserts `file` into `study_id`. All `chunks` but the last must have `CHUNK_BYTES` bytes."""
    connection.execute(media_files.insert(), {"study_id": study_id, **file._asdict()})
    for index, chunk in enumerate(chunks):
        row = {"study_id": study_id, "name": file.name, "index": index, "content": chunk}
        connection.execute(media_chunks.insert(), row)


def copy_files(
    source: sa.Connection, source_id: str, target: sa.Connection, target_id: str
) -> None:
    """Copies the files of one study that another study lacks.

    Args:
        source: A connection to the database of the study `source_id`.
        source_id: The study to copy from.
        target: A write transaction on the database of the study `target_id`. It can be `source`.
        target_id: The study to copy to.
    """
    existing_names = set(target.scalars(select_files(target_id)))
    for file in map(MediaFile._make, source.execute(select_files(source_id)).all()):
        if file.name not in existing_names:
            indexes = range(-(-file.size // CHUNK_BYTES))
            queries = [_select_chunk(source_id, file.name, index) for index in indexes]
            insert_file(target, target_id, file, (source.execute(q).scalar_one() for q in queries))
