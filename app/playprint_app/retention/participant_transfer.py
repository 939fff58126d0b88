"""Copy one participant, with their data, into a database that has their study."""

from typing import Any

import sqlalchemy as sa

from playprint_app.db.database import Row, insert_if_new
from playprint_app.designs.tables import designs
from playprint_app.play.tables import moves, plays
from playprint_app.studies.media.repository import copy_files
from playprint_app.studies.queries import select_latest_version
from playprint_app.studies.tables import (
    entries,
    participants,
    personal_links,
    step_plays,
    studies,
    study_designs,
    versions,
)


def copy_participant(
    source: sa.Connection, target: sa.Connection, participant: Row, first_session_id: int | None
) -> None:
    """Insert a participant with their version, link, entries, plays and moves, but no bonus file.

    Args:
        source: A connection to the database that holds `participant`.
        target: A write transaction on a database with their study, but not their token or identity.
        participant: Their row in `source`. Its id is kept unless `target` has assigned it.
        first_session_id: If the row is a later session, the id of the first session in `target`.
    """
    owner_id = target.scalar(sa.select(studies.c.owner_id).filter_by(id=participant.study_id))
    participant_id = participant.id
    if target.scalar(sa.select(participants.c.id).filter_by(id=participant_id)):
        max_id = sa.select(sa.func.max(participants.c.id))
        participant_id = max(source.scalar(max_id) or 0, target.scalar(max_id) or 0) + 1
    version_id = _copy_version(source, target, participant.version_id, owner_id)
    changes = {"id": participant_id, "version_id": version_id, "bonus_file_id": None}
    changes["first_session_id"] = first_session_id
    target.execute(participants.insert(), participant._asdict() | changes)
    _copy_personal_link(source, target, participant)
    _copy_children(source, target, entries.c.participant_id, participant.id, participant_id)
    for link in source.execute(
        sa.select(step_plays).filter_by(participant_id=participant.id)
    ).all():
        play = source.execute(sa.select(plays).filter_by(id=link.play_id)).one()
        play_id = _insert_with_new_id(target, plays, play, owner_id=owner_id)
        _copy_children(source, target, moves.c.play_id, play.id, play_id)
        new_link = {"participant_id": participant_id, "step": link.step, "play_id": play_id}
        target.execute(step_plays.insert(), new_link)


def _copy_personal_link(source: sa.Connection, target: sa.Connection, participant: Row) -> None:
    """Without it, their label could get a second link, and with it a second bonus."""
    key = {"study_id": participant.study_id, "label": participant.recruiter_id}
    query = sa.select(personal_links).filter_by(**key)
    if (link := source.execute(query).first()) and not target.execute(query).first():
        _insert_with_new_id(target, personal_links, link)


def _copy_version(
    source: sa.Connection, target: sa.Connection, version_id: int, owner_id: int | None
) -> int:
    """Return the id in `target` of a version in `source`, inserting it if it is missing."""
    version = source.execute(sa.select(versions).filter_by(id=version_id)).one()
    key = {name: getattr(version, name) for name in ("study_id", "created_at", "protocol")}
    if existing_id := target.scalar(sa.select(sa.func.min(versions.c.id)).filter_by(**key)):
        return int(existing_id)
    for link in source.execute(sa.select(study_designs).filter_by(study_id=version.study_id)).all():
        if not target.scalar(sa.select(designs.c.id).filter_by(id=link.design_id)):
            design = source.execute(sa.select(designs).filter_by(id=link.design_id)).one()
            design_owner_id = design.owner_id and owner_id  # library designs have no owner
            target.execute(designs.insert(), design._asdict() | {"owner_id": design_owner_id})
        target.execute(insert_if_new(target, study_designs), link._asdict())
    copy_files(source, version.study_id, target, version.study_id)
    current_id = target.scalar(select_latest_version(version.study_id))
    current = target.execute(sa.select(versions).filter_by(id=current_id)).one()
    # A number identifies a protocol in the exports, so each inserted version needs its own.
    max_number = sa.select(sa.func.max(versions.c.number)).filter_by(study_id=version.study_id)
    number = max(version.number, (target.scalar(max_number) or 0) + 1)
    new_id = _insert_with_new_id(target, versions, version, number=number)
    _insert_with_new_id(target, versions, current)  # the highest id is what new participants get
    return new_id


def _insert_with_new_id(target: sa.Connection, table: sa.Table, row: Row, **changes: Any) -> int:
    values = row._asdict() | changes
    del values["id"]
    return int(target.execute(table.insert().returning(table.c.id), values).scalar_one())


def _copy_children(
    source: sa.Connection,
    target: sa.Connection,
    foreign_key: sa.Column[int],
    source_id: int,
    target_id: int,
) -> None:
    table = foreign_key.table
    if rows := source.execute(sa.select(table).where(foreign_key == source_id)).all():
        values = [row._asdict() | {foreign_key.name: target_id} for row in rows]
        target.execute(table.insert(), values)
