"""The pool of running browsers. Each starts when it is first needed, and closes once it has been idle."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from tools.browser.connections.base import BrowserConnection
from tools.common.background import BackgroundTasks, ignore_failure
from tools.errors import ToolError


class ConnectionPool:
    def __init__(
        self,
        make: Callable[[str], BrowserConnection],
        *,
        idle_seconds: float,
        must_stay_open: Callable[[BrowserConnection], bool],
        on_end: Callable[[BrowserConnection], None],
    ) -> None:
        self.running: dict[str, BrowserConnection] = {}
        self.idle_seconds = idle_seconds
        self._make = make
        self._must_stay_open = must_stay_open
        self._on_end = on_end
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._starts: dict[str, asyncio.Task[BrowserConnection]] = {}
        self._holds: Counter[BrowserConnection] = Counter()
        self._timers: dict[BrowserConnection, asyncio.TimerHandle] = {}
        self._background = BackgroundTasks()
        self._closed = False

    @asynccontextmanager
    async def use(self, key: str) -> AsyncIterator[BrowserConnection]:
        """Yields the connection with that key, and starts it if necessary. Raises ToolError."""
        connection = self.running.get(key)
        if connection is None or connection.ended:
            if key not in self._starts:
                self._starts[key] = asyncio.create_task(self._start(key))
                ignore_failure(self._starts[key])
            connection = await asyncio.shield(self._starts[key])  # Others wait for it too, and a call can be aborted.
        with self.hold(connection):
            try:
                yield connection
            except Exception:
                await connection.check_alive()
                raise

    @contextmanager
    def hold(self, connection: BrowserConnection) -> Iterator[None]:
        """Keeps a connection from closing as idle."""
        self._holds[connection] += 1
        try:
            yield
        finally:
            self._holds -= Counter([connection])
            self._restart_idle_timer(connection)

    @asynccontextmanager
    async def kept_closed(self, key: str) -> AsyncIterator[bool]:
        """Yields whether a browser is closed. If it is, it does not start until the block ends."""
        async with self._locks[key]:
            yield key not in self.running

    async def end(self, key: str) -> None:
        if key in self.running or key in self._starts:
            await asyncio.shield(self._background.start(self._end(key)))

    def end_soon(self, key: str) -> None:
        if key in self.running or key in self._starts:
            self._background.start(self._end(key))

    async def close(self) -> None:
        self._closed = True
        for start in self._starts.values():
            start.cancel()
        await asyncio.gather(*(self._end(key) for key in {*self.running, *self._starts}))
        await self._background.done()

    async def _start(self, key: str) -> BrowserConnection:
        try:
            async with self._locks[key]:  # A profile opens only once the last browser has let go of it.
                await self._close(key)
                if self._closed:
                    raise ToolError("Moorage is stopping.")
                connection = self._make(key)
                connection.on_lost = lambda: self._on_lost(key, connection)
                await connection.start()
                self.running[key] = connection
                self._restart_idle_timer(connection)
                return connection
        finally:
            del self._starts[key]

    async def _end(self, key: str, only: BrowserConnection | None = None) -> None:
        async with self._locks[key]:
            if only in (None, self.running.get(key)):
                await self._close(key)

    async def _close(self, key: str) -> None:
        if connection := self.running.pop(key, None):
            if timer := self._timers.pop(connection, None):
                timer.cancel()
            self._on_end(connection)
            await connection.close()

    def _on_lost(self, key: str, connection: BrowserConnection) -> None:
        self._on_end(connection)
        self._background.start(self._end(key, connection))

    def _restart_idle_timer(self, connection: BrowserConnection) -> None:
        if timer := self._timers.pop(connection, None):
            timer.cancel()
        if not (connection.is_exclusive or connection.ended):
            self._timers[connection] = asyncio.get_running_loop().call_later(
                self.idle_seconds, self._on_idle, connection
            )

    def _on_idle(self, connection: BrowserConnection) -> None:
        if self._holds[connection] or self._must_stay_open(connection):
            self._restart_idle_timer(connection)
            return
        for key, running in self.running.items():
            if running is connection:
                self._background.start(self._end(key, connection))
