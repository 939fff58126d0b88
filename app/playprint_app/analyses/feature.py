"""Declares the analyses feature."""

from playprint_app.analyses.withdrawals import erase_analyses
from playprint_app.jobs.tables import jobs
from playprint_app.runtime.wiring import Feature, Shareable
lazy from playprint_app.analyses import (
    explanation,
    heuristics,
    heuristics_routes,
    reproduction,
    routes,
)
lazy from playprint_app.analyses.choices import routes as choice_routes
lazy from playprint_app.analyses.choices.service import CHOICE_ANALYSIS
lazy from playprint_app.analyses.results import routes as result_routes
lazy from playprint_app.analyses.results.comparison import MODEL_COMPARISON
lazy from playprint_app.analyses.results.service import RESULTS
lazy from playprint_app.analyses.validation import routes as validation_routes
lazy from playprint_app.analyses.validation import template as validation_template
lazy from playprint_app.analyses.validation.service import VALIDATION

_RIGHTS = "They can read it, download all its files, and delete it."

FEATURE = Feature(
    shareables=(Shareable("analyses", "analysis", jobs, "title", _RIGHTS),),
    withdrawal_handlers=(erase_analyses,),
    routers=lambda: (
        choice_routes.router,
        heuristics_routes.router,
        routes.router,
        result_routes.router,
        validation_routes.router,
    ),
    job_types=lambda: (
        explanation.EXPLANATION,
        heuristics.HEURISTICS,
        reproduction.REPRODUCTION,
        RESULTS,
        CHOICE_ANALYSIS,
        MODEL_COMPARISON,
        VALIDATION,
    ),
    template_globals=lambda: {"validation_template": validation_template},
)
