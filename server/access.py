"""Who may use Moorage: whoever has the token, and the browsers that signed in with it."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from broker.store import Store
from tools.text import valid

MAX_DEVICES = 100
MAX_TICKETS = 20
TICKET_SECONDS = 120
RECORDS = "device"


class Visitor(NamedTuple):
    user_agent: str
    address: str


@dataclass
class Device:
    """A browser that has signed in. It holds a secret, of which the store has only a digest: the id."""

    id: str
    signed_in_at: datetime
    visitor: Visitor
    seen_at: datetime | None = None
    signed_out: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Ticket:
    """Stands in for the token once, for a short time, in a link that others might see."""

    id: str
    expires: float
    is_used: bool = False

    @property
    def is_valid(self) -> bool:
        return not self.is_used and time.monotonic() < self.expires


class Access:
    def __init__(self, store: Store, token: str | None) -> None:
        self.is_anonymous = token is None
        self.token_replaced = asyncio.Event()
        self._store = store
        self._token = (token or secrets.token_hex()).encode()
        self._devices: dict[str, Device] = {}
        self._tickets: dict[str, Ticket] = {}
        self._rotating = asyncio.Lock()

    @classmethod
    async def open(cls, store: Store, token: str | None) -> "Access":
        """With no token, everybody is let in. The devices of another token are forgotten."""
        access = cls(store, token)
        records = await store.records(RECORDS) if token else {}
        for id, record in sorted(records.items(), key=lambda item: item[1]["signed_in_at"]):
            if record.get("seal") == access._digest(id):
                visitor = Visitor(record["user_agent"], record["address"])
                access._devices[id] = Device(id, datetime.fromisoformat(record["signed_in_at"]), visitor)
            else:
                await store.delete_record(RECORDS, id)
        return access

    @property
    def devices(self) -> list[Device]:
        """The newest first."""
        return list(reversed(self._devices.values()))

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(valid(text).strip().encode(), self._token)

    def new_ticket(self) -> tuple[str, Ticket]:
        """With the secret that redeems it."""
        secret = secrets.token_urlsafe(24)
        ticket = Ticket(self._digest(secret), time.monotonic() + TICKET_SECONDS)
        self._tickets = dict([*self._tickets.items(), (ticket.id, ticket)][-MAX_TICKETS:])
        return secret, ticket

    def ticket(self, id: str) -> Ticket | None:
        return self._tickets.get(id)

    def redeem(self, secret: str) -> bool:
        ticket = self.ticket(self._digest(secret))
        if ticket is None or not ticket.is_valid:
            return False
        ticket.is_used = True
        return True

    def device(self, secret: str) -> Device | None:
        if device := self._devices.get(self._digest(secret)):
            device.seen_at = datetime.now(UTC)
        return device

    async def sign_in(self, visitor: Visitor) -> str:
        """Returns the new device's secret. Past the limit, the device that signed in first is signed out."""
        secret = secrets.token_urlsafe(32)
        device = Device(self._digest(secret), datetime.now(UTC), visitor)
        record = {"signed_in_at": device.signed_in_at.isoformat(), "seal": self._digest(device.id), **visitor._asdict()}
        await self._store.put_record(RECORDS, device.id, record)
        self._devices[device.id] = device
        for oldest in self.devices[MAX_DEVICES:]:
            await self.sign_out(oldest)
        return secret

    async def sign_out(self, device: Device) -> None:
        await self._store.delete_record(RECORDS, device.id)
        self._devices.pop(device.id, None)
        self._tickets.clear()  # It may have made one to come back with.
        device.signed_out.set()

    async def rotate(self, save_new_token: Callable[[], str], staying: Visitor | None) -> tuple[str, str | None]:
        """Ends all that the old token gave. Returns the new token, and a new secret for the browser that stays."""
        async with self._rotating:
            token = await asyncio.to_thread(save_new_token)
            endings = [self.token_replaced, *(device.signed_out for device in self.devices)]
            self._token, self.token_replaced, self._devices, self._tickets = token.encode(), asyncio.Event(), {}, {}
            try:
                return token, await self.sign_in(staying) if staying else None
            finally:
                for ending in endings:  # Last, so that the new cookie is on its way when that browser's sockets close.
                    ending.set()

    def _digest(self, secret: str) -> str:
        # Keyed with the token, so that a new token signs every device out.
        return hmac.new(self._token, valid(secret).encode(), "sha256").hexdigest()
