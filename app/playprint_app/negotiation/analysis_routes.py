"""The page that starts an analysis of a study's negotiations."""

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from playprint.acba.request import Request as Options
from playprint.core.errors import InputError
from playprint_app.analyses.explanation import (
    CONSTANTS_HINT,
    EXPLANATION,
    LABELS,
    find_outdated_ids,
)
from playprint_app.analyses.uploads import MAX_TABLE_MB
from playprint_app.exports.study_downloads import Export
from playprint_app.exports.study_export import StudyExport
from playprint_app.jobs.access import MAX_LISTED_JOBS
from playprint_app.jobs.repository import has_subject, list_jobs
from playprint_app.negotiation import analysis
from playprint_app.studies.repository import has_participants
from playprint_app.web.forms import parse_form, read_list
from playprint_app.web.pages import PostedForm, redirect, render

SEARCH_OPTIONS = ("method", "constants", "max_length", "effort", "min_rounds", "shuffles", "seed")

router = APIRouter(prefix="/studies/{study_id}/explain")


@router.get("")
def show_explain_form(request: Request, export: Export) -> Response:
    """Show the form with its defaults, and the previous analyses."""
    names = [name for columns in analysis.get_groupings(export).values() for name in columns]
    steps = [("steps", name) for name in analysis.get_negotiation_names(export)]
    groups = [("by", name) for name in names if name in ("condition", "svo_group")]
    return _render_form(request, export, FormData([*steps, *groups]))


@router.post("", max_body_size=MAX_TABLE_MB * 10**6)
def start_analysis(request: Request, export: Export, form: PostedForm) -> Response:
    """Start the analysis, or show the form with its error."""
    file = form.get("file")
    steps, by = ([str(value) for value in form.getlist(name)] for name in ("steps", "by"))
    columns = read_list(form, "columns")
    upload = b"" if file is None or isinstance(file, str) else file.file.read()
    try:
        offers = analysis.collect_offers(export, steps, by, upload, columns)
        search = parse_form(Options, form, {name: LABELS[name] for name in SEARCH_OPTIONS})
        job_id = analysis.start_offers_analysis(export, offers, search)
    except InputError as error:
        return _render_form(request, export, form, error)
    return redirect(f"/jobs/{job_id}")


def _render_form(
    request: Request, export: StudyExport, form: FormData, error: InputError | None = None
) -> Response:
    db, study = export.db, export.study
    condition = has_subject(EXPLANATION.name, study.id, study.owner_id)
    previous_jobs = list_jobs(db, condition, limit=MAX_LISTED_JOBS)
    return render(
        request,
        "negotiation/explain.html",
        422 if error else 200,
        study=study,
        simulated=export.kind == "bot",
        has_bots=has_participants(db, study, "bot"),
        steps=analysis.get_negotiation_names(export),
        finished=analysis.count_finished_negotiations(export),
        groupings=analysis.get_groupings(export),
        previous_jobs=previous_jobs,
        outdated_ids=find_outdated_ids(db, (job.id for job in previous_jobs)),
        search={name: (LABELS[name], Options.model_fields[name]) for name in SEARCH_OPTIONS},
        constants_hint=CONSTANTS_HINT,
        form=form,
        error=error,
    )
