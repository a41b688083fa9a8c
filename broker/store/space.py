"""The store's calls about the space that sessions take, and about freeing it."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, select, true

from broker.protocol import events as e
from broker.store import checkpoints, erasing, records
from broker.store.checkpoints import WorkspaceRecord
from broker.store.database.base import Database, DatabaseSpace
from broker.store.database.reader import DatabaseReader
from broker.store.database.tables import events, passages, sessions
from broker.store.database.writer import DatabaseWriter
from broker.store.ownership import is_own
from broker.store.search.passages import BATCH, LENGTH, remove_of_files

NOT_A_USE = (e.Filed.type, e.Titled.type, e.Purged.type)
MAX_OVERHEAD = 4
"""A text takes at most so many times its length. The rest of a small database belongs to no session."""


@dataclass(frozen=True, slots=True)
class SessionRow:
    id: str
    parent: str | None
    workspace: str
    used_at: datetime
    """Unlike `active_at`, it also counts the person's own commands, and an import."""
    pinned: bool
    archived: bool
    unfinished: bool
    started_by: str | None
    is_own: bool
    title: str


@dataclass(frozen=True)
class SpaceStore:
    database: Database
    reader: DatabaseReader
    writer: DatabaseWriter
    eraser: erasing.Eraser

    async def of_database(self) -> DatabaseSpace:
        return await self.reader.read(self.database.space)

    async def of_sessions(self) -> Counter[str]:
        """Returns about how many of the database's bytes each session takes, on any machine."""
        return await self.reader.read(lambda it: _shares(it, self.database.space(it).used))

    async def all_sessions(self) -> list[SessionRow]:
        return await self.reader.read(lambda it: _rows(it, true()))

    async def family(self, session: str) -> list[SessionRow]:
        """Returns a session and then all below it, or nothing if it is gone."""

        def read(connection: Connection) -> list[SessionRow]:
            found = _rows(connection, sessions.c.id == session)
            for row in found:  # It grows meanwhile.
                found += _rows(connection, sessions.c.parent == row.id)
            return found

        return await self.reader.read(read)

    async def workspace_records(self) -> list[WorkspaceRecord]:
        return await self.reader.read(checkpoints.all_records)

    async def sessions_with_changes(self) -> set[str]:
        return await self.reader.read(checkpoints.sessions_with_changes)

    async def replace_changes_with_gaps(self, session: str, note: str) -> None:
        await self.writer.write(lambda it: checkpoints.replace_with_gaps(it, session, note))

    async def release_checkpoint(self, workspace: str) -> None:
        await self.writer.write(lambda it: checkpoints.release(it, workspace))

    async def unindex_outputs(self, session: str) -> None:
        """Removes a session's whole outputs from the search index, where a purge would miss them once they are gone."""

        def remove_some(connection: Connection) -> int:
            records.delete(connection, records.UNINDEXED_OUTPUTS, session)
            if removed := remove_of_files(connection, self.database, session):
                erasing.mark(connection)
            return removed

        while await self.writer.write(remove_some) == BATCH:
            pass
        self.eraser.schedule()

    async def allow_shrinking(self) -> None:
        """Makes up for an upgrade's rebuild that was refused or cut off."""
        await self.writer.write(self.database.allow_shrinking, in_transaction=False)

    async def shrink(self) -> None:
        await self.eraser.shrink()


def _rows(connection: Connection, condition: ColumnElement[bool]) -> list[SessionRow]:
    is_use = (events.c.session == sessions.c.id) & events.c.type.not_in(NOT_A_USE)
    used_at = select(events.c.at).where(is_use).order_by(events.c.seq.desc()).limit(1).scalar_subquery()
    query = select(
        *sessions.c["id", "parent", "workspace", "pinned", "archived", "unfinished", "started_by", "summary"],
        func.coalesce(used_at, sessions.c.active_at).label("used_at"),
        is_own(connection).label("is_own"),
    )
    rows = (row._asdict() for row in connection.execute(query.where(condition)))
    return [SessionRow(title=json.loads(row.pop("summary"))["title"], **row) for row in rows]


def _shares(connection: Connection, total: int) -> Counter[str]:
    """Splits a size by the length of the sessions' texts. It reads only indexes, and so none of those texts."""
    lengths = Counter[str]()
    for session, size in connection.execute(select(events.c.session, func.sum(events.c.size)).group_by("session")):
        lengths[session] += int(size)
    further = func.count() - func.count(passages.c.seq.distinct())  # All but one of an event's passages are full.
    for session, count in connection.execute(select(passages.c.session, further).group_by("session")):
        lengths[session] += count * LENGTH
    scale = min(total / (lengths.total() or 1), MAX_OVERHEAD)
    return Counter({session: int(length * scale) for session, length in lengths.items()})
