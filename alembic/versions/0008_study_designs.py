"""The designs that each study uses"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    study_designs = op.create_table(
        "study_designs",
        sa.Column("study_id", sa.Text(), nullable=False),
        sa.Column("design_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_study_designs_study_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["design_id"], ["designs.id"], name=op.f("fk_study_designs_design_id")
        ),
        sa.PrimaryKeyConstraint("study_id", "design_id", name=op.f("pk_study_designs")),
    )
    connection = op.get_bind()
    design_ids = set(connection.scalars(sa.text("SELECT id FROM designs")))
    versions = connection.execute(sa.text("SELECT study_id, protocol FROM study_versions"))
    links = {
        (study_id, step["design"])
        for study_id, protocol in versions
        for step in json.loads(protocol)["steps"]
        if step.get("design") in design_ids
    }
    rows = [{"study_id": study_id, "design_id": design_id} for study_id, design_id in sorted(links)]
    op.bulk_insert(study_designs, rows)
