"""The declaration of a job type, through which one workflow can run any job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from playprint.core.tasks import ResumableTask
from playprint_app.db.database import Database
from playprint_app.jobs.repository import JobRecord

# Background jobs have no owner. They pause while any other job runs.
Queue = Literal["long", "short", "background"]
Json = dict[str, Any]


@dataclass(frozen=True)
class JobKind:
    """A type of job.

    Attributes:
        name: The value stored in `jobs.kind`.
        label: The name shown to researchers.
        queue: The queue for jobs of this type that have an owner.
        build_task: Builds the task from `(db, params)`. It is called again after a crash.
        save_result: Stores `(connection, job, result)` and returns the URL that shows the result.
            It runs in the transaction that marks the job done, so it takes effect exactly once.
        prepare_result: Does the slow part of saving, such as plotting, before that transaction.
        get_view: Returns the JSON that `template` receives as `view`, given the running task.
        template: The template included in the page of a running job.
        startup_notice: Tells the owner why the job may show no progress at first.
    """

    name: str
    label: str
    queue: Queue
    build_task: Callable[[Database, Json], ResumableTask[Any]]
    save_result: Callable[[sa.Connection, JobRecord, Any], str]
    prepare_result: Callable[[Any], Any] = lambda result: result
    get_view: Callable[[Any], Json | None] = lambda task: None
    template: str | None = None
    startup_notice: str = ""
