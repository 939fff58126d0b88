"""A SONA study with free-text answers, and searches of a database's bytes."""

from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa
from tests.app.helpers import read_rows
from tests.app.study_helpers import SURVEY, StudyClient, submit_forms
from typer.testing import CliRunner

from playprint_app.cli.admin import commands
from playprint_app.studies.tables import participants

SONA = {"way": "sona", "completed": {"url": "https://sona.example.org/?survey_code=XXXX"}}


def create_sona_study(owner, steps=(SURVEY,)):
    return StudyClient(owner, list(steps), recruitment=SONA, payment={"endowment": 1})


def get_code(index):
    return f"sona{index:04}z"


def get_answer(index):
    return f"private-answer-{index:04}"


def compute_plain_hash(study, index):
    return sha256(f"{study.id} participant id {get_code(index)}".encode()).hexdigest()


def find_participant(db, index):
    return db.fetch_row(sa.select(participants).filter_by(recruiter_id=get_code(index)))


def complete_study(db, study, client, index, page=None):
    """Finish as participant `index`, from `page` or from the start, and return their row."""
    page = page or study.enrol(client, survey_code=get_code(index))
    submit_forms(
        client, page, **{"answer.remark": f"{get_answer(index)} {'x' * (index * 37 % 400)}"}
    )
    return find_participant(db, index)


def withdraw_participant(client, row):
    assert client.post(f"/part/{row.token}/withdraw").status_code == 200


def pay_bonuses(study):
    study.owner.post(f"{study.url}/bonuses")
    file_count = len(study.call_api("GET", "/bonuses").json())
    response = study.owner.post(f"{study.url}/bonuses/{file_count}", data={"is_paid": "true"})
    assert response.status_code == 200


def purge_study(study):
    study.call_api("PATCH", json={"state": "closed"})
    assert study.owner.post(f"{study.url}/purge", data={"confirmation": "erase"}).status_code == 200


def run_command(db, data_dir, *arguments):
    env = {"PLAYPRINT_DATABASE_URL": db.url, "PLAYPRINT_DATA_DIR": str(data_dir)}
    result = CliRunner().invoke(commands, list(map(str, arguments)), input="replace", env=env)
    assert result.exit_code == 0, repr(result.exception)


def read_database_bytes(db):
    """Read the SQLite file and its WAL, or every file of the PostgreSQL database."""
    if db.file:
        files = [db.file, Path(f"{db.file}-wal")]
    else:
        with db.engine.connect() as connection:
            connection.exec_driver_sql("CHECKPOINT")
        query = """SELECT current_setting('data_directory') || '/base/' || oid
            FROM pg_database WHERE datname = current_database()"""
        files = Path(db.fetch_scalar(sa.text(query))).iterdir()
    return b"".join(file.read_bytes() for file in files if file.exists())


def find_values(content, values):
    return [value for value in values if value.encode() in content]


def downgrade_to_0006(db, study, indices_by_token):
    """Give a database the schema and the plain hashes that version 0.1.0 wrote."""
    stored_rows = read_rows(db, participants)
    with db.write() as connection:
        for table in ("identity_keys", "pending_erasures", "ledger_entries", "study_designs"):
            connection.exec_driver_sql(f"DROP TABLE {table}")
        connection.exec_driver_sql("DROP TABLE design_comparisons")
        for table in ("media_chunks", "media_files"):
            connection.exec_driver_sql(f"DROP TABLE {table}")
        connection.exec_driver_sql("ALTER TABLE participants DROP COLUMN shown_at")
        connection.exec_driver_sql("ALTER TABLE designs DROP COLUMN is_archived")
        connection.exec_driver_sql("DROP INDEX ix_participants_first_session_id_session")
        connection.exec_driver_sql("ALTER TABLE studies DROP COLUMN is_stopped")
        connection.exec_driver_sql("ALTER TABLE participants DROP COLUMN has_link_condition")
        session_columns = "session", "first_session_id", "closes_at", "form_offset", "is_id_only"
        for column in ("is_test", "marked_at", "exclusion_reason", *session_columns):
            connection.exec_driver_sql(f"ALTER TABLE participants DROP COLUMN {column}")
        connection.exec_driver_sql("DROP TABLE form_submissions")
        connection.exec_driver_sql("DROP TABLE join_codes")
        connection.exec_driver_sql("DROP INDEX ix_moves_pending")
        connection.exec_driver_sql("ALTER TABLE users DROP COLUMN disabled_at")
        connection.exec_driver_sql("ALTER TABLE invitations DROP COLUMN created_by")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0006'")
        for row in stored_rows:
            if row.identity != row.token:
                identity = compute_plain_hash(study, indices_by_token[row.token])
                update = participants.update().filter_by(id=row.id)
                connection.execute(update.values(identity=identity))
