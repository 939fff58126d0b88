"""Run all pending migrations in one transaction, one process at a time."""

from alembic import context
from sqlalchemy import TypeDecorator

from playprint_app.composition import build_metadata
from playprint_app.db.database import Database
from playprint_app.runtime.settings import Settings

ADVISORY_LOCK_ID = 0x706C6179

metadata = build_metadata()


def is_application_object(name, kind, parents):
    """Exclude undeclared tables. On SQLite, DBOS stores its tables in the same file."""
    return kind != "table" or name in metadata.tables


def render_item(kind, item, _context):
    """Render custom types as their base types, so that migrations never import application code."""
    if kind == "type" and isinstance(item, TypeDecorator):
        return f"sa.{item.impl!r}"
    return False


db = context.config.attributes.get("database") or Database(Settings().effective_database_url)
with db.engine.connect() as connection:
    connection.detach()  # it must not go back to the pool with foreign keys off
    if db.is_sqlite:
        # With foreign keys on, rebuilding a parent table silently deletes its children.
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK_ID})")
    context.configure(
        connection=connection,
        target_metadata=metadata,
        include_name=is_application_object,
        render_item=render_item,
        render_as_batch=True,
    )
    context.run_migrations()
    if db.is_sqlite and (orphan := connection.exec_driver_sql("PRAGMA foreign_key_check").first()):
        raise RuntimeError(f"migration rolled back: foreign key violation in table {orphan.table}")
    connection.commit()
