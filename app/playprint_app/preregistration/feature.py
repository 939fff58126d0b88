"""Declares the preregistration feature."""

from playprint_app.preregistration import tables
from playprint_app.runtime.wiring import Feature
lazy from playprint_app.preregistration import routes

FEATURE = Feature(tables=tables, routers=lambda: (routes.router,))
