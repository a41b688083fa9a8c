"""Gives the broker async access to the database. Every call runs in a thread, in a transaction of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, nullcontext, suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

from sqlalchemy import Connection

from broker.errors import OtherMachineError, StoreUnavailableError
from broker.protocol.events import AssistantMessage, Charge, LogEntry, Session, Spending, StoredEvent
from broker.state.session import State
from broker.store import backup, daily_spending, erasing, machines, records, rewriting
from broker.store.checkpoint_store import CheckpointStore
from broker.store.database.base import READERS, Database
from broker.store.database.reader import DatabaseReader
from broker.store.database.sqlite import SQLite
from broker.store.database.writer import DatabaseWriter
from broker.store.elsewhere import ElsewhereStore
from broker.store.home import id_of_home, lock_sign_ins
from broker.store.machines import Machine, MachineFacts
from broker.store.old_copies import OldCopies
from broker.store.opening import Joining, open_database
from broker.store.ownership import owner_of
from broker.store.projects import ProjectKeys, keys_of
from broker.store.record_store import RecordStore
from broker.store.reserve import DiskReserve
from broker.store.search import backlog, excerpts, long_outputs, passages, queries
from broker.store.search.indexer import Indexer
from broker.store.sessions import bulk_import, families, listing, log, snapshots
from broker.store.sessions.listing import SessionPage
from broker.store.sessions.log import LoadedSession
from broker.store.sign_in_lock import lock_across_machines
from broker.store.space import SpaceStore


class Store(RecordStore):
    """Reads and writes the database. Writes are made in call order. Any failure is a StoreUnavailableError."""

    def __init__(self, home: Path, database: Database, connection: Connection, resources: ExitStack) -> None:
        threads = resources.enter_context(ThreadPoolExecutor(READERS, "store-reader"))
        super().__init__(DatabaseReader(database, threads), DatabaseWriter(database, connection))
        self._home = self._sign_in_home = home
        self.machine = owner_of(connection).name
        self.is_shared = owner_of(connection).is_in_cluster
        self.projects = ProjectKeys()
        self._database = database
        self._resources = resources
        self._indexer = Indexer(home, database, self._reader, self._writer)
        self.old_copies = OldCopies(home, is_postgres=not isinstance(database, SQLite))
        self._eraser = erasing.Eraser(database, self._writer, self.old_copies)
        self.elsewhere = ElsewhereStore(database, self._reader, self._writer, self._eraser)
        self.checkpoints = CheckpointStore(self._reader, self._writer)
        self.space = SpaceStore(database, self._reader, self._writer, self._eraser)
        self.reserve = DiskReserve(home)

    @classmethod
    async def open(cls, home: Path, url: str | None, machine: str = "local", joining: Joining | None = None) -> Self:
        """Locks the home and the database against a second server, and migrates. Raises StartupError.

        With `joining` it shares the database with other machines instead.
        """
        self = cls(home, *await asyncio.to_thread(open_database, home, url, machine, joining))
        if joining:
            self.projects = await self._read(lambda connection: keys_of(connection, id_of_home(home)))
        return self

    async def close(self) -> None:
        self._indexer.close()
        self._eraser.close()
        await self._writer.close()
        self._reader.close()
        await asyncio.to_thread(self._resources.close)

    # One session

    async def append(self, state: State, entries: Sequence[LogEntry], *, command: str | None = None) -> None:
        """Commits entries together with all that derives from them. `state` is already folded past them.

        Repeating a call that failed is safe even if it was committed after all. Other entries at a seq that is
        taken raise LogConflictError.
        """
        entries = tuple(entries)
        long_output = long_outputs.first_in(entries)

        def change(connection: Connection) -> None:
            if log.append(connection, state, entries, command):
                passages.add(connection, self._database, state, entries)
                if long_output:
                    long_outputs.schedule(connection, state.id, long_output.seq)

        await self._writer.write(change)
        if long_output:
            self._indexer.schedule()

    async def load(self, session: str) -> LoadedSession | None:
        loaded, folded = await self._read(lambda connection: log.load(connection, session))
        if loaded and folded > snapshots.INTERVAL and loaded.state.machine == self.machine:
            with suppress(StoreUnavailableError):
                await self._writer.write(lambda connection: snapshots.save_if_current(connection, loaded.state))
        return loaded

    async def entries(
        self,
        session: str,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int,
        types: Collection[type[StoredEvent]] | None = None,
        newest: bool = False,
    ) -> list[LogEntry]:
        """Returns the first or the `newest` entries strictly between two seqs, oldest first.

        A page is cut short at a few megabytes or a few thousand entries; only an empty one means the end.
        """
        return await self._read(
            lambda connection: log.page(
                connection, session, after=after, before=before, limit=limit, types=types, newest=newest
            )
        )

    async def knows_command(self, session: str, command: str) -> bool:
        return await self._read(lambda connection: log.knows_command(connection, session, command))

    async def save_draft(self, session: str, part: AssistantMessage, place: int = 0) -> None:
        """Keeps a part of an unfinished answer until an event replaces it. Place 0 is the answer's start."""
        await self._writer.write(lambda connection: log.save_draft(connection, session, part, place))

    async def drop_draft(self, session: str) -> None:
        await self._writer.write(lambda connection: log.drop_draft(connection, session))

    async def session(self, session: str) -> Session | None:
        return await self._read(lambda connection: listing.one(connection, session))

    async def delete(self, session: str, *, keeps_mark: bool = False) -> None:
        """Deletes a session, in batches so that other writes go on. Its share of the daily spending stays.

        From when it vanishes until its last event has, it is marked as incomplete, so that a restart finishes the work.
        With `keeps_mark` that lasts until `clear_incomplete`.
        """

        def delete_some(connection: Connection) -> bool:
            if (machine := log.machine_of(connection, session)) not in (None, self.machine):
                raise OtherMachineError(str(machine))
            for kind in records.OF_A_SESSION:
                records.delete(connection, kind, session)
            if passages.remove(connection, self._database, session) == passages.BATCH:
                return False
            is_done = log.delete_some(connection, session)
            if keeps_mark or not is_done:
                bulk_import.begin(connection, session)
            self._eraser.mark_session(connection, session)
            return is_done

        while not await self._writer.write(delete_some):
            pass
        self._eraser.schedule()

    # Purges

    async def heads(self) -> dict[str, int]:
        """Returns the last seq of each of this machine's sessions."""
        return await self._read(rewriting.heads)

    async def scan(self, session: str, after: int, visit: rewriting.Visit) -> str | None:
        """Visits a session's events past a seq, in a thread, and returns the JSON of its draft."""
        return await self._read(lambda connection: rewriting.scan(connection, session, after, visit))

    async def rewrite(self, session: str, change: rewriting.Rewrite, mask: Callable[[str], str]) -> None:
        """Rewrites a session's log and all that derives from it, and appends `purged`, in one commit."""
        await self._writer.write(lambda it: rewriting.rewrite(it, self._database, session, change, mask))
        self._indexer.schedule()

    async def record_kinds(self, test: Callable[[str], bool]) -> list[str]:
        """Returns the kinds of the records whose JSON passes a test."""
        return await self._read(lambda connection: records.kinds_where(connection, test))

    async def erase_deleted(self) -> bool:
        """Rebuilds the database's files, so that they hold nothing that was deleted or rewritten.

        Returns False if that is put off until all machines are quiet, since it would hold them up for long.
        """
        await self._writer.write(erasing.mark)
        if not self.is_shared:
            await self._eraser.erase()
            return True
        self._eraser.schedule()
        with suppress(StoreUnavailableError):
            await self._eraser.erase(only_if_small=True)
        return not await self.record(*erasing.MARK)

    async def erase_deleted_soon(self) -> None:
        """Does that for deleted sessions: now if the database is small, and otherwise once it is quiet."""
        # During a backup the rebuild would wait for it in vain, and hold up every session's writes meanwhile.
        if lock := await self.lock_out_backups():
            with lock, suppress(StoreUnavailableError):
                await self._eraser.erase(only_if_small=True, only_if_quiet=True)

    # Forks and imports

    async def mark_incomplete(self, session: str) -> None:
        """Marks a session as incomplete until it is published or deleted, so that a restart removes it."""
        await self._writer.write(lambda connection: bulk_import.begin(connection, session))

    async def clear_incomplete(self, session: str) -> None:
        await self.delete_record(records.INCOMPLETE, session)

    async def incomplete(self) -> list[str]:
        """Returns the ids of the sessions that are marked as incomplete."""
        return list(await self.records(records.INCOMPLETE))

    async def stage(self, session: str, entries: Sequence[LogEntry]) -> None:
        """Writes entries of a session that is not visible yet."""
        await self._writer.write(lambda connection: bulk_import.stage(connection, session, entries))

    async def publish(self, state: State, digest: str | None = None) -> None:
        """Makes a staged session visible. `state` is the fold of its entries, and `digest` its file's hash."""

        def change(connection: Connection) -> None:
            if bulk_import.publish(connection, state, digest):
                backlog.add_session(connection, self._database, state)

        await self._writer.write(change)
        self._indexer.schedule()

    async def imported_as(self, digest: str) -> Session | None:
        """Returns the session that was imported from a file with this hash, if there is one."""
        session = await self._read(lambda connection: bulk_import.imported_as(connection, digest))
        return await self.session(session) if session else None

    def look_for_backlog(self) -> None:
        """Wakes the indexer for sessions that have come from another machine."""
        self._indexer.schedule()

    # All sessions

    async def sessions(
        self,
        *,
        limit: int,
        cursor: str | None = None,
        workspace: str | None = None,
        archived: bool = False,
        pinned: bool | None = None,
        parent: str | None = None,
        runs_each: int | None = None,
    ) -> SessionPage:
        """Returns a page of either the archived sessions or the others, most recently active first."""
        filed = listing.filters_for(archived, pinned, parent)
        filed += [] if runs_each is None else [listing.without_old_runs(runs_each)]
        return await self._read(
            lambda connection: listing.page(connection, filed, limit=limit, cursor=cursor, workspace=workspace)
        )

    async def search(
        self, query: str, *, limit: int, cursor: str | None = None, workspace: str | None = None
    ) -> SessionPage:
        """Returns the sessions, archived or not, that contain every word, with a snippet for each."""
        return await self._read(
            lambda connection: queries.search(
                connection, self._database, self._home, query, limit=limit, cursor=cursor, workspace=workspace
            )
        )

    async def excerpts(
        self,
        words: Sequence[str],
        *,
        asking: State,
        project: str | None,
        is_wanted: Callable[[StoredEvent], bool],
        mask: Callable[[str], str],
    ) -> list[excerpts.Excerpt]:
        """Returns the passages that fit the words best, from all sessions or from those of one project."""
        find = partial(excerpts.find, asking=asking, project=project, is_wanted=is_wanted, mask=mask)
        return await self._read(lambda connection: find(connection, self._database, self._home, words))

    async def workspaces(self, limit: int, *, everywhere: bool = False) -> list[str]:
        """Returns the workspaces that have sessions, on this machine or on any, most recently used first."""
        return await self._read(lambda connection: listing.workspaces(connection, limit, everywhere))

    async def sessions_under(self, folder: str) -> list[Session]:
        """Returns the sessions that work in a folder or below it, most recently active first."""
        return await self._read(lambda connection: listing.under(connection, folder))

    async def children(self, parent: str) -> list[str]:
        return await self._read(lambda connection: listing.children(connection, parent))

    async def split_pairs(self, limit: int) -> list[families.SplitPair]:
        return await self._read(lambda connection: families.split_pairs(connection, limit))

    async def orphans(self, limit: int) -> list[str]:
        return await self._read(lambda connection: families.orphans(connection, limit))

    async def unfinished(self) -> list[str]:
        return await self._read(listing.unfinished)

    async def archived_before(self, moment: datetime, limit: int) -> list[str]:
        """Returns the ids of archived sessions that were neither active nor archived since `moment`."""
        return await self._read(lambda connection: listing.archived_before(connection, moment, limit))

    async def is_archived_before(self, session: str, moment: datetime) -> bool:
        return bool(await self._read(lambda connection: listing.archived_before(connection, moment, 1, session)))

    async def mark_unreadable(self, session: str) -> None:
        """Lists a session whose log cannot be read as failed. It stays unfinished, for a version that can."""
        await self._writer.write(lambda connection: listing.mark_failed(connection, session))

    async def spending(self, days: int) -> dict[date, Spending]:
        """Returns the spending of each of the last `days` local days, today first, including empty days."""
        return await self._read(lambda connection: daily_spending.recent(connection, days))

    async def add_to_spending(self, charge: Charge) -> None:
        """Counts a request that belongs to no session."""
        today = datetime.now().astimezone().date()
        await self._writer.write(lambda connection: daily_spending.add_charges(connection, today, [charge]))

    # Machines

    async def machines(self) -> list[Machine]:
        return await self._read(machines.all_machines)

    async def renew_lease(self, facts: MachineFacts, *, has_left: bool = False) -> None:
        await self._writer.write(lambda it: machines.renew(it, self.machine, facts, has_left=has_left), is_routine=True)

    # Backups

    async def lock_out_backups(self) -> BinaryIO | None:
        """Returns an open file that makes backups wait until it is closed, or None while one is being made."""
        return await asyncio.to_thread(backup.lock_out_backups, self._home)

    async def is_newly_restored(self) -> bool:
        """Returns whether the home was restored from a backup, and no server has ended its unfinished work yet."""
        return await asyncio.to_thread(backup.is_newly_restored, self._home)

    async def are_records_restored(self) -> bool:
        """Returns whether the records may be as old as a restored home. They are not while other machines use them."""
        if not await self.is_newly_restored():
            return False
        return not (
            self.projects.machine and any(it.online and it.name != self.machine for it in await self.machines())
        )

    async def clear_restored_mark(self) -> None:
        await asyncio.to_thread(backup.clear_restored_mark, self._home)

    # Sign-ins

    @asynccontextmanager
    async def lock_sign_ins(self) -> AsyncIterator[None]:
        """Keeps other processes and machines from renewing or revoking a sign-in for the length of a block."""
        machine = self.projects.machine
        async with lock_sign_ins(self._sign_in_home), lock_across_machines(self, machine) if machine else nullcontext():
            yield
