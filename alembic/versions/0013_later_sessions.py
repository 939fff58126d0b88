"""Later sessions of a participant, their order of parallel forms, and stopped studies"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    for column in (
        sa.Column("session", sa.Integer(), nullable=False, server_default="1"),
        sa.Column("first_session_id", sa.Integer(), nullable=True),
        sa.Column("closes_at", sa.DateTime(), nullable=True),
        sa.Column("form_offset", sa.Integer(), nullable=True),
    ):
        op.add_column("participants", column)
    op.create_index(
        op.f("ix_participants_first_session_id_session"),
        "participants",
        ["first_session_id", "session"],
        unique=True,
    )
    op.add_column(
        "studies", sa.Column("is_stopped", sa.Boolean(), nullable=False, server_default=sa.false())
    )
