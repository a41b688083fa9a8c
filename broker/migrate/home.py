"""Copies a home's SQLite database into PostgreSQL, in one transaction. The original is only read."""

import json
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from broker.errors import StartupError
from broker.migrate.placing import placed
from broker.migrate.sealed import Purpose, Resealer
from broker.secrets.vault import Vault
from broker.store import copying, machines, records, survey
from broker.store.database import sqlite
from broker.store.database.base import Database, first_line_of
from broker.store.home import MIGRATING, id_of_home, require_no_runs
from broker.store.opening import Joining, open_database
from broker.store.projects import keys_of
from tools.common import durable

MIGRATED = "migrated"
"""The kind of record that says, by a home's id, that its SQLite database has been copied."""


@dataclass
class Migrated:
    copied: int | None = None
    """How many sessions; None if there was no database to copy, or it had been copied before."""
    clashes: list[str] = field(default_factory=list)
    """Names what PostgreSQL had already, and has kept."""
    resealed: int = 0
    unreadable: list[str] = field(default_factory=list)


def migrate(
    home: Path, url: str, machine: str, joining: Joining | None, secrets_key: str | None, further: Mapping[str, Purpose]
) -> Migrated:
    """Does whatever is left to do. `further` has the server's own kinds of sealed record. Raises StartupError."""
    require_no_runs(home)
    has_sqlite = not sqlite.is_blank(home)
    if has_sqlite and not joining and survey.is_of_another_home(home, url):
        raise StartupError(
            "The database of MOORAGE_DATABASE_URL has another home's sessions. Give an empty one, or set "
            f"MOORAGE_NATS_URL to join as a further machine. If they are this home's, move {home / sqlite.FILE} away."
        )
    outcome, resealer = Migrated(), Resealer(Vault(home, secrets_key), further)
    database, target, resources = open_database(home, url, machine, joining, is_migrating=True)
    try:
        with resources:
            with target.begin():
                if joining:
                    machines.renew(target, machine, joining.facts, has_left=True)  # It serves nobody.
                is_due = has_sqlite and not records.get(target, MIGRATED, id_of_home(home))
            if is_due:
                with _current_copy(home) as source, target.begin():
                    _copy(source, target, database, id_of_home(home), outcome)
            shutil.rmtree(home / MIGRATING, ignore_errors=True)
            _reseal_records(target, resealer)
            resealer.mcp_file(home)
    except (SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise StartupError(
            f"It stopped: {first_line_of(error)}. Nothing is lost. Run `moorage migrate` again."
        ) from None
    outcome.resealed, outcome.unreadable = resealer.count, sorted(resealer.unreadable)
    return outcome


@contextmanager
def _current_copy(home: Path) -> Iterator[Connection]:
    """Yields a copy of the SQLite database in this release's schema. Its folder keeps a server from starting."""
    folder = home / MIGRATING
    folder.mkdir(0o700, exist_ok=True)
    durable.sync_folder(home)
    for leftover in folder.iterdir():
        leftover.unlink()
    sqlite.copy(home / sqlite.FILE, folder / sqlite.FILE)
    _, source, resources = open_database(folder, None)
    with resources, source.begin():
        yield source


def _copy(source: Connection, target: Connection, database: Database, home: str, outcome: Migrated) -> None:
    outcome.copied, known = copying.copy_sessions(source, target, database)
    outcome.clashes += [f"session {id}" for id in known]
    copying.copy_workspaces(source, target)
    copying.add_spending(source, target)
    projects = keys_of(target, home)
    for kind, old_key, document in copying.all_records(source):
        key, record = placed(kind, old_key, json.loads(document), projects)
        if not records.swap(target, kind, key, None, json.dumps(record)):
            outcome.clashes.append(f"{kind} {key}")
    records.put(target, MIGRATED, home, "true")


def _reseal_records(target: Connection, resealer: Resealer) -> None:
    with target.begin():
        for kind in resealer.purposes:
            for key, document in records.documents_of(target, kind).items():
                if (anew := resealer.record(kind, key, record := json.loads(document))) != record:
                    records.swap(target, kind, key, document, json.dumps(anew))  # Unless a machine has replaced it.
