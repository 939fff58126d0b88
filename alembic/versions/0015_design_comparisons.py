"""Each design's retest reliability and comparison with optimised gambles"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "design_comparisons",
        sa.Column("design_id", sa.Text(), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["design_id"],
            ["designs.id"],
            name=op.f("fk_design_comparisons_design_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("design_id", name=op.f("pk_design_comparisons")),
    )
