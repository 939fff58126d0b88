"""Declares the API's reference page. `composition.create_app` mounts the API itself."""

from playprint_app.runtime.wiring import Feature
lazy from playprint_app.api import reference_routes

FEATURE = Feature(routers=lambda: (reference_routes.router,))
