"""Queries for registered protocols, and for the hashes of a study's versions."""

from collections import Counter
from hashlib import sha256
from typing import NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.preregistration.document import ProtocolDocument
from playprint_app.preregistration.tables import registrations
from playprint_app.studies.queries import match_participants
from playprint_app.studies.repository import Study
from playprint_app.studies.tables import participants, versions


class Registration(NamedTuple):
    """A stored protocol. `content` is the exact JSON text that `hash` identifies."""

    content: str

    @property
    def hash(self) -> str:
        return _hash_text(self.content)

    @property
    def document(self) -> ProtocolDocument:
        return ProtocolDocument.model_validate_json(self.content)


def list_registrations(db: Database, study: Study) -> list[Registration]:
    """Return the registrations of `study`, newest first."""
    query = sa.select(registrations.c.content).where(registrations.c.study_id == study.id)
    return db.fetch_records(query.order_by(registrations.c.id.desc()), Registration)


def insert_registration(
    connection: sa.Connection, study_id: str, document: ProtocolDocument
) -> None:
    """Store `document` as the newest registration of the study `study_id`."""
    content = document.model_dump_json(indent=1) + "\n"
    connection.execute(registrations.insert().values(study_id=study_id, content=content))


def get_version_hash(db: Database, version_id: int) -> str:
    """Return the SHA-256 of the stored JSON of the study version `version_id`."""
    query = sa.select(versions.c.protocol).where(versions.c.id == version_id)
    return _hash_text(db.fetch_scalar(query))


def count_by_version_hash(db: Database, study: Study) -> Counter[str]:
    """Return the number of real participants of `study` by the hash of their study version."""
    query = sa.select(versions.c.protocol, sa.func.count()).select_from(participants.join(versions))
    rows = db.fetch_rows(query.where(match_participants(study.id)).group_by(versions.c.id))
    return sum((Counter({_hash_text(text): count}) for text, count in rows), Counter[str]())


def _hash_text(text: str) -> str:
    return sha256(text.encode()).hexdigest()
