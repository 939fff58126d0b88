"""Routes that create and playtest the predefined negotiation study."""

import sqlalchemy as sa
from fastapi import APIRouter, Response

from playprint_app.accounts.access import Researcher
from playprint_app.db.database import generate_token
from playprint_app.negotiation.step import NegotiationStep
from playprint_app.negotiation.svo_step import SvoStep
from playprint_app.play.move_service import TimedSubmission
from playprint_app.studies.participation.enrolment import Applicant, enrol_applicant
from playprint_app.studies.participation.step_runner import load_participant, submit_step
from playprint_app.studies.payment.terms import Payment
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import build_study, find_study, get_protocol_type
from playprint_app.studies.service import create_study
from playprint_app.studies.steps.consent import ConsentStep
from playprint_app.studies.steps.reading import DebriefStep
from playprint_app.studies.tables import studies
from playprint_app.web.pages import Db, redirect

STUDY_NAME = "Negotiation"
DEBRIEF = """\
This study looks at how people's offers change as a negotiation goes on, and whether that goes \
with how they like to divide things. The computer followed a schedule that was fixed beforehand.

Press the button to finish."""
PAY_TOTAL = "Your bonus comes from the points that you end each game with, at $rate a point."
SETTINGS = {
    "title": "A study of negotiation",
    "minutes": 7,
    "payment": Payment(bonus="total", fee=1.05, per_point=0.03),
    "texts": {"pay_total": PAY_TOTAL},
    "steps": (
        ConsentStep(name="consent"),
        NegotiationStep(name="negotiation"),
        SvoStep(name="svo"),
        DebriefStep(name="debrief", text=DEBRIEF),
    ),
}

router = APIRouter(prefix="/studies/negotiation")


@router.post("")
def create_negotiation_study(db: Db, user: Researcher) -> Response:
    """Create a draft of the predefined study."""
    protocol = get_protocol_type(db).model_validate(SETTINGS)
    return redirect(f"/studies/{create_study(db, user, STUDY_NAME, protocol, Recruitment())}")


@router.post("/playtest")
def start_playtest(db: Db, user: Researcher) -> Response:
    """Start a preview at the negotiation step, reusing an unmodified draft if one exists."""
    protocol = get_protocol_type(db).model_validate(SETTINGS)
    query = sa.select(studies).filter_by(owner_id=user.id, name=STUDY_NAME, state="draft")
    drafts = (build_study(db, row) for row in db.fetch_rows(query))
    study = next((draft for draft in drafts if draft.protocol == protocol), None) or find_study(
        db, studies.c.id == create_study(db, user, STUDY_NAME, protocol, Recruitment())
    )
    assert study is not None
    enrolment = enrol_applicant(db, study, Applicant(generate_token(), "preview"))
    participant = load_participant(db, enrolment.token)
    assert participant is not None
    submit_step(participant, 0, TimedSubmission(sequence=1), {"skip": "consent"})
    return redirect(participant.url)
