"""Keeps this machine's tabs up to date with the list and the inbox of the other machines.

Each machine names its sessions that have changed, in batches. A machine listens only while it has tabs, and reads
what has changed from the database. At each heartbeat it also looks there for what a lost message would have named.
When it hears of too many, it stops listening for a while, and has its tabs fetch the list.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import islice

from broker.cluster.cluster import Cluster
from broker.errors import StoreUnavailableError
from broker.log.feed import Feed, Subscription
from broker.protocol import events as e
from broker.store.elsewhere import ElsewhereStore
from tools.common.background import BackgroundTasks

log = logging.getLogger(__name__)

TOPIC = "list"
BATCH_SECONDS = 0.5
BATCH = 200
FLOOD_PAUSE_SECONDS = 3


class ListNews:
    def __init__(self, cluster: Cluster, store: ElsewhereStore, feed: Feed) -> None:
        self.tabs: set[Subscription] = set()
        self._cluster = cluster
        self._store = store
        self._feed = feed
        self._tasks = BackgroundTasks()
        self._untold: dict[str, None] = {}
        self._is_telling = False
        self._listeners = 0
        self._is_listening = False
        self._switching = asyncio.Lock()
        self._unread: dict[str, None] = {}
        self._is_due = asyncio.Event()
        self._is_sweep_due = False
        self._heads: dict[str, int] = {}
        self._asking: dict[str, tuple[int, int]] = {}
        feed.on_news = self._tell
        self._online = self._online_now()
        cluster.on_heartbeat.append(self._on_heartbeat)
        cluster.on_change.append(self._on_machines_change)

    async def close(self) -> None:
        await self._tasks.cancel()

    # Telling

    def _tell(self, session: str) -> None:
        self._untold[session] = None
        if not self._is_telling:
            self._is_telling = True
            self._tasks.start(self._tell_all())

    async def _tell_all(self) -> None:
        try:
            while self._untold:
                await self._cluster.broadcast(TOPIC, _take_batch(self._untold))
                await asyncio.sleep(BATCH_SECONDS)
        finally:
            self._is_telling = False

    # Listening

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Sends `tabs` all that changes from the start of the block. Raises StoreUnavailableError."""
        self._listeners += 1
        try:
            async with self._switching:
                if not self._is_listening:
                    self._heads = await self._store.heads(BATCH)
                    await self._count_questions()
                    self._tasks.start(self._follow(await self._cluster.listen(TOPIC, self._hear)))
                    self._is_listening = True
            yield
        finally:
            self._listeners -= 1

    def _hear(self, sessions: list[str]) -> None:
        if len(self._unread) <= BATCH:
            self._unread |= dict.fromkeys(sessions)
        self._is_due.set()

    def _on_machines_change(self) -> None:
        before, self._online = self._online, self._online_now()
        if before != self._online:  # Rows say whether their machine is away.
            self._offer(e.ListOutdated())

    def _online_now(self) -> dict[str, bool]:
        return {name: self._cluster.is_online(name) for name in self._cluster.machines}

    def _on_heartbeat(self) -> None:
        self._is_sweep_due = True
        self._is_due.set()

    async def _follow(self, unsubscribe: Callable[[], Awaitable[None]]) -> None:
        while await self._is_due.wait():
            self._is_due.clear()
            async with self._switching:
                if not self._listeners:
                    self._is_listening, self._feed.questions_elsewhere, self._asking = False, 0, {}
                    self._unread.clear()
                    await unsubscribe()
                    return
            try:
                if self._is_sweep_due:
                    await self._sweep()
                if len(self._unread) > BATCH:
                    await unsubscribe()
                    unsubscribe = await self._skip_flood()
                await self._announce()
                await self._count_questions()
            except StoreUnavailableError:
                pass  # The next heartbeat tries again.
            except Exception:
                log.exception("The other machines' sessions could not be listed")
            await asyncio.sleep(BATCH_SECONDS)

    async def _skip_flood(self) -> Callable[[], Awaitable[None]]:
        """Has the tabs fetch the list, now and once this machine listens again. Returns what ends that listening."""
        self._offer(e.ListOutdated())
        await asyncio.sleep(FLOOD_PAUSE_SECONDS)
        self._unread.clear()
        unsubscribe = await self._cluster.listen(TOPIC, self._hear)
        self._offer(e.ListOutdated())
        return unsubscribe

    async def _sweep(self) -> None:
        before, self._heads = self._heads, await self._store.heads(BATCH)
        self._is_sweep_due = False
        self._unread |= dict.fromkeys(id for id in before | self._heads if before.get(id) != self._heads.get(id))

    async def _announce(self) -> None:
        ids = _take_batch(self._unread)
        try:
            found = await self._store.with_heads(ids) if ids else []
        except StoreUnavailableError:
            self._unread |= dict.fromkeys(ids)
            raise
        listed = [(it, seq) for it, seq in found if it.parent is None and it.machine != self._cluster.name]
        self._heads |= {session.id: seq for session, seq in listed}
        if listed:
            self._offer(e.SessionsChanged(sessions=tuple(session for session, _ in listed)))
        for id in set(ids) - {session.id for session, _ in found}:
            self._heads.pop(id, None)
            self._offer(e.SessionDeleted(id=id))
        if self._unread:
            self._is_due.set()

    async def _count_questions(self) -> None:
        before, self._asking = self._asking, await self._store.asking(BATCH)
        if before != self._asking:
            self._feed.questions_elsewhere = sum(count for count, _ in self._asking.values())
            self._offer(e.InboxChanged(questions=self._feed.open_questions))

    def _offer(self, event: e.TransientEvent) -> None:
        for tab in self.tabs:
            tab.offer(event)


def _take_batch(ids: dict[str, None]) -> list[str]:
    batch = list(islice(ids, BATCH))
    for id in batch:
        del ids[id]
    return batch
