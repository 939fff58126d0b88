"""The table of registered protocols."""

import sqlalchemy as sa

from playprint_app.db.database import Text, metadata
from playprint_app.studies.tables import studies

# Rows are immutable, because the hash of `content` is cited. An amendment inserts a new row.
registrations = sa.Table(
    "registrations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column(
        "study_id", sa.ForeignKey(studies.c.id, ondelete="CASCADE"), nullable=False, index=True
    ),
    sa.Column("content", Text, nullable=False),
    sqlite_autoincrement=True,
)
