"""The job that repeats the planner's simulation: for a pilot's draws, and for other lengths."""

from hashlib import sha256
from typing import NamedTuple

import sqlalchemy as sa

from playprint.core.schema import FrozenModel
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.designs import Design
from playprint.designs.pilots import find_pilot
from playprint.evaluation.board_planner import BoardPlan, plan_boards
from playprint.evaluation.pilot_planner import PilotPlan, plan_from_pilot
from playprint.evaluation.planner import Question
from playprint_app.db.database import Database
from playprint_app.designs.repository import DesignRecord, get_design
from playprint_app.jobs.files import read_file, store_files
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord, find_job, has_subject
from playprint_app.jobs.service import start_job
from playprint_app.jobs.tables import ACTIVE_STATUSES

PLANS_FILE = "plans.json"


class PlannerRequest(FrozenModel):
    """A `question` about a design, and the number of `participants` available, if any."""

    design_id: str
    question: Question
    participants: int | None

    @property
    def subject(self) -> str:
        """The subject of this request's jobs."""
        return f"{self.design_id} {sha256(self.model_dump_json().encode()).hexdigest()}"


class ExtendedPlans(FrozenModel):
    """The result of a planner job. A plan that the request did not call for is None."""

    pilot: PilotPlan | None = None
    boards: BoardPlan | None = None


class PlannerJobState(NamedTuple):
    """The latest job for a request, and its result if it is done."""

    job: JobRecord | None
    plans: ExtendedPlans | None


def get_planner_job_state(db: Database, owner_id: int, request: PlannerRequest) -> PlannerJobState:
    """Return the state of the latest job of `owner_id` for `request`."""
    job = find_job(db, has_subject(PLANNER_JOB.name, request.subject, owner_id))
    content = read_file(db, job.id, PLANS_FILE) if job else None
    return PlannerJobState(job, ExtendedPlans.model_validate_json(content) if content else None)


def start_planner_job(
    db: Database, owner_id: int, record: DesignRecord, request: PlannerRequest, url: str
) -> None:
    """Enqueue `request` unless its job is done or active. `url` is the page of its result."""
    job = get_planner_job_state(db, owner_id, request).job
    if job is None or job.status not in (*ACTIVE_STATUSES, "done"):
        params = {"request": request.model_dump(mode="json"), "url": url}
        with db.write() as connection:
            start_job(connection, PLANNER_JOB, owner_id, record.name, params, request.subject)


class _PlannerTask(TaskSequence):
    def __init__(self, design: Design, question: Question, participants: int | None) -> None:
        subtasks = {}
        if find_pilot(design):
            subtasks["pilot"] = Subtask(1, lambda: plan_from_pilot(design, question))
        if participants is not None:
            subtasks["boards"] = Subtask(1, lambda: plan_boards(design, question, participants))
        super().__init__(subtasks)

    def result(self) -> ExtendedPlans:
        return ExtendedPlans.model_validate(self.results)


def _create_task(db: Database, params: Json) -> _PlannerTask:
    request = PlannerRequest.model_validate(params["request"])
    return _PlannerTask(get_design(db, request.design_id), request.question, request.participants)


def _save_plans(connection: sa.Connection, job: JobRecord, plans: ExtendedPlans) -> str:
    store_files(connection, job.id, {PLANS_FILE: plans.model_dump_json().encode()})
    return str(job.params["url"])


PLANNER_JOB = JobKind("planner", "Planner", "short", _create_task, _save_plans)
