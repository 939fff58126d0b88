"""Records whether a participant's condition came from their link"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("participants", sa.Column("has_link_condition", sa.Boolean(), nullable=True))
    if op.get_bind().dialect.name == "postgresql":  # a withdrawal erases it
        op.execute("ALTER TABLE participants ALTER has_link_condition SET STATISTICS 0")
