"""Gives the sessions of a machine that is away to this one."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from broker.errors import ConflictError, NotFoundError, UnreadableLogError
from broker.protocol import events as e
from broker.protocol.events.base import log_time
from broker.state.reducer import fold
from broker.store import machines, records
from broker.store.database.base import Database
from broker.store.database.tables import file_changes, sessions
from broker.store.database.tables import records as record_table
from broker.store.ownership import is_own, owner_of
from broker.store.search import passages
from broker.store.sessions import log, waiting

DUE, STOPPED = '"due"', '"stopped"'
"""The values of a GIVEN_UP record: whether the old machine has ended what the session ran there."""

Decide = Callable[[log.LoadedSession, list[str]], Sequence[e.StoredEvent]]
"""Takes a session as it was left and the JSON of its waiting commands, and returns the events to log."""


def take(connection: Connection, database: Database, session: str, decide: Decide) -> list[str]:
    """Takes a session with those of its sub-agents that were on the same machine, and returns their ids.

    Raises RequestError.
    """
    here = owner_of(connection).name
    row = connection.execute(select(sessions.c.machine, sessions.c.parent).filter_by(id=session).with_for_update())
    if (found := row.first()) is None:
        raise NotFoundError("There is no such session.")
    if found.machine == here:
        return [session]
    machines.require_away(connection, found.machine)
    if found.parent and log.machine_of(connection, found.parent) == found.machine:
        raise ConflictError("is_child", "This sub-agent is on the same machine as its parent, and goes with that.")
    tree = [session]
    for id in tree:
        children = select(sessions.c.id).filter_by(parent=id, machine=found.machine).with_for_update()
        tree += connection.scalars(children)
    for id in tree:
        _take_one(connection, database, id, found.machine, decide)
    return tree


def _take_one(connection: Connection, database: Database, session: str, old: str, decide: Decide) -> None:
    here = owner_of(connection).name
    try:
        loaded, _ = log.load(connection, session)
    except UnreadableLogError:  # It cannot run anywhere, but it can be deleted.
        loaded = None
    connection.execute(sessions.update().filter_by(id=session).values(machine=here))
    records.put(connection, records.kind_on(old, records.GIVEN_UP), session, DUE)
    records.delete(connection, records.GIVEN_UP, session)
    records.delete(connection, records.OLD_CHECKPOINTS, session)
    connection.execute(file_changes.delete().filter_by(session=session))  # The files' contents stayed behind.
    if loaded:
        at = log_time()
        events = decide(loaded, waiting.take_all(connection, session))
        entries = [e.LogEntry(seq, at, event) for seq, event in enumerate(events, loaded.state.seq + 1)]
        state = fold(replace(loaded.state, machine=here), entries)
        log.append(connection, state, entries, None)
        passages.add(connection, database, state, entries)


def lost(connection: Connection, loaded: Collection[str]) -> dict[str, bool]:
    """Returns the sessions that this machine has lost and has yet to clear up, each with whether it still exists."""
    kind = records.kind_on(owner_of(connection).stored_name, records.GIVEN_UP)
    given_up = (
        select(record_table.c.key, sessions.c.id)
        .outerjoin(sessions, sessions.c.id == record_table.c.key)
        .where(record_table.c.kind == kind, (record_table.c.value == DUE) | sessions.c.id.is_(None))
    )
    found = {key: id is not None for key, id in connection.execute(given_up)}
    if loaded:  # A machine that has been forgotten gets no record.
        others = select(sessions.c.id).where(sessions.c.id.in_(loaded), ~is_own(connection))
        found |= dict.fromkeys(connection.scalars(others), True)
    return found


def mark_stopped(connection: Connection, session: str) -> None:
    records.swap(connection, records.GIVEN_UP, session, DUE, STOPPED)
