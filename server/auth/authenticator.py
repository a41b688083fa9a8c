"""Recognises the token, and the browsers that have signed in with it."""

import asyncio
import hashlib
import hmac
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from broker.errors import StoreUnavailableError
from tools.base.service import Records
from tools.common.text import valid

log = logging.getLogger(__name__)

MAX_DEVICES = 100
MAX_TICKETS = 20
TICKET_SECONDS = 120
RECORD_KIND = "device"


class ClientInfo(NamedTuple):
    user_agent: str
    address: str


@dataclass
class Device:
    """A browser that has signed in. It holds a secret, of which the store has only a digest: the id."""

    id: str
    signed_in_at: datetime
    client: ClientInfo
    seen_at: datetime | None = None
    secret: str | None = field(default=None, repr=False)
    """Checks the addresses that the browser signs. After a start it is unknown until the browser's first request."""
    signed_out: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Ticket:
    """Replaces the token once, for a short time, in a link that others might see."""

    id: str
    expires: float
    is_for_pairing: bool
    is_used: bool = False

    @property
    def is_valid(self) -> bool:
        return not self.is_used and time.monotonic() < self.expires


class Authenticator:
    def __init__(self, records: Records, token: str | None) -> None:
        self.is_anonymous = token is None
        self.token_replaced = asyncio.Event()
        self._records = records
        self._token = (token or secrets.token_hex()).encode()
        self._devices: dict[str, Device] = {}
        self._tickets: dict[str, Ticket] = {}
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, records: Records, token: str | None) -> "Authenticator":
        """Loads the devices that signed in under this token, and deletes the others.

        With no token, anyone may enter.
        """
        authenticator = cls(records, token)
        saved = await records.records(RECORD_KIND) if token else {}
        authenticator._devices = authenticator._devices_in(saved)
        for id in saved.keys() - authenticator._devices.keys():
            await records.delete_record(RECORD_KIND, id)
        return authenticator

    async def load(self) -> None:
        """Takes up what other machines have changed, if there are any."""

    @property
    def devices(self) -> list[Device]:
        """Returns the signed-in devices, the newest first."""
        return list(reversed(self._devices.values()))

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(valid(text).strip().encode(), self._token)

    def sign(self, text: str) -> str:
        """Returns a signature that changes with the token. Put a secret into the text, or it helps to guess that."""
        return hmac.new(b"" if self.is_anonymous else self._token, text.encode(), "sha256").hexdigest()

    def new_ticket(self, *, for_pairing: bool = False) -> tuple[str, Ticket]:
        """Returns the secret that redeems a new ticket on this machine, and the ticket."""
        secret = secrets.token_urlsafe(24)
        ticket = Ticket(digest(secret), time.monotonic() + TICKET_SECONDS, for_pairing)
        self._tickets = dict([*self._tickets.items(), (ticket.id, ticket)][-MAX_TICKETS:])
        return secret, ticket

    async def issue_ticket(self, *, for_pairing: bool = False) -> tuple[str, Ticket]:
        """Returns a new ticket with its secret, as `new_ticket` does, but one that every machine takes."""
        return self.new_ticket(for_pairing=for_pairing)

    def ticket(self, id: str) -> Ticket | None:
        return self._tickets.get(id)

    async def decline(self, ticket_secret: str) -> None:
        """Uses up a ticket that its browser did not need. A pairing ticket stays, since it is meant for another."""
        ticket = self.ticket(digest(ticket_secret))
        if ticket and not ticket.is_for_pairing:
            ticket.is_used = True
            await self._claim(ticket)

    def device(self, secret: str) -> Device | None:
        """Returns the device that holds this secret, and notes that it was seen."""
        if device := self._devices.get(digest(secret)):
            device.seen_at, device.secret = datetime.now(UTC), secret
        return device

    async def sign_in(self, ticket_secret: str, client: ClientInfo) -> str | None:
        """Trades a valid ticket for a new device's secret. Past the limit, the oldest device is signed out."""
        async with self._lock:
            ticket = await self._find_ticket(ticket_secret)
            if ticket is None or not ticket.is_valid or not await self._claim(ticket):
                return None
            secret = secrets.token_urlsafe(32)
            device = Device(digest(secret), datetime.now(UTC), client, secret=secret)
            await self._save(device)
            ticket.is_used = True
            self._devices[device.id] = device
            for oldest in self.devices[MAX_DEVICES:]:
                await self._remove(oldest)
            return secret

    async def sign_out(self, device: Device) -> None:
        async with self._lock:
            await self._remove(device)
            await self._drop_tickets()  # It may have made one to come back with.

    async def rotate(self, save_new_token: Callable[[], str], keep: Device | None) -> str:
        """Replaces the token, signs out all devices but `keep`, and returns the new token.

        That device keeps its secret and its sockets. With a new secret, any request of its own that overtook the
        answer would be refused, and its page would reload before it had shown the token.
        """
        async with self._lock:
            self._use_token(token := await self._new_token(save_new_token, keep))
            for device in self.devices:
                if device is not keep:
                    self._devices.pop(device.id).signed_out.set()
            try:
                for device in self.devices:
                    await self._save(device)
            except StoreUnavailableError as error:  # The token is in force, so it must be shown all the same.
                log.warning("The browser that rotated the token stays signed in only until a restart. %s", error)
            return token

    async def _new_token(self, save_new_token: Callable[[], str], keep: Device | None) -> str:
        return await asyncio.to_thread(save_new_token)

    def _use_token(self, token: str) -> None:
        self.token_replaced.set()
        self._token, self.token_replaced, self._tickets = token.encode(), asyncio.Event(), {}

    async def _find_ticket(self, secret: str) -> Ticket | None:
        return self.ticket(digest(secret))

    async def _claim(self, ticket: Ticket) -> bool:
        """Says whether no other machine has used a ticket, and sees that none will."""
        return True

    async def _drop_tickets(self) -> None:
        self._tickets.clear()

    def _devices_in(self, stored: dict[str, Any]) -> dict[str, Device]:
        """Returns the stored devices that are signed in, the oldest first. Known ones stay the same objects."""
        return {
            id: self._devices.get(id)
            or Device(id, datetime.fromisoformat(it["signed_in_at"]), ClientInfo(it["user_agent"], it["address"]))
            for id, it in sorted(stored.items(), key=lambda item: item[1]["signed_in_at"])
            if self._is_signed_in(id, it)
        }

    def _is_signed_in(self, id: str, record: dict[str, Any]) -> bool:
        return record.get("seal") == self._seal(id)

    async def _save(self, device: Device) -> None:
        record = {"signed_in_at": device.signed_in_at.isoformat(), "seal": self._seal(device.id)}
        await self._records.put_record(RECORD_KIND, device.id, record | device.client._asdict())

    async def _remove(self, device: Device) -> None:
        await self._records.delete_record(RECORD_KIND, device.id)
        self._devices.pop(device.id, None)
        device.signed_out.set()

    def _seal(self, id: str) -> str:
        """Ties a stored device to the token, so that a start with another token signs it out."""
        return hmac.new(self._token, f"device {id}".encode(), "sha256").hexdigest()


def digest(secret: str) -> str:
    return hashlib.sha256(valid(secret).encode()).hexdigest()
