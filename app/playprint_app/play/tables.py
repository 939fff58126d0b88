"""Tables of plays, their moves and share links."""

import sqlalchemy as sa

from playprint_app.accounts.tables import users
from playprint_app.db.database import Text, make_created_at_column, metadata
from playprint_app.designs.tables import designs

plays = sa.Table(
    "plays",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("design_id", sa.ForeignKey(designs.c.id), nullable=False),
    # The researcher who owns the data. Plays of a library design can have different owners.
    sa.Column("owner_id", sa.ForeignKey(users.c.id), nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("token", Text, nullable=False, unique=True),
    # Slip and coin outcomes derive from it, so it is never sent to a browser.
    sa.Column("seed", Text, nullable=False),
    sa.Column("first_board", sa.Integer, nullable=False),
    # Null unless the board order is specific to this play.
    sa.Column("board_order", sa.JSON(none_as_null=True)),
    make_created_at_column(),
    sa.Index(None, "design_id", "owner_id"),
    sqlite_autoincrement=True,
)

_IS_PENDING = sa.text("summary IS NULL")

# Append-only, but for the estimates. `row, col` is the cell before the move; a graph's n-th state
# is stored as (1, n).
moves = sa.Table(
    "moves",
    metadata,
    sa.Column("play_id", sa.ForeignKey(plays.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("sequence", sa.Integer, primary_key=True),
    sa.Column("board", sa.Integer, nullable=False),
    sa.Column("move", sa.Integer, nullable=False),
    sa.Column("row", sa.Integer, nullable=False),
    sa.Column("col", sa.Integer, nullable=False),
    sa.Column("action", Text, nullable=False),
    sa.Column("end_row", sa.Integer, nullable=False),
    sa.Column("end_col", sa.Integer, nullable=False),
    sa.Column("payoff", sa.Double, nullable=False),
    sa.Column("slipped", sa.Boolean, nullable=False),
    # The board of the next move, which records the adaptive selection. Null ends the play.
    sa.Column("next_board", sa.Integer),
    sa.Column("response_ms", sa.BigInteger),
    sa.Column("lost_focus", sa.Boolean),
    # The exact posterior's Summary after this move, as JSON. It is null while the move is
    # pending, and `estimates.load_estimates` then gives its value.
    sa.Column("summary", Text),
    # The estimates of `summary` as CSV cells, so that an export need not parse the JSON.
    sa.Column("estimates", Text),
    make_created_at_column(),
    sa.Index(
        "ix_moves_pending",
        "play_id",
        "sequence",
        sqlite_where=_IS_PENDING,
        postgresql_where=_IS_PENDING,
    ),
)

share_links = sa.Table(
    "share_links",
    metadata,
    sa.Column("design_id", sa.ForeignKey(designs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("owner_id", sa.ForeignKey(users.c.id), primary_key=True),
    sa.Column("token", Text, nullable=False, unique=True),
    sa.Column("is_open", sa.Boolean, nullable=False),
    make_created_at_column(),
)
