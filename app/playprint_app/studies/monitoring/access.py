"""FastAPI dependencies that load one participant of an authorized study."""

from typing import Annotated

from fastapi import Depends, HTTPException

from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.monitoring.records import ParticipantRecord, list_recent_records
from playprint_app.studies.tables import participants
from playprint_app.web.pages import Db

MAX_PARTICIPANT_ID = 2**31 - 1


def _load_record(db: Db, study: CurrentStudy, kind: SelectedKind, number: int) -> ParticipantRecord:
    is_valid, filters = 0 < number <= MAX_PARTICIPANT_ID, [participants.c.id == number]
    if is_valid and (records := list_recent_records(db, study, kind, 1, filters=filters)):
        return records[0]
    raise HTTPException(404, "The study has no such participant.")


def _load_real_record(db: Db, study: CurrentStudy, number: int) -> ParticipantRecord:
    return _load_record(db, study, "participant", number)


SelectedParticipant = Annotated[ParticipantRecord, Depends(_load_record)]
RealParticipant = Annotated[ParticipantRecord, Depends(_load_real_record)]
