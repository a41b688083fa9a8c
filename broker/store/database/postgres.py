"""Implements `Database` for PostgreSQL."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    any_,
    cast,
    column,
    create_engine,
    event,
    func,
    make_url,
    select,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError

from broker.errors import StartupError
from broker.store.database.base import (
    READERS,
    DatabaseInUseError,
    DatabaseSpace,
    StillReadError,
    after_the_last_passage,
    trigrams,
)
from broker.store.database.pooler import shares_sessions
from broker.store.database.tables import metadata, passages

SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
LOCK = int.from_bytes(b"moorage")
LOCK_NOT_AVAILABLE = "55P03"
OLD_READER_SECONDS = 5

# A peer that has vanished is given up on within half a minute. The URL can override each of these.
_CLIENT_DEFAULTS = {
    "application_name": "moorage",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
# Every query here has an index, also when the statistics are too old to say so.
_SETTINGS = """
    SET client_encoding = 'UTF8'; SET lock_timeout = '3s'; SET enable_seqscan = off; SET jit = off;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""

_index = table("passage_index", column("id"), column("grams"))
_ADD = text("INSERT INTO passage_index VALUES (:id, array_to_tsvector(string_to_array(:grams, ' ')))")
_WHO_AM_I = text("SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()")
_SIZE = text("SELECT pg_total_relation_size('events') + 2 * pg_total_relation_size('passages')")
_SPACE = text("SELECT sum(pg_total_relation_size(name::regclass)) FROM unnest(CAST(:tables AS text[])) AS name")
_OLDER_READERS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' "
    "AND backend_xmin IS NOT NULL AND xact_start < :moment"
)
_END_BACKEND = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = :pid AND backend_start = :backend_start"
)


class Postgres:
    name = "The database of MOORAGE_DATABASE_URL"
    ping_seconds: float | None = 2
    writer_isolation = "REPEATABLE READ"

    def __init__(self, url: str) -> None:
        try:
            self.engine = create_engine(
                _address(url),
                isolation_level="REPEATABLE READ",
                pool_size=READERS + 1,
                pool_use_lifo=True,
                hide_parameters=True,
            )
        except (ArgumentError, ValueError):
            raise StartupError(
                "MOORAGE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with special characters percent-encoded. Leave it unset for SQLite."
            ) from None
        except ImportError:
            raise StartupError(
                "MOORAGE_DATABASE_URL needs psycopg. Install Moorage with its `postgres` extra: moorage[postgres]."
            ) from None
        event.listen(self.engine, "connect", _configure, insert=True)
        self._last_writer: dict[str, Any] | None = None

    def connect_writer(self) -> Connection:
        """Opens the writing connection, and takes the database's advisory lock on it.

        So nothing is written without the lock. Once it is regained, whatever the previous connection was committing has
        either happened or never will.
        """
        if not self._last_writer and shares_sessions(self.engine):
            raise StartupError(
                "MOORAGE_DATABASE_URL leads to a pooler in transaction mode, where Moorage cannot hold its lock. "
                "Use PostgreSQL's own address, or a pool in session mode (PgBouncer: pool_mode = session)."
            )
        connection = self.engine.connect().execution_options(isolation_level=self.writer_isolation)
        try:
            with connection.begin():
                if self._last_writer:  # the server may not have noticed yet that we lost it
                    connection.execute(_END_BACKEND, self._last_writer)
                self._last_writer = connection.execute(_WHO_AM_I).one()._asdict()
                self._lock(connection)
        except (DBAPIError, DatabaseInUseError) as error:
            connection.invalidate()  # never back into the pool: the next attempt ends this backend
            connection.close()
            if isinstance(error, DBAPIError) and getattr(error.orig, "sqlstate", None) == LOCK_NOT_AVAILABLE:
                raise DatabaseInUseError from None
            raise
        return connection

    def _lock(self, connection: Connection) -> None:
        connection.execute(select(func.pg_advisory_lock(LOCK)))

    def new_passage_ids(self, connection: Connection, count: int) -> Sequence[int]:
        return after_the_last_passage(connection, count)

    def prepare(self, connection: Connection) -> None:
        with connection.begin():
            encoding = connection.scalar(text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StartupError(f"{self.name} has the encoding {encoding}. Create it with ENCODING 'UTF8'.")

    def back_up_before_migration(self, revision: str) -> None:
        """Does nothing: copies are the administrator's job, and a failed migration is rolled back."""

    def allow_shrinking(self, connection: Connection) -> None:
        """Does nothing: the files are PostgreSQL's own concern."""

    def size(self, connection: Connection) -> int:
        return int(connection.scalar(_SIZE))

    def space(self, connection: Connection) -> DatabaseSpace:
        return DatabaseSpace(int(connection.scalar(_SPACE, {"tables": [_index.name, *metadata.tables]})), spare=0)

    def shrink(self, connection: Connection, is_first_step: bool) -> bool:
        """Does nothing: autovacuum lets new rows take the space, and only a rebuild returns it."""
        return False

    def rebuild(self, connection: Connection, gives_way: Callable[[], bool] | None = None) -> None:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        try:
            with connection.begin():
                # The new files would keep the old rows for any transaction that can still see them.
                moment, deadline = connection.scalar(select(func.now())), time.monotonic() + OLD_READER_SECONDS
                while connection.scalar(_OLDER_READERS, {"moment": moment}):
                    if time.monotonic() > deadline:
                        raise StillReadError
                    time.sleep(0.02)
                # The statistics hold samples of the rows, so they are made anew too.
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) passage_index, {', '.join(metadata.tables)}")
        finally:
            if not connection.invalidated:
                connection.execution_options(isolation_level=self.writer_isolation)

    def create_index(self, connection: Connection) -> None:
        connection.exec_driver_sql("CREATE TABLE passage_index (id bigint PRIMARY KEY, grams tsvector NOT NULL)")
        connection.exec_driver_sql(
            "CREATE INDEX passage_index_grams ON passage_index USING gin (grams) WITH (gin_pending_list_limit = 512)"
        )

    def index(self, connection: Connection, folded: Mapping[int, str]) -> None:
        connection.execute(_ADD, [{"id": id, "grams": _grams(passage)} for id, passage in folded.items()])

    def unindex(self, connection: Connection, folded: Mapping[int, str]) -> None:
        connection.execute(_index.delete().where(_index.c.id.in_(list(folded))))

    def may_contain(self, term: str) -> ColumnElement[bool]:
        query = " & ".join(map(_lexeme, trigrams(term))) or f"{_lexeme(term)}:*"
        found = select(_index.c.id).where(_index.c.grams.op("@@")(cast(query, TSQUERY)))
        # As an array, so that the planner cannot choose to read every passage first.
        return passages.c.id == any_(func.array(found.scalar_subquery()))

    def position(self, term: str) -> ColumnElement[Any]:
        return func.strpos(passages.c.folded, term)


def _address(url: str) -> URL:
    address = make_url(url.strip())
    # An unescaped @ would put the rest of the password into the host, and so into error messages.
    if address.drivername not in SCHEMES or "@" in (address.host or ""):
        raise ValueError
    return address.set(drivername="postgresql+psycopg", query={**_CLIENT_DEFAULTS, **address.query})


def _grams(folded: str) -> str:
    """Returns the index terms of a passage: up to three characters from each position in each word.

    pg_trgm would skip punctuation, short terms and, under a C locale, everything but ASCII.
    """
    return " ".join({word[start : start + 3] for word in set(folded.split()) for start in range(len(word))})


def _lexeme(gram: str) -> str:
    return "'" + gram.replace("\\", "\\\\").replace("'", "''") + "'"


def _configure(driver: DBAPIConnection, _: object) -> None:
    driver.cursor().execute(_SETTINGS)
    driver.commit()
