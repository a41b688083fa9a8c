"""Caches a session's folded state, so that loading it need not read the whole log."""

from collections.abc import Sequence
from functools import cache

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, bindparam, select

from broker.protocol import events
from broker.state.session import State
from broker.store.database.tables import sessions, snapshots, upsert

INTERVAL = 64

VERSION = "8"
"""Snapshots of any other version are ignored. A test fails if the state's shape changes and this does not."""

_PUT = upsert(snapshots)
_GET = select(snapshots.c.state).where(snapshots.c.session == bindparam("id"), snapshots.c.fingerprint == VERSION)


def is_due(entries: Sequence[events.LogEntry]) -> bool:
    return any(entry.seq % INTERVAL == 0 or isinstance(entry.event, events.TurnEnded) for entry in entries)


def save(connection: Connection, state: State) -> None:
    data = _adapter().dump_json(state).decode()
    connection.execute(_PUT, {"session": state.id, "fingerprint": VERSION, "state": data})


def save_if_current(connection: Connection, state: State) -> None:
    if connection.scalar(select(sessions.c.seq).where(sessions.c.id == state.id)) == state.seq:
        save(connection, state)


def latest(connection: Connection, session: str) -> State:
    """Returns the latest snapshot of a session, or an empty state if none is usable."""
    data = connection.scalar(_GET, {"id": session})
    try:
        return _adapter().validate_json(data) if data else State(session)
    except ValidationError:
        return State(session)


@cache
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)
