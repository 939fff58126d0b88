"""Tables of designs and of the results computed from them."""

import sqlalchemy as sa

from playprint_app.accounts.tables import users
from playprint_app.db.database import Text, make_created_at_column, metadata

# `content` is immutable, so a rename changes only `name`. `owner_id` is null for library designs.
designs = sa.Table(
    "designs",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("owner_id", sa.ForeignKey(users.c.id), index=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("content", Text, nullable=False, info={"heavy": True}),
    sa.Column("is_archived", sa.Boolean, nullable=False, server_default=sa.false()),
    make_created_at_column(),
)

design_scores = sa.Table(
    "design_scores",
    metadata,
    sa.Column("design_id", sa.ForeignKey(designs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("scores", sa.JSON, nullable=False),
    # The hand-made grid's scores under this design's player model.
    sa.Column("baseline", sa.JSON, nullable=False),
)

design_comparisons = sa.Table(
    "design_comparisons",
    metadata,
    sa.Column("design_id", sa.ForeignKey(designs.c.id, ondelete="CASCADE"), primary_key=True),
    # The engine's GambleComparison.
    sa.Column("content", sa.JSON, nullable=False),
)

trained_posteriors = sa.Table(
    "trained_posteriors",
    metadata,
    sa.Column("design_id", sa.ForeignKey(designs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("weights", sa.LargeBinary, nullable=False),
)

design_reports = sa.Table(
    "design_reports",
    metadata,
    sa.Column("design_id", sa.ForeignKey(designs.c.id, ondelete="CASCADE"), primary_key=True),
    # The engine's Report, as JSON.
    sa.Column("content", Text, nullable=False),
)
