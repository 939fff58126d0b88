"""Records whether a later session was started with a recruiter id alone"""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    column = sa.Column("is_id_only", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("participants", column)
