"""Media files, and the start time of a timed page"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "media_files",
        sa.Column("study_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("alt_text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_media_files_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "name", name=op.f("pk_media_files")),
    )
    op.create_table(
        "media_chunks",
        sa.Column("study_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("index", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id", "name"],
            ["media_files.study_id", "media_files.name"],
            name=op.f("fk_media_chunks_study_id_name"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("study_id", "name", "index", name=op.f("pk_media_chunks")),
    )
    op.add_column("participants", sa.Column("shown_at", sa.DateTime(), nullable=True))
