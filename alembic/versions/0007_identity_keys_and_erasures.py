"""Keyed identity hashes, pending erasures and the ledger that a restore preserves"""

import hmac
import secrets
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

# PostgreSQL samples column values into pg_statistic, and keeps the sample of an emptied table.
UNSAMPLED_COLUMNS = {
    "participants": ("recruiter_id", "identity", "ticket", "seed"),
    "personal_links": ("label", "token"),
    "identity_keys": ("key",),
    "moves": ("summary", "estimates"),
    "jobs": ("checkpoint",),
    "job_files": ("content",),
}


def upgrade() -> None:
    identity_keys = op.create_table(
        "identity_keys",
        sa.Column("study_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_identity_keys_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "key", name=op.f("pk_identity_keys")),
    )
    pending_erasures = op.create_table(
        "pending_erasures",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pending_erasures")),
    )
    op.create_table(
        "ledger_entries",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(none_as_null=True), nullable=True),
        sa.PrimaryKeyConstraint("kind", "key", name=op.f("pk_ledger_entries")),
    )
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        _disable_statistics()
    # A purge set `identity` to the token, and left the ticket.
    op.execute(
        "INSERT INTO ledger_entries (kind, key) "
        "SELECT DISTINCT 'purge', study_id FROM participants WHERE identity = token"
    )
    op.execute("UPDATE participants SET ticket = NULL WHERE identity = token")
    _key_identity_hashes(connection, identity_keys)
    if connection.scalar(sa.text("SELECT count(*) FROM users")):
        # Values erased before this revision, and the plain hashes, are still in the files.
        created_at = datetime.now(UTC).replace(tzinfo=None)
        op.bulk_insert(pending_erasures, [{"id": revision, "created_at": created_at}])


def _disable_statistics() -> None:
    for table, columns in UNSAMPLED_COLUMNS.items():
        for column in columns:
            # Setting the same type deletes the column's statistics without rewriting the table.
            column_type = "bytea" if table.startswith("job") else "text"
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE {column_type}")
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")


def _key_identity_hashes(connection: sa.Connection, identity_keys: sa.Table) -> None:
    """Replace each plain SHA-256 digest with its HMAC under a new key per study."""
    query = sa.text("SELECT id, study_id, identity FROM participants WHERE identity <> token")
    rows = connection.execute(query).all()
    if not rows:
        return
    keys = {study_id: secrets.token_bytes(32) for study_id in {row.study_id for row in rows}}
    op.bulk_insert(identity_keys, [{"study_id": s, "key": key.hex()} for s, key in keys.items()])
    connection.execute(
        sa.text("UPDATE participants SET identity = :identity WHERE id = :id"),
        [
            {"id": row_id, "identity": hmac.digest(keys[study_id], digest.encode(), "sha256").hex()}
            for row_id, study_id, digest in rows
        ],
    )
