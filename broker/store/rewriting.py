"""Reads and rewrites a log as JSON, for a purge. So it also works on a log that this version cannot fold."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlalchemy import Connection, Row, select

from broker.errors import UnreadableLogError
from broker.protocol import events as e
from broker.protocol.events.base import log_time
from broker.state.reducer import fold
from broker.store import records
from broker.store.database.base import Database
from broker.store.database.tables import events, passages, sessions, snapshots
from broker.store.ownership import is_own
from broker.store.search import long_outputs
from broker.store.search import passages as index
from broker.store.sessions import drafts, listing, log
from broker.store.sessions import snapshots as snapshot_cache

ROWS_AT_ONCE = 100

Visit = Callable[[int, str, str], None]
"""Takes an event's seq, type and JSON."""
Rewrite = Callable[[str, str], str]
"""Takes an event's type and JSON, and returns its new JSON."""


def heads(connection: Connection) -> dict[str, int]:
    """Returns the last seq of each of this machine's sessions, for the most recently active first."""
    own = select(sessions.c.id, sessions.c.seq).where(is_own(connection))
    rows = connection.execute(own.order_by(sessions.c.active_at.desc()))
    return {row.id: row.seq for row in rows}


def scan(connection: Connection, session: str, after: int, visit: Visit) -> str | None:
    """Visits a session's events past a seq, and returns the JSON of its draft."""
    for row in _rows(connection, session, after):
        visit(row.seq, row.type, row.data)
    return _draft(connection, session)


def rewrite(
    connection: Connection, database: Database, session: str, change: Rewrite, mask: Callable[[str], str]
) -> None:
    """Rewrites a session's events and draft, derives all else anew, and appends `purged`."""
    if (summary := listing.one(connection, session)) is None:
        return
    is_live = _live_test(connection, session)
    for row in _rows(connection, session, 0):
        if (data := change(row.type, row.data)) != row.data:
            connection.execute(
                events.update().filter_by(session=session, seq=row.seq).values(data=data, size=len(data))
            )
            if _unindex(connection, database, session, row.seq):  # Otherwise it is still in the index's backlog.
                with suppress(UnreadableLogError):
                    text = index.text_of(log.fetch(connection, session, [row.seq])[0].event)
                    index.insert(connection, database, session, {row.seq: text}, is_live)
    if draft := _draft(connection, session):  # As a whole, since the text may lie across two parts.
        drafts.save(connection, session, e.AssistantMessage.model_validate_json(change(e.AssistantMessage.type, draft)))
    else:
        drafts.drop(connection, session)  # One that is damaged may hold the text too.
    _index_outputs_again(connection, database, session)
    connection.execute(snapshots.delete().filter_by(session=session))
    try:
        title = _append_mark(connection, session)
    except UnreadableLogError:
        summary = summary.model_copy(update={"title": (title := mask(summary.title))})
        connection.execute(sessions.update().filter_by(id=session).values(summary=summary.model_dump_json()))
    _unindex(connection, database, session, index.TITLE_SEQ)
    index.insert(connection, database, session, {index.TITLE_SEQ: title})


def _rows(connection: Connection, session: str, after: int) -> Iterator[Row[int, str, str]]:
    """Yields events a page at a time, each of a bounded size."""
    own = select(events.c.seq, events.c.type, events.c.data).filter_by(session=session).order_by(events.c.seq)
    sizes = own.with_only_columns(events.c.seq, events.c.size).limit(ROWS_AT_ONCE)
    while following := connection.execute(sizes.where(events.c.seq > after)).all():
        last = following[-1 if sum(row.size for row in following) <= log.PAGE_CHARACTERS else 0].seq
        yield from connection.execute(own.where(events.c.seq.between(after + 1, last))).all()
        after = last


def _draft(connection: Connection, session: str) -> str | None:
    draft = drafts.read(connection, session)
    return draft.model_dump_json() if draft else None


def _live_test(connection: Connection, session: str) -> Callable[[int], bool]:
    with suppress(UnreadableLogError):
        return log.live_test(connection, session)
    return lambda seq: True


def _unindex(connection: Connection, database: Database, session: str, seq: int) -> bool:
    """Removes all of an event's passages, and returns whether it had any."""
    had_any = False
    while index.remove(connection, database, session, seq):
        had_any = True
    return had_any


def _index_outputs_again(connection: Connection, database: Database, session: str) -> None:
    of_files = select(passages.c.id, passages.c.folded).where(passages.c.session == session, passages.c.start < 0)
    while folded := {row.id: row.folded for row in connection.execute(of_files.limit(index.BATCH))}:
        database.unindex(connection, dict(sorted(folded.items())))
        connection.execute(passages.delete().where(passages.c.id.in_(list(folded))))
    records.delete(connection, records.UNINDEXED_OUTPUTS, session)
    long_outputs.schedule(connection, session, 1)


def _append_mark(connection: Connection, session: str) -> str:
    """Folds the log from its start, and appends `purged`. Returns the session's title."""
    loaded, _ = log.load(connection, session)
    assert loaded
    entries = [e.LogEntry(loaded.state.seq + 1, log_time(), e.Purged())]
    state = fold(loaded.state, entries)
    log.append(connection, state, entries, None)
    snapshot_cache.save(connection, state)
    return state.title
