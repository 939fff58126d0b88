"""Tests of multiple workers on one database, and of database failures."""

import sqlite3

import pytest
import sqlalchemy as sa
from tests.app.helpers import PATH, TINY_SEARCH, read_rows, upload_design_file
from tests.app.test_jobs import (  # noqa: F401
    features,
    hooks,
    job_types,
    saved_results,
    start_counting_job,
)

from playprint_app.jobs.heartbeat import HeartbeatMonitor
from playprint_app.jobs.runner import MAX_ATTEMPTS, JobRunner
from playprint_app.jobs.service import enqueue_job, get_dbos_client
from playprint_app.jobs.tables import jobs

# ruff: noqa: F811


def claim_workflow(db, worker_id, status="PENDING"):
    table = "workflow_status" if db.is_sqlite else "dbos.workflow_status"
    update = sa.text(f"UPDATE {table} SET status = :status, executor_id = :worker")
    with db.write() as connection:
        connection.execute(update, {"status": status, "worker": worker_id})
    return read_rows(db, jobs)[0].workflow_id


def test_orphaned_job_resumes_from_checkpoint_after_heartbeat_timeout(
    db, job_types, start_counting_job, saved_results
):
    steps = []
    job_id = start_counting_job(steps.append)
    first, runner = claim_workflow(db, "away"), JobRunner(db, job_types, checkpoint_seconds=0)
    runner.advance(job_id, first)
    remote, local = HeartbeatMonitor(db, "away"), HeartbeatMonitor(db, "here", timeout=0)
    for _ in range(3):
        remote.send_heartbeat()
        local.requeue_orphaned_jobs()
    assert read_rows(db, jobs)[0].workflow_id == first
    local.requeue_orphaned_jobs()
    (workflow,) = get_dbos_client(db.engine).list_workflows(load_input=False, load_output=False)
    assert (workflow.status, workflow.workflow_id) == (
        "ENQUEUED",
        read_rows(db, jobs)[0].workflow_id,
    )
    assert not runner.advance(job_id, first)
    assert not JobRunner(db, job_types).advance(job_id, workflow.workflow_id)
    assert (steps, saved_results) == ([1, 2, 3, 4], [4])


@pytest.mark.parametrize("status", ["PENDING", "ERROR"])
def test_job_with_failed_workflow_in_live_worker_is_requeued(db, start_counting_job, status):
    start_counting_job()
    broken, heartbeat = claim_workflow(db, "here", status), HeartbeatMonitor(db, "here", timeout=0)
    for _ in range(2):
        heartbeat.send_heartbeat()
        heartbeat.requeue_orphaned_jobs()
    assert read_rows(db, jobs)[0].workflow_id != broken


def test_duplicate_requeue_enqueues_job_once(db, start_counting_job):
    start_counting_job()
    (job,) = read_rows(db, jobs)
    for _ in range(2):
        with db.write() as connection:
            enqueue_job(connection, job)
    assert len(get_dbos_client(db.engine).list_workflows(load_input=False, load_output=False)) == 2


def test_job_yields_only_to_another_user(db, job_types, start_counting_job, outsider, monkeypatch):
    monkeypatch.setattr("playprint_app.jobs.runner.TIME_SLICE_SECONDS", 0)
    job_id, runner = start_counting_job(), JobRunner(db, job_types, checkpoint_seconds=0)
    start_counting_job()
    assert runner.advance(job_id) and runner.advance(job_id)
    start_counting_job(owner_id=2)
    assert not runner.advance(job_id)
    job = db.fetch_row(jobs.select().where(jobs.c.id == job_id))
    assert (job.status, job.progress) == ("queued", 0.5)


def test_database_outages_do_not_count_as_attempts(
    db, job_types, start_counting_job, saved_results
):
    outages = [sa.exc.OperationalError("", {}, Exception())] * (MAX_ATTEMPTS + 1)

    def fail(count):
        if outages:
            raise outages.pop()

    job_id, runner = start_counting_job(fail), JobRunner(db, job_types)
    while outages:
        with pytest.raises(sa.exc.OperationalError):
            runner.advance(job_id)
    runner.advance(job_id)
    assert saved_results == [4]


def test_jobs_over_limit_are_rejected(db, owner, monkeypatch):
    monkeypatch.setattr("playprint_app.jobs.service.MAX_ACTIVE_JOBS", 1)
    assert owner.post("/designs/new", data=TINY_SEARCH).status_code == 200
    assert "unfinished jobs" in owner.post("/designs/new", data=TINY_SEARCH).text
    assert len(read_rows(db, jobs)) == 1


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_full_database_returns_503_and_recovers(db, owner):
    def limit_page_count(connection: sqlite3.Connection, *_):
        connection.execute(f"PRAGMA max_page_count={max_page_count}")

    max_page_count = 1
    sa.event.listen(db.engine, "checkout", limit_page_count)
    responses = (upload_design_file(owner, PATH.to_json()) for _ in range(200))
    rejected = next(response for response in responses if response.status_code != 200)
    assert (rejected.status_code, "disk is full" in rejected.text) == (503, True)
    max_page_count = 10**6
    assert upload_design_file(owner, PATH.to_json()).status_code == 200


def test_readiness_counts_workers_and_fails_on_newer_schema(db, anonymous_client):
    HeartbeatMonitor(db, "one").send_heartbeat()
    assert anonymous_client.get("/ready").json() == {"status": "ready", "workers": 1}
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
    assert anonymous_client.get("/ready").status_code == 503
