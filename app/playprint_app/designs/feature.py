"""Declares the designs feature."""

from playprint_app.accounts.tables import shares
from playprint_app.designs import tables
from playprint_app.runtime.wiring import Feature, Shareable, ShareRule
lazy from playprint.evaluation.retest import describe_population
lazy from playprint_app.designs import drawing, editor_routes, report_routes, report_summary, routes
lazy from playprint_app.designs.layout.elements import format_probability
lazy from playprint_app.designs.planner_job import PLANNER_JOB
lazy from playprint_app.designs.preparation_jobs import PREPARATION_JOBS
lazy from playprint_app.designs.report_job import REPORT_JOB
lazy from playprint_app.designs.search_job import SEARCH_JOB

_RIGHTS = "They can play it, edit a copy and use it in studies. Your plays of it stay private."

FEATURE = Feature(
    tables=tables,
    shareables=(Shareable("designs", "design", tables.designs, "name", _RIGHTS),),
    share_rules=(ShareRule(tables.designs, tables.designs.c.id == shares.c.item_id),),
    # Reports come first, or /designs/compare would match /designs/{design_id}.
    routers=lambda: (report_routes.router, routes.router, editor_routes.router),
    job_types=lambda: (SEARCH_JOB, *PREPARATION_JOBS, REPORT_JOB, PLANNER_JOB),
    template_filters=lambda: (
        drawing.draw_boards,
        drawing.describe_design,
        format_probability,
        describe_population,
        report_summary.format_coverage,
        report_summary.find_weaknesses,
        report_summary.are_comparable,
        report_summary.format_model_name,
        report_summary.find_search_request,
    ),
)
