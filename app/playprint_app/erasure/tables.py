"""Tables that record erasures."""

import sqlalchemy as sa

from playprint_app.db.database import Text, generate_id, make_created_at_column, metadata

# One row per erasing transaction, until a compaction has rewritten the database files.
pending_erasures = sa.Table(
    "pending_erasures",
    metadata,
    sa.Column("id", Text, primary_key=True, default=generate_id),
    make_created_at_column(),
)

# Facts that a restore must preserve and that `participants` does not show: every purge and rename
# of a condition, and the withdrawals and payments of removed studies. Hence it has no foreign key.
ledger_entries = sa.Table(
    "ledger_entries",
    metadata,
    # purge, rename, withdrawal or payment
    sa.Column("kind", Text, primary_key=True),
    # The study's id for a purge, that and the time for a rename, otherwise the participant's token.
    sa.Column("key", Text, primary_key=True),
    sa.Column("details", sa.JSON(none_as_null=True)),
)
