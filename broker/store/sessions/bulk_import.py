"""Writes the long log of a fork or an import in batches, so that other writes go on meanwhile.

No reader sees the session until `publish` writes its row.
"""

import json
from collections.abc import Sequence

from sqlalchemy import Connection, select

from broker.protocol import events as e
from broker.state.session import State
from broker.store import records
from broker.store.database.tables import events, sessions
from broker.store.database.tables import records as record_table
from broker.store.ownership import owner_of
from broker.store.sessions import log, snapshots


def begin(connection: Connection, session: str) -> None:
    records.put(connection, records.INCOMPLETE, session, "null")


def stage(connection: Connection, session: str, entries: Sequence[e.LogEntry]) -> None:
    """Writes a batch of entries. Their charges are not added to the daily spending, since they were made earlier."""
    if entries and not log.fetch(connection, session, [entries[0].seq]):
        connection.execute(events.insert(), [log.event_row(session, entry) for entry in entries])


def publish(connection: Connection, state: State, digest: str | None) -> bool:
    """Makes the session visible. Returns False if it was already."""
    if log.head(connection, state.id) is not None:
        return False
    connection.execute(
        sessions.insert(), {"id": state.id, "machine": owner_of(connection).stored_name, **log.session_row(state)}
    )
    snapshots.save(connection, state)
    records.delete(connection, records.INCOMPLETE, state.id)
    if digest:
        records.put(connection, records.IMPORTED, state.id, json.dumps(digest))
    return True


def imported_as(connection: Connection, digest: str) -> str | None:
    same = (record_table.c.kind == records.IMPORTED) & (record_table.c.value == json.dumps(digest))
    session: str | None = connection.scalar(select(record_table.c.key).where(same).limit(1))
    return session
