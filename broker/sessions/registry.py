"""Keeps a session in memory while somebody uses it or it has work to do, and unloads it afterwards."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path

from broker.agent.call_context import ScheduleCall
from broker.errors import NotFoundError, OtherMachineError, UnreadableLogError
from broker.log.feed import Feed
from broker.log.journal import Journal
from broker.services import Services
from broker.sessions.children.following import Parent
from broker.sessions.creation import SessionCreator
from broker.sessions.runner import SessionRunner
from broker.sessions.split_families import SplitFamilies
from broker.skills.service import SkillService
from broker.store import LoadedSession


class SessionRegistry:
    """Loads and unloads sessions. A loaded child keeps its parent loaded, unless that is on another machine."""

    def __init__(
        self, services: Services, skills: SkillService, feed: Feed, default_workspace: Path, schedule: ScheduleCall
    ) -> None:
        self.runners: dict[str, SessionRunner] = {}
        self.creator = SessionCreator(services, default_workspace, self.hold)
        cluster = services.cluster
        self.families = SplitFamilies(services, cluster, feed, self.hold, self.creator.create) if cluster else None
        self._services = services
        self._skills = skills
        self._feed = feed
        self._schedule = schedule
        self._loading: dict[str, asyncio.Lock] = {}
        self._holders: Counter[str] = Counter()
        self._unfinished: set[str] = set()
        self._is_restored = False
        self._is_closed = False

    def expect_unfinished(self, ids: list[str], *, is_restored: bool) -> None:
        """Names the sessions that the last server left unfinished. Each is recovered as it is loaded, by anyone.

        In a home that was restored from a backup, its work is ended instead.
        """
        self._unfinished, self._is_restored = set(ids), is_restored

    @asynccontextmanager
    async def hold(self, id: str, new: LoadedSession | None = None) -> AsyncIterator[SessionRunner]:
        """Loads a session, and keeps it loaded for the length of the block."""
        self._holders[id] += 1
        try:
            async with self._loading.setdefault(id, asyncio.Lock()):
                if id not in self.runners:
                    await self._load(id, new)
            yield self.runners[id]
        finally:
            if runner := self.runners.get(id):
                runner.start_due_tasks()
            self._release(id)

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
            stack.callback(self._unload, id)
            yield True

    @asynccontextmanager
    async def paused(self, id: str) -> AsyncIterator[SessionRunner | None]:
        """Keeps a session from working or being loaded for the length of the block. Yields its runner, if any."""
        async with self._locked(id) as runner, runner.paused() if runner else nullcontext():
            yield runner

    def expect_moved(self, ids: list[str]) -> None:
        """Names unfinished sessions that have come from another machine. They are recovered in the same way."""
        self._unfinished.update(ids)
        self._is_restored = False

    async def let_go(self, id: str) -> None:
        """Stops and unloads a session that another machine has taken, without writing to its log."""
        async with self._locked(id) as runner:
            if runner:
                await runner.stop()
                await runner.journal.close()
                self._unload(id)
        self._feed.let_go(id)

    async def tell_parent(self, parent: str, child: str) -> None:
        """Has a parent find out that its child has been deleted."""
        try:
            async with AsyncExitStack() as stack:
                runner = self.runners.get(parent) or await stack.enter_async_context(self.hold(parent))
                runner.check_child(child)
        except OtherMachineError:
            assert self.families
            self.families.hint(parent, child)

    async def recover_after(self, id: str, first: Callable[[SessionRunner], Awaitable[None]]) -> None:
        """Does something in a session that has yet to be recovered, before its work goes on."""
        if id in self._unfinished and not self._is_restored:
            self._unfinished.remove(id)
            async with self.hold(id) as runner:
                await runner.recover_after(first(runner))

    async def suspend_all(self) -> list[SessionRunner]:
        """Suspends every loaded session, and returns them."""
        self._is_closed = True
        runners = list(self.runners.values())
        await asyncio.gather(*(runner.stop() for runner in runners))  # First all, since one's task may write another.
        await asyncio.gather(*(runner.suspend() for runner in runners))
        return runners

    @asynccontextmanager
    async def _locked(self, id: str) -> AsyncIterator[SessionRunner | None]:
        """Keeps others from loading or unloading a session for the length of the block. Yields its runner, if any."""
        self._holders[id] += 1
        try:
            async with self._loading.setdefault(id, asyncio.Lock()):
                yield self.runners.get(id)
        finally:
            self._release(id)

    @asynccontextmanager
    async def _hold_journal(self, id: str) -> AsyncIterator[Journal]:
        async with self.hold(id) as runner:
            yield runner.journal

    async def _load(self, id: str, new: LoadedSession | None) -> None:
        loaded = new or (await self._services.store.load(id) if id.isascii() and id.isalnum() else None)
        if loaded is None:
            raise NotFoundError("There is no such session.")
        if loaded.state.machine != self._services.store.machine:
            raise OtherMachineError(loaded.state.machine)
        parent = await self._parent(loaded.state.parent) if loaded.state.parent else None
        runner = self.runners[id] = SessionRunner(
            loaded,
            self._services,
            self._skills,
            self._feed,
            parent=parent,
            remote_children=self.families.children if self.families else None,
            hold=self._hold_journal,
            create=self.creator.create,
            schedule=self._schedule,
            on_idle=lambda: self._unload_if_idle(id),
        )
        self._feed.count_questions(loaded.state)
        if self._is_closed:
            await runner.stop()
        elif id in self._unfinished:
            self._unfinished.remove(id)
            await runner.end_all_work() if self._is_restored else runner.recover()

    async def _parent(self, id: str) -> Parent:
        try:
            return await self._keep_loaded(id)
        except (OtherMachineError, NotFoundError):
            if self.families is None:
                raise
            return self.families.parent(id)

    async def _keep_loaded(self, id: str) -> SessionRunner:
        """Loads a parent until `_release`. One that is loaded takes no lock: it has that while it deletes children."""
        async with AsyncExitStack() as stack:
            runner = self.runners.get(id) or await stack.enter_async_context(self.hold(id))
            self._holders[id] += 1
            return runner

    def _release(self, id: str) -> None:
        self._holders[id] -= 1
        self._unload_if_idle(id)

    def _unload_if_idle(self, id: str) -> None:
        if not self._holders[id] and not (id in self.runners and self.runners[id].busy):
            self._loading.pop(id, None)
            self._holders.pop(id, None)
            self._unload(id)

    def _unload(self, id: str) -> None:
        if (runner := self.runners.pop(id, None)) and isinstance(runner.parent, SessionRunner):
            self._release(runner.parent.journal.state.id)
