"""Test and exclusion marks of participants. Closing a study no longer implies stopping it"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column(
        "participants",
        sa.Column("is_test", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("participants", sa.Column("exclusion_reason", sa.Text(), nullable=True))
    op.add_column("participants", sa.Column("marked_at", sa.DateTime(), nullable=True))
    if op.get_bind().dialect.name == "postgresql":  # a withdrawal erases the reason
        op.execute("ALTER TABLE participants ALTER exclusion_reason SET STATISTICS 0")
    # Until this revision, the state `closed` alone stopped active participants.
    op.execute(
        "UPDATE participants SET status = 'expired' "
        "WHERE status = 'active' AND kind = 'participant' "
        "AND study_id IN (SELECT id FROM studies WHERE state = 'closed')"
    )
