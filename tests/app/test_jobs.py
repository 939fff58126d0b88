import threading

import pytest
import sqlalchemy as sa
from tests.app.helpers import PATH, TINY_SEARCH, read_rows, run_job
from tests.app.study_helpers import StudyClient, sqlite_only

from playprint.core.errors import InputError
from playprint.core.task_sequence import TaskList
from playprint.evaluation.scores import Scores, ScoringTask, evaluate
from playprint_app.composition import FEATURES
from playprint_app.jobs.kinds import JobKind
from playprint_app.jobs.runner import MAX_ATTEMPTS, JobRunner
from playprint_app.jobs.service import get_dbos_client, start_job
from playprint_app.jobs.tables import jobs
from playprint_app.runtime.wiring import Feature
from playprint_app.runtime.worker import reserve_worker_id


class WorkerKilled(BaseException):
    pass


class CountingTask:
    """A task that counts to four, and calls `hook` on each step."""

    def __init__(self, hook):
        self.count, self.hook = 0, hook

    @property
    def progress(self):
        return self.count / 4

    def advance(self):
        self.count += 1
        self.hook(self.count)

    def checkpoint(self):
        return bytes([self.count])

    def restore(self, checkpoint):
        (self.count,) = checkpoint

    def result(self):
        return self.count


@pytest.fixture
def saved_results():
    return []


@pytest.fixture
def hooks():
    return []


@pytest.fixture
def job_types(saved_results, hooks):
    def create_task(db, params):
        return CountingTask(hooks[params["hook_index"]])

    def save(connection, job, result):
        saved_results.append(result)
        return "/somewhere"

    return {"counting": JobKind("counting", "Counting", "short", create_task, save)}


@pytest.fixture
def features(job_types):
    return (*FEATURES, Feature(job_types=job_types.values))


@pytest.fixture
def start_counting_job(db, owner, hooks, job_types):
    def start(hook=lambda count: None, owner_id=1):
        hooks.append(hook)
        params = {"hook_index": len(hooks) - 1}
        with db.write() as connection:
            return start_job(connection, job_types["counting"], owner_id, "Count to four", params)

    return start


def test_runners_resume_from_checkpoint_and_save_once(
    db, job_types, start_counting_job, saved_results
):
    steps = []
    job_id = start_counting_job(steps.append)
    first, second = (
        JobRunner(db, job_types, checkpoint_seconds=0),
        JobRunner(db, job_types, checkpoint_seconds=0),
    )
    has_more = [runner.advance(job_id) for runner in (first, second, first, second, first)]
    assert has_more == [True, True, True, False, False]
    assert (steps, saved_results) == ([1, 2, 3, 4], [4])
    (job,) = read_rows(db, jobs)
    assert (job.status, job.result_url, job.checkpoint) == ("done", "/somewhere", None)


def test_running_job_shows_progress_and_remaining_time(db, job_types, owner, start_counting_job):
    job_id = start_counting_job()
    JobRunner(db, job_types, checkpoint_seconds=0).advance(job_id)
    for page in ("/jobs", f"/jobs/{job_id}"):
        assert "25%, about 1 s left" in owner.get(page).text


@pytest.mark.parametrize("at_step", [2, 4])
def test_job_cancelled_during_step_saves_nothing(
    db, job_types, owner, start_counting_job, saved_results, at_step
):
    job_id = start_counting_job(
        lambda count: count == at_step and owner.post(f"/jobs/{job_id}/cancel")
    )
    runner = JobRunner(db, job_types, checkpoint_seconds=0)
    while runner.advance(job_id):
        pass
    assert (read_rows(db, jobs)[0].status, saved_results) == ("cancelled", [])


@pytest.mark.parametrize(
    ("error", "expected_error"),
    [(InputError("too few points"), "too few points"), (KeyError(), "KeyError")],
)
def test_failed_job_shows_error(db, owner, start_counting_job, features, error, expected_error):
    def fail(count):
        raise error

    job_id = start_counting_job(fail)
    run_job(db, job_id, features)
    assert read_rows(db, jobs)[0].status == "failed"
    assert expected_error in owner.get(f"/jobs/{job_id}").text


def test_job_fails_after_max_worker_crashes(db, job_types, start_counting_job):
    def kill(count):
        raise WorkerKilled

    job_id = start_counting_job(kill)
    for _ in range(MAX_ATTEMPTS):
        with pytest.raises(WorkerKilled):
            JobRunner(db, job_types).advance(job_id)
    assert not JobRunner(db, job_types).advance(job_id)
    assert "stopped 5 times" in read_rows(db, jobs)[0].error


def test_background_job_waits_for_user_job(db, job_types, start_counting_job):
    order = []
    user_job = start_counting_job(lambda count: order.append("asked for"))
    background = start_counting_job(lambda count: order.append("background"), owner_id=None)
    runner = JobRunner(db, job_types, checkpoint_seconds=0)
    runner.advance(user_job)
    background_thread = threading.Thread(target=runner.advance, args=(background,))
    background_thread.start()
    background_thread.join(0.3)
    while runner.advance(user_job):
        pass
    background_thread.join()
    assert order == ["asked for"] * 4 + ["background"]


def test_background_jobs_run_in_the_order_of_insertion(db, job_types):
    with db.write() as connection:
        job_ids = [start_job(connection, job_types["counting"], None, "Library", {}) for _ in "abc"]
    priorities = {
        workflow.workflow_id: workflow.priority
        for workflow in get_dbos_client(db.engine).list_workflows()
    }
    queue_order = sorted((priorities[job.workflow_id], job.id) for job in read_rows(db, jobs))
    assert queue_order == list(enumerate(job_ids, 1))


def test_rolled_back_job_is_not_queued(db, job_types, start_counting_job):
    start_counting_job()
    with pytest.raises(WorkerKilled), db.write() as connection:
        start_job(connection, job_types["counting"], 1, "Undone", {})
        raise WorkerKilled
    workflows = "workflow_status" if db.is_sqlite else "dbos.workflow_status"
    assert (
        db.fetch_scalar(sa.text(f"SELECT count(*) FROM {workflows}"))
        == len(read_rows(db, jobs))
        == 1
    )


def test_task_list_result_is_unchanged_by_restoring_every_step(monkeypatch):
    monkeypatch.setattr("playprint.evaluation.scores.PLAYERS_PER_BATCH", 200)
    cached_scores = evaluate(PATH, 20)
    factories = [
        lambda: ScoringTask(PATH, 600),
        lambda: cached_scores,
        lambda: ScoringTask(PATH, 20, seed=1),
    ]
    task_list, progress_values = TaskList(Scores, factories), []
    while task_list.progress < 1:
        task_list.advance()
        checkpoint, task_list = task_list.checkpoint(), TaskList(Scores, factories)
        task_list.restore(checkpoint)
        progress_values.append(task_list.progress)
    assert task_list.result() == [evaluate(PATH, 600), cached_scores, evaluate(PATH, 20, seed=1)]
    assert progress_values == sorted(progress_values)
    assert any(0 < progress < 1 / 3 for progress in progress_values)


def test_worker_ids_are_unique_and_reused_after_restart(tmp_path):
    with reserve_worker_id(tmp_path) as first, reserve_worker_id(tmp_path) as second:
        assert first != second
    with reserve_worker_id(tmp_path) as restarted:
        assert restarted == first


@sqlite_only
def test_failed_job_links_back_to_its_subject(db, owner):
    study = StudyClient(owner)
    origins = {
        owner.post(f"{study.url}/bots", data={"count": 1}).url.path: study.url,
        owner.post("/designs/new", data=TINY_SEARCH).url.path: "/jobs",
    }
    scoring_id = db.fetch_scalar(sa.select(jobs.c.id).filter_by(kind="scoring"))
    origins[f"/jobs/{scoring_id}"] = f"/designs/{study.design_id}"
    db.execute_write(jobs.update().values(status="failed", error="It failed."))
    for job_url, origin_url in origins.items():
        assert f'href="{origin_url}">Back to' in owner.get(job_url).text
