"""Erases a study's analyses when a participant in them withdraws.

Such a job has the study id as its subject. Its parameters bound the participants that it can
contain: those of one `kind` whose ids are at most `up_to`.
"""

from collections.abc import Set

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.jobs.tables import job_files, jobs
from playprint_app.studies.tables import participants
lazy from playprint_app.studies.queries import ParticipantKind, lock_study, match_participants

ERASED_MESSAGE = (
    "A participant withdrew, so this analysis and its files were erased. Analyse again."
)


def check_none_withdrew(
    connection: sa.Connection, study_id: str, kind: ParticipantKind, participant_ids: Set[int]
) -> None:
    """Lock the study, so that no participant can withdraw until the transaction ends.

    Call this in the transaction that stores the data of `participant_ids`.

    Raises:
        InputError: If one of them has already withdrawn.
    """
    lock_study(connection, study_id)
    is_withdrawn = match_participants(study_id, kind) & (participants.c.status == "withdrawn")
    withdrawn_ids = connection.scalars(sa.select(participants.c.id).where(is_withdrawn))
    if not participant_ids.isdisjoint(withdrawn_ids):
        raise InputError("A participant withdrew just now. Please start again.")


def erase_analyses(connection: sa.Connection, participant_id: int) -> None:
    """Erase every analysis that can contain `participant_id`. A running one saves nothing."""
    # Only columns of revision 0006, because this also scrubs copies of older databases.
    query = sa.select(*participants.c["study_id", "kind", "status"]).filter_by(id=participant_id)
    participant = connection.execute(query).one()
    if participant.status == "withdrawn":
        return
    in_study = jobs.c.subject == participant.study_id
    job_ids = [
        job.id
        for job in connection.execute(sa.select(jobs.c.id, jobs.c.params).where(in_study))
        if job.params.get("kind") == participant.kind and job.params["up_to"] >= participant_id
    ]
    # Updating the job first waits for a worker that is saving, so its files are deleted too.
    cancel = jobs.update().where(jobs.c.id.in_(job_ids)).values(status="cancelled")
    connection.execute(cancel.values(error=ERASED_MESSAGE, checkpoint=None, result_url=None))
    connection.execute(job_files.delete().where(job_files.c.job_id.in_(job_ids)))
