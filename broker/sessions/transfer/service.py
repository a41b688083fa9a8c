"""Makes a new session out of another one, or out of a file. It appears whole or not at all."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from broker.errors import RequestError, StoreUnavailableError
from broker.protocol import events as e
from broker.sessions.transfer.copy import LogCopy
from broker.sessions.transfer.fork import stage_fork
from broker.sessions.transfer.importer import Importer
from broker.state.folder import SessionFolder, new_id
from broker.state.session import State
from broker.store import Store

WAIT_SECONDS = 120


@dataclass(frozen=True)
class TransferResult:
    session: e.Session
    notes: tuple[str, ...] = ()
    is_new: bool = True


class TransferService:
    def __init__(
        self,
        home: Path,
        store: Store,
        importer: Importer,
        state_of: Callable[[str], Awaitable[State]],
        announce: Callable[[e.Session], None],
    ) -> None:
        self._home = home
        self._store = store
        self._importer = importer
        self._state_of = state_of
        self._announce = announce
        self._importing = asyncio.Lock()
        self._under_way: set[asyncio.Event] = set()

    async def clean_up(self) -> None:
        """Removes what a crash has left of forks, imports and deletions. Called when the server starts."""
        for id in await self._store.incomplete():
            if await self._store.session(id):  # A run that was deleted has been started again, under the same id.
                await self._store.clear_incomplete(id)
            else:
                await self._discard(id)

    async def wait(self) -> None:
        """Waits for the forks and imports that are under way. Raises StoreUnavailableError if they take long."""
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                for ended in list(self._under_way):
                    await ended.wait()
        except TimeoutError:
            raise StoreUnavailableError("A fork or an import is still under way.") from None

    async def fork(self, id: str, seq: int | None = None) -> e.Session:
        state = await self._state_of(id)
        seq = state.seq if seq is None else seq
        if not 1 <= seq <= state.seq:
            raise RequestError("invalid", f"seq: The session's events go from 1 to {state.seq}.")
        async with self._new_session() as folder:
            return await self._publish(await stage_fork(self._store, state, seq, SessionFolder(self._home, id), folder))

    async def import_file(self, file: BinaryIO, *, skip_known: bool = False) -> TransferResult:
        """Imports a file. Imports run one at a time, which bounds memory and lets a duplicate find the first."""
        async with self._importing:
            digest = await asyncio.to_thread(_digest, file)
            if skip_known and (known := await self._store.imported_as(digest)):
                return TransferResult(known, is_new=False)
            async with self._new_session() as folder:
                copy, notes = await self._importer.stage(file, folder)
                return TransferResult(await self._publish(copy, digest), notes)

    @asynccontextmanager
    async def _new_session(self) -> AsyncIterator[SessionFolder]:
        id = new_id(16)
        self._under_way.add(ended := asyncio.Event())
        try:
            await self._store.mark_incomplete(id)
            yield SessionFolder(self._home, id)
        except BaseException:
            with suppress(StoreUnavailableError):  # Then the next start does it.
                await asyncio.shield(self._discard(id))
            raise
        finally:
            ended.set()
            self._under_way.remove(ended)

    async def _discard(self, id: str) -> None:
        await SessionFolder(self._home, id).remove()
        await self._store.delete(id)

    async def _publish(self, copy: LogCopy, digest: str | None = None) -> e.Session:
        await self._store.stage(copy.state.id, copy.take())
        await self._store.publish(copy.state, digest)
        session = replace(copy.state, machine=self._store.machine).session
        self._announce(session)
        return session


def _digest(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()
