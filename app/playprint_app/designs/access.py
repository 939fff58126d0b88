"""Dependencies shared by the routes of a single design."""

from threading import Lock
from typing import Annotated

from fastapi import Depends

from playprint_app.accounts.access import Researcher, load_row
from playprint_app.designs.repository import DesignRecord
from playprint_app.designs.tables import designs
from playprint_app.web.pages import Db

# Serialises requests that simulate players, so that a CPU core stays free for live play.
simulation_lock = Lock()


def load_design_record(db: Db, user: Researcher, design_id: str) -> DesignRecord:
    """Return the record of `design_id`, or raise a 404 error if `user` cannot access it."""
    return DesignRecord(**load_row(db, user, designs, design_id)._asdict())


def _load_owned_record(db: Db, user: Researcher, design_id: str) -> DesignRecord:
    return DesignRecord(**load_row(db, user, designs, design_id, owner_only=True)._asdict())


VisibleDesign = Annotated[DesignRecord, Depends(load_design_record)]
OwnedDesign = Annotated[DesignRecord, Depends(_load_owned_record)]
