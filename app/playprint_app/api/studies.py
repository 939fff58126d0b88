"""API routes for studies, their data and their bonuses."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Body, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint_app.accounts.access import Researcher, is_visible_to, load_row
from playprint_app.api.jobs import JobInfo, fetch_job
from playprint_app.designs.access import load_design_record
from playprint_app.designs.repository import get_design
from playprint_app.exports import study_downloads
from playprint_app.exports.study_downloads import Export, get_table
from playprint_app.studies import conditions, readiness, repository, service
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.archive.reading import MAX_ARCHIVE_BYTES, import_study
from playprint_app.studies.archive.writing import download_study_file
from playprint_app.studies.fields import Line
from playprint_app.studies.monitoring.access import RealParticipant
from playprint_app.studies.monitoring.marks import ParticipantMarks, select_marks, update_marks
from playprint_app.studies.monitoring.service import compute_overview
from playprint_app.studies.participation import links
from playprint_app.studies.participation.bots import start_bots
from playprint_app.studies.participation.planted_effects import PlantedEffect
from playprint_app.studies.payment import downloads
from playprint_app.studies.payment import repository as bonus_repository
from playprint_app.studies.payment.downloads import SelectedBonusFile
from playprint_app.studies.protocol import Protocol, create_default_protocol
from playprint_app.studies.queries import StudyState
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.sessions.repository import list_schedules
from playprint_app.studies.sessions.roster import RosterEntry, build_roster
from playprint_app.studies.tables import participants, studies
from playprint_app.web.pages import Db

StudyName = Annotated[str, Field(min_length=1, max_length=120)]

router = APIRouter(prefix="/studies")


class StudyInfo(BaseModel):
    """The id, name and state of a study."""

    id: str
    name: str
    state: StudyState


class BonusFileInfo(BaseModel):
    """A bonus file: its number, how many `people` it pays, and their total in `cents`.

    `listing_id` is the `STUDY_ID` of the listing at Prolific to pay it in.
    """

    number: int
    people: int
    cents: int
    paid_at: datetime | None
    listing_id: str | None
    session: int


class NewBonusFiles(BonusFileInfo):
    """The first new bonus file, and the `numbers` of all new files."""

    numbers: list[int]


class ParticipantInfo(BaseModel):
    """A participant's number, status and marks."""

    number: int
    status: str
    condition: str | None
    is_test: bool
    exclusion_reason: str | None


@router.get("")
def list_studies(db: Db, user: Researcher) -> list[StudyInfo]:
    """List your studies and those shared with you."""
    query = sa.select(studies).where(is_visible_to(user, studies)).order_by(studies.c.created_at)
    return db.fetch_records(query, StudyInfo)


@router.post("/import", status_code=201, max_body_size=MAX_ARCHIVE_BYTES)
def upload_study_file(db: Db, user: Researcher, file: UploadFile) -> StudyInfo:
    """Create a draft study from a study `file`."""
    query = sa.select(studies).filter_by(id=import_study(db, user, file.file))
    return db.fetch_records(query, StudyInfo)[0]


@router.post("/{study_id}/bots", status_code=202)
def simulate_participants(
    db: Db,
    user: Researcher,
    study: CurrentStudy,
    count: Annotated[int, Body()],
    effect: Annotated[PlantedEffect | None, Body()] = None,
) -> JobInfo:
    """Start a job in which `count` simulated participants take the study, with any `effect`."""
    return fetch_job(db, user, start_bots(db, study, count, effect))


@router.post("/{study_id}/links")
def add_links(
    request: Request, db: Db, study: CurrentStudy, labels: Annotated[list[Line], Body(embed=True)]
) -> dict[str, str]:
    """Create personal links for `labels`, and return the URLs of all personal links by label."""
    links.add_links(db, study, labels)
    all_links = links.list_links(db, study)
    return {link.label: links.build_url(request.base_url, link.token) for link in all_links}


@router.get("/{study_id}/monitor")
def fetch_monitor(db: Db, study: CurrentStudy, kind: SelectedKind) -> dict[str, Any]:
    """Get the statistics that the monitor page shows."""
    return vars(compute_overview(db, study, kind))


@router.get("/{study_id}/sessions")
def list_sessions(request: Request, db: Db, study: CurrentStudy) -> list[RosterEntry]:
    """List each finisher's later sessions, with their windows, statuses and return links."""
    return build_roster(request.base_url, study, list_schedules(db, study))


@router.get("/{study_id}/tables")
def fetch_codebook(export: Export) -> dict[str, dict[str, str]]:
    """Get the description of each column of each table."""
    return {name: table.columns for name, table in export.build_tables().items()}


router.get("/{study_id}/tables/{name}.csv")(study_downloads.download_table)
router.get("/{study_id}/study.zip")(download_study_file)
router.get("/{study_id}/dataset.zip")(study_downloads.download_dataset)
router.get("/{study_id}/bonuses/{number}.csv")(downloads.download_file)


@router.get("/{study_id}/tables/{name}")
def fetch_table(export: Export, name: str) -> Response:
    """Get a table as an array with an object for each row."""
    return StreamingResponse(get_table(export, name).stream_json(), media_type="application/json")


@router.get("/{study_id}/bonuses")
def list_bonus_files(db: Db, study: CurrentStudy) -> list[BonusFileInfo]:
    """List the bonus files, oldest first."""
    files = enumerate(bonus_repository.list_bonus_files(db, study), 1)
    return [
        BonusFileInfo(number=number, people=file.participant_count, **file._asdict())
        for number, file in files
    ]


@router.post("/{study_id}/bonuses", status_code=201)
def create_bonus_files(db: Db, study: CurrentStudy) -> NewBonusFiles:
    """Put all bonuses that are not in a file yet into new files, one per listing at Prolific."""
    numbers = bonus_repository.create_bonus_files(db, study)
    return NewBonusFiles(**dict(list_bonus_files(db, study)[numbers[0] - 1]), numbers=list(numbers))


@router.patch("/{study_id}/bonuses/{number}", status_code=204)
def mark_paid(
    db: Db, study: CurrentStudy, file: SelectedBonusFile, is_paid: Annotated[bool, Body(embed=True)]
) -> None:
    """Mark a bonus file as paid or unpaid."""
    bonus_repository.set_paid(db, study, file, is_paid)


@router.get("/{study_id}/participants")
def list_participants(db: Db, study: CurrentStudy) -> list[ParticipantInfo]:
    """List the real participants and the tests, in order of enrolment."""
    return db.fetch_records(select_marks(study), ParticipantInfo)


@router.patch("/{study_id}/participants/{number}")
def mark_participant(
    db: Db, study: CurrentStudy, record: RealParticipant, marks: ParticipantMarks
) -> ParticipantInfo:
    """Mark a participant as a test or as excluded from analyses, or remove a mark."""
    update_marks(db, study, record.id, marks)
    query = select_marks(study).where(participants.c.id == record.id)
    return db.fetch_records(query, ParticipantInfo)[0]


@router.post("/{study_id}/conditions/rename", status_code=204)
def rename_condition(db: Db, study: CurrentStudy, rename: conditions.ConditionRename) -> None:
    """Rename a condition, in the steps and for everyone assigned to it."""
    with db.write() as connection:
        conditions.rename_condition(connection, study.id, rename)


@cache
def create_protocol_router(protocol_type: type[Protocol]) -> APIRouter:
    """Create the routes whose bodies contain a protocol, which `protocol_type` validates."""
    router = APIRouter(prefix="/studies")
    StudyProtocol: Any = protocol_type  # only a variable of type Any is valid in annotations

    class NewStudy(FrozenModel):
        """Give a `design` for the default steps around it, or a whole `protocol`."""

        name: StudyName
        design: str = ""
        protocol: StudyProtocol | None = None
        recruitment: Recruitment = Recruitment()

    class StudyChanges(FrozenModel):
        """The fields to replace. Omitted fields keep their values."""

        name: StudyName | None = None
        state: StudyState | None = None
        protocol: StudyProtocol | None = None
        recruitment: Recruitment | None = None
        stop_active: bool = Field(
            default=False, description="With the state `closed`, also stop those under way."
        )

    class StudyDetails(StudyInfo):
        """A study with its public `link`, its current protocol, and its checklist's `problems`."""

        link: str
        version: int
        protocol: StudyProtocol
        recruitment: Recruitment
        problems: list[readiness.Problem]

    @router.get("/{study_id}")
    def fetch_study(request: Request, db: Db, user: Researcher, study_id: str) -> StudyDetails:
        """Get a study."""
        study = repository.build_study(db, load_row(db, user, studies, study_id))
        return StudyDetails(
            **{name: getattr(study, name) for name in (*StudyInfo.model_fields, "recruitment")},
            link=links.build_public_url(request.base_url, study),
            version=study.version.number,
            protocol=study.protocol,
            problems=readiness.list_problems(db, study),
        )

    @router.post("", status_code=201)
    def create_study(request: Request, db: Db, user: Researcher, new: NewStudy) -> StudyDetails:
        """Create a draft study."""
        if not (new.design or new.protocol):
            raise InputError("Give a design or a protocol.")
        protocol = new.protocol or create_default_protocol(
            protocol_type, new.design, get_design(db, load_design_record(db, user, new.design).id)
        )
        study_id = service.create_study(db, user, new.name, protocol, new.recruitment)
        return fetch_study(request, db, user, study_id)

    @router.patch("/{study_id}")
    def change_study(
        request: Request, db: Db, user: Researcher, study: CurrentStudy, changes: StudyChanges
    ) -> StudyDetails:
        """Replace the given fields of a study."""
        if changes.stop_active and changes.state != "closed":
            raise InputError("stop_active requires the state closed.")
        protocol = changes.protocol and service.prepare_protocol(db, user, changes.protocol, study)
        service.validate_update(db, study, changes.state, changes.recruitment, protocol)
        if changes.protocol:
            service.revise_study(db, user, study, changes.protocol, changes.state)
            study = repository.build_study(db, load_row(db, user, studies, study.id))
        service.update_study(
            db, study, changes.name, changes.state, changes.recruitment, changes.stop_active
        )
        request.app.state.session_cache.invalidate()
        return fetch_study(request, db, user, study.id)

    return router
