"""Archived designs"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    column = sa.Column("is_archived", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("designs", column)
