"""Keeps a session in memory while somebody uses it or it has work to do, and unloads it afterwards."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

from broker.errors import NotFoundError, UnreadableLogError
from broker.log.feed import Feed
from broker.services import Services
from broker.sessions.runner import SessionRunner
from broker.skills.service import SkillService
from broker.store import LoadedSession


class SessionRegistry:
    def __init__(self, services: Services, skills: SkillService, feed: Feed) -> None:
        self.runners: dict[str, SessionRunner] = {}
        self._services = services
        self._skills = skills
        self._feed = feed
        self._loading: dict[str, asyncio.Lock] = {}
        self._holders: Counter[str] = Counter()

    @asynccontextmanager
    async def hold(self, id: str, new: LoadedSession | None = None) -> AsyncIterator[SessionRunner]:
        """Loads a session, and keeps it loaded for the length of the block."""
        store = self._services.store
        self._holders[id] += 1
        try:
            async with self._loading.setdefault(id, asyncio.Lock()):
                if id not in self.runners:
                    loaded = new or (await store.load(id) if id.isascii() and id.isalnum() else None)
                    if loaded is None:
                        raise NotFoundError("There is no such session.")
                    self.runners[id] = SessionRunner(
                        loaded, self._services, self._skills, self._feed, lambda: self._unload_if_idle(id)
                    )
            yield self.runners[id]
        finally:
            self._holders[id] -= 1
            if runner := self.runners.get(id):
                runner.start_due_tasks()
            self._unload_if_idle(id)

    @asynccontextmanager
    async def ended(self, id: str, condition: Callable[[], Awaitable[bool]] | None = None) -> AsyncIterator[bool]:
        """Stops a session and closes its journal, if the condition holds. Yields whether it did.

        Nobody can load it again for the length of the block.
        """
        async with AsyncExitStack() as stack:
            try:
                runner = await stack.enter_async_context(self.hold(id))
            except UnreadableLogError:  # Nobody can load it as it is.
                yield True
                return
            await stack.enter_async_context(self._loading[id])
            if condition and not await runner.journal.close(condition):
                yield False
                return
            await runner.stop()
            await runner.journal.close()
            stack.callback(self.runners.pop, id, None)
            yield True

    @asynccontextmanager
    async def paused(self, id: str) -> AsyncIterator[SessionRunner | None]:
        """Keeps a session from working or being loaded for the length of the block. Yields its runner, if any."""
        self._holders[id] += 1
        try:
            async with self._loading.setdefault(id, asyncio.Lock()):
                runner = self.runners.get(id)
                async with runner.paused() if runner else nullcontext():
                    yield runner
        finally:
            self._holders[id] -= 1
            self._unload_if_idle(id)

    def _unload_if_idle(self, id: str) -> None:
        if not self._holders[id] and not (id in self.runners and self.runners[id].busy):
            for table in (self.runners, self._loading, self._holders):
                table.pop(id, None)
