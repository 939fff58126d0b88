"""API routes for a study's protocols and analyses."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Request
from pydantic import BaseModel, Field

from playprint.acba.request import Request as ExplainOptions
from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint_app.accounts.access import Researcher
from playprint_app.analyses.heuristics import start_heuristics
from playprint_app.analyses.results import comparison, service
from playprint_app.analyses.results.access import ResultsJob
from playprint_app.analyses.results.covariates import CovariateUpload
from playprint_app.analyses.results.settings import (
    ResultsOptions,
    ResultsSettings,
    get_default_settings,
    load_options,
)
from playprint_app.analyses.uploads import MAX_TABLE_MB
from playprint_app.api.jobs import JobInfo, fetch_job
from playprint_app.db.database import Database
from playprint_app.exports.study_downloads import Export
from playprint_app.jobs.repository import JobRecord
from playprint_app.negotiation import analysis as negotiations
from playprint_app.preregistration.comparisons import load_comparisons
from playprint_app.preregistration.document import ExclusionRules, PrimaryEstimand, ProtocolDocument
from playprint_app.preregistration.downloads import download_protocol
from playprint_app.preregistration.protocol_form import get_comparison_fields
from playprint_app.preregistration.repository import list_registrations
from playprint_app.preregistration.service import find_deviations, register_protocol
from playprint_app.studies.access import CurrentStudy, SelectedKind
from playprint_app.studies.repository import Study
from playprint_app.web.forms import validate_values
from playprint_app.web.pages import Db

router = APIRouter(prefix="/studies/{study_id}")


class RegisteredProtocol(BaseModel):
    """A protocol, the SHA-256 `hash` of its file, and how the study departs from it."""

    hash: str
    document: ProtocolDocument
    deviations: list[str]


class AnalysisOptions(BaseModel):
    """The title of each of a study's `games` by key, and the other values that settings take.

    `comparisons` has the valid comparison fields of a protocol's `primary`, by description.
    """

    games: dict[str, str]
    conditions: list[str]
    scores: list[str]
    comparisons: dict[str, dict[str, Any]]
    defaults: ResultsSettings | None


class CovariateTable(FrozenModel):
    """The text of a CSV `table` with a row for each participant. Default: all numeric `columns`."""

    table: str
    id_column: Literal["participant", "recruiter_id"] = "participant"
    columns: tuple[str, ...] = ()


class NewResults(FrozenModel):
    """The fields of `ResultsSettings` that differ from the defaults, and optional covariates."""

    settings: dict[str, Any] = Field(default={})
    covariates: CovariateTable | None = None


class NewExplanation(FrozenModel):
    """The negotiation `steps` to explain, by default all, and the columns to compare them `by`.

    `columns` are further groupings from the CSV text `table`, which has a row for each participant.
    """

    steps: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    table: str = ""
    columns: tuple[str, ...] = ()
    search: ExplainOptions = ExplainOptions()


@router.get("/protocols")
def list_protocols(db: Db, study: CurrentStudy) -> list[RegisteredProtocol]:
    """List the registered protocols, newest first."""
    return [
        RegisteredProtocol(
            hash=item.hash,
            document=item.document,
            deviations=find_deviations(db, study, item.document),
        )
        for item in list_registrations(db, study)
    ]


@router.post("/protocols", status_code=201)
def create_protocol(
    request: Request,
    db: Db,
    study: CurrentStudy,
    primary: PrimaryEstimand,
    exclusions: Annotated[ExclusionRules | None, Body()] = None,
) -> RegisteredProtocol:
    """Register or amend the protocol."""
    comparisons = load_comparisons(request, db, study)
    if get_comparison_fields(primary) not in comparisons.values():
        raise InputError("is not among the comparisons in analysis-options", ("primary",))
    register_protocol(db, study, primary, exclusions or ExclusionRules())
    return list_protocols(db, study)[0]


router.get("/protocols/{digest}.json")(download_protocol)


@router.get("/analysis-options")
def fetch_analysis_options(
    request: Request, db: Db, study: CurrentStudy, kind: SelectedKind
) -> AnalysisOptions:
    """Get what a protocol or an analysis can refer to, and an analysis's default settings."""
    options = load_options(db, study, kind)
    return AnalysisOptions(
        games={key: game.title for key, game in options.games.items()},
        conditions=options.conditions,
        scores=options.scores,
        comparisons=load_comparisons(request, db, study),
        defaults=_load_defaults(db, study, options),
    )


@router.get("/results")
def list_results(db: Db, study: CurrentStudy, kind: SelectedKind) -> list[JobInfo]:
    """List the jobs of the study's population analyses, newest first."""
    return [JobInfo(**job._asdict()) for job in service.list_results_jobs(db, study, kind)]


@router.post("/results", status_code=202, max_body_size=MAX_TABLE_MB * 10**6)
def start_results(
    db: Db, user: Researcher, study: CurrentStudy, kind: SelectedKind, new: NewResults
) -> JobInfo:
    """Start a population analysis. By default it follows the registered protocol."""
    defaults = _load_defaults(db, study, load_options(db, study, kind))
    if defaults is None:
        raise InputError("This study has no game to analyse.")
    settings = validate_values(ResultsSettings, dict(defaults) | new.settings)
    upload = None
    if table := new.covariates:
        upload = CovariateUpload(table.table.encode(), table.id_column, table.columns)
    return fetch_job(db, user, service.start_results(db, study, kind, settings, upload))


@router.post("/results/{job_id}/models", status_code=202)
def compare_models(db: Db, job: ResultsJob) -> JobInfo:
    """Start comparing player models. It adds `models.csv` to the files of the analysis."""
    comparison.start_comparison(db, _require_done(job))
    started = comparison.load_comparison(db, job).job
    assert started is not None
    return JobInfo(**started._asdict())


@router.post("/results/{job_id}/rules", status_code=202)
def find_rules(db: Db, user: Researcher, job: ResultsJob) -> JobInfo:
    """Start the search for simple rules in the sample of an analysis."""
    sample = comparison.load_primary_sample(db, _require_done(job).id)
    return fetch_job(db, user, start_heuristics(db, job.owner_id, job.title, sample, job))


@router.post("/explain", status_code=202, max_body_size=MAX_TABLE_MB * 10**6)
def explain_negotiations(db: Db, user: Researcher, export: Export, new: NewExplanation) -> JobInfo:
    """Start explaining the study's finished negotiations."""
    names = negotiations.get_negotiation_names(export)
    if unknown := set(new.steps) - set(names):
        raise InputError(f"this study has no negotiation named {min(unknown)!r}", ("steps",))
    table = new.table.encode()
    offers = negotiations.collect_offers(export, new.steps or names, new.by, table, new.columns)
    return fetch_job(db, user, negotiations.start_offers_analysis(export, offers, new.search))


def _load_defaults(db: Database, study: Study, options: ResultsOptions) -> ResultsSettings | None:
    document = next((item.document for item in list_registrations(db, study)), None)
    return get_default_settings(options, document) if options.games else None


def _require_done(job: JobRecord) -> JobRecord:
    if job.status != "done":
        raise HTTPException(409, f"The status of this analysis is {job.status}, not done.")
    return job
