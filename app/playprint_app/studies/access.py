"""FastAPI dependencies that load an authorized study and select a participant kind."""

from typing import Annotated

from fastapi import Depends

from playprint_app.accounts.access import Researcher, load_row
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study, build_study
from playprint_app.studies.tables import studies
from playprint_app.web.pages import Db


def _load_study(db: Db, user: Researcher, study_id: str) -> Study:
    return build_study(db, load_row(db, user, studies, study_id))


async def _get_kind(simulated: bool = False) -> ParticipantKind:
    return "bot" if simulated else "participant"


CurrentStudy = Annotated[Study, Depends(_load_study)]
# Real and simulated participants are always displayed and exported separately.
SelectedKind = Annotated[ParticipantKind, Depends(_get_kind)]
