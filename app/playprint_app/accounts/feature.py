"""Declares the accounts feature."""

from playprint_app.accounts import tables
from playprint_app.runtime.wiring import Feature
lazy from playprint_app.accounts import (
    account_routes,
    admin_routes,
    routes,
    sharing_routes,
    token_routes,
)

FEATURE = Feature(
    tables=tables,
    routers=lambda: (
        routes.router,
        account_routes.router,
        admin_routes.router,
        sharing_routes.router,
        token_routes.router,
    ),
)
