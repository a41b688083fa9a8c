"""Who may use Moorage: whoever has the token, and the browsers that signed in with it."""

import asyncio
import hmac
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from broker.store import Store
from tools.text import valid

MAX_DEVICES = 100
TICKET_SECONDS = 120
RECORDS = "device"


@dataclass(frozen=True)
class Device:
    """A browser that has signed in. It holds a secret, of which the store has only a digest: the id."""

    id: str
    signed_in_at: str
    signed_out: asyncio.Event = field(default_factory=asyncio.Event)


class Access:
    def __init__(self, store: Store, token: str | None, devices: list[Device]) -> None:
        self.is_anonymous = token is None
        self._store = store
        self._token = (token or secrets.token_hex()).encode()
        self._devices = {device.id: device for device in sorted(devices, key=lambda device: device.signed_in_at)}
        self._tickets: dict[str, float] = {}

    @classmethod
    async def open(cls, store: Store, token: str | None) -> "Access":
        """With no token, everybody is let in."""
        records = await store.records(RECORDS)
        return cls(store, token, [Device(id, record["signed_in_at"]) for id, record in records.items()])

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(valid(text).strip().encode(), self._token)

    def new_ticket(self) -> str:
        """Stands in for the token once, for a short time, in a link that others might see."""
        ticket = secrets.token_urlsafe(24)
        self._tickets[self._digest(ticket)] = time.monotonic() + TICKET_SECONDS
        return ticket

    def redeem(self, ticket: str) -> bool:
        return time.monotonic() < self._tickets.pop(self._digest(ticket), 0)

    def device(self, secret: str) -> Device | None:
        return self._devices.get(self._digest(secret))

    async def sign_in(self, user_agent: str) -> str:
        """Returns the new device's secret. Past the limit, the device that signed in first is signed out."""
        secret = secrets.token_urlsafe(32)
        device = Device(self._digest(secret), datetime.now(UTC).isoformat())
        record = {"signed_in_at": device.signed_in_at, "user_agent": valid(user_agent[:300])}
        await self._store.put_record(RECORDS, device.id, record)
        self._devices[device.id] = device
        for oldest in list(self._devices.values())[:-MAX_DEVICES]:
            await self.sign_out(oldest)
        return secret

    async def sign_out(self, device: Device) -> None:
        await self._store.delete_record(RECORDS, device.id)
        self._devices.pop(device.id, None)
        device.signed_out.set()

    def _digest(self, secret: str) -> str:
        # Keyed with the token, so that a new token signs every device out.
        return hmac.new(self._token, valid(secret).encode(), "sha256").hexdigest()
