"""A handle on SQLite or PostgreSQL, and column types that behave identically in both."""

import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

type Row = sa.Row[*tuple[Any, ...]]
type Parameters = Mapping[str, Any] | None

# The database is unreachable, full or overloaded. A retry can succeed.
OUTAGE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
DISK_FULL_MESSAGE = (
    "The server's disk is full, so nothing can be saved. Try again once it has room."
)

log = logging.getLogger(__name__)

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


class Database:
    """A connection pool for the SQLAlchemy `url`. Reads never wait for a writer."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.is_sqlite = url.startswith("sqlite")
        self.engine = sa.create_engine(
            url,
            pool_size=10,
            max_overflow=20,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,  # errors are logged, and parameters hold tokens
            connect_args={} if self.is_sqlite else {"connect_timeout": 10},
        )
        self.file = Path(self.engine.url.database or "") if self.is_sqlite else None
        self.info: dict[str, Any] = {}  # per-handle configuration, like `sa.Connection.info`
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Yield a write transaction that commits when the block exits without an exception."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A transaction that reads first cannot wait for the write lock; it just fails.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def open_snapshot(self) -> Iterator[Database]:
        """Yield a handle whose reads all see the database as it was at the first of them.

        It is for one thread at a time. Its writes use other connections, so it does not see them.
        """
        with self.engine.connect() as connection, ExitStack() as open_results:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield _Snapshot(self, connection, open_results)

    @contextmanager
    def open_transaction(self) -> Iterator[Database]:
        """Yield a handle, for one thread, whose reads and writes are all in one transaction."""
        with self.write() as connection, ExitStack() as open_results:
            yield _Transaction(self, connection, open_results)

    def execute_write(self, statement: sa.Executable) -> None:
        """Execute `statement` in a write transaction of its own.

        SQLite locks, writes and commits within one call, so no writer waits for this thread to get
        the GIL.
        """
        with self.engine.begin() as connection:
            connection.execute(statement)

    def fetch_rows(self, query: sa.Executable, parameters: Parameters = None) -> Sequence[Row]:
        """Return all rows of `query`, with the values `parameters` for any `sa.bindparam`."""
        with self._connect() as connection:
            return connection.execute(query, parameters).all()

    def fetch_row(self, query: sa.Executable) -> Row | None:
        """Return the first row of `query`, or None."""
        with self._connect() as connection:
            return connection.execute(query).first()

    def fetch_records[Record](
        self, query: sa.Executable, record_type: type[Record]
    ) -> list[Record]:
        """Return a `record_type` for each row, with the selected columns as keyword arguments."""
        return [record_type(**row._asdict()) for row in self.fetch_rows(query)]

    def fetch_record[Record](
        self, query: sa.Executable, record_type: type[Record]
    ) -> Record | None:
        """Return the first row as a `record_type`, or None if there is no row."""
        row = self.fetch_row(query)
        return None if row is None else record_type(**row._asdict())

    def fetch_scalar(self, query: sa.Executable) -> Any:
        """Return the first column of the first row of `query`, or None."""
        with self._connect() as connection:
            return connection.scalar(query)

    def stream_rows(self, query: sa.Executable, batch_size: int = 2000) -> Iterator[Row]:
        """Yield the rows of `query`, with at most `batch_size` of them in memory."""
        with self._connect() as connection:
            yield from connection.execute(query, execution_options={"yield_per": batch_size})

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        return self.engine.connect()

    # A snapshot equals its database, so that they share the caches of immutable rows.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Database) and other.engine is self.engine

    def __hash__(self) -> int:
        return hash(self.engine)


class _Snapshot(Database):
    """A copy of `db` that reads in the transaction of `connection`."""

    def __init__(self, db: Database, connection: sa.Connection, open_results: ExitStack) -> None:
        vars(self).update(vars(db))
        self._connection, self._open_results = connection, open_results

    def stream_rows(self, query: sa.Executable, batch_size: int = 2000) -> Iterator[Row]:
        result = self._connection.execute(query, execution_options={"yield_per": batch_size})
        # The cursor of an abandoned download would keep SQLite's read transaction open.
        yield from self._open_results.enter_context(result)

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        return nullcontext(self._connection)


class _Transaction(_Snapshot):
    """A copy of `db` that also writes in the transaction of `connection`."""

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        yield self._connection

    def execute_write(self, statement: sa.Executable) -> None:
        self._connection.execute(statement)


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # `write` begins transactions itself
    connection.execute("PRAGMA secure_delete=ON")  # an update also frees a copy of its row
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def get_outage_cause(error: Exception) -> str:
    """Return the first line of the driver's `error`, for logs. Later lines can quote row data."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def log_outage(error: Exception, summary: str = "The database failed") -> None:
    """Log `summary` and the cause of `error`, without row data."""
    log.error("%s: %s", summary, get_outage_cause(error))


def get_outage_message(error: Exception) -> str:
    """Return the user-facing message for `error`, which is one of `OUTAGE_ERRORS`."""
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    if code in ("SQLITE_FULL", "53100"):
        return DISK_FULL_MESSAGE
    return "The database is unavailable. Try again in a moment."


def insert_if_new(connection: sa.Connection, table: sa.Table) -> sa.Insert:
    """Return an INSERT into `table`, in the dialect of `connection`, that skips duplicate keys."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


class UtcTime(sa.TypeDecorator[datetime]):
    """An aware datetime, stored as naive UTC in both databases because SQLite drops time zones."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Text(sa.TypeDecorator[str]):
    """Text that may come from a user. NUL is replaced, because PostgreSQL rejects it."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}")


def get_utc_now() -> datetime:
    """Return the current time as an aware UTC datetime."""
    return datetime.now(UTC)


def generate_id() -> str:
    """Return a random id of 16 hexadecimal digits."""
    return secrets.token_hex(8)


def generate_token() -> str:
    """Return a random URL-safe secret for a link or a cookie."""
    return secrets.token_urlsafe(18)


def make_created_at_column() -> sa.Column[datetime]:
    """Return a new `created_at` column that defaults to the time of insertion."""
    return sa.Column("created_at", UtcTime, nullable=False, default=get_utc_now)
