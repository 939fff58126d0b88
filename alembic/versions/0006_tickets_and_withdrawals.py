"""The ticket that resumes a recruiter's link, and withdrawals by condition"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("participants", sa.Column("ticket", sa.Text(), nullable=True))
    op.create_table(
        "withdrawals",
        sa.Column("study_id", sa.Text(), nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("people", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_withdrawals_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "condition", name=op.f("pk_withdrawals")),
    )
