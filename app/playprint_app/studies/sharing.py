"""Share rules: a study grants access to its owner's designs in it, and to its plays."""

import sqlalchemy as sa

from playprint_app.accounts.tables import shares
from playprint_app.designs.tables import designs
from playprint_app.play.tables import plays
from playprint_app.runtime.wiring import ShareRule
from playprint_app.studies.tables import participants, step_plays, studies, study_designs

_USED_BY_STUDY = sa.exists().where(
    study_designs.c.study_id == shares.c.item_id, study_designs.c.design_id == designs.c.id
)
_PLAYED_IN_STUDY = sa.exists().where(
    step_plays.c.play_id == plays.c.id,
    step_plays.c.participant_id == participants.c.id,
    participants.c.study_id == shares.c.item_id,
)

SHARE_RULES = (
    ShareRule(studies, studies.c.id == shares.c.item_id),
    ShareRule(designs, _USED_BY_STUDY.correlate(shares, designs)),
    ShareRule(plays, _PLAYED_IN_STUDY.correlate(shares, plays)),
)
