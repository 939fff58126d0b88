"""Marks participants as tests, or as excluded from analyses."""

from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field, StringConstraints

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint_app.db.database import Database, get_utc_now
from playprint_app.studies.participation.repository import select_current_status
from playprint_app.studies.queries import lock_study, match_participants, release_test_bonuses
from playprint_app.studies.repository import Study
from playprint_app.studies.tables import participants

ExclusionReason = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)
]


class ParticipantMarks(FrozenModel):
    """The marks to replace. Omitted fields keep their values."""

    is_test: bool = Field(
        default=False, description="A test takes no place, and is not exported, analysed or paid."
    )
    exclusion_reason: ExclusionReason | None = Field(
        default=None,
        title="Reason",
        description="An excluded participant is exported and paid, but not analysed. "
        "null includes them again.",
    )


def select_marks(study: Study) -> sa.Select[*tuple[Any, ...]]:
    """Builds a query for the number, status, condition and marks of the real participants."""
    query = sa.select(
        participants.c.id.label("number"),
        select_current_status(study).label("status"),
        *participants.c["condition", "is_test", "exclusion_reason"],
    )
    return query.where(match_participants(study.id, with_tests=True)).order_by(participants.c.id)


def update_marks(db: Database, study: Study, participant_id: int, marks: ParticipantMarks) -> None:
    """Stores the fields of `marks` that were set. A test leaves its bonus file unless it is paid.

    Args:
        db: The database.
        study: The study.
        participant_id: The id of one of its real participants.
        marks: The changes.

    Raises:
        InputError: If `marks` excludes a participant who has withdrawn.
    """
    if not (changes := marks.model_dump(exclude_unset=True)):
        return
    update = participants.update().where(match_participants(study.id, with_tests=True))
    update = update.filter_by(id=participant_id).values(**changes, marked_at=get_utc_now())
    with db.write() as connection:
        lock_study(connection, study.id)
        status = connection.scalar(update.returning(participants.c.status))
        if status == "withdrawn" and marks.exclusion_reason:
            raise InputError("This participant has withdrawn, so there is no data to exclude.")
        release_test_bonuses(connection, study.id)
