"""Studies that have been open keep their cap and their promised fee under the new defaults"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

studies = sa.table(
    "studies", sa.column("id"), sa.column("state"), sa.column("recruitment", sa.JSON())
)
PREVIOUS_BEHAVIOUR = {
    "prolific": {"enforce_cap": True},
    "connect": {"enforce_cap": True},
    "sona": {"course_credit": False},
}


def upgrade() -> None:
    connection = op.get_bind()
    for row in connection.execute(sa.select(studies).where(studies.c.state != "draft")).all():
        if settings := PREVIOUS_BEHAVIOUR.get(row.recruitment.get("way")):
            update = studies.update().where(studies.c.id == row.id)
            connection.execute(update.values(recruitment=settings | row.recruitment))
