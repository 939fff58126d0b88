"""Pending estimates"""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    with op.batch_alter_table("moves") as batch_op:
        batch_op.alter_column("summary", existing_type=sa.Text(), nullable=True)
    is_pending = sa.text("summary IS NULL")
    op.create_index(
        "ix_moves_pending",
        "moves",
        ["play_id", "sequence"],
        sqlite_where=is_pending,
        postgresql_where=is_pending,
    )
