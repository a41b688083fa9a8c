"""A TCP relay on loopback, which stands for the network between a machine and one of the tests' own servers."""

import asyncio
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target):
        """`target` is a port on loopback, or the path of a Unix socket."""
        self._target, self._transports, self._is_cut = target, set(), False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._flows, self._ended, self._loop = asyncio.Event(), asyncio.Event(), asyncio.new_event_loop()
        self._flows.set()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.cut()
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    def stall(self):
        """Holds back all that is sent, and tells neither side."""
        self._loop.call_soon_threadsafe(self._flows.clear)

    def cut(self):
        """Ends all connections, and each new one at once. What was held back is lost."""
        self._loop.call_soon_threadsafe(self._set, True)

    def mend(self):
        self._loop.call_soon_threadsafe(self._set, False)

    def _set(self, is_cut):
        self._is_cut = is_cut
        for transport in list(self._transports) if is_cut else ():
            transport.abort()
        self._flows.set()

    def _run(self):
        async def serve():
            async with await asyncio.start_server(self._carry, sock=self._listener):
                await self._ended.wait()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _carry(self, reader, writer):
        transports = {writer.transport}
        with suppress(OSError, asyncio.CancelledError):  # Python 3.11 logs a handler that was cancelled.
            if isinstance(self._target, int):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            else:
                far_reader, far_writer = await asyncio.open_unix_connection(self._target)
            transports.add(far_writer.transport)
            self._transports |= transports
            if not self._is_cut:
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        self._transports -= transports
        for transport in transports:
            transport.abort()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while (data := await reader.read(65536)) and await self._flows.wait() and not writer.is_closing():
                writer.write(data)
                await writer.drain()
        await self._flows.wait()
        writer.close()
