"""Deletes a session with its children, its programs, its links and its files."""

import asyncio
from contextlib import suppress
from typing import BinaryIO

from broker.errors import NotFoundError, OtherMachineError, RequestError, StoreUnavailableError
from broker.log.feed import Feed
from broker.services import Services
from broker.sessions import retention
from broker.sessions.elsewhere.service import Elsewhere
from broker.sessions.registry import SessionRegistry
from broker.sharing.links import ShareLinks
from broker.state.folder import SessionFolder

BACKUP_POLL_SECONDS = 1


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
        """Finishes the deletions under way. A folder that waits for a backup is left to the next server."""
        await asyncio.gather(*self._deletions, return_exceptions=True)
        for task in self._removals:
            task.cancel()

    async def delete(self, id: str, condition: retention.Condition | None = None) -> None:
        deletion = asyncio.create_task(self._delete(id, condition))
        self._deletions.add(deletion)
        deletion.add_done_callback(self._deletions.discard)
        try:
            await asyncio.shield(deletion)
        except StoreUnavailableError:
            with suppress(RequestError):
                async with self._sessions.hold(id):  # The session is still there, and loading it lets its turn go on.
                    pass
            raise
        if condition is None:  # Nobody waits for a sweep, so one rebuild in the next quiet time serves all of it.
            await self._store.erase_deleted_soon()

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
            await self._store.delete(id, keeps_mark=True)  # If this server stops now, the next removes the folder.
        self._feed.announce_deletion(id)
        if session and session.parent:
            with suppress(RequestError):  # The parent is being deleted too, or cannot be read.
                await self._sessions.tell_parent(session.parent, id)
        await self._services.checkpoints.forget(id, session.workspace if session else None)
        if session:
            await self._services.worktrees.release(session.workspace)
        await self._remove_folder(id)

    async def _delete_child(self, id: str) -> None:
        families = self._sessions.families
        child = families and await self._store.session(id)
        if not (families and child and await families.children.delete(child)):
            with suppress(OtherMachineError):  # Its machine deletes it when it finds that the parent is gone.
                await self._delete(id, None)

    async def _remove_folder(self, id: str) -> None:
        """Removes a session's folder. A backup in progress may still need the files, so it waits for that."""

        async def remove(lock: BinaryIO | None) -> None:
            while not (lock := lock or await self._store.lock_out_backups()):  # noqa: ASYNC110
                await asyncio.sleep(BACKUP_POLL_SECONDS)
            with lock:
                await SessionFolder(self._services.home, id).remove()
            with suppress(StoreUnavailableError):  # Then the next start does it.
                await self._store.clear_incomplete(id)

        if lock := await self._store.lock_out_backups():
            await remove(lock)
            return
        self._removals.add(task := asyncio.create_task(remove(None)))
        task.add_done_callback(self._removals.discard)
