"""A job's input and output files, stored as rows so that machines need no shared disk."""

from collections.abc import Mapping
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.jobs.tables import job_files

Files = Mapping[str, bytes]


def store_files(connection: sa.Connection, job_id: str, files: Files) -> None:
    """Insert `files`, a mapping from name to content, for the job `job_id`."""
    for name, content in files.items():
        connection.execute(job_files.insert().values(job_id=job_id, name=name, content=content))


def read_file(db: Database, job_id: str, name: str) -> bytes | None:
    """Return the job's file `name`, or None. The caller must authorize access to `job_id`."""
    is_match = (job_files.c.job_id == job_id) & (job_files.c.name == name)
    content: bytes | None = db.fetch_scalar(sa.select(job_files.c.content).where(is_match))
    return content


def get_file_sizes(db: Database, job_id: str) -> dict[str, int]:
    """Return the size in bytes of each file of the job `job_id`, sorted by name."""
    query = sa.select(job_files.c.name, sa.func.length(job_files.c.content))
    return dict(sorted(map(tuple, db.fetch_rows(query.where(job_files.c.job_id == job_id)))))


def zip_files(db: Database, job_id: str) -> bytes:
    """Return a ZIP archive of all files of the job `job_id`."""
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for file in db.stream_rows(sa.select(job_files).where(job_files.c.job_id == job_id)):
            archive.writestr(file.name, file.content)
    return buffer.getvalue()
