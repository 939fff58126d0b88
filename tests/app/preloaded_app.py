"""Imported only by the fork server of `forked_commands`: loads what every server would load."""

import gc

from tests.app.helpers import FAST_HASHER

import playprint_app.runtime.server  # noqa: F401
from playprint_app.accounts import service
from playprint_app.composition import FEATURES, build_templates, create_app
from playprint_app.db.database import Database
from playprint_app.runtime.settings import Settings

service.password_hasher = FAST_HASHER
create_app(Settings(), Database("sqlite:///never-opened"))
templates = build_templates(FEATURES, "")
for name in templates.list_templates(extensions=["html"]):
    templates.get_template(name)
gc.freeze()  # a collection in a child would copy every page
