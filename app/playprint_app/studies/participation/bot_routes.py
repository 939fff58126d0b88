"""Routes that add and remove a study's simulated participants."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from playprint.core.errors import InputError
from playprint.players.labels import find_common_scale
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.participation.bots import MAX_BOTS, delete_bots, start_bots
from playprint_app.studies.participation.planted_effects import PlantedEffect
from playprint_app.studies.repository import Study, has_participants
from playprint_app.web.forms import label_errors, read_text_fields
from playprint_app.web.pages import Db, PostedForm, redirect, render

router = APIRouter(prefix="/studies/{study_id}/bots")


@router.get("")
def show_simulation_form(request: Request, db: Db, study: CurrentStudy) -> Response:
    """Shows the form that simulates participants with a planted effect."""
    return _render_form(request, db, study, {})


@router.post("")
def simulate_participants(
    request: Request, db: Db, study: CurrentStudy, count: Annotated[int, Form()], form: PostedForm
) -> Response:
    """Starts a job that simulates `count` participants, with any effect that `form` plants."""
    fields = read_text_fields(form)
    values = {name: fields[name] for name in PlantedEffect.model_fields if name in fields}
    try:
        with label_errors({"trait": "Trait", "difference": "Difference"}):
            effect = PlantedEffect.model_validate(values) if values else None
        return redirect(f"/jobs/{start_bots(db, study, count, effect)}")
    except InputError as error:
        if not values:
            raise
        return _render_form(request, db, study, fields, error)


@router.post("/delete")
def remove_bots(db: Db, study: CurrentStudy) -> Response:
    """Deletes the simulated participants."""
    delete_bots(db, study)
    return redirect(f"/studies/{study.id}/monitor")


def _render_form(
    request: Request,
    db: Database,
    study: Study,
    form: Mapping[str, str],
    error: InputError | None = None,
) -> Response:
    models = [get_design(db, game.design).model for game in study.protocol.games]
    traits = dict.fromkeys(trait for model in models for trait in (*model.targets, *model.ranges))
    return render(
        request,
        "studies/bots.html",
        422 if error else 200,
        study=study,
        traits=list(traits),
        payoff_scale=find_common_scale(models),
        has_bots=has_participants(db, study, "bot"),
        form=form,
        error=error,
        MAX_BOTS=MAX_BOTS,
    )
