"""Wires up the parts of this package, and runs what each heartbeat calls for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from broker.cluster.cluster import MEMBERS, Cluster
from broker.errors import RequestError
from broker.log.feed import Feed
from broker.services import Services
from broker.sessions.elsewhere.moving import SessionMover
from broker.sessions.elsewhere.news import ListNews
from broker.sessions.elsewhere.reading import LogReader
from broker.sessions.elsewhere.waiting import Handle, WaitingCommands
from broker.sessions.registry import SessionRegistry
from tools.common.background import BackgroundTasks

log = logging.getLogger(__name__)


class Elsewhere:
    def __init__(
        self,
        services: Services,
        sessions: SessionRegistry,
        feed: Feed,
        default_workspace: Path,
        handle: Handle,
        stop_programs: Callable[[str], Awaitable[None]],
    ) -> None:
        assert services.cluster
        self._cluster: Cluster = services.cluster
        self._store = services.store.elsewhere
        self.reader = LogReader(self._cluster, services.store, feed)
        self.news = ListNews(self._cluster, self._store, feed)
        self.waiting = WaitingCommands(services.store, services.secrets, sessions, handle, self.reader.state)
        self.mover = SessionMover(services, self._cluster, sessions, feed, default_workspace, stop_programs)
        self.before_forgetting: Callable[[str], Awaitable[None]] = lambda _: asyncio.sleep(0)
        self._tasks = BackgroundTasks()
        self._running: set[Callable[[], Awaitable[None]]] = set()
        self._is_closed = False

    def start(self) -> None:
        """Catches up with what the other machines did meanwhile, now and at each heartbeat."""
        self._cluster.on_heartbeat.append(self._catch_up)
        self._catch_up()

    async def close(self) -> None:
        self._is_closed = True
        await self._tasks.cancel()
        await self.news.close()

    async def forget_machine(self, name: str) -> None:
        """Removes a machine that is away from the list. Its sessions stay. Raises RequestError."""
        await self._store.require_away(name)
        await self.before_forgetting(name)
        await self._store.forget_machine(name)
        await self._cluster.refresh()
        await self._cluster.broadcast(MEMBERS)

    def _catch_up(self) -> None:
        for work in {self.mover.clear_up, self.waiting.deliver_all} - self._running:
            if not self._is_closed:
                self._running.add(work)
                self._tasks.start(self._run(work))

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except RequestError as error:
            log.info("Catching up with the other machines is put off: %s", error.message)
        except Exception:
            log.exception("Catching up with the other machines failed")
        finally:
            self._running.remove(work)
