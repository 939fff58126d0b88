"""Advance any job from one checkpoint to the next."""

import logging
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint.core.tasks import ResumableTask
from playprint_app.db.database import OUTAGE_ERRORS, Database
from playprint_app.jobs.kinds import JobKind
from playprint_app.jobs.repository import JobRecord, find_job, update_active_job
from playprint_app.jobs.service import enqueue_job
from playprint_app.jobs.tables import jobs

MAX_ATTEMPTS = 5
# How long a job keeps its worker slot while another researcher's job is queued.
TIME_SLICE_SECONDS = 30

log = logging.getLogger(__name__)


class LoadedTask(NamedTuple):
    """A job's task in memory, its number of saved checkpoints, and its monotonic load time."""

    task: ResumableTask[Any]
    checkpoint_count: int
    loaded_at: float


class JobRunner:
    """Runs jobs and caches their tasks between checkpoints.

    Args:
        db: The database.
        job_types: The job types by name.
        checkpoint_seconds: The minimum running time between two checkpoints.
    """

    def __init__(
        self, db: Database, job_types: Mapping[str, JobKind], checkpoint_seconds: float = 1
    ) -> None:
        self.db = db
        self.job_types = job_types
        self.checkpoint_seconds = checkpoint_seconds
        self._loaded_tasks: dict[str, LoadedTask] = {}
        self._foreground_ids: set[str] = set()
        self._interrupted_ids: set[str] = set()

    def advance(self, job_id: str, workflow_id: str | None = None) -> bool:
        """Run a job until its next checkpoint is saved. A task's exception fails the job.

        Args:
            job_id: The job's id.
            workflow_id: The calling workflow. Nothing runs if the job now belongs to another.

        Returns:
            Whether the workflow should call this method again.
        """
        has_more = False
        try:
            job = find_job(self.db, jobs.c.id == job_id)
            if job and job.is_active and workflow_id in (None, job.workflow_id):
                has_more = not self._requeue_if_preempted(job) and self._run_to_checkpoint(job)
        except OUTAGE_ERRORS:
            self._interrupted_ids.add(job_id)
            raise  # the workflow retries from the last checkpoint
        except InputError as error:
            self._fail_job(job_id, str(error))
        except Exception as error:
            log.exception("A job failed")
            self._fail_job(job_id, f"A fault in Playprint ({type(error).__name__}); see the log.")
        finally:
            if not has_more:
                self._loaded_tasks.pop(job_id, None)
                self._foreground_ids.discard(job_id)
        return has_more

    def _requeue_if_preempted(self, job: JobRecord) -> bool:
        """Requeue `job` and return True if its time slice is over and another owner is waiting."""
        loaded = self._loaded_tasks.get(job.id)
        is_expired = loaded and time.monotonic() - loaded.loaded_at >= TIME_SLICE_SECONDS
        if job.queue == "background" or not is_expired:
            return False
        waiting = sa.select(jobs.c.id).where(
            jobs.c.status == "queued", jobs.c.queue == job.queue, jobs.c.owner_id != job.owner_id
        )
        if self.db.fetch_row(waiting.limit(1)) is None:
            return False
        with self.db.write() as connection:
            enqueue_job(connection, job)
        return True

    def _run_to_checkpoint(self, job: JobRecord) -> bool:
        if job.queue != "background":
            self._foreground_ids.add(job.id)
        while job.queue == "background" and self._foreground_ids:
            time.sleep(0.2)

        kind = self.job_types[job.kind]
        task, _, loaded_at = self._load_task(job)
        started_at = time.monotonic()
        while task.progress < 1:
            task.advance()
            if time.monotonic() - started_at >= self.checkpoint_seconds:
                break
        update = (
            update_active_job(job.id)
            .where(jobs.c.checkpoints == job.checkpoints)
            .values(
                progress=task.progress,
                seconds=job.seconds + time.monotonic() - started_at,
                view=kind.get_view(task),
                checkpoints=job.checkpoints + 1,
                attempts=0,
            )
        )
        if task.progress >= 1:
            self._complete_job(job, update, kind.prepare_result(task.result()))
            return False
        update = update.values(checkpoint=task.checkpoint())
        with self.db.write() as connection:
            if connection.execute(update).rowcount:
                self._loaded_tasks[job.id] = LoadedTask(task, job.checkpoints + 1, loaded_at)
        return True

    def _load_task(self, job: JobRecord) -> LoadedTask:
        """Return the cached task if it is current, or else restore it from the last checkpoint."""
        loaded = self._loaded_tasks.pop(job.id, None)
        if loaded and loaded.checkpoint_count == job.checkpoints and job.status == "running":
            return loaded
        # A reload after a database outage does not count as an attempt.
        attempts = job.attempts + (job.id not in self._interrupted_ids)
        self._interrupted_ids.discard(job.id)
        if attempts > MAX_ATTEMPTS:
            raise InputError(
                f"The worker stopped {MAX_ATTEMPTS} times at the same point of this job. "
                "It may need more memory than the server has."
            )
        with self.db.write() as connection:
            checkpoint = connection.scalar(
                update_active_job(job.id)
                .values(status="running", attempts=attempts)
                .returning(jobs.c.checkpoint)
            )
        task = self.job_types[job.kind].build_task(self.db, job.params)
        if checkpoint is not None:
            task.restore(checkpoint)
        return LoadedTask(task, job.checkpoints, time.monotonic())

    def _complete_job(self, job: JobRecord, update: sa.Update, result: Any) -> None:
        with self.db.write() as connection:
            if connection.execute(update.values(status="done", checkpoint=None)).rowcount:
                url = self.job_types[job.kind].save_result(connection, job, result)
                connection.execute(jobs.update().where(jobs.c.id == job.id).values(result_url=url))

    def _fail_job(self, job_id: str, error: str) -> None:
        update = update_active_job(job_id).values(status="failed", error=error, checkpoint=None)
        self.db.execute_write(update)
