"""The editor's pages for a study's steps."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.branching import list_answer_domains
from playprint_app.studies.editor import service
from playprint_app.studies.editor.forms import Editor, StudyEditor
from playprint_app.studies.editor.parallel_forms import count_repeated_plays, start_forms_job
from playprint_app.studies.media.repository import list_files
from playprint_app.studies.payment.service import estimate_costs
from playprint_app.studies.repository import get_design_names, has_participants
from playprint_app.studies.steps.base import Step
from playprint_app.web.pages import Db, redirect, render

router = APIRouter(prefix="/studies/{study_id}")


@router.get("")
def show_steps(request: Request, db: Db, user: Researcher, study: CurrentStudy) -> Response:
    """Shows the list of steps and the cost estimate."""
    return render(
        request,
        "studies/steps.html",
        study=study,
        designs=get_design_names(db, user, study),
        costs=estimate_costs(db, study),
        has_participants=has_participants(db, study),
        repeated_plays=count_repeated_plays(db, study.protocol),
    )


@router.post("/forms")
def add_parallel_forms(editor: Editor, design: Annotated[str, Form()]) -> Response:
    """Starts the job that gives each play of a repeated design a parallel form."""
    db, study = editor.db, editor.study
    if design not in count_repeated_plays(db, study.protocol):
        return redirect(f"/studies/{study.id}")
    return redirect(f"/jobs/{start_forms_job(db, editor.user, study.id, design)}")


@router.post("/steps")
def select_step_kind(editor: Editor, kind: Annotated[str, Form()]) -> Response:
    """Redirects to the form of a new step. The study is unchanged until that form is saved."""
    return redirect(f"/studies/{editor.study.id}/steps/new/{_create_step(editor, kind).kind}")


@router.api_route("/steps/new/{kind}", methods=["GET", "POST"])
def add_step(editor: Editor, kind: str) -> Response:
    """Shows the form of a new step, or inserts the step."""

    def save(*steps: Step) -> None:
        editor.revise(steps=service.insert_steps(editor.study.protocol, *steps))

    return _handle_step_form(editor, _create_step(editor, kind), save)


@router.api_route("/steps/{index}", methods=["GET", "POST"])
def configure_step(editor: Editor, index: int) -> Response:
    """Shows or saves a step's settings. A stale form is saved to the step that it was opened on."""
    protocol = editor.study.protocol
    if original := editor.read_original():
        current_index = service.find_step_index(protocol, original)
        if current_index is None:
            step = _create_step(editor, str(original.get("kind")))
            return _handle_step_form(editor, step, _reject_missing_step)
        index = current_index
    else:
        _validate_index(editor, index)

    def save(*steps: Step) -> None:
        editor.revise(steps=service.replace_step(protocol, index, *steps))

    return _handle_step_form(editor, protocol.steps[index], save, index)


@router.post("/steps/{index}/{edit}")
def edit_step(editor: Editor, index: int, edit: service.Edit) -> Response:
    """Moves, removes or copies a step."""
    _validate_index(editor, index)
    editor.revise(steps=service.apply_edit(editor.study.protocol, index, edit))
    return redirect(f"/studies/{editor.study.id}")


def _validate_index(editor: StudyEditor, index: int) -> None:
    """Rejects a form from an older version, in which `index` may denote another step."""
    if editor.is_stale:
        raise InputError(
            "The study has changed since this page was opened, so nothing was done. Go back to "
            "see it as it is now."
        )
    if not 0 <= index < len(editor.study.protocol.steps):
        raise HTTPException(404, "The study has no such step.")


def _create_step(editor: StudyEditor, kind: str) -> Step:
    protocol = editor.study.protocol
    if kind not in protocol.step_kinds:
        raise InputError(f"A step is one of: {', '.join(protocol.step_kinds)}.")
    design_id = next(iter(get_design_names(editor.db, editor.user)), "")
    return service.create_step(protocol, kind, design_id)


def _reject_missing_step(*_steps: Step) -> None:
    raise InputError(
        "Since this page was opened, the step was removed, renamed or given other conditions. "
        "What you typed is kept below: save again to add it as a new step."
    )


def _handle_step_form(
    editor: StudyEditor, step: Step, save: Callable[..., None], index: int | None = None
) -> Response:
    """Handles the form of `step`, which is new if `index` is None. `save` gets its copies."""
    study = editor.study

    def save_copies(settings: Step) -> None:
        is_varied = "vary" in editor.form
        save(
            *service.copy_for_each_condition(study.protocol, settings) if is_varied else [settings]
        )

    suffix = f"new/{step.kind}" if index is None else index
    return editor.handle_form(
        "step",
        step,
        save_copies,
        is_new=index is None,
        step=step,
        step_url=f"/studies/{study.id}/steps/{suffix}",
        designs=get_design_names(editor.db, editor.user, study),
        return_url=f"/studies/{study.id}",
        media_files=list_files(editor.db, study.id),
        answer_domains=list_answer_domains(study.protocol.steps),
    )
