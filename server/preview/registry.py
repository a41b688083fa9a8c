"""Keeps the open previews and their gateways. Both are stored, so an open tab goes on working after a restart."""

import asyncio
import secrets
import socket
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Protocol

from starlette.types import Receive, Scope, Send

from broker.errors import ForbiddenError, RequestError
from broker.protocol.events import Session
from broker.workspaces.programs import SessionPrograms
from server.preview import reserved
from server.preview.addresses import OriginKind, PreviewAddresses
from server.settings import Settings
from server.startup.listener import Listener, reserve_ipv6_loopback
from tools.base.service import Records

RECORD_KIND = "preview"
MAX_PREVIEWS = 32
MAX_ORIGINS = 8
KEEP_SECONDS = 7 * 86_400
FOREIGN_NUMBERS = range(65_536, 100_000)
"""They stand for other machines' ports in a preview's host name. No port here has one."""
OFFLINE = (
    "This session’s sandbox has no network, so its servers cannot be reached from outside it. "
    "Choose the sandbox “workspace”, and start the server again."
)

ServeSocket = Callable[[socket.socket], Awaitable[asyncio.Server]]


@dataclass
class PortPreview:
    port: int
    session: str
    """The session that opened it last."""
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    salt: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    opened_at: float = 0
    loopback: str = ""
    """The address to try first. Two programs can have the same port, one on IPv4 and one on IPv6."""
    gateway: int | None = None
    moorage_urls: dict[str, str] = field(default_factory=dict)
    """By the preview's origin, where that browser finds Moorage."""
    machine: str | None = None
    """The machine that has the port, unless it is this one."""
    alias: int | None = None
    """One of FOREIGN_NUMBERS, for a port of another machine."""

    @property
    def number(self) -> int:
        return self.alias or self.port


class OtherMachines(Protocol):
    """Does on another machine what the registry and the proxy do here."""

    own_machine: str

    async def check(self, session: Session, port: int) -> str: ...

    async def session_of(self, machine: str, port: int) -> str | None: ...

    async def forward(
        self, preview: PortPreview, origin: str, links: str, scope: Scope, receive: Receive, send: Send
    ) -> None: ...


class PreviewRegistry:
    def __init__(self, settings: Settings, listener: Listener, records: Records, programs: SessionPrograms) -> None:
        self.addresses = PreviewAddresses(settings.preview_url, listener.on_loopback)
        self.others: OtherMachines | None = None
        self._own_address, self.own_port = listener.socket.getsockname()[:2]
        self._family = listener.socket.family
        self._settings = settings
        self._records = records
        self._programs = programs
        self._previews: dict[int, PortPreview] = {}
        self._gateways: dict[int, ExitStack] = {}
        self._service_ports: frozenset[int] | None = None
        self._serve: ServeSocket
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def serving(self, serve: ServeSocket) -> AsyncIterator[None]:
        """Brings back the stored previews, and keeps their gateways open for the length of the block."""
        self._serve = serve
        try:
            for key, record in (await self._records.records(RECORD_KIND)).items():
                preview = PortPreview(**record)
                is_stale = preview.opened_at + KEEP_SECONDS < time.time() or (preview.machine and not self.others)
                if is_stale or await self.is_reserved(preview.number):
                    await self._records.delete_record(RECORD_KIND, key)
                    continue
                self._previews[preview.number] = preview
                if preview.gateway:
                    await self._open_gateway(preview, preview.gateway)
            yield
        finally:
            for gateway in self._gateways.values():
                gateway.close()

    def of_port(self, port: int) -> PortPreview | None:
        return self._previews.get(port)

    def of_gateway(self, gateway: int) -> PortPreview | None:
        return next((each for each in self._previews.values() if each.gateway == gateway), None)

    def is_gateway(self, port: int) -> bool:
        return port in self._gateways

    async def session_of(self, port: int, machine: str | None = None) -> str | None:
        """Returns the session that holds a port, or else the one that has previewed it. Raises RequestError."""
        if machine and self.others:
            held = await self.others.session_of(machine, port)
            return held or next((it.session for it in self._previews.values() if _is_of(it, machine, port)), None)
        if holder := await self._programs.holder_of(port):
            return holder.session.id
        return self._previews[port].session if port in self._previews else None

    async def check(self, session: Session, port: int) -> str:
        """Returns the loopback address on which the session listens, if that is known. Raises RequestError."""
        if self.others and self._other_machine(session):
            return await self.others.check(session, port)
        if await self.is_reserved(port) or port in await asyncio.to_thread(reserved.process_ports):
            raise ForbiddenError(f"Port {port} belongs to Moorage or to a service of its own, and cannot be previewed.")
        own = (it for it in await self._programs.find() if it.session.id == session.id)
        found = next((each for program in own for each in program.tree.ports if each.number == port), None)
        if found is None and session.sandbox == "offline":  # Whatever has that port out here is something else.
            raise ForbiddenError(OFFLINE)
        return found.loopback if found else ""

    async def open(self, session: Session, port: int, kind: OriginKind, moorage_url: str) -> tuple[PortPreview, str]:
        """Returns the port's preview and its origin. Nothing need listen there yet. Raises RequestError."""
        loopback = await self.check(session, port)
        async with self._lock:
            machine = self._other_machine(session)
            new = PortPreview(port, session.id, machine=machine, alias=self._alias(machine, port) if machine else None)
            preview = self._previews.setdefault(new.number, new)
            preview.session, preview.opened_at, preview.loopback = session.id, time.time(), loopback
            if kind == "gateway" and not preview.gateway and not await self._open_gateway(preview, 0):
                raise RequestError("not_set_up", "Moorage could not open a port for the preview.")
            origin = self.addresses.origin(kind, moorage_url, preview.number, preview.gateway)
            preview.moorage_urls = dict([*preview.moorage_urls.items(), (origin, moorage_url)][-MAX_ORIGINS:])
            await self._records.put_record(RECORD_KIND, str(preview.number), asdict(preview))
            for oldest in sorted(self._previews.values(), key=lambda each: -each.opened_at)[MAX_PREVIEWS:]:
                await self._records.delete_record(RECORD_KIND, str(oldest.number))
                del self._previews[oldest.number]
                if oldest.gateway:
                    self._gateways.pop(oldest.gateway).close()
            return preview, origin

    async def is_reserved(self, port: int) -> bool:
        if self._service_ports is None:
            self._service_ports = await asyncio.to_thread(reserved.service_ports, self._settings)
        return port == self.own_port or port in self._gateways or port in self._service_ports

    def _other_machine(self, session: Session) -> str | None:
        return session.machine if self.others and session.machine != self.others.own_machine else None

    def _alias(self, machine: str, port: int) -> int:
        """Returns the same number each time if it can, since an app's storage in the browser goes by its origin."""
        taken = (it.number for it in self._previews.values() if _is_of(it, machine, port))
        first = zlib.crc32(f"{machine}:{port}".encode()) % len(FOREIGN_NUMBERS)
        free = (it for it in chain(FOREIGN_NUMBERS[first:], FOREIGN_NUMBERS) if it not in self._previews)
        return next(chain(taken, free))

    async def _open_gateway(self, preview: PortPreview, port: int) -> bool:
        """Listens beside Moorage's own port. Returns False, and leaves the preview without a gateway, if it cannot."""
        preview.gateway, address = None, self._own_address
        with suppress(OSError), ExitStack() as stack:
            bound = socket.create_server((address, port), family=self._family, dualstack_ipv6=address == "::")
            port = stack.enter_context(bound).getsockname()[1]
            if address in ("127.0.0.1", "0.0.0.0") and (holder := reserve_ipv6_loopback(port)):
                stack.enter_context(holder)
            stack.callback((await self._serve(bound)).close)
            preview.gateway, self._gateways[port] = port, stack.pop_all()
        return preview.gateway is not None


def _is_of(preview: PortPreview, machine: str, port: int) -> bool:
    return (preview.machine, preview.port) == (machine, port)
