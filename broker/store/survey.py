"""Looks at a PostgreSQL database that servers may be using. It takes no lock and no name, and migrates nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from broker.store import machines, records
from broker.store.database import schema
from broker.store.database.base import as_startup_error
from broker.store.database.tables import sessions
from broker.store.home import id_of_home
from broker.store.opening import Joining, choose_database


def machines_in(home: Path, url: str, name: str, joining: Joining) -> list[machines.Machine]:
    """Returns the machines that have joined. Raises StartupError if this one would be refused."""
    with _looking(home, url) as connection:
        if not machines.exist(connection):
            return []
        with connection.begin():
            machines.require_may_join(connection, machines.JoinRequest(name, id_of_home(home), **vars(joining)))
            return machines.all_machines(connection)


def record_in(home: Path, url: str, kind: str, key: str) -> Any:
    """Returns a record's value, or None. Raises StartupError."""
    with _looking(home, url) as connection:
        if schema.revision_of(connection) is None:
            return None
        return records.get(connection, kind, key)


def is_of_another_home(home: Path, url: str) -> bool:
    """Says whether it has sessions, and this home is not known to be the one that made them."""
    with _looking(home, url) as connection, connection.begin():
        if not (inspect(connection).has_table(sessions.name) and connection.scalar(select(sessions.c.id).limit(1))):
            return False
        return bool(records.get(connection, machines.CLUSTER, machines.LAST_HOME) != id_of_home(home))


@contextmanager
def _looking(home: Path, url: str) -> Iterator[Connection]:
    database = choose_database(home, url)
    try:
        with database.engine.connect() as connection:
            schema.require_known(database, schema.revision_of(connection))
            yield connection
    except SQLAlchemyError as error:
        raise as_startup_error(database, error) from None
    finally:
        database.engine.dispose()
