"""Declares the negotiation feature."""

from playprint_app.runtime.wiring import Feature
lazy from playprint_app.negotiation import analysis_routes, routes

FEATURE = Feature(routers=lambda: (routes.router, analysis_routes.router))
