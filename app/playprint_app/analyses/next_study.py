"""The page that turns an analysis into the prior of the next study's design."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from starlette.datastructures import FormData

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.frames import describe_prior
from playprint.designs.pilots import Pilot
from playprint.designs.requests import DesignRequest
from playprint.plots.population_files import FINDINGS_FILE
from playprint.population import Findings, summarize_pilot
from playprint_app.accounts.access import Researcher
from playprint_app.db.database import Database
from playprint_app.designs.forms import ERROR_LABELS
from playprint_app.designs.search_job import start_search_job
from playprint_app.designs.service import save_design
from playprint_app.jobs.files import read_file
from playprint_app.jobs.repository import JobRecord
from playprint_app.web.forms import label_errors, read_text_fields
from playprint_app.web.pages import Db, PostedForm, redirect, render

_SEARCH_FIELDS = ("name", "boards", "effort", "adaptive")


class PilotSource(NamedTuple):
    """A finished analysis, with the design that it analysed."""

    job: JobRecord
    design: Design
    findings: Findings

    def summarize(self, condition: str) -> Pilot:
        """Return the pilot of `condition`, or of all conditions if it is empty."""
        return summarize_pilot(self.design, self.findings, condition or None, self.job.title)


def add_next_study_routes(
    router: APIRouter,
    load_job: Callable[..., JobRecord],
    find_design: Callable[[Database, str], Design | None],
) -> None:
    """Add `/{job_id}/next-study` to the `router` of one kind of analysis.

    Args:
        router: The router of the analysis's pages.
        load_job: The dependency that returns the job, having checked the researcher's access.
        find_design: Returns the design that a job analysed, given the job's id.
    """

    def load_source(db: Db, job: Annotated[JobRecord, Depends(load_job)]) -> PilotSource:
        content, design = read_file(db, job.id, FINDINGS_FILE), find_design(db, job.id)
        if not content or not design:
            raise HTTPException(404, "This analysis has no results.")
        return PilotSource(job, design, Findings.model_validate_json(content))

    @router.get("/{job_id}/next-study")
    def show_next_study(
        request: Request, source: Annotated[PilotSource, Depends(load_source)]
    ) -> Response:
        """Show the population of an analysis as the prior of a new design."""
        return _render_page(request, source)

    @router.post("/{job_id}/next-study")
    def submit_next_study(
        request: Request,
        db: Db,
        user: Researcher,
        source: Annotated[PilotSource, Depends(load_source)],
        form: PostedForm,
    ) -> Response:
        """Create a design for the population of an analysis."""
        return _create_design(request, db, user.id, source, form)


def _render_page(
    request: Request,
    source: PilotSource,
    form: FormData | None = None,
    error: InputError | None = None,
) -> Response:
    """Show the population of the `condition` query parameter, and the form with its `error`."""
    condition, pilot = request.query_params.get("condition", ""), None
    try:
        pilot = source.summarize(condition)
    except InputError as input_error:
        error = input_error
    return render(
        request,
        "analyses/next_study.html",
        422 if error else 200,
        job=source.job,
        design=source.design,
        pilot=pilot,
        condition=condition,
        conditions=list(dict.fromkeys(r.condition for r in source.findings.everyone.distributions)),
        form=form or FormData(),
        error=error,
        describe_prior=describe_prior,
    )


def _create_design(
    request: Request, db: Database, owner_id: int, source: PilotSource, form: FormData
) -> Response:
    """Start the search that `form` describes or, with `keep`, save the pilot's own boards."""
    try:
        with label_errors(ERROR_LABELS):
            pilot = source.summarize(request.query_params.get("condition", ""))
            if "keep" not in form:
                search = _parse_request(form, pilot, source.design)
                return redirect(f"/jobs/{start_search_job(db, owner_id, search)}")
            with db.write() as connection:
                design_id = save_design(connection, pilot.apply_to(source.design), owner_id)
    except InputError as error:
        return _render_page(request, source, form, error)
    return redirect(f"/designs/{design_id}/planner")


def _parse_request(form: FormData, pilot: Pilot, design: Design) -> DesignRequest:
    fields = read_text_fields(form)
    values: dict[str, Any] = {name: fields.get(name) for name in _SEARCH_FIELDS}
    match fields.get("layout", "pilot"):
        case "pilot":
            values["topology"] = design
        case "gambles":
            values["preset"] = "gambles"
        case layout:
            values["layout"] = layout
    return DesignRequest.model_validate(values | {"pilot": pilot})
