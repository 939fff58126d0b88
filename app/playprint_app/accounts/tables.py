"""Account tables. Tokens are stored as hashes, so a database copy contains no usable token."""

import sqlalchemy as sa

from playprint_app.db.database import Text, UtcTime, make_created_at_column, metadata

users = sa.Table(
    "users",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("email", Text, nullable=False, unique=True),
    sa.Column("password_hash", Text, nullable=False),
    sa.Column("is_admin", sa.Boolean, nullable=False),
    make_created_at_column(),
    sa.Column("disabled_at", UtcTime),
    sqlite_autoincrement=True,
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("token_hash", Text, primary_key=True),
    sa.Column("user_id", sa.ForeignKey(users.c.id, ondelete="CASCADE"), nullable=False, index=True),
    make_created_at_column(),
    sa.Column("expires_at", UtcTime, nullable=False),
    sa.Column("device", Text),
)

invitations = sa.Table(
    "invitations",
    metadata,
    sa.Column("token_hash", Text, primary_key=True),
    sa.Column("is_admin", sa.Boolean, nullable=False),
    make_created_at_column(),
    sa.Column("expires_at", UtcTime, nullable=False),
    # The intended recipient, as a reminder for admins.
    sa.Column("note", Text),
    # The id of the admin who made it, if any. Disabling that account revokes it.
    sa.Column("created_by", sa.Integer),
)

# `owner_id` grants `user_id` access to a design, study or analysis. Item ids are never reused.
shares = sa.Table(
    "shares",
    metadata,
    sa.Column("user_id", sa.ForeignKey(users.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("item_id", Text, primary_key=True),
    sa.Column("owner_id", sa.ForeignKey(users.c.id, ondelete="CASCADE"), nullable=False),
    make_created_at_column(),
)

api_tokens = sa.Table(
    "api_tokens",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column(
        "owner_id", sa.ForeignKey(users.c.id, ondelete="CASCADE"), nullable=False, index=True
    ),
    sa.Column("name", Text, nullable=False),
    sa.Column("token_hash", Text, nullable=False, unique=True),
    make_created_at_column(),
    sqlite_autoincrement=True,
)
