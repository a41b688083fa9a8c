"""Deletes a session with its children, its programs, its links and its files."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import BinaryIO, TypeVar

from broker.errors import NotFoundError, OtherMachineError, RequestError, StoreUnavailableError
from broker.log.feed import Feed
from broker.protocol.events import Session
from broker.services import Services
from broker.sessions import retention
from broker.sessions.elsewhere.service import Elsewhere
from broker.sessions.registry import SessionRegistry
from broker.sharing.links import ShareLinks
from broker.state.folder import SessionFolder

T = TypeVar("T")

BACKUP_POLL_SECONDS = 1
RETRY_SECONDS = 5


async def stop_programs(services: Services, id: str) -> None:
    """Ends a session's commands, terminals, tabs, desktop and MCP servers."""
    await SessionFolder(services.home, id).stop_processes()
    await asyncio.gather(*(each.close_session(id) for each in services.tool_services.values()))
    await services.mcp.running.close_session(id)


class SessionDeleter:
    def __init__(
        self, services: Services, sessions: SessionRegistry, feed: Feed, shares: ShareLinks, elsewhere: Elsewhere | None
    ) -> None:
        self._services = services
        self._store = services.store
        self._sessions = sessions
        self._feed = feed
        self._shares = shares
        self._elsewhere = elsewhere
        self._deletions: set[asyncio.Task[None]] = set()
        self._removals: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        """Finishes the deletions under way. What waits for a backup or the database is left to the next server."""
        await asyncio.gather(*self._deletions, return_exceptions=True)
        for task in self._removals:
            task.cancel()

    async def delete(self, id: str, condition: retention.Condition | None = None) -> None:
        async with self._store.reserve.available() as is_disk_full:
            await self._delete_shielded(id, condition)
            if is_disk_full:  # Shrinking takes room too, so it cannot be left for later.
                with suppress(StoreUnavailableError):
                    await self._store.space.shrink()
            if condition is None:  # Nobody waits for a sweep, so one rebuild in the next quiet time serves all of it.
                await self._store.erase_deleted_soon()

    async def _delete_shielded(self, id: str, condition: retention.Condition | None) -> None:
        deletion = asyncio.create_task(self._delete(id, condition))
        self._deletions.add(deletion)
        deletion.add_done_callback(self._deletions.discard)
        try:
            await asyncio.shield(deletion)
        except StoreUnavailableError:
            with suppress(RequestError):
                async with self._sessions.hold(id):  # If the session is still there, loading it lets its turn go on.
                    pass
            raise

    async def _delete(self, id: str, condition: retention.Condition | None) -> None:
        if self._elsewhere:
            await self._elsewhere.mover.take_for_deletion(id)
        async with self._sessions.ended(id, condition) as is_ended:
            if not is_ended:
                return
            await self._shares.revoke_all(id)
            for child in await self._store.children(id):
                with suppress(NotFoundError):
                    await self._delete_child(child)
            await stop_programs(self._services, id)
            await self._services.permissions.forget(id)
            session = await self._store.session(id)
            try:
                await self._store.delete(id, keeps_mark=True)  # If this server stops now, the next removes the folder.
            except StoreUnavailableError:
                self._in_background(self._finish_if_gone(id, session))
                raise
        self._feed.announce_deletion(id)
        try:
            await self._release(id, session)
        except StoreUnavailableError:
            self._in_background(self._finish_if_gone(id, session))
            raise
        await self._remove_folder(id)

    async def _finish_if_gone(self, id: str, session: Session | None) -> None:
        """Finishes a deletion in which the database failed, if the session had vanished by then."""

        async def delete_the_rest() -> None:
            async with self._store.reserve.available():
                if not await self._store.session(id):  # A run can be started again under the same id.
                    await self._store.delete(id, keeps_mark=True)
                    await self._release(id, session)
                await self._store.clear_incomplete(id)

        if await _once_available(lambda: self._store.session(id)):
            return
        self._feed.announce_deletion(id)
        with await self._wait_for_backups():
            await SessionFolder(self._services.home, id).remove()
        await _once_available(delete_the_rest)

    async def _release(self, id: str, session: Session | None) -> None:
        """Lets a deleted session's parent, checkpoints and worktree know."""
        if session and session.parent:
            with suppress(RequestError):  # The parent is being deleted too, or cannot be read.
                await self._sessions.tell_parent(session.parent, id)
        await self._services.checkpoints.forget(id, session.workspace if session else None)
        if session:
            await self._services.worktrees.release(session.workspace)

    async def _delete_child(self, id: str) -> None:
        families = self._sessions.families
        child = families and await self._store.session(id)
        if not (families and child and await families.children.delete(child)):
            with suppress(OtherMachineError):  # Its machine deletes it when it finds that the parent is gone.
                await self._delete(id, None)

    async def _remove_folder(self, id: str) -> None:
        """Removes a session's folder. A backup in progress may still need the files, so it waits for that."""

        async def remove(lock: BinaryIO | None) -> None:
            with lock or await self._wait_for_backups():
                await SessionFolder(self._services.home, id).remove()
            with suppress(StoreUnavailableError):  # Then the next start does it.
                await self._store.clear_incomplete(id)

        if lock := await self._store.lock_out_backups():
            await remove(lock)
        else:
            self._in_background(remove(None))

    async def _wait_for_backups(self) -> BinaryIO:
        while not (lock := await self._store.lock_out_backups()):  # noqa: ASYNC110
            await asyncio.sleep(BACKUP_POLL_SECONDS)
        return lock

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        self._removals.add(task := asyncio.create_task(work))
        task.add_done_callback(self._removals.discard)


async def _once_available(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call until the database takes it."""
    while True:
        with suppress(StoreUnavailableError):
            return await call()
        await asyncio.sleep(RETRY_SECONDS)
