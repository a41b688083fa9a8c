"""Makes D-Bus calls to programs, and notes when each last sent an accessibility event."""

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
BUS_LAUNCHER = ("org.a11y.Bus", "/org/a11y/bus")
PROPERTIES = "org.freedesktop.DBus.Properties"
EVENTS = ("object:state-changed", "object:children-changed", "object:text-changed", "object:property-change", "window:")
MAX_CONCURRENT_CALLS = 100
LATE_SECONDS = 0.1


class DBusConnection:
    def __init__(self, connection: MessageBus) -> None:
        self.id = ""
        self.last_event_at: dict[str, float] = {}
        self._connection = connection
        self._slots: dict[str, asyncio.Semaphore] = {}

    @classmethod
    async def of_session(cls) -> "DBusConnection":
        address = os.environ.get("DBUS_SESSION_BUS_ADDRESS") or os.environ.get("AT_SPI_BUS_ADDRESS")
        return cls(await MessageBus(address).connect())

    @classmethod
    async def of_accessibility(cls, session: "DBusConnection") -> "DBusConnection":
        address = os.environ.get("AT_SPI_BUS_ADDRESS") or await session.call(
            BUS_LAUNCHER, BUS_LAUNCHER[0], "GetAddress"
        )
        if not address:
            raise ConnectionError("the session has no accessibility bus; install at-spi2-core")
        bus = cls(await MessageBus(address).connect())
        bus.id = await bus.call(DAEMON, DAEMON[0], "GetId")
        while not await bus.call((REGISTRY, ROOT), "Accessible", "GetRoleName"):  # noqa: ASYNC110
            await asyncio.sleep(0.02)  # A new desktop's registry is still starting.
        bus._connection.add_message_handler(bus._on_message)
        for interface in ("Object", "Window"):
            await bus.call(DAEMON, DAEMON[0], "AddMatch", "s", f"type='signal',interface='{ATSPI}Event.{interface}'")
        for event in EVENTS:
            await bus.call((REGISTRY, "/org/a11y/atspi/registry"), "Registry", "RegisterEvent", "sass", event, [], "")
        return bus

    async def announce(self, address: str) -> None:
        """Answers the programs that ask where the accessibility bus is, as a desktop's session bus does."""

        def answer(call: Message) -> Message | None:
            if (call.message_type, call.interface, call.member) != (
                MessageType.METHOD_CALL,
                BUS_LAUNCHER[0],
                "GetAddress",
            ):
                return None
            return Message.new_method_return(call, "s", [address])

        self._connection.add_message_handler(answer)
        await self._connection.request_name(BUS_LAUNCHER[0])

    async def call(self, to: Address, interface: str, member: str, signature: str = "", *body: Any) -> Any:
        """Returns the reply's first value, or None for an error: objects come and go, and lack most interfaces."""
        # Each program has its own limit, so that one that hangs holds up no other.
        async with self._slots.get(to[0]) or self._slots.setdefault(to[0], asyncio.Semaphore(MAX_CONCURRENT_CALLS)):
            return await _call(self._connection, to, interface, member, signature, *body)

    async def get(self, of: Address, interface: str, name: str) -> Any:
        variant = await self.call(of, PROPERTIES, "Get", "ss", ATSPI + interface, name)
        return variant.value if variant else None

    async def connections(self, pid: int) -> list[str]:
        """Returns a program's names on the bus. It does not ask the program, which may hang."""
        names = [name for name, _ in await self.call((REGISTRY, ROOT), "Accessible", "GetChildren") or ()]
        pids = await asyncio.gather(*(self.pid(name) for name in names))
        return [name for name, each in zip(names, pids, strict=True) if each == pid]

    async def call_detached(self, to: Address, interface: str, member: str, signature: str, *body: Any) -> Any:
        """Makes a call that may open a modal dialog, on a direct connection of its own.

        GTK runs the dialog inside the call, and answers nothing else on that connection until the dialog closes.
        """
        address = await self.call((to[0], ROOT), "Application", "GetApplicationBusAddress")
        if isinstance(address, str) and _listening_pid(address) == await self.pid(to[0]):
            with suppress(OSError, EOFError, DBusFastError):
                direct = await MessageBus(address).connect()
                try:
                    return await _call(direct, to, interface, member, signature, *body)
                finally:
                    direct.disconnect()
            return None
        # Qt has no direct connection. It replies when the dialog closes, but meanwhile answers what was asked later.
        reply = asyncio.ensure_future(self.call(to, interface, member, signature, *body))
        try:
            await asyncio.sleep(0)  # So that it is sent first.
            await self.call((to[0], ROOT), "Accessible", "GetRole")
            await asyncio.wait([reply], timeout=LATE_SECONDS)
            return reply.result() if reply.done() else True
        finally:
            reply.cancel()

    async def pid(self, name: str) -> Any:
        return await self.call(DAEMON, DAEMON[0], "GetConnectionUnixProcessID", "s", name)

    def _on_message(self, message: Message) -> None:
        if message.message_type is MessageType.SIGNAL and message.sender:
            self.last_event_at[message.sender] = time.monotonic()


async def _call(connection: MessageBus, to: Address, interface: str, member: str, signature: str, *body: Any) -> Any:
    interface = interface if "." in interface else ATSPI + interface
    reply = await connection.call(Message(*to, interface, member, signature=signature, body=list(body)))
    if reply.message_type is MessageType.ERROR:
        return None
    return reply.body[0] if reply.body else True


def _listening_pid(address: str) -> int:
    """Returns the pid that listens at an address, or -1. A program reports its own address, and might lie."""
    if address.startswith("unix:path=") and not {",", ";"} & set(address):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(unquote(address.removeprefix("unix:path=")))
            return int(struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return -1
