"""Declares the health and readiness endpoints."""

from playprint_app.runtime.wiring import Feature
lazy from playprint_app.runtime import readiness

FEATURE = Feature(routers=lambda: (readiness.router,))
