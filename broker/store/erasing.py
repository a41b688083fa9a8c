"""Shrinks the database's files after a deletion or a purge, and rebuilds them, since only that erases what is deleted.

SQLite's `secure_delete` is not enough: pages keep stale copies of rows that have moved, and the search index keeps
deleted terms until its segments are merged.
"""

import asyncio
import json
import secrets
import time
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from broker.errors import StoreUnavailableError
from broker.store import machines, records
from broker.store.database.base import Database
from broker.store.database.writer import DatabaseWriter
from broker.store.old_copies import OldCopies
from broker.store.ownership import owner_of
from tools.common.folders import size_of
from tools.common.text import MB

SMALL_BYTES = 20 * MB
QUIET_SECONDS = 30
SHRINK_DELAY_SECONDS = 1
GIVES_WAY = 3
"""How often in a row a rebuild that was put off stops for another write."""
MARK = (records.ERASING, "due")


def mark(connection: Connection) -> None:
    """Records, along with a deletion, that the files are to be rebuilt."""
    records.put(connection, *MARK, json.dumps(secrets.token_hex(8)))  # So that a rebuild can tell a later one.


class Eraser:
    """Rebuilds the files. Other writes wait meanwhile, so a large database is left until none has come for a while."""

    def __init__(self, database: Database, writer: DatabaseWriter, copies: OldCopies) -> None:
        self._copies = copies
        self._database = database
        self._writer = writer
        self._is_due = asyncio.Event()
        self._is_due.set()  # The last server may have left a mark.
        self._has_deleted = asyncio.Event()
        self._shrinking = asyncio.Lock()
        self._tasks = [asyncio.create_task(self._erase_when_quiet()), asyncio.create_task(self._shrink_when_due())]

    def close(self) -> None:
        self._copies.close()
        for task in self._tasks:
            task.cancel()

    def mark_session(self, connection: Connection, session: str) -> None:
        """Records, along with a session's deletion, that it is to be erased from the files and from old copies."""
        mark(connection)
        self.mark_in_copies(connection, session)

    def mark_in_copies(self, connection: Connection, session: str) -> None:
        if self._copies.exist():
            records.put(connection, records.IN_OLD_COPIES, session, "true")

    def schedule(self) -> None:
        self._is_due.set()
        self._has_deleted.set()

    async def shrink(self) -> None:
        """Gives unused space back to the disk, in steps between which other writes go on."""
        async with self._shrinking:
            is_first = True
            while await self._writer.write(
                partial(self._database.shrink, is_first_step=is_first), in_transaction=False
            ):
                is_first = False

    async def erase(self, *, only_if_small: bool = False, only_if_quiet: bool = False, gives_way: bool = False) -> None:
        """Rebuilds the files if they are marked. Raises StoreUnavailableError."""

        def rebuild(connection: Connection) -> None:
            wrote_at = self._writer.wrote_at
            with connection.begin():
                is_put_off = only_if_small and self._database.size(connection) > SMALL_BYTES
                if is_put_off or not records.get(connection, *MARK):
                    return
                if only_if_quiet and _do_others_work(connection):
                    raise StoreUnavailableError("Another machine is at work.")
                marks = _marks(connection)
            self._database.rebuild(connection, lambda: gives_way and self._writer.wrote_at > wrote_at)
            with connection.begin():
                for kind, value in marks.items():
                    records.swap(connection, kind, MARK[1], value, None)

        await self._writer.write(rebuild, in_transaction=False)
        await self._erase_from_copies(only_if_small=only_if_small)

    async def _erase_from_copies(self, *, only_if_small: bool) -> None:
        """Removes the deleted sessions from old copies. If that fails, the next deletion or start tries again."""
        deleted = await self._writer.write(lambda it: records.of_kind(it, records.IN_OLD_COPIES), is_routine=True)

        def remove() -> bool:
            is_put_off = only_if_small and sum(map(size_of, self._copies.paths())) > SMALL_BYTES
            return not is_put_off and self._copies.remove_sessions(deleted)

        def unmark(connection: Connection) -> None:
            for session in deleted:
                records.delete(connection, records.IN_OLD_COPIES, session)

        if not deleted:
            return
        if await asyncio.to_thread(remove):
            await self._writer.write(unmark)

    async def _shrink_when_due(self) -> None:
        while await self._has_deleted.wait():
            await asyncio.sleep(SHRINK_DELAY_SECONDS)  # A small database is rebuilt meanwhile, which clears the mark.
            self._has_deleted.clear()
            with suppress(StoreUnavailableError):
                if await self._writer.write(lambda it: records.get(it, *MARK), is_routine=True):
                    await self.shrink()

    async def _erase_when_quiet(self) -> None:
        failures = 0
        while await self._is_due.wait():
            while (remaining := self._writer.wrote_at + QUIET_SECONDS - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(remaining)
            self._is_due.clear()
            with suppress(StoreUnavailableError):
                await self.erase(only_if_quiet=True, gives_way=failures < GIVES_WAY)
                failures = 0
                continue
            failures += 1
            self._is_due.set()


def _marks(connection: Connection) -> dict[str, str]:
    """Returns the marks of all machines, by their kind of record, since one rebuild serves them all."""
    names = [it.name for it in machines.all_machines(connection)] if owner_of(connection).is_in_cluster else [None]
    kinds = [records.kind_on(name, records.ERASING) for name in names]
    return {kind: value for kind in kinds for value in records.documents_of(connection, kind).values()}


def _do_others_work(connection: Connection) -> bool:
    """Says whether a rebuild would hold up the sessions of another machine."""
    owner = owner_of(connection)
    others = machines.all_machines(connection) if owner.is_in_cluster else []
    return any(it.online and it.working and it.name != owner.name for it in others)
