"""Calls on the accessibility bus, and the news that programs send over it."""

import asyncio
import os
import socket
import struct
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from dbus_fast import DBusFastError, Message, MessageType
from dbus_fast.aio import MessageBus

Address = tuple[str, str]
"""A connection's name and an object's path."""

ATSPI = "org.a11y.atspi."
ROOT = "/org/a11y/atspi/accessible/root"
REGISTRY = "org.a11y.atspi.Registry"
DAEMON = ("org.freedesktop.DBus", "/org/freedesktop/DBus")
PROPERTIES = "org.freedesktop.DBus.Properties"
NEWS = ("object:state-changed", "object:children-changed", "object:text-changed", "object:property-change", "window:")
CALLS_AT_ONCE = 100


class Bus:
    def __init__(self, connection: MessageBus) -> None:
        self.id = ""
        self.last_news: dict[str, float] = {}
        self._connection = connection
        self._room: dict[str, asyncio.Semaphore] = {}

    @classmethod
    async def open(cls) -> "Bus":
        bus = cls(await MessageBus(os.environ.get("AT_SPI_BUS_ADDRESS") or await _address_on_session_bus()).connect())
        bus.id = await bus.call(DAEMON, DAEMON[0], "GetId")
        while not await bus.call((REGISTRY, ROOT), "Accessible", "GetRoleName"):  # noqa: ASYNC110
            await asyncio.sleep(0.02)  # A new desktop's registry is still starting.
        bus._connection.add_message_handler(bus._hear)
        for interface in ("Object", "Window"):
            await bus.call(DAEMON, DAEMON[0], "AddMatch", "s", f"type='signal',interface='{ATSPI}Event.{interface}'")
        for event in NEWS:
            await bus.call((REGISTRY, "/org/a11y/atspi/registry"), "Registry", "RegisterEvent", "sass", event, [], "")
        return bus

    async def call(self, to: Address, interface: str, member: str, signature: str = "", *body: Any) -> Any:
        """The reply's first value, or None for an error: objects come and go, and lack most interfaces."""
        # Each program has its own room, so that one that hangs holds up no other.
        async with self._room.get(to[0]) or self._room.setdefault(to[0], asyncio.Semaphore(CALLS_AT_ONCE)):
            return await _call(self._connection, to, interface, member, signature, *body)

    async def get(self, of: Address, interface: str, name: str) -> Any:
        variant = await self.call(of, PROPERTIES, "Get", "ss", ATSPI + interface, name)
        return variant.value if variant else None

    async def connections(self, pid: int) -> list[str]:
        """Neither of those who are asked is the program itself."""
        names = [name for name, _ in await self.call((REGISTRY, ROOT), "Accessible", "GetChildren") or ()]
        pids = await asyncio.gather(*(self._pid(name) for name in names))
        return [name for name, each in zip(names, pids, strict=True) if each == pid]

    async def call_aside(self, to: Address, interface: str, member: str, signature: str, *body: Any) -> Any:
        """On a line of its own. GTK runs a modal dialog inside the call that opened it, and until the dialog closes it
        answers nothing else on that line."""
        address = await self.call((to[0], ROOT), "Application", "GetApplicationBusAddress")
        if isinstance(address, str) and _listener(address) == await self._pid(to[0]):
            with suppress(OSError, EOFError, DBusFastError):
                direct = await MessageBus(address).connect()
                try:
                    return await _call(direct, to, interface, member, signature, *body)
                finally:
                    direct.disconnect()
            return None
        return await self.call(to, interface, member, signature, *body)

    async def _pid(self, name: str) -> Any:
        return await self.call(DAEMON, DAEMON[0], "GetConnectionUnixProcessID", "s", name)

    def _hear(self, message: Message) -> None:
        if message.message_type is MessageType.SIGNAL and message.sender:
            self.last_news[message.sender] = time.monotonic()


async def _call(connection: MessageBus, to: Address, interface: str, member: str, signature: str, *body: Any) -> Any:
    interface = interface if "." in interface else ATSPI + interface
    reply = await connection.call(Message(*to, interface, member, signature=signature, body=list(body)))
    if reply.message_type is MessageType.ERROR:
        return None
    return reply.body[0] if reply.body else True


async def _address_on_session_bus() -> str:
    session = await MessageBus().connect()
    address = await _call(session, ("org.a11y.Bus", "/org/a11y/bus"), "org.a11y.Bus", "GetAddress", "")
    session.disconnect()
    if not address:
        raise ConnectionError("the session has no accessibility bus; install at-spi2-core")
    return str(address)


def _listener(address: str) -> int:
    """The process behind an address. A program names its own, and might name another's."""
    if address.startswith("unix:path=") and not {",", ";"} & set(address):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(unquote(address.removeprefix("unix:path=")))
            return int(struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return -1
