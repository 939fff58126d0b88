"""Each test gets a separate copy of a migrated database, on both SQLite and PostgreSQL."""

import random
import shutil
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from uuid import uuid4

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from sqlalchemy.util import LRUCache
from tests.app.helpers import FAST_HASHER, PASSWORD
from tests.engine.conftest import short_schedule  # noqa: F401

from playprint_app.accounts import service
from playprint_app.composition import FEATURES, create_app
from playprint_app.db.database import Database
from playprint_app.db.migrations import migrate_database
from playprint_app.runtime.settings import Settings


@pytest.fixture(autouse=True)
def seed_secrets(monkeypatch):
    """Seed coin flips and bonus draws, so that test results are deterministic."""
    rng = random.Random(1)
    seeded_secrets = SimpleNamespace(token_hex=lambda size: rng.randbytes(size).hex())
    for module in ("studies.participation.enrolment", "play.repository"):
        monkeypatch.setattr(f"playprint_app.{module}.secrets", seeded_secrets)


def migrate_url(url):
    db = Database(url)
    migrate_database(db)
    db.close()


@pytest.fixture(scope="session")
def copy_sqlite(tmp_path_factory):
    template = tmp_path_factory.mktemp("databases") / "template"
    migrate_url(f"sqlite:///{template}")

    @contextmanager
    def copy(name):
        with TemporaryDirectory(dir=template.parent) as directory:
            yield f"sqlite:///{shutil.copy(template, Path(directory, name))}"

    return copy


@pytest.fixture(scope="session")
def copy_postgresql(postgres):
    admin = sa.create_engine(postgres.get_url(), isolation_level="AUTOCOMMIT")

    def execute(statement):
        with admin.connect() as connection:
            connection.exec_driver_sql(statement)

    @contextmanager
    def copy(name):
        execute(f"CREATE DATABASE {name} TEMPLATE migrated")
        yield postgres.get_url(name)
        execute(f"DROP DATABASE {name} WITH (FORCE)")

    execute("CREATE DATABASE migrated")
    migrate_url(postgres.get_url("migrated"))
    yield copy
    admin.dispose()


@pytest.fixture(scope="session")
def share_compiled_statements():
    """Return a function that makes engines share compiled SQL, which is cached by dialect."""
    dialects, statements = {}, LRUCache(5000)

    def share(engine):
        if engine.name not in dialects:
            engine.connect().close()  # initialises the dialect
        engine.dialect = dialects.setdefault(engine.name, engine.dialect)
        engine.update_execution_options(compiled_cache=statements)

    return share


@pytest.fixture
def create_database(request, share_compiled_statements):
    """Return a function that creates an empty database of a dialect, dropped after the test."""
    with ExitStack() as stack:

        def create(dialect):
            url = stack.enter_context(request.getfixturevalue(f"copy_{dialect}")(f"t{uuid4().hex}"))
            db = stack.enter_context(closing(Database(url)))
            share_compiled_statements(db.engine)
            return db

        yield create


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, create_database):
    return create_database(request.param)


@pytest.fixture
def features():
    return FEATURES


@pytest.fixture
def app(db, features, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "password_hasher", FAST_HASHER)
    return create_app(Settings(data_dir=tmp_path, database_url=db.url), db, features)


@pytest.fixture
def anonymous_client(app):
    with TestClient(app) as client:
        yield client


def sign_up_researcher(app, db, email):
    with db.write() as connection:
        token = service.invite_user(connection)
    with TestClient(app) as client:
        form = {"email": email, "password": PASSWORD}
        assert client.post(f"/join/{token}", data=form, follow_redirects=False).status_code == 303
        yield client


@pytest.fixture
def owner(app, db):
    yield from sign_up_researcher(app, db, "owner@example.org")


@pytest.fixture
def outsider(app, db):
    yield from sign_up_researcher(app, db, "outsider@example.org")
