"""Declares the exports feature."""

from playprint_app.runtime.wiring import Feature
lazy from playprint_app.exports import routes

FEATURE = Feature(routers=lambda: (routes.router,))
