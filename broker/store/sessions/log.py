"""Writes and reads a session's log."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, Executable, bindparam, select, union_all

from broker.errors import OtherMachineError, StoreUnavailableError, UnreadableLogError
from broker.protocol import events as e
from broker.state.reducer import fold
from broker.state.session import State
from broker.store import daily_spending
from broker.store.database import tables
from broker.store.database.tables import commands, events, sessions, upsert
from broker.store.ownership import machine_named, owner_of
from broker.store.sessions import drafts, snapshots

PAGE_CHARACTERS = 4_000_000
DELETED_AT_ONCE = 2_000_000
PAGE_ENTRIES = 5_000

# These run at every commit, and building a statement takes more CPU than running it.
_HEAD = select(sessions.c.seq).where(sessions.c.id == bindparam("id"))
_ADVANCE = sessions.update().where(sessions.c.id == bindparam("session"), sessions.c.seq == bindparam("head"))
_ADVANCE_OWN = _ADVANCE.where(sessions.c.machine == bindparam("owner"))
_PLACE = select(sessions.c.seq, sessions.c.machine).where(sessions.c.id == bindparam("id"))
_ADD_EVENTS = events.insert()
_GET_EVENTS = (
    select(events.c.seq, events.c.at, events.c.type, events.c.data)
    .where(events.c.session == bindparam("session"), events.c.seq.in_(bindparam("seqs", expanding=True)))
    .order_by(events.c.seq)
)
_PUT_COMMAND = upsert(commands)
_GET_COMMAND = select(commands.c.id).where(commands.c.session == bindparam("session"), commands.c.id == bindparam("id"))


class LogConflictError(StoreUnavailableError):
    """The entries don't continue the stored log, so the caller's state is out of date. Load the session again."""

    def __init__(self, message: str = "The session has changed in the meantime. Try again.") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class LoadedSession:
    state: State
    draft: e.AssistantMessage | None


def append(connection: Connection, state: State, entries: Sequence[e.LogEntry], command: str | None) -> bool:
    """Adds entries to the log, and updates what is derived from them. Returns whether any was new."""
    is_new = False
    if not entries:
        _require_own(connection, state.id)
    elif is_new := _advance(connection, state, entries):
        connection.execute(_ADD_EVENTS, [event_row(state.id, entry) for entry in entries])
        daily_spending.add(connection, entries)
        if snapshots.is_due(entries):
            snapshots.save(connection, state)
    elif not all(_is_stored(connection, state.id, entry) for entry in entries):
        _require_own(connection, state.id)
        raise LogConflictError
    # Entries that are all stored already come from a commit whose answer was lost. Repeating it succeeds.
    if command is not None:
        connection.execute(_PUT_COMMAND, {"session": state.id, "id": command})
    if any(e.ends_the_draft(entry.event) for entry in entries):
        drafts.drop(connection, state.id)
    return is_new


def _advance(connection: Connection, state: State, entries: Sequence[e.LogEntry]) -> bool:
    """Moves the session's row past the entries, if they start right after the log's end."""
    row = session_row(state) | {"seq": entries[-1].seq}
    for entry in entries:
        if isinstance(entry.event, e.Filed) and entry.event.archived:
            row["archived_at"] = entry.at
    owner = owner_of(connection).stored_name
    if entries[0].seq > 1:
        row |= {"session": state.id, "head": entries[0].seq - 1}
        statement, values = (_ADVANCE_OWN, row | {"owner": owner}) if owner else (_ADVANCE, row)
        return connection.execute(statement, values).rowcount == 1
    if head(connection, state.id) is not None:
        return False
    connection.execute(sessions.insert(), {"id": state.id, "machine": owner, **row})
    return True


def _require_own(connection: Connection, session: str) -> None:
    if (machine := machine_of(connection, session)) is None:
        raise LogConflictError
    if machine != owner_of(connection).name:
        raise OtherMachineError(machine)


def machine_of(connection: Connection, session: str) -> str | None:
    """Returns the machine that has a session, or None if there is no such session."""
    row = connection.execute(_PLACE, {"id": session}).first()
    return machine_named(connection, row.machine) if row else None


def is_here(connection: Connection, session: str) -> bool:
    return machine_of(connection, session) == owner_of(connection).name


def session_row(state: State) -> dict[str, Any]:
    return {
        "seq": state.seq,
        "workspace": state.workspace,
        "parent": state.parent,
        "project": state.project_folder,
        "started_by": state.trigger and state.trigger.id,
        "active_at": state.active_at,
        "pinned": state.pinned,
        "archived": state.archived,
        "unfinished": state.unfinished,
        "questions": len(state.turn.questions) if state.turn else 0,
        "summary": state.session.model_dump_json(),
    }


def event_row(session: str, entry: e.LogEntry) -> dict[str, Any]:
    data = entry.data
    return {
        "session": session,
        "seq": entry.seq,
        "at": entry.at,
        "type": entry.event.type,
        "size": len(data),
        "data": data,
    }


def _is_stored(connection: Connection, session: str, entry: e.LogEntry) -> bool:
    return [stored.frame for stored in fetch(connection, session, [entry.seq])] == [entry.frame]


def drop_draft(connection: Connection, session: str) -> None:
    if is_here(connection, session):
        drafts.drop(connection, session)


def save_draft(connection: Connection, session: str, part: e.AssistantMessage, place: int) -> None:
    if is_here(connection, session):
        drafts.save(connection, session, part, place)


def delete_some(connection: Connection, session: str) -> bool:
    """Deletes a session's rows, but only some megabytes of its events. Returns whether none is left."""
    for table in (tables.snapshots, tables.drafts, commands, tables.file_changes, tables.waiting_commands):
        connection.execute(table.delete().where(table.c.session == session))
    connection.execute(sessions.delete().where(sessions.c.id == session))
    own = events.c.session == session
    rows = connection.execute(select(events.c.seq, events.c.size).where(own).order_by(events.c.seq).limit(PAGE_ENTRIES))
    last = total = 0
    for seq, size in rows.all():
        if total > DELETED_AT_ONCE:
            break
        last, total = seq, total + size
    connection.execute(events.delete().where(own, events.c.seq <= last))
    return connection.scalar(select(events.c.seq).where(own).limit(1)) is None


def head(connection: Connection, session: str) -> int | None:
    """Returns the seq of the last entry, or None if there is no such session."""
    seq: int | None = connection.scalar(_HEAD, {"id": session})
    return seq


def live_test(connection: Connection, session: str) -> Callable[[int], bool]:
    """Returns a function that says whether a seq is on the session's live branch."""
    rewinds = page(connection, session, after=0, limit=1, types=[e.Rewound], newest=True)
    abandoned = next((entry.event.abandoned for entry in rewinds if isinstance(entry.event, e.Rewound)), ())
    return State(session, abandoned=abandoned).is_live


def knows_command(connection: Connection, session: str, command: str) -> bool:
    return connection.scalar(_GET_COMMAND, {"session": session, "id": command}) is not None


def load(connection: Connection, session: str) -> tuple[LoadedSession | None, int]:
    """Folds a session's state from its snapshot and later entries. Also returns how many entries that took."""
    row = connection.execute(_PLACE, {"id": session}).first()
    if row is None:
        return None, 0
    end, state = row.seq, replace(snapshots.latest(connection, session), machine=machine_named(connection, row.machine))
    missing = end - state.seq
    while state.seq < end and (entries := page(connection, session, after=state.seq, limit=PAGE_ENTRIES)):
        state = fold(state, entries)
    return LoadedSession(state, drafts.read(connection, session)), missing


def page(
    connection: Connection,
    session: str,
    *,
    after: int,
    before: int | None = None,
    limit: int,
    types: Collection[type[e.StoredEvent]] | None = None,
    newest: bool = False,
) -> list[e.LogEntry]:
    """Reads entries between two seqs. It looks at their sizes first, so that it never reads more than it returns."""
    names = None if types is None else frozenset(kind.type for kind in types)
    if limit < 1 or names == frozenset():
        return []
    bounds = {
        "session": session,
        "after": min(max(after, 0), e.END_OF_LOG),
        "before": e.END_OF_LOG if before is None else min(max(before, 0), e.END_OF_LOG),
        "limit": min(limit, PAGE_ENTRIES),
    }
    found = connection.execute(_sizes(names, newest), bounds).all()
    fitting = sum(total <= PAGE_CHARACTERS for total in accumulate(size for _, size in found))
    return fetch(connection, session, [seq for seq, _ in found[: max(fitting, 1)]]) if found else []


@lru_cache(maxsize=64)
def _sizes(types: frozenset[str] | None, newest: bool) -> Executable:
    within = (
        select(events.c.seq, events.c.size)
        .where(events.c.session == bindparam("session"))
        .where(events.c.seq > bindparam("after"), events.c.seq < bindparam("before"))
        .order_by(events.c.seq.desc() if newest else events.c.seq)
        .limit(bindparam("limit"))
    )
    if types is None:
        return within
    # One short walk along the index for each type. `type IN (…)` would read all matches, or all events.
    merged = union_all(*(within.where(events.c.type == name).subquery().select() for name in types)).subquery()
    return merged.select().order_by(merged.c.seq.desc() if newest else merged.c.seq).limit(bindparam("limit"))


def fetch(connection: Connection, session: str, seqs: Sequence[int]) -> list[e.LogEntry]:
    return [_entry(*row) for row in connection.execute(_GET_EVENTS, {"session": session, "seqs": seqs}).all()]


def _entry(seq: int, at: datetime, type: str, data: str) -> e.LogEntry:
    if type not in e.STORED:
        raise UnreadableLogError(f"Its event {seq} is of the unknown type {type[:60]!r}. A newer Moorage may open it.")
    try:
        event = e.STORED[type].model_validate_json(data)
    except ValidationError:
        raise UnreadableLogError(f"Its event {seq} is damaged, or from a newer Moorage.") from None
    entry = e.LogEntry(seq, at, event)
    vars(entry)["data"] = data  # the cached property: clients get the very text that was committed
    return entry
