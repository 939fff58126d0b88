"""The tables of studies, participants and bonus files."""

import sqlalchemy as sa

from playprint_app.accounts.tables import users
from playprint_app.db.database import Text, UtcTime, make_created_at_column, metadata
from playprint_app.designs.tables import designs
from playprint_app.play.tables import plays

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("owner_id", sa.ForeignKey(users.c.id), nullable=False, index=True),
    sa.Column("name", Text, nullable=False),
    # draft, open, paused or closed
    sa.Column("state", Text, nullable=False),
    sa.Column("token", Text, nullable=False, unique=True),
    # Not versioned: a corrected completion code must apply to active participants too.
    sa.Column("recruitment", sa.JSON, nullable=False),
    # Whether the study is closed and its participants can start no later session.
    sa.Column("is_stopped", sa.Boolean, nullable=False, server_default=sa.false()),
    make_created_at_column(),
)


def _create_study_key() -> sa.Column[str]:
    key = sa.ForeignKey(studies.c.id, ondelete="CASCADE")
    return sa.Column("study_id", key, nullable=False, index=True)


# Immutable: every edit adds a row. A new participant is assigned the latest version.
versions = sa.Table(
    "study_versions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _create_study_key(),
    # Incremented by the first edit after a real participant has enrolled.
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("protocol", Text, nullable=False),
    sa.Column("endowment_cents", sa.BigInteger, nullable=False),
    make_created_at_column(),
    sqlite_autoincrement=True,
)

# The designs that any version of a study has used. Sharing the study shares these.
study_designs = sa.Table(
    "study_designs",
    metadata,
    sa.Column("study_id", sa.ForeignKey(studies.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("design_id", sa.ForeignKey(designs.c.id), primary_key=True),
)

# Immutable but for `alt_text`, because `name` includes a prefix of `sha256`.
media_files = sa.Table(
    "media_files",
    metadata,
    sa.Column("study_id", sa.ForeignKey(studies.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("sha256", Text, nullable=False),
    sa.Column("alt_text", Text, nullable=False),
)

# A file's content in rows of `CHUNK_BYTES`, so that a range request reads only its own part.
media_chunks = sa.Table(
    "media_chunks",
    metadata,
    sa.Column("study_id", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("index", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint(
        ["study_id", "name"], [media_files.c.study_id, media_files.c.name], ondelete="CASCADE"
    ),
)

personal_links = sa.Table(
    "personal_links",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _create_study_key(),
    sa.Column("token", Text, nullable=False, unique=True),
    sa.Column("label", Text),
)

# Created when a study is first shown on a projector, so that no other study can be guessed.
join_codes = sa.Table(
    "join_codes",
    metadata,
    sa.Column("study_id", sa.ForeignKey(studies.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("code", Text, nullable=False, unique=True),
)

# The HMAC keys of `participants.identity`. A purge deletes them, and a restore can add one.
identity_keys = sa.Table(
    "identity_keys",
    metadata,
    sa.Column("study_id", sa.ForeignKey(studies.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("key", Text, primary_key=True),
)

bonus_files = sa.Table(
    "bonus_files",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _create_study_key(),
    make_created_at_column(),
    sa.Column("paid_at", UtcTime),
    sqlite_autoincrement=True,
)

# One row for each session that a participant has started. The id of their first session's row is
# their number, and `match_participants` matches only that row by default.
participants = sa.Table(
    "participants",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _create_study_key(),
    sa.Column("version_id", sa.ForeignKey(versions.c.id, ondelete="CASCADE"), nullable=False),
    # participant, preview or bot
    sa.Column("kind", Text, nullable=False),
    sa.Column("token", Text, nullable=False, unique=True),
    # A keyed hash of `Applicant.identity`, which prevents a second enrolment.
    sa.Column("identity", Text, nullable=False),
    # active, expired, completed, no_consent, failed_check or withdrawn
    sa.Column("status", Text, nullable=False),
    sa.Column("recruiter_id", Text),
    # Authenticates a returning recruiter id: the Start form's token, or the link's hash.
    sa.Column("ticket", Text),
    sa.Column("bonus_cents", sa.BigInteger),
    sa.Column("bonus_file_id", sa.ForeignKey(bonus_files.c.id, ondelete="SET NULL")),
    # A test occupies no slot, and is not exported, analysed or paid.
    sa.Column("is_test", sa.Boolean, nullable=False, server_default=sa.false()),
    # When `is_test` or `exclusion_reason` last changed. A restore keeps the later marks.
    sa.Column("marked_at", UtcTime),
    sa.Column("session", sa.Integer, nullable=False, server_default="1"),
    # NULL in the first session. It is not a foreign key, because a restore can renumber rows.
    sa.Column("first_session_id", sa.Integer),
    # True for a later session that was started without a secret of the first. Recruiter ids are
    # not secret, so its token can read and erase no other session.
    sa.Column("is_id_only", sa.Boolean, nullable=False, server_default=sa.false()),
    # A withdrawal sets all following columns to NULL.
    # An excluded participant is exported and paid, but not analysed.
    sa.Column("exclusion_reason", Text),
    sa.Column("parameters", sa.JSON(none_as_null=True)),
    sa.Column("seed", Text),
    sa.Column("condition", Text),
    # True if the link set the condition, which was then not randomised.
    sa.Column("has_link_condition", sa.Boolean),
    sa.Column("step_order", sa.JSON(none_as_null=True)),
    sa.Column("position", sa.Integer),
    sa.Column("bonus_draw", sa.JSON(none_as_null=True)),
    sa.Column("started_at", UtcTime),
    sa.Column("seen_at", UtcTime),
    sa.Column("ended_at", UtcTime),
    # The end of a later session's window, after which an idle participant cannot resume.
    sa.Column("closes_at", UtcTime),
    # The index of the form in the first play of a design with parallel forms.
    sa.Column("form_offset", sa.Integer),
    # When the current step was first served, if it has a time limit.
    sa.Column("shown_at", UtcTime),
    sa.UniqueConstraint("study_id", "identity"),
    sa.Index(None, "first_session_id", "session", unique=True),
    sqlite_autoincrement=True,
)

# Counts by condition, tests included, because a withdrawal erases `participants.condition`.
withdrawals = sa.Table(
    "withdrawals",
    metadata,
    sa.Column("study_id", sa.ForeignKey(studies.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("condition", Text, primary_key=True),
    sa.Column("people", sa.Integer, nullable=False),
)


def _create_participant_key() -> sa.Column[int]:
    key = sa.ForeignKey(participants.c.id, ondelete="CASCADE")
    return sa.Column("participant_id", key, primary_key=True)


# Append-only: what participants submitted to steps. Moves on boards are in `moves`.
entries = sa.Table(
    "entries",
    metadata,
    _create_participant_key(),
    sa.Column("step", Text, primary_key=True),
    sa.Column("sequence", sa.Integer, primary_key=True),
    sa.Column("data", sa.JSON, nullable=False),
    sa.Column("response_ms", sa.BigInteger),
    sa.Column("lost_focus", sa.Boolean),
    make_created_at_column(),
)

step_plays = sa.Table(
    "step_plays",
    metadata,
    _create_participant_key(),
    sa.Column("step", Text, primary_key=True),
    sa.Column(
        "play_id", sa.ForeignKey(plays.c.id, ondelete="CASCADE"), nullable=False, unique=True
    ),
)
