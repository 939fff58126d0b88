"""The table that links studies to designs, and the migration that fills it."""

import pytest
import sqlalchemy as sa
from alembic import command
from tests.app.helpers import PATH, import_design, read_rows
from tests.app.study_helpers import StudyClient, run_participant

from playprint_app.composition import build_metadata, collect_withdrawal_handlers
from playprint_app.db.backups import create_backup, open_backup
from playprint_app.db.migrations import build_alembic_config, migrate_database
from playprint_app.play.estimator import complete_pending_moves
from playprint_app.retention.restore import restore_backup
from playprint_app.studies.tables import study_designs

RELEASED_REVISION = "0006"


def reflect_tables(connection):
    schema = sa.MetaData()
    schema.reflect(connection, only=lambda name, _: name in build_metadata().tables)
    return schema.sorted_tables


def rebuild_at_released_schema(db):
    """Recreate the tables as they were released, with their rows. Return the row counts."""
    complete_pending_moves(db, set())
    with db.write() as connection:
        contents = {
            table.name: connection.execute(table.select()).mappings().all()
            for table in reflect_tables(connection)
        }
        build_metadata().drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
    command.upgrade(build_alembic_config(db), RELEASED_REVISION)
    with db.write() as connection:
        tables = reflect_tables(connection)
        for table in tables:
            for row in contents[table.name]:
                connection.execute(table.insert(), {c.name: row[c.name] for c in table.c})
    return {table.name: len(contents[table.name]) for table in tables}


@pytest.fixture
def revised_study(owner, outsider):
    """A shared study, and the id of the design that replaced its first one."""
    study = StudyClient(owner, ["game"])
    design_id = import_design(owner, PATH).split("/")[-1]
    owner.post(f"{study.url}/steps/0", data={"name": "game", "design": design_id})
    owner.post(f"/sharing{study.url}", data={"email": "outsider@example.org"})
    return study, design_id


def test_shared_study_grants_access_to_designs_of_all_versions(owner, outsider, revised_study):
    study, design_id = revised_study
    unused_design_id = import_design(owner, PATH).split("/")[-1]
    design_ids = (study.design_id, design_id, unused_design_id)
    assert [outsider.get(f"/designs/{key}").status_code for key in design_ids] == [200, 200, 404]


def test_links_are_copied_and_deleted_with_study(db, owner, revised_study):
    study, design_id = revised_study
    clone_id = owner.post(f"{study.url}/clone").url.path.split("/")[2]
    owner.post(f"{study.url}/delete", data={"confirmation": "erase"})
    assert read_rows(db, study_designs) == [(clone_id, design_id)]


@pytest.mark.parametrize("upgrade", ["migrate", "restore"])
def test_upgrade_backfills_links_and_keeps_rows(
    db, owner, anonymous_client, revised_study, tmp_path, upgrade
):
    study, design_id = revised_study
    run_participant(study, anonymous_client)
    StudyClient(owner, ["consent"])
    expected = read_rows(db, study_designs)
    assert set(expected) == {(study.id, study.design_id), (study.id, design_id)}

    row_counts = rebuild_at_released_schema(db)
    create_backup(db, tmp_path / "released.sqlite")
    migrate_database(db)
    if upgrade == "restore":
        with db.write() as connection:
            connection.execute(study_designs.delete())
        with open_backup(tmp_path / "released.sqlite", tmp_path) as backup:
            restore_backup(backup, db, build_metadata(), collect_withdrawal_handlers())
    assert read_rows(db, study_designs) == expected
    tables = build_metadata().tables
    assert {name: len(read_rows(db, tables[name])) for name in row_counts} == row_counts
