"""Imports a study file. It is validated first, and then stored in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import sqlalchemy as sa
from pydantic import ValidationError

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.designs.service import save_design
from playprint_app.designs.tables import designs
from playprint_app.studies.archive.manifest import (
    DESIGN_PATH,
    MANIFEST_PATH,
    MEDIA_PATH,
    Manifest,
    list_design_ids,
    replace_design_ids,
)
from playprint_app.studies.archive.zip_reader import ZipReader
from playprint_app.studies.media.formats import MediaFile, inspect_file, iter_chunks
from playprint_app.studies.media.repository import insert_file
from playprint_app.studies.media.service import MAX_STUDY_BYTES, validate_quota
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.repository import get_protocol_type
from playprint_app.studies.service import insert_study
from playprint_app.studies.translation import translate_protocol

MAX_MANIFEST_BYTES = 4_000_000
MAX_DESIGN_BYTES = 45_000_000  # of all designs together
MAX_ARCHIVE_BYTES = MAX_STUDY_BYTES + MAX_MANIFEST_BYTES + MAX_DESIGN_BYTES + 1_000_000


def import_study(db: Database, user: User, stream: IO[bytes]) -> str:
    """Creates a draft study from a study file.

    Args:
        db: The database.
        user: The owner of the new study and of its new designs.
        stream: The seekable file.

    Returns:
        The new study's id.

    Raises:
        InputError: If the file is invalid or exceeds a limit. Nothing is stored then.
    """
    archive = ZipReader(stream, MANIFEST_PATH)
    manifest, protocol = _read_manifest(archive, get_protocol_type(db))
    validate_quota([archive.get_size(MEDIA_PATH.format(name)) for name in manifest.media])
    designs_by_id = _read_designs(archive, list_design_ids(protocol))
    files = [_inspect_media(archive, *item) for item in manifest.media.items()]
    with db.open_transaction() as transaction, transaction.write() as connection:
        new_ids = {
            key: key
            if _is_stored(db, user, key, design)
            else save_design(connection, design, user.id)
            for key, design in designs_by_id.items()
        }
        # As its own predecessor, the protocol keeps every text that the file states.
        protocol = replace_design_ids(translate_protocol(protocol, protocol), new_ids)
        recruitment = manifest.recruitment.remove_exits()
        study_id = insert_study(transaction, user, manifest.name, protocol, recruitment)
        for file in files:
            with archive.open_member(MEDIA_PATH.format(file.name)) as member:
                insert_file(connection, study_id, file, iter_chunks(member))
    return study_id


@contextmanager
def _locate_errors(path: str, *fields: str) -> Iterator[None]:
    """Prefixes an error with the member `path`, and a validation error's path with `fields`."""
    try:
        yield
    except ValidationError as error:
        cause = InputError.from_details(error.errors())
        is_unknown = cause.code in ("extra_forbidden", "union_tag_invalid") or cause.path == (
            "format",
        )
        advice = ". The file may be from a newer version of Playprint." * is_unknown
        description = str(InputError(cause.message, (*fields, *cause.path)))[:500]
        raise InputError(f"{path}: {description}{advice}") from None
    except (InputError, UnicodeDecodeError) as error:
        raise InputError(f"{path[:100]}: {error}") from None


def _read_manifest(archive: ZipReader, protocol_type: type[Protocol]) -> tuple[Manifest, Protocol]:
    if archive.get_size(MANIFEST_PATH) > MAX_MANIFEST_BYTES:
        raise InputError(f"{MANIFEST_PATH} is larger than {MAX_MANIFEST_BYTES // 10**6} MB.")
    content = archive.read_member(MANIFEST_PATH)
    with _locate_errors(MANIFEST_PATH):
        manifest = Manifest.model_validate_json(content.decode("utf-8-sig"))
    with _locate_errors(MANIFEST_PATH, "protocol"):
        return manifest, protocol_type.model_validate(manifest.protocol)


def _read_designs(archive: ZipReader, design_ids: list[str]) -> dict[str, Design]:
    paths = {design_id: DESIGN_PATH.format(design_id) for design_id in design_ids}
    if sum(map(archive.get_size, paths.values())) > MAX_DESIGN_BYTES:
        raise InputError(f"The designs are larger than {MAX_DESIGN_BYTES // 10**6} MB together.")
    designs_by_id = {}
    for design_id, path in paths.items():
        content = archive.read_member(path)
        with _locate_errors(path):
            designs_by_id[design_id] = Design.from_json(content)
            designs_by_id[design_id].validate_playable()
    return designs_by_id


def _inspect_media(archive: ZipReader, name: str, alt_text: str) -> MediaFile:
    path = MEDIA_PATH.format(name)
    with archive.open_member(path) as member:
        file = inspect_file(member, name)
    if file.name != name:
        raise InputError(f"The content of {path[:100]} does not match the hash in its name.")
    return file._replace(alt_text=alt_text)


def _is_stored(db: Database, user: User, design_id: str, design: Design) -> bool:
    """Returns whether `design` is the library's or the user's `design_id`, and so is trained."""
    is_available = designs.c.owner_id.is_(None) | (designs.c.owner_id == user.id)
    query = sa.select(designs.c.id).filter_by(id=design_id).where(is_available)
    return (
        bool(db.fetch_scalar(query)) and get_design(db, design_id).fingerprint == design.fingerprint
    )
