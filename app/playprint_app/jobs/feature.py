"""Declares the jobs feature."""

from playprint_app.accounts.tables import shares
from playprint_app.jobs import tables
from playprint_app.runtime.wiring import Feature, ShareRule
lazy from playprint_app.jobs import routes

FEATURE = Feature(
    tables=tables,
    share_rules=(
        ShareRule(tables.jobs, tables.jobs.c.id == shares.c.item_id),
        ShareRule(tables.jobs, tables.jobs.c.subject == shares.c.item_id),
    ),
    routers=lambda: (routes.router,),
)
