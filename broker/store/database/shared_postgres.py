"""Implements `Database` for a PostgreSQL that several machines write to.

Each machine's writing connection holds a lock on its name, and checks that its epoch is still the latest. So once a
server has taken a name, nothing that an earlier one sends can be committed.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, func, select, text
from sqlalchemy.exc import SQLAlchemyError

from broker.store.database.base import DatabaseInUseError
from broker.store.database.postgres import LOCK, Postgres
from broker.store.database.tables import LEASE, machines

JOIN_LOCK = LOCK + 1
NAME_LOCKS = int.from_bytes(b"moor")
EXTEND_SECONDS = 4

# A machine that freezes in a transaction must not hold up the others for longer than this.
_WRITER_SETTINGS = text("SET idle_in_transaction_session_timeout = '10s'")
_NAME_LOCK = text(f"SELECT pg_advisory_lock({NAME_LOCKS}, hashtext(:name))")
_HELD_NAMES = (
    f"pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid = {NAME_LOCKS} "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_END_HOLDER = text(
    f"SELECT pg_terminate_backend(pid) FROM {_HELD_NAMES} AND objid = hashtext(:name)::oid AND pid <> pg_backend_pid()"
)
_IS_CONNECTED = text(f"hashtext(name)::oid IN (SELECT objid FROM {_HELD_NAMES})")
_PREPARE_IDS = """
    CREATE SEQUENCE IF NOT EXISTS passage_ids;
    SELECT setval('passage_ids', max(id)) FROM passages
        HAVING max(id) > (SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM passage_ids)
"""
_NEW_IDS = text("SELECT nextval('passage_ids') FROM generate_series(1, :count)")


class SharedPostgres(Postgres):
    writer_isolation = "READ COMMITTED"
    """At a stricter level, two machines' writes to one row would fail instead of waiting."""

    def __init__(self, url: str, machine: str) -> None:
        super().__init__(url)
        self._machine = machine
        self._epoch: int | None = None

    @contextmanager
    def joining(self, connection: Connection) -> Iterator[None]:
        """Keeps other machines from migrating or joining for the length of the block."""
        with connection.begin():
            connection.execute(text("SET LOCAL lock_timeout = '60s'"))
            connection.execute(select(func.pg_advisory_lock(JOIN_LOCK)))
        yield  # After a failure the engine is disposed of, which frees the lock.
        with connection.begin():
            connection.execute(select(func.pg_advisory_unlock(JOIN_LOCK)))

    def take_name(self, connection: Connection, epoch: int) -> None:
        """Cuts off any earlier server of this name. Called once the new epoch is committed."""
        self._epoch = epoch
        with connection.begin():
            connection.exec_driver_sql(_PREPARE_IDS)
            connection.execute(_END_HOLDER, {"name": self._machine})
            connection.execute(_NAME_LOCK, {"name": self._machine})

    def new_passage_ids(self, connection: Connection, count: int) -> Sequence[int]:
        return sorted(connection.scalars(_NEW_IDS, {"count": count}))

    def rebuild(self, connection: Connection, gives_way: Callable[[], bool] | None = None) -> None:
        """Rebuilds the tables, and meanwhile extends the leases of the connected machines, whose writers wait."""
        is_over = threading.Event()
        extending = threading.Thread(target=self._extend_leases, args=[is_over], name="store-leases", daemon=True)
        extending.start()
        try:
            super().rebuild(connection, gives_way)
        finally:
            is_over.set()
            extending.join()

    def _extend_leases(self, is_over: threading.Event) -> None:
        while not is_over.wait(EXTEND_SECONDS):
            with suppress(SQLAlchemyError), self.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                now = connection.execute(select(func.clock_timestamp())).scalar_one()
                online = select(machines.c.name).where(machines.c.seen_at > now - LEASE, _IS_CONNECTED)
                is_free = machines.c.name.in_(online.with_for_update(skip_locked=True).correlate(None))
                connection.execute(machines.update().where(is_free).values(seen_at=now))

    def _lock(self, connection: Connection) -> None:
        connection.execute(_WRITER_SETTINGS)
        connection.execute(select(func.pg_advisory_lock_shared(LOCK)))  # It keeps out a server that works alone.
        if self._epoch is not None:
            self._require_latest(connection)  # First, so that a stale server never holds the name's lock for long.
            connection.execute(_NAME_LOCK, {"name": self._machine})
            self._require_latest(connection)

    def _require_latest(self, connection: Connection) -> None:
        if connection.scalar(select(machines.c.epoch).where(machines.c.name == self._machine)) != self._epoch:
            raise DatabaseInUseError(f"Another server has taken the name {self._machine}. Stop this one.")
