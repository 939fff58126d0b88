"""Declares the play feature."""

from playprint_app.play import tables
from playprint_app.runtime.wiring import Feature
lazy from playprint.inference.flags import explain_flag
lazy from playprint_app.play import play_view, researcher_routes, routes

FEATURE = Feature(
    tables=tables,
    routers=lambda: (routes.router, researcher_routes.router),
    template_filters=lambda: (explain_flag, play_view.render_position, play_view.call_cached),
)
