"""The job that replaces a design that a study repeats with one that has parallel forms."""

from collections import Counter
from hashlib import sha256

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint.core.task_sequence import Subtask, TaskSequence
from playprint.designs.schema import MAX_FORMS
from playprint.search.parallel_forms import create_parallel_forms
from playprint_app.accounts.repository import User, find_enabled_user
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design, get_named_design
from playprint_app.designs.service import save_design
from playprint_app.designs.tables import designs
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import IS_ACTIVE, find_job, has_subject
from playprint_app.jobs.service import start_job
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.repository import Study, find_study
from playprint_app.studies.service import revise_study
from playprint_app.studies.steps.base import get_games
from playprint_app.studies.tables import studies


def count_repeated_plays(db: Database, protocol: Protocol) -> dict[str, int]:
    """Returns the most plays per participant of each design that is repeated without forms."""
    counts = Counter[str]()
    for arm in protocol.arms:
        counts |= Counter(game.design for game in get_games(protocol.get_steps(arm)))
    return {key: n for key, n in counts.items() if n > 1 and get_design(db, key).forms == 1}


def start_forms_job(db: Database, user: User, study_id: str, design_id: str) -> str:
    """Returns the id of the active job that replaces `design_id` in a study, or of a new one."""
    subject = f"{study_id} {design_id}"
    if job := find_job(db, has_subject(FORMS_JOB.name, subject, user.id) & IS_ACTIVE):
        return job.id
    params = {"user_id": user.id, "study_id": study_id, "design_id": design_id}
    title = get_named_design(db, design_id).name
    with db.write() as connection:
        return start_job(connection, FORMS_JOB, user.id, title, params, subject)


class _FormsTask(TaskSequence):
    """Saves the forms, and then revises the study as it is by then. Both steps are idempotent."""

    def __init__(self, db: Database, params: Json) -> None:
        self.db, self.params = db, params
        super().__init__(
            {"design": Subtask(9, self._create_forms), "study": Subtask(1, self._update_study)}
        )

    def result(self) -> str:
        return f"/studies/{self.params['study_id']}"

    def _load_study(self) -> Study:
        if (study := find_study(self.db, studies.c.id == self.params["study_id"])) is None:
            raise InputError("The study has been deleted.")
        return study

    def _create_forms(self) -> str:
        user_id, design_id = self.params["user_id"], self.params["design_id"]
        count = count_repeated_plays(self.db, self._load_study().protocol).get(design_id)
        return (
            _save_forms(self.db, user_id, design_id, min(count, MAX_FORMS)) if count else design_id
        )

    def _update_study(self) -> None:
        if (user := find_enabled_user(self.db, self.params["user_id"])) is None:
            raise InputError("The account that started this job is disabled.")
        study, changes = self._load_study(), {"design": self.results["design"]}
        steps = tuple(
            step.model_copy(update=changes)
            if step.game and step.game.design == self.params["design_id"]
            else step
            for step in study.protocol.steps
        )
        revise_study(self.db, user, study, study.protocol.model_copy(update={"steps": steps}))


def _save_forms(db: Database, owner_id: int, design_id: str, count: int) -> str:
    """Saves `design_id` with `count` forms for `owner_id` at most once, and returns the new id.

    Raises:
        InputError: If the design cannot have parallel forms.
    """
    forms_id = sha256(f"{owner_id} {design_id} {count} forms".encode()).hexdigest()[:16]
    if not db.fetch_scalar(sa.select(designs.c.id).filter_by(id=forms_id)):
        try:
            design = create_parallel_forms(get_named_design(db, design_id), count)
        except InputError as error:
            raise InputError(f"Parallel forms: {error}.") from None
        with db.write() as connection:
            save_design(connection, design, owner_id, forms_id)
    db.execute_write(designs.update().filter_by(id=forms_id).values(is_archived=False))
    return forms_id


FORMS_JOB = JobKind(
    "forms", "Parallel forms", "short", _FormsTask, lambda _connection, _job, url: url
)
