"""Reports what takes the space in this machine's home, and frees it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

from broker.errors import ConflictError
from broker.services import Services
from broker.storage import measuring, spare, unowned
from broker.storage.families import SessionFamily, families_of
from broker.storage.removals import MAX_SESSIONS, SessionRemovals
from broker.storage.views import OF_THE_HOME, Removal, RemovalOutcome, RemovalPlan, SessionSize, StorageReport
from broker.store.backup import CHECKPOINTS
from broker.store.database import sqlite
from tools.browser.connections.local import PROFILE
from tools.browser.service import BrowserService
from tools.common.folders import remove_all, size_of

LARGEST = 10
IDLE = timedelta(days=1)
"""After so long, a session's caches are spare."""
PACKING_SECONDS = 20
BACKUP_RUNS = "A backup is being made, and may need these files. Try again when it is done."
BROWSER_RUNS = "The browser is open. It closes by itself once no session has used it for a while."


class StorageService:
    def __init__(self, services: Services, removals: SessionRemovals, *, is_postgres: bool) -> None:
        self._services = services
        self._home = services.home
        self._store = services.store
        self._packer = services.checkpoints.packer
        self._removals = removals
        self._is_postgres = is_postgres
        browser = services.tool_services["browser"]
        assert isinstance(browser, BrowserService)
        self._browser = browser
        self._measuring = asyncio.Lock()
        self._freeing = asyncio.Lock()

    async def report(self) -> StorageReport:
        async with self._measuring:
            database, stored = await self._store.space.of_database(), await self._store.space.of_sessions()
            folders = await unowned.find(self._services)
            files = await asyncio.to_thread(measuring.measure, self._home, folders, is_postgres=self._is_postgres)
            families, is_kept = await self._families(), self._removals.keeping()
            is_browser_closed = "chromium" not in self._browser.pool.running

            def size(family: SessionFamily) -> int:
                return sum(stored[it.id] + files.sessions[it.id] for it in family.members)

            def summarise() -> StorageReport:
                files.kinds["conversations"] = database.used + database.spare
                kinds = {kind: files.kinds[kind] for kind in get_args(measuring.Kind)}
                unneeded = [
                    *self._leftovers(families),
                    *(spare.browser_caches(self._home) if is_browser_closed else ()),
                ]
                largest = sorted(families, key=size, reverse=True)[:LARGEST]
                return StorageReport(
                    size=sum(kinds.values()),
                    spare=database.spare + sum(map(size_of, unneeded)),
                    free_on_disk=files.free_on_disk,
                    database="postgresql" if self._is_postgres else "sqlite",
                    kinds=kinds,
                    sessions=[
                        SessionSize(it.root.id, it.root.title, it.used_at, size(it), is_kept(it)) for it in largest
                    ],
                    is_partial=files.is_partial,
                )

            return await asyncio.to_thread(summarise)

    async def free_spare(self) -> None:
        """Frees all that can go with no loss. Raises RequestError."""
        async with self._freeing, self._store.reserve.available():
            async with self._without_backups():
                await asyncio.to_thread(_remove_each, self._leftovers(await self._families()))
                async with self._browser.profile_kept_unused(self._home / PROFILE) as is_unused:
                    if is_unused:
                        await asyncio.to_thread(lambda: self._discard(spare.browser_caches(self._home)))
            busy = {it.project for it in await self._store.checkpoints.workspace_records_with_writers()}
            for project in {it.project for it in await self._store.space.workspace_records()} - busy:
                self._packer.schedule(project, has_garbage=True)
            await self._give_back()
            async with self._without_backups():
                await self._store.space.allow_shrinking()

    async def plan(self, removal: Removal, days: int, session: str | None = None) -> RemovalPlan:
        """Says what a removal would take from the sessions, or the one, that have not been used for so long."""
        before = datetime.now(UTC) - timedelta(days=days)
        async with self._measuring:
            if removal not in OF_THE_HOME:
                return await self._removals.plan(removal, before, session)
            found = await self._files_of(removal)
            paths, deadline = found[:MAX_SESSIONS], time.monotonic() + measuring.SECONDS
            size = await asyncio.to_thread(sum, (size_of(path, deadline) for path in paths))
            return RemovalPlan(before, size, [], more=len(found) - len(paths), files=list(map(self._name_of, paths)))

    async def remove(
        self, removal: Removal, before: datetime, sessions: Sequence[str], files: Sequence[str] = ()
    ) -> RemovalOutcome:
        """Carries out a plan. Repeating that is safe, and finishes one that was cut off. Raises RequestError."""
        async with self._freeing, self._store.reserve.available():
            if removal == "unowned":
                await self._remove_unowned(set(files))
                return RemovalOutcome(kept=[])
            if removal in OF_THE_HOME:
                await self._remove_files(removal)
                return RemovalOutcome(kept=[])
            async with self._without_backups():
                kept = await self._removals.carry_out(removal, before, sessions)
            if removal != "temporary":
                await self._give_back()
            return RemovalOutcome(kept)

    async def _remove_unowned(self, names: set[str]) -> None:
        """Removes those of the listed folders that still belong to no session."""
        async with self._without_backups():
            for path in await unowned.find(self._services):
                if self._name_of(path) not in names:
                    continue
                if path.parent == self._home / CHECKPOINTS:  # The packer locks out a session that begins to use it.
                    self._packer.schedule(path.name, has_garbage=True)
                else:
                    await asyncio.to_thread(remove_all, path)
        await self._wait_for_packing()

    async def _remove_files(self, removal: Removal) -> None:
        async with self._without_backups():
            paths = await self._files_of(removal)
            if removal == "copies":
                await asyncio.to_thread(_remove_each, paths)
                return
            async with self._browser.profile_kept_unused(self._home / PROFILE) as is_unused:
                if not is_unused:
                    raise ConflictError("storage_in_use", BROWSER_RUNS)
                await asyncio.to_thread(self._discard, paths)

    async def _give_back(self) -> None:
        """Waits until the database's file and the checkpoints have shrunk, so that the next report shows it."""
        await self._store.erase_deleted_soon()
        await self._store.space.shrink()
        await self._wait_for_packing()

    async def _wait_for_packing(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._packer.idle(), PACKING_SECONDS)

    @asynccontextmanager
    async def _without_backups(self) -> AsyncIterator[None]:
        if not (lock := await self._store.lock_out_backups()):
            raise ConflictError("storage_in_use", BACKUP_RUNS)
        with lock:
            try:
                yield
            except OSError as error:
                raise ConflictError(
                    "storage_in_use", f"{error.filename} cannot be removed: {error.strerror}."
                ) from None

    async def _families(self) -> list[SessionFamily]:
        return await asyncio.to_thread(families_of, await self._store.space.all_sessions())

    def _leftovers(self, families: Sequence[SessionFamily]) -> Iterable[Path]:
        """Returns an iterator that reads the disk."""
        before = datetime.now(UTC) - IDLE
        idle = (id for it in families if it.used_at < before and not it.is_unfinished for id in it.own_ids)
        return spare.leftovers(self._home, idle)

    async def _files_of(self, removal: Removal) -> list[Path]:
        if removal == "unowned":
            return await unowned.find(self._services)
        pattern = PROFILE if removal == "browser" else sqlite.COPIES
        return await asyncio.to_thread(lambda: sorted(self._home.glob(pattern)))

    def _name_of(self, path: Path) -> str:
        return str(path.relative_to(self._home))

    def _discard(self, paths: Iterable[Path]) -> None:
        for path in paths:
            spare.discard(self._home, path)


def _remove_each(paths: Iterable[Path]) -> None:
    for path in paths:
        remove_all(path)
