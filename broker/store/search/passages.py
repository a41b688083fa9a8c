"""Cuts a session's searchable text into passages, and keeps them in the index."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from broker.protocol import events as e
from broker.state.session import State
from broker.store.database.base import Database
from broker.store.database.tables import passages
from broker.store.search.normalize import fold_text

LENGTH = 4_000
OVERLAP = 200
"""Neighbouring passages share this much, so that no term is missed for lying across a cut."""
TITLE_SEQ = 1
"""The title is filed under the session's first event, which has no text of its own."""
BATCH = 200

_ADD = passages.insert()


def text_of(event: e.StoredEvent) -> str:
    """Returns the text that search indexes for an event. Passages hold offsets into it."""
    return "\n".join(_values([getattr(event, name) for name in event.traits.searched]))


def _values(value: Any) -> Iterator[str]:
    """Yields the strings and numbers of a JSON value, which is what the person sees of it."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def add(connection: Connection, database: Database, state: State, entries: Sequence[e.LogEntry]) -> None:
    texts = {entry.seq: text_of(entry.event) for entry in entries}
    if any(isinstance(entry.event, e.Titled) or _changes_title(entry.event) for entry in entries):
        remove(connection, database, state.id, TITLE_SEQ)
        texts[TITLE_SEQ] = state.title
    insert(connection, database, state.id, texts)
    if any(isinstance(entry.event, e.Rewound) for entry in entries):
        _mark_live_branch(connection, state)


def insert(
    connection: Connection,
    database: Database,
    session: str,
    texts: Mapping[int, str],
    is_live: Callable[[int], bool] = lambda seq: True,
) -> None:
    pieces = (
        (seq, start, text[start : start + LENGTH])
        for seq, text in texts.items()
        if text
        for start in range(0, max(len(text) - OVERLAP, 1), LENGTH - OVERLAP)
    )
    insert_pieces(connection, database, session, pieces, is_live)


def insert_pieces(
    connection: Connection,
    database: Database,
    session: str,
    pieces: Iterable[tuple[int, int, str]],
    is_live: Callable[[int], bool],
) -> None:
    """Adds a passage for each seq, start and text."""
    rows: list[dict[str, Any]] = [
        {"session": session, "seq": seq, "start": start, "folded": fold_text(text)} for seq, start, text in pieces
    ]
    if rows:
        for id, row in zip(database.new_passage_ids(connection, len(rows)), rows, strict=True):
            row |= {"id": id, "live": is_live(row["seq"])}
        connection.execute(_ADD, rows)
        database.index(connection, {row["id"]: row["folded"] for row in rows})


def _changes_title(event: e.StoredEvent) -> bool:
    return isinstance(event, e.Rewound) and event.title is not None


def _mark_live_branch(connection: Connection, state: State) -> None:
    """Marks which passages are live. Abandoned ones stay indexed: removal is slow, and an undo needs them."""
    own = passages.update().where(passages.c.session == state.id)
    connection.execute(own.where(~passages.c.live).values(live=True))
    for first, last in state.abandoned:
        connection.execute(own.where(passages.c.seq.between(first, last)).values(live=False))


def remove(connection: Connection, database: Database, session: str, seq: int | None = None) -> int:
    """Removes up to BATCH passages of a session, or of one of its events. Returns how many."""
    return _remove(
        connection, database, passages.c.session == session, *([] if seq is None else [passages.c.seq == seq])
    )


def remove_of_files(connection: Connection, database: Database, session: str) -> int:
    """Removes up to BATCH passages of the files that hold a session's whole outputs. Returns how many."""
    return _remove(connection, database, passages.c.session == session, passages.c.start < 0)


def _remove(connection: Connection, database: Database, *conditions: ColumnElement[bool]) -> int:
    rows = connection.execute(select(passages.c.id, passages.c.folded).where(*conditions).limit(BATCH))
    if folded := dict(sorted((row.id, row.folded) for row in rows)):
        database.unindex(connection, folded)
        connection.execute(passages.delete().where(passages.c.id.in_(list(folded))))
    return len(folded)
