"""Simulated participants. They use the participants' code path, but are a separate kind."""

from dataclasses import replace

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.db.database import Database, generate_token
from playprint_app.jobs.kinds import JobKind, Json
from playprint_app.jobs.repository import JobRecord
from playprint_app.jobs.service import start_job
from playprint_app.play.move_service import TimedSubmission
from playprint_app.studies.participation.enrolment import Applicant, enrol_applicant
from playprint_app.studies.participation.planted_effects import PlantedEffect, validate_effect
from playprint_app.studies.participation.step_runner import load_participant, submit_step
from playprint_app.studies.queries import delete_plays, match_participants
from playprint_app.studies.repository import Study, find_study, get_version
from playprint_app.studies.sessions.service import start_session
from playprint_app.studies.tables import participants, studies

MAX_BOTS = 2000


def run_bot(db: Database, study: Study, identity: str, effect: PlantedEffect | None = None) -> None:
    """Enrols or resumes the bot `identity`, and completes all its sessions with `effect`."""
    first = enrol_applicant(db, study, Applicant(identity, "bot"))
    _complete_session(db, first.token, effect)
    for number in get_version(db, first.version_id).protocol.get_session_steps(first.condition):
        if row := start_session(db, study, first, number):
            _complete_session(db, row.token, effect)


def _complete_session(db: Database, token: str, effect: PlantedEffect | None) -> None:
    while (participant := load_participant(db, token)) and (step := participant.step):
        context = participant.create_context()
        if effect and context.play and effect.applies_to(participant.row.condition, step.name):
            shifts = effect.compute_score_shifts(context.play.design)
            context = replace(context, score_shifts=shifts)
        rng = context.create_rng(f"bot {context.sequence}")
        step.simulate_moves(context, rng)
        form = step.simulate_submission(context, rng)
        timed = TimedSubmission(sequence=context.sequence)
        submit_step(participant, participant.row.position, timed, form)


class BotSimulation:
    """A resumable task that runs one bot per call of `advance`.

    Args:
        db: The database.
        params: The `study_id`, the `count` of bots, `batch`, a unique prefix of their
            identities, and optionally a planted `effect`.
    """

    def __init__(self, db: Database, params: Json) -> None:
        self.db, self.params, self.completed_count = db, params, 0
        self.effect = PlantedEffect(**params["effect"]) if "effect" in params else None

    @property
    def progress(self) -> float:
        return self.completed_count / int(self.params["count"])

    def advance(self) -> None:
        study = find_study(self.db, studies.c.id == self.params["study_id"])
        if study is None:
            raise InputError("The study has been deleted.")
        run_bot(self.db, study, f"{self.params['batch']} {self.completed_count}", self.effect)
        self.completed_count += 1

    def checkpoint(self) -> bytes:
        return b"%d" % self.completed_count

    def restore(self, checkpoint: bytes) -> None:
        self.completed_count = int(checkpoint)

    def result(self) -> None:
        return None


def _get_monitor_url(connection: sa.Connection, job: JobRecord, result: None) -> str:
    return f"/studies/{job.subject}/monitor?simulated=true"


BOTS_JOB = JobKind("bots", "Simulating participants", "short", BotSimulation, _get_monitor_url)


def start_bots(db: Database, study: Study, count: int, effect: PlantedEffect | None = None) -> str:
    """Starts a job that adds `count` bots with any `effect` to `study`, and returns its id."""
    if not 1 <= count <= MAX_BOTS:
        raise InputError(f"Simulate 1 to {MAX_BOTS:,} participants at a time.")
    params: Json = {"study_id": study.id, "count": count, "batch": generate_token()}
    if effect:
        validate_effect(db, study.protocol, effect)
        params["effect"] = effect.model_dump()
    with db.write() as connection:
        return start_job(connection, BOTS_JOB, study.owner_id, study.name, params, study.id)


def delete_bots(db: Database, study: Study) -> None:
    """Deletes the bots of `study` and their plays."""
    is_bot = match_participants(study.id, "bot", with_later_sessions=True)
    with db.write() as connection:
        delete_plays(connection, is_bot)
        connection.execute(participants.delete().where(is_bot))
