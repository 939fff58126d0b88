"""Adds and deletes a study's media files, and checks the texts that embed them."""

from collections.abc import Iterator, Sequence
from typing import IO

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.db.database import Database
from playprint_app.studies.media import repository
from playprint_app.studies.media.formats import MediaFile, inspect_file, iter_chunks
from playprint_app.studies.queries import lock_study, match_participants, select_latest_version
from playprint_app.studies.repository import Study
from playprint_app.studies.tables import media_files, participants, versions

MAX_STUDY_BYTES = 200_000_000
MAX_FILE_COUNT = 200
MAX_ALT_TEXT_LENGTH = 1000


def validate_quota(sizes: Sequence[int]) -> None:
    """Raises `InputError` if files of these `sizes`, in bytes, exceed the limits of one study."""
    if len(sizes) > MAX_FILE_COUNT or sum(sizes) > MAX_STUDY_BYTES:
        raise InputError(
            f"A study holds at most {MAX_FILE_COUNT} media files, with {MAX_STUDY_BYTES // 10**6} "
            "MB in total."
        )


def add_file(
    db: Database, study_id: str, stream: IO[bytes], filename: str, alt_text: str
) -> MediaFile:
    """Stores an upload. Repeating it only replaces the alternative text.

    Args:
        db: The database.
        study_id: The study's id.
        stream: The seekable content.
        filename: The name that it was uploaded with.
        alt_text: The alternative text of the file's Markdown.

    Returns:
        The stored file.

    Raises:
        InputError: If the format is unsupported, `alt_text` is blank, or a limit is exceeded.
    """
    if not 0 < len(alt_text := " ".join(alt_text.split())) <= MAX_ALT_TEXT_LENGTH:
        raise InputError(f"Give an alternative text of up to {MAX_ALT_TEXT_LENGTH:,} characters.")
    file = inspect_file(stream, filename)._replace(alt_text=alt_text)
    stream.seek(0)
    with db.write() as connection:
        lock_study(connection, study_id)
        update = media_files.update().filter_by(study_id=study_id, name=file.name)
        if not connection.execute(update.values(alt_text=alt_text)).rowcount:
            sizes = [row.size for row in connection.execute(repository.select_files(study_id))]
            validate_quota([*sizes, file.size])
            repository.insert_file(connection, study_id, file, iter_chunks(stream))
    return file


def delete_file(db: Database, study: Study, name: str) -> None:
    """Deletes the file `name` of `study`.

    Raises:
        InputError: If the latest version, or one that a real participant got, embeds it.
    """
    is_enrolled = match_participants(study.id, with_tests=True)
    is_assigned = versions.c.id.in_(sa.select(participants.c.version_id).where(is_enrolled))
    is_latest = versions.c.id.in_(select_latest_version(study.id).correlate(None))
    embeds_file = sa.exists().where(versions.c.protocol.contains(name, autoescape=True))
    with db.write() as connection:
        lock_study(connection, study.id)
        if connection.scalar(sa.select(embeds_file.where(is_assigned))):
            raise InputError(f"Participants got a version with {name}, so it cannot be deleted.")
        if connection.scalar(sa.select(embeds_file.where(is_latest))):
            raise InputError(f"A step still shows {name}. Remove it from that text first.")
        connection.execute(media_files.delete().filter_by(study_id=study.id, name=name))


def list_used_files(db: Database, study: Study) -> list[MediaFile]:
    """Returns the files that the protocol of `study` embeds."""
    names = {item.name for step in study.protocol.steps for item in step.media_references}
    return [file for file in repository.list_files(db, study.id) if file.name in names]


def find_media_problems(db: Database, study: Study) -> Iterator[str]:
    """Yields a message for each file in the texts of `study` that is missing or undescribed."""
    stored_names = {file.name for file in list_used_files(db, study)}
    for step in study.protocol.steps:
        for name, alt_text in step.media_references:
            if name not in stored_names:
                yield f"Step {step.name}: there is no file {name} under Media."
            elif not alt_text:
                yield f"Step {step.name}: {name} needs an alternative text, between ![ and ]."
