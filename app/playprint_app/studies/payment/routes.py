"""The Pay page and its actions."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.editor.forms import Editor
from playprint_app.studies.payment import repository, service
from playprint_app.studies.payment.downloads import SelectedBonusFile, download_file
from playprint_app.web.confirmation import Confirmed
from playprint_app.web.pages import Db, redirect

router = APIRouter(prefix="/studies/{study_id}")


@router.api_route("/pay", methods=["GET", "POST"])
def edit_payment(db: Db, study: CurrentStudy, editor: Editor) -> Response:
    """Shows or saves the payment settings, next to the costs and the bonus files."""
    return editor.handle_form(
        "pay",
        study.protocol.payment,
        lambda payment: editor.revise(payment=payment),
        costs=service.estimate_costs(db, study),
        due=repository.get_due_total(db, study),
        files=repository.list_bonus_files(db, study),
        recruiter_id_count=repository.count_recruiter_ids(db, study),
    )


@router.post("/bonuses")
def create_bonus_files(db: Db, study: CurrentStudy) -> Response:
    """Creates the files of all due bonuses."""
    repository.create_bonus_files(db, study)
    return redirect(f"/studies/{study.id}/pay")


router.get("/bonuses/{number}.csv")(download_file)


@router.post("/bonuses/{number}")
def mark_paid(
    db: Db, study: CurrentStudy, file: SelectedBonusFile, is_paid: Annotated[bool, Form()]
) -> Response:
    """Marks a bonus file as paid or unpaid."""
    repository.set_paid(db, study, file, is_paid)
    return redirect(f"/studies/{study.id}/pay")


@router.post("/purge")
def purge_recruiter_ids(db: Db, study: CurrentStudy, _: Confirmed) -> Response:
    """Erases the study's recruiter ids."""
    service.purge_recruiter_ids(db, study)
    return redirect(f"/studies/{study.id}/pay")
