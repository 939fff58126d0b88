"""Tables for jobs, their files and worker heartbeats."""

import sqlalchemy as sa

from playprint_app.accounts.tables import users
from playprint_app.db.database import Text, UtcTime, get_utc_now, make_created_at_column, metadata

ACTIVE_STATUSES = ("queued", "running")

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("owner_id", sa.ForeignKey(users.c.id), index=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("queue", Text, nullable=False),
    sa.Column("title", Text, nullable=False),
    # The id of the design or study that the job belongs to, by which its page finds the job.
    sa.Column("subject", Text, index=True),
    sa.Column("params", sa.JSON, nullable=False),
    # queued, running, done, failed or cancelled
    sa.Column("status", Text, nullable=False, default="queued", index=True),
    # The only workflow that may advance the job. Requeueing replaces it.
    sa.Column("workflow_id", Text),
    sa.Column("progress", sa.Double, nullable=False, default=0),
    sa.Column("seconds", sa.Double, nullable=False, default=0),
    sa.Column("view", sa.JSON(none_as_null=True)),
    sa.Column("checkpoint", sa.LargeBinary, info={"heavy": True}),
    sa.Column("checkpoints", sa.Integer, nullable=False, default=0),
    # How many times a worker has loaded the task since its last checkpoint.
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("error", Text),
    sa.Column("result_url", Text),
    make_created_at_column(),
    sa.Column("updated_at", UtcTime, nullable=False, default=get_utc_now, onupdate=get_utc_now),
)

# A job's input and output files. Access to the job grants access to them.
job_files = sa.Table(
    "job_files",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("seen_at", UtcTime, nullable=False),
)
