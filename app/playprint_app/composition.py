"""Lists the features, and builds the application, the worker and the templates from them.

Importing this module loads tables and declarations only. Routes and PyTorch load on first use.
"""

import gc
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from threading import Thread
from typing import NoReturn

import sqlalchemy as sa
lazy import jinja2
lazy from fastapi import APIRouter, FastAPI

from playprint_app.accounts import feature as accounts
from playprint_app.analyses import feature as analyses
from playprint_app.api import feature as api
from playprint_app.db.database import Database, metadata
from playprint_app.designs import feature as designs
from playprint_app.erasure import feature as erasure
from playprint_app.exports import feature as exports
from playprint_app.jobs import feature as jobs
from playprint_app.jobs.kinds import JobKind
from playprint_app.negotiation import feature as negotiation
from playprint_app.play import feature as play
from playprint_app.preregistration import feature as preregistration
from playprint_app.runtime import feature as runtime
from playprint_app.runtime.resources import TEMPLATE_DIRECTORY
from playprint_app.runtime.settings import Settings
from playprint_app.runtime.wiring import Feature, WithdrawalHandler
from playprint_app.studies import feature as studies
from playprint_app.web import feature as web
lazy from playprint_app.accounts.throttle import Throttle
lazy from playprint_app.api.application import API_ROOT, create_api
lazy from playprint_app.jobs.workflow import run_jobs
lazy from playprint_app.negotiation.step import NegotiationStep
lazy from playprint_app.negotiation.svo_step import SvoStep
lazy from playprint_app.play.estimator import run_estimator
lazy from playprint_app.play.move_log import MoveLog
lazy from playprint_app.runtime.forked_process import ForkedProcess
lazy from playprint_app.studies.classroom.join_codes import GuessThrottle
lazy from playprint_app.studies.participation.feedback import FeedbackRenderer, FeedbackResources
lazy from playprint_app.studies.participation.session_cache import SessionCache
lazy from playprint_app.studies.protocol_type import build_protocol_type
lazy from playprint_app.studies.repository import set_protocol_type
lazy from playprint_app.studies.steps.base import Step
lazy from playprint_app.studies.steps.check import CheckStep
lazy from playprint_app.studies.steps.consent import ConsentStep
lazy from playprint_app.studies.steps.game import GameStep
lazy from playprint_app.studies.steps.practice import PracticeStep
lazy from playprint_app.studies.steps.questionnaire import QuestionnaireStep
lazy from playprint_app.studies.steps.reading import DebriefStep, InstructionsStep
lazy from playprint_app.studies.steps.session import SessionStep
lazy from playprint_app.web.body_limit import BodyLimitMiddleware
lazy from playprint_app.web.error_pages import add_error_pages
lazy from playprint_app.web.pages import TemplateEnvironment
lazy from playprint_app.web.security import SecurityMiddleware
lazy from playprint_app.web.static_files import create_static_app
lazy from playprint_app.web.sub_path import SubPathMiddleware, install_url_prefix
lazy from playprint_app.web.submissions import SubmissionMiddleware

type Features = tuple[Feature, ...]

# Routes are matched in this order, so the busiest come first.
FEATURES: Features = (
    studies.PARTICIPATION,
    accounts.FEATURE,
    jobs.FEATURE,
    designs.FEATURE,
    play.FEATURE,
    studies.FEATURE,
    negotiation.FEATURE,
    exports.FEATURE,
    preregistration.FEATURE,
    analyses.FEATURE,
    api.FEATURE,
    erasure.FEATURE,
    runtime.FEATURE,
    web.FEATURE,
)
MAX_BODY_BYTES = 4_000_000


def get_step_kinds() -> tuple[type[Step], ...]:
    """Return the step kinds. Their order is also that of the wording keys in stored protocols."""
    return (
        ConsentStep,
        InstructionsStep,
        PracticeStep,
        CheckStep,
        GameStep,
        NegotiationStep,
        SvoStep,
        QuestionnaireStep,
        SessionStep,
        DebriefStep,
    )


def create_app(
    settings: Settings,
    db: Database,
    features: Features = FEATURES,
    feedback_process: ForkedProcess[FeedbackResources] | None = None,
) -> FastAPI:
    """Build the web application.

    Args:
        settings: The server's settings.
        db: A database that is already migrated.
        features: The features to serve.
        feedback_process: The process that renders live feedback, if not this one.

    Returns:
        The application. Routes read what the features declare from its `state`.
    """
    protocol_type = build_protocol_type(get_step_kinds())
    set_protocol_type(db, protocol_type)
    app = FastAPI(
        title="Playprint",
        openapi_url=None,
        lifespan=_manage_lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # URLs contain tokens
    )
    app.state.settings = settings
    app.state.db = db
    app.state.move_log = MoveLog(db)
    app.state.session_cache = SessionCache(app.state.move_log)
    app.state.throttle = Throttle()
    app.state.guess_throttle = GuessThrottle()
    app.state.templates = build_templates(features, settings.path_prefix)
    app.state.feedback_renderer = FeedbackRenderer(
        feedback_process or ForkedProcess(lambda: FeedbackResources(db, app.state.templates))
    )
    app.state.job_types = collect_job_types(features)
    app.state.withdrawal_handlers = collect_withdrawal_handlers(features)
    app.state.error_renderers = [item for feature in features for item in feature.error_renderers()]
    app.state.share_rules = tuple(rule for feature in features for rule in feature.share_rules)
    app.state.shareables = _index_by_name(
        (shareable.section, shareable) for feature in features for shareable in feature.shareables
    )
    app.add_middleware(BodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(SubmissionMiddleware, db=db)
    app.add_middleware(SecurityMiddleware, htmx_url=settings.htmx_url, origin=settings.origin)
    if settings.origin and settings.path_prefix:
        app.add_middleware(SubPathMiddleware, origin=settings.origin, prefix=settings.path_prefix)
    add_error_pages(app)
    for feature in features:
        for router in feature.routers():
            if isinstance(router, APIRouter):
                app.include_router(router)
            else:
                app.router.routes.append(router)
    app.state.api = create_api(app.state, protocol_type)
    app.mount(API_ROOT, app.state.api)
    app.mount("/static", create_static_app())
    return app


def create_feedback_resources(settings: Settings) -> FeedbackResources:
    """Open the migrated database of `settings`, and load the templates, in the feedback process."""
    db = Database(settings.effective_database_url)
    set_protocol_type(db, build_protocol_type(get_step_kinds()))
    resources = FeedbackResources(db, build_templates(FEATURES, settings.path_prefix))
    gc.freeze()
    return resources


def run_worker(db: Database, worker_id: str, features: Features = FEATURES) -> NoReturn:
    """Run queued jobs, and compute the estimates of pending moves, until the process ends.

    Args:
        db: A database that is already migrated.
        worker_id: The id under which this worker claims and resumes jobs.
        features: The features whose job types it runs.
    """
    set_protocol_type(db, build_protocol_type(get_step_kinds()))
    job_types = collect_job_types(features)
    Thread(target=run_estimator, args=(db,), name="estimator", daemon=True).start()
    run_jobs(db, worker_id, job_types)


@cache
def build_templates(features: Features = FEATURES, path_prefix: str = "") -> jinja2.Environment:
    """Return the template environment of `features`, for pages served under `path_prefix`."""
    templates = TemplateEnvironment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    if path_prefix:
        install_url_prefix(templates, path_prefix)
    filters = (function for feature in features for function in feature.template_filters())
    templates.filters.update(_index_by_name((function.__name__, function) for function in filters))
    variables = (item for feature in features for item in feature.template_globals().items())
    templates.globals.update(_index_by_name(variables), JOB_KINDS=collect_job_types(features))
    return templates


@cache
def build_metadata(features: Features = FEATURES) -> sa.MetaData:
    """Return the schema that `features` declare, whichever other modules have been imported."""
    schema = sa.MetaData(naming_convention=metadata.naming_convention)
    for module in filter(None, (feature.tables for feature in features)):
        for table in vars(module).values():
            if isinstance(table, sa.Table) and table.name not in schema.tables:
                table.to_metadata(schema)
    return schema


def collect_job_types(features: Features = FEATURES) -> Mapping[str, JobKind]:
    """Return the job types of `features` by name."""
    job_types = (job_type for feature in features for job_type in feature.job_types())
    return _index_by_name((job_type.name, job_type) for job_type in job_types)


def collect_withdrawal_handlers(features: Features = FEATURES) -> tuple[WithdrawalHandler, ...]:
    """Return the withdrawal handlers of `features`, in order."""
    return tuple(handler for feature in features for handler in feature.withdrawal_handlers)


def _index_by_name[Value](items: Iterable[tuple[str, Value]]) -> Mapping[str, Value]:
    index: dict[str, Value] = {}
    for name, value in items:
        if name in index:
            raise ValueError(f"features declare the name {name!r} more than once")
        index[name] = value
    return frozendict(index)


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    # A full collection would traverse all of PyTorch's objects and block every request meanwhile.
    gc.freeze()
    yield
    gc.unfreeze()
    app.state.move_log.close()
    app.state.feedback_renderer.close()
