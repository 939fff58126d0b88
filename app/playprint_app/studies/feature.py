"""Declares the studies feature, and separately the routes that participants use."""

from playprint_app.runtime.wiring import Feature, Shareable
from playprint_app.studies import sharing, tables
lazy from playprint_app.i18n.texts import isolate_signed_numbers
lazy from playprint_app.studies import messages, readiness, routes
lazy from playprint_app.studies.archive import routes as archive_routes
lazy from playprint_app.studies.classroom import routes as classroom_routes
lazy from playprint_app.studies.editor import parallel_forms, step_routes
lazy from playprint_app.studies.editor import routes as editor_routes
lazy from playprint_app.studies.media import routes as media_routes
lazy from playprint_app.studies.monitoring import routes as monitor_routes
lazy from playprint_app.studies.participation import bot_routes, bots, enrolment_routes
lazy from playprint_app.studies.participation.error_page import render_participant_error
lazy from playprint_app.studies.participation.routes import PLAY_ROUTES
lazy from playprint_app.studies.participation.routes import router as participant_router
lazy from playprint_app.studies.participation.visitors import render_visitor_error
lazy from playprint_app.studies.payment import routes as payment_routes
lazy from playprint_app.studies.sessions import entry_routes
lazy from playprint_app.studies.sessions import routes as session_routes
lazy from playprint_app.studies.sessions.schedule import UNSTARTED_LABELS

_RIGHTS = "They can edit it, run it, and download or delete its participants’ data."

PARTICIPATION = Feature(
    error_renderers=lambda: (render_participant_error, render_visitor_error),
    routers=lambda: (
        *PLAY_ROUTES,
        participant_router,
        enrolment_routes.router,
        entry_routes.router,
    ),
)
FEATURE = Feature(
    tables=tables,
    shareables=(Shareable("studies", "study", tables.studies, "name", _RIGHTS),),
    share_rules=sharing.SHARE_RULES,
    routers=lambda: (
        routes.router,
        archive_routes.router,
        bot_routes.router,
        step_routes.router,
        editor_routes.router,
        media_routes.router,
        monitor_routes.router,
        payment_routes.router,
        session_routes.router,
        classroom_routes.router,
    ),
    job_types=lambda: (bots.BOTS_JOB, parallel_forms.FORMS_JOB),
    template_filters=lambda: (
        messages.render_markdown,
        messages.render_with_media,
        isolate_signed_numbers,
    ),
    template_globals=lambda: {
        "STATUS_LABELS": monitor_routes.STATUS_LABELS,
        "SESSION_STATUS_LABELS": UNSTARTED_LABELS | monitor_routes.STATUS_LABELS,
        "readiness": readiness,
    },
)
