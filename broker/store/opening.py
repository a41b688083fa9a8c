"""Opens a home's database: takes the locks, migrates it, and joins the other machines if there are any."""

import sqlite3
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from broker.errors import StartupError
from broker.store import machines
from broker.store.backup import is_newly_restored
from broker.store.database import schema
from broker.store.database.base import Database, DatabaseInUseError, as_startup_error
from broker.store.database.sqlite import SQLite, is_blank
from broker.store.home import id_of_home, lock_home, require_no_sessions, require_whole_migration
from broker.store.ownership import Owner, set_owner


@dataclass(frozen=True)
class Joining:
    """What a server shows when it joins other machines."""

    key_check: str
    facts: machines.MachineFacts


def open_database(
    home: Path, url: str | None, machine: str = "local", joining: Joining | None = None, *, is_migrating: bool = False
) -> tuple[Database, Connection, ExitStack]:
    """Returns the database, its writing connection, and what closes both. Raises StartupError."""
    with ExitStack() as resources:
        resources.enter_context(lock_home(home))
        if url and not is_migrating:
            require_whole_migration(home)
        database = choose_database(home, url, machine if joining else None)
        resources.callback(database.engine.dispose)
        set_owner(database.engine, Owner(machine, is_in_cluster=joining is not None))
        try:
            if not url and is_blank(home):  # SQLite would delete the write-ahead log, which may hold the sessions.
                require_no_sessions(home, database.name)
            connection = resources.enter_context(database.connect_writer())
            # A home that moves from SQLite to PostgreSQL keeps its sessions' folders.
            if schema.revision_of(connection) is None and (not url or is_blank(home)):
                require_no_sessions(home, database.name)
            if joining:
                request = machines.JoinRequest(machine, id_of_home(home), joining.key_check, joining.facts)
                _join(database, connection, replace(request, is_restored=is_newly_restored(home)))
            else:
                schema.migrate(database, connection)
            if url and not joining:
                with connection.begin():
                    machines.admit_alone(connection, id_of_home(home))
        except DatabaseInUseError as error:
            raise StartupError(error.message) from None
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            raise as_startup_error(database, error) from None
        return database, connection, resources.pop_all()


def choose_database(home: Path, url: str | None, shared_as: str | None = None) -> Database:
    """Returns SQLite or PostgreSQL. `shared_as` is this machine's name, if others write to the database too."""
    if not url:
        return SQLite(home)
    # Their dialect takes memory that SQLite's users don't need.
    from broker.store.database.postgres import Postgres
    from broker.store.database.shared_postgres import SharedPostgres

    return SharedPostgres(url, shared_as) if shared_as else Postgres(url)


def _join(database: Database, connection: Connection, request: machines.JoinRequest) -> None:
    from broker.store.database.shared_postgres import SharedPostgres

    assert isinstance(database, SharedPostgres)
    with database.joining(connection):
        if machines.exist(connection):  # A server that is refused must not have migrated the database first.
            with connection.begin():
                machines.require_may_join(connection, request)
        schema.migrate(database, connection)
        with connection.begin():
            epoch = machines.admit(connection, request)
        database.take_name(connection, epoch)
