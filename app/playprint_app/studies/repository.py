"""Reads studies and their versions."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, cast

import sqlalchemy as sa

from playprint_app.accounts.access import is_visible_to
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database, Row
from playprint_app.designs.tables import designs
from playprint_app.studies.payment.terms import PaymentTerms
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.queries import (
    ParticipantKind,
    StudyState,
    match_participants,
    select_is_purged,
    select_latest_version,
)
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.tables import participants, studies, versions


@dataclass(frozen=True)
class StudyVersion:
    """An immutable protocol and its payment terms. `number` is the displayed version number."""

    id: int
    number: int
    protocol: Protocol
    terms: PaymentTerms

    def apply_recruitment(self, recruitment: Recruitment) -> StudyVersion:
        """Returns a copy whose terms reflect `recruitment`, which is not versioned."""
        return replace(self, terms=replace(self.terms, gives_credit=recruitment.gives_credit))


@dataclass(frozen=True)
class Study:
    """A study with its latest `version`. `token` identifies it in the public link.

    A study that `is_purged` is closed for good. If it `is_stopped`, no later session can start.
    """

    id: str
    owner_id: int
    name: str
    state: StudyState
    token: str
    recruitment: Recruitment
    version: StudyVersion
    is_purged: bool = False
    is_stopped: bool = False

    @property
    def protocol(self) -> Protocol:
        return self.version.protocol


class StudyListing(NamedTuple):
    """An item of the list of studies.

    `recruitment` is the stored JSON. `completed_count` includes those who withdrew afterwards.
    """

    id: str
    owner_id: int
    name: str
    state: StudyState
    recruitment: dict[str, Any]
    created_at: datetime
    completed_count: int


def set_protocol_type(db: Database, protocol_type: type[Protocol]) -> None:
    """Sets the model, from `build_protocol_type`, that parses the protocols stored in `db`."""
    db.info["protocol_type"] = protocol_type


def get_protocol_type(db: Database) -> type[Protocol]:
    """Returns the model that was passed to `set_protocol_type` for `db`."""
    return cast(type[Protocol], db.info["protocol_type"])


@lru_cache(maxsize=256)
def get_version(db: Database, version_id: int) -> StudyVersion:
    """Returns the version `version_id`. It is cached, because versions are immutable."""
    (row,) = db.fetch_rows(sa.select(versions).where(versions.c.id == version_id))
    protocol = get_protocol_type(db).model_validate_json(row.protocol)
    terms = PaymentTerms(protocol.payment, row.endowment_cents, protocol.texts)
    return StudyVersion(row.id, row.number, protocol, terms)


def build_study(db: Database, row: Row) -> Study:
    """Builds a study from its `row` in `studies`, and loads its latest version."""
    recruitment = Recruitment.model_validate(row.recruitment)
    version = get_version(db, db.fetch_scalar(select_latest_version(row.id)))
    version = version.apply_recruitment(recruitment)
    is_purged = row.state == "closed" and bool(db.fetch_scalar(select_is_purged(row.id)))
    fields = row.id, row.owner_id, row.name, row.state, row.token
    return Study(*fields, recruitment, version, is_purged, row.is_stopped or is_purged)


def find_study(db: Database, where: sa.ColumnElement[bool]) -> Study | None:
    """Returns the study whose row matches `where`, or None."""
    row = db.fetch_row(sa.select(studies).where(where))
    return build_study(db, row) if row else None


def list_studies(db: Database, user: User) -> list[StudyListing]:
    """Returns the studies that are visible to `user`, newest first."""
    is_completed = participants.c.bonus_cents.is_not(None)
    count = sa.select(sa.func.count()).where(match_participants(studies.c.id), is_completed)
    columns = *studies.c[StudyListing._fields[:-1]], count.label("completed_count")
    query = sa.select(*columns).where(is_visible_to(user, studies))
    return db.fetch_records(query.order_by(studies.c.created_at.desc()), StudyListing)


def has_participants(db: Database, study: Study, kind: ParticipantKind = "participant") -> bool:
    """Returns whether `study` has a participant of this `kind`, with any status."""
    return bool(db.fetch_scalar(sa.select(sa.exists().where(match_participants(study.id, kind)))))


def get_used_versions(
    db: Database, study: Study, kind: ParticipantKind = "participant"
) -> list[StudyVersion]:
    """Returns the versions assigned to participants of `kind`, oldest first, or the latest."""
    used = sa.select(participants.c.version_id).where(match_participants(study.id, kind)).distinct()
    ids = sorted(row.version_id for row in db.fetch_rows(used))
    used_versions = [get_version(db, version_id) for version_id in ids]
    return [version.apply_recruitment(study.recruitment) for version in used_versions] or [
        study.version
    ]


def get_design_names(db: Database, user: User, study: Study | None = None) -> dict[str, str]:
    """Lists the designs that a game step may use.

    Args:
        db: The database.
        user: The researcher, whose visible designs are included.
        study: A study whose designs are included even if they are no longer shared.

    Returns:
        Names by design id: researchers' designs, newest first, and then the library's.
    """
    in_study = designs.c.id.in_([game.design for game in study.protocol.games] if study else [])
    is_offered = is_visible_to(user, designs) & ~designs.c.is_archived
    query = sa.select(designs.c.id, designs.c.name).where(is_offered | in_study)
    # The library is inserted with its best design first.
    library_order = sa.case((designs.c.owner_id.is_(None), designs.c.created_at))
    order = designs.c.owner_id.is_(None), library_order, designs.c.created_at.desc()
    rows = db.fetch_rows(query.order_by(*order))
    return {row.id: row.name for row in rows}
