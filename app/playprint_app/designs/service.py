"""Saves, renames and archives designs, and seeds the library that all researchers can access."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import StringConstraints

from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.designs.library import (
    LIBRARY_KEYS,
    get_library_id,
    load_library_design,
    load_library_results,
    read_library_weights,
)
from playprint_app.db.database import Database, generate_id, insert_if_new
from playprint_app.designs.preparation_jobs import enqueue_preparation
from playprint_app.designs.tables import (
    design_comparisons,
    design_scores,
    designs,
    trained_posteriors,
)

MAX_NAME_LENGTH = 120

DesignName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)
]


class DesignChanges(FrozenModel):
    """The mutable fields of a saved design. An omitted field keeps its value."""

    name: DesignName | None = None
    is_archived: bool | None = None


def save_design(
    connection: sa.Connection, design: Design, owner_id: int, design_id: str = ""
) -> str:
    """Insert `design` for `owner_id`, enqueue its scoring and training, and return its id.

    The id is `design_id` if that is given, and a design that has it already is kept.
    """
    if design.name.isspace():
        design = design.model_copy(update={"name": Design.model_fields["name"].default})
    design.validate_playable()
    design_id = design_id or generate_id()
    _insert(connection, design_id, design, owner_id)
    enqueue_preparation(connection, design_id, owner_id, design.name)
    return design_id


def update_design(db: Database, design_id: str, changes: DesignChanges) -> None:
    """Apply `changes` to the design `design_id`. Its content and fingerprint are unaffected."""
    if values := changes.model_dump(exclude_none=True):
        db.execute_write(designs.update().filter_by(id=design_id).values(values))


def seed_library(db: Database) -> None:
    """Insert the library's designs that `db` lacks, with their results.

    Those of earlier versions are archived, so that the studies that use them keep working.
    """
    keys = {get_library_id(key): key for key in LIBRARY_KEYS}
    with db.write() as connection:
        query = sa.select(designs.c.id).select_from(designs.join(design_comparisons))
        query = query.where(designs.c.id.in_(sa.select(trained_posteriors.c.design_id)))
        complete = set(connection.scalars(query.where(designs.c.id.in_(keys))))
        for design_id, key in keys.items():
            if design_id not in complete:
                _insert_library_design(connection, design_id, key)
        is_superseded = designs.c.id.not_in(keys)
        update = designs.update().filter_by(owner_id=None)
        update = update.where(designs.c.is_archived != is_superseded)
        connection.execute(update.values(is_archived=~designs.c.is_archived))


def _insert_library_design(connection: sa.Connection, design_id: str, key: str) -> None:
    design = load_library_design(key)
    _insert(connection, design_id, design, owner_id=None)
    rows: dict[sa.Table, dict[str, object]] = {}
    if results := load_library_results(key):
        rows[design_scores] = {"scores": results["scores"], "baseline": results["baseline"]}
        rows[design_comparisons] = {"content": results["comparison"]}
    if weights := read_library_weights(key):
        rows[trained_posteriors] = {"weights": weights}
    for table, values in rows.items():
        connection.execute(insert_if_new(connection, table).values(design_id=design_id, **values))
    enqueue_preparation(connection, design_id, None, design.name)


def _insert(connection: sa.Connection, key: str, design: Design, owner_id: int | None) -> None:
    row = {"id": key, "owner_id": owner_id, "name": design.name, "content": design.to_json()}
    connection.execute(insert_if_new(connection, designs).values(row))
