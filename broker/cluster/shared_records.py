"""Keeps the records that this machine has in memory the same as those in the database.

News of a write only says when to look. What has changed comes from the database, so lost or repeated news does no harm.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from broker.errors import StoreUnavailableError
from broker.store import Store
from broker.store.watching import Load

log = logging.getLogger(__name__)


class SharedRecords:
    def __init__(self, store: Store, tell_others: Callable[[], Awaitable[None]]) -> None:
        self._tell_others = tell_others
        self._store = store
        self._is_due = asyncio.Event()
        self._has_news = False
        self._followers: dict[Load, _Follower] = {}
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._store.watchers.on_change = self._on_own_change
        self._on_own_change()
        self._task = asyncio.create_task(self._follow())

    def look(self) -> None:
        """Has the database asked what has changed."""
        self._is_due.set()

    async def close(self) -> None:
        tasks = [task for task in (self._task, *(each.task for each in self._followers.values())) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _on_own_change(self) -> None:
        """Tells the others of a write. This machine loads again too, since a load from before it may end later."""
        self._has_news = True
        self._is_due.set()

    async def _follow(self) -> None:
        while await self._is_due.wait():
            self._is_due.clear()
            if self._has_news:
                self._has_news = False
                await self._tell_others()
            try:
                versions = await self._store.record_versions(list(self._store.watchers.loads))
            except StoreUnavailableError:
                continue
            wanted: dict[Load, list[str | None]] = {}
            for kind, loads in self._store.watchers.loads.items():
                for load in loads:
                    wanted.setdefault(load, []).append(versions.get(kind))
            for load, version in wanted.items():
                self._followers.setdefault(load, _Follower(load)).reach(version)


class _Follower:
    """Runs one part's loads one after the other, so that a slow part holds up no other."""

    def __init__(self, load: Load) -> None:
        self.task: asyncio.Task[None] | None = None
        self._load = load
        self._loaded: object = None
        self._wanted: object = None

    def reach(self, version: object) -> None:
        if version != self._wanted:
            self._wanted, self._loaded = version, None
        if self._loaded is None and (self.task is None or self.task.done()):
            self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while self._loaded is None:
            self._loaded = self._wanted
            try:
                await self._load()
            except StoreUnavailableError:
                self._loaded = None
                return  # The next heartbeat tries again.
            except Exception:
                log.exception("Another machine's change could not be taken up")
