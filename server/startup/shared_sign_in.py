"""Makes the token, the devices and the tickets the same on all machines of a cluster."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from typing import Any

from broker.errors import StartupError
from broker.secrets.revoked import RevokedCredentials
from broker.secrets.vault import Vault
from server.auth.authenticator import MAX_TICKETS, RECORD_KIND, TICKET_SECONDS, Authenticator, Device, Ticket, digest
from server.settings import Settings
from server.startup import home
from tools.base.service import Records

log = logging.getLogger(__name__)

TOKEN = ("token", "shared")
"""The sealed token, the device that rotated it, a mark of the MOORAGE_TOKEN that each machine last started with, and
digests of the sealed tokens before it. A token that is set again is sealed anew, and so differs from a restored one."""
MAX_EARLIER = 100
TICKETS = "ticket"
PURPOSE = "token"


class SharedAuthenticator(Authenticator):
    def __init__(self, records: Records, token: str, settings: Settings, on_revoked: Callable[[], None]) -> None:
        super().__init__(records, token)
        self._settings = settings
        self._vault = Vault(settings.home, settings.secrets_key)
        self._revoked = RevokedCredentials(settings.home)
        self._on_revoked = on_revoked
        self._kept: str | None = None
        self._shared_tickets: set[str] = set()

    @classmethod
    async def join(
        cls, records: Records, token: str, settings: Settings, on_revoked: Callable[[], None]
    ) -> "SharedAuthenticator":
        """Takes the cluster's token, unless it has none, that is revoked, or this machine's MOORAGE_TOKEN is new.

        `on_revoked` is called when another machine has signed a device out or replaced the token.
        """
        self = cls(records, token, settings, on_revoked)
        sealed, pin = await asyncio.to_thread(self._vault.encrypt, token, PURPOSE), self._seal("pin")
        outdated = await self._revoked_shared_token()

        def offer(record: Any) -> Any:
            record = record or {"sealed": sealed, "kept": None, "pins": {}}
            if settings.token and record["pins"].get(settings.machine) != pin:
                return _with_token(record, sealed) | {"pins": record["pins"] | {settings.machine: pin}}
            return _with_token(record, sealed) if record["sealed"] == outdated else record

        await records.update_record(*TOKEN, offer)
        stored = await records.records(RECORD_KIND)
        await self.load()
        await asyncio.to_thread(self._revoked.discard, self.token)  # The person may have set an earlier one again.
        for id in stored.keys() - self._devices.keys():  # They signed in under an earlier token.
            await records.delete_record(RECORD_KIND, id)
        records.watch_records(self.load, TOKEN[0], RECORD_KIND, TICKETS)
        return self

    @property
    def token(self) -> str:
        return self._token.decode()

    async def load(self) -> None:
        async with self._lock:
            # The devices are read first, so that none of them is newer than the token.
            stored, tickets = await self._records.records(RECORD_KIND), await self._records.records(TICKETS)
            shared = await self._records.record(*TOKEN)
            token = await asyncio.to_thread(self._vault.decrypt, shared["sealed"], PURPOSE)
            earlier = self.token
            is_replaced, self._kept = token != earlier, shared["kept"]
            if is_replaced:
                self._use_token(token)
            before, self._devices = self._devices, self._devices_in(stored)
            gone = [device for device in before.values() if device.id not in self._devices]
            for device in gone:
                device.signed_out.set()
            if gone or is_replaced:
                self._tickets.clear()
                self._on_revoked()
            self._use_tickets(tickets)
            if is_replaced:
                await self._keep_in_home(token, earlier, shared)

    async def _revoked_shared_token(self) -> str | None:
        """Returns the cluster's token, sealed, if a restored database has brought back one that was replaced."""
        if self._settings.token or not (shared := await self._records.record(*TOKEN)):
            return None

        def is_revoked() -> bool:
            token = self._vault.decrypt(shared["sealed"], PURPOSE)
            is_restored = self._revoked.has(digest(shared["sealed"]))
            return is_restored and self._revoked.has(token) and not self._revoked.has(self.token)

        return shared["sealed"] if await asyncio.to_thread(is_revoked) else None

    async def issue_ticket(self, *, for_pairing: bool = False) -> tuple[str, Ticket]:
        async with self._lock:
            secret, ticket = self.new_ticket(for_pairing=for_pairing)
            record = {"expires": time.time() + TICKET_SECONDS, "for_pairing": for_pairing, "used_by": None}
            await self._records.put_record(TICKETS, ticket.id, record | {"seal": self._seal(ticket.id)})
            self._shared_tickets.add(ticket.id)
            stored = await self._records.records(TICKETS)
            for id in sorted(stored, key=lambda id: stored[id]["expires"])[:-MAX_TICKETS]:
                await self._records.delete_record(TICKETS, id)
            return secret, ticket

    async def _find_ticket(self, secret: str) -> Ticket | None:
        if await super()._find_ticket(secret) is None:  # Its news may not have come yet.
            self._use_tickets(await self._records.records(TICKETS))
        return await super()._find_ticket(secret)

    async def _claim(self, ticket: Ticket) -> bool:
        if ticket.id not in self._shared_tickets:
            return True
        mine = secrets.token_hex(8)
        record = await self._records.update_record(
            TICKETS, ticket.id, lambda it: it and it | {"used_by": it["used_by"] or mine}
        )
        return bool(record) and record["used_by"] == mine

    async def _drop_tickets(self) -> None:
        await super()._drop_tickets()
        for id in await self._records.records(TICKETS):
            await self._records.delete_record(TICKETS, id)

    async def _new_token(self, save_new_token: Callable[[], str], keep: Device | None) -> str:
        token = home.random_token()
        sealed = await asyncio.to_thread(self._vault.encrypt, token, PURPOSE)
        shared = await self._records.update_record(*TOKEN, lambda it: _with_token(it, sealed, keep))
        await self._keep_in_home(token, self.token, shared)
        return token

    def _is_signed_in(self, id: str, record: dict[str, Any]) -> bool:
        return id == self._kept or super()._is_signed_in(id, record)

    def _use_tickets(self, stored: dict[str, Any]) -> None:
        valid = {id: record for id, record in stored.items() if record["seal"] == self._seal(id)}
        for id in self._shared_tickets - valid.keys():
            self._tickets.pop(id, None)
        self._shared_tickets = set(valid)
        for id, record in valid.items():
            expires = time.monotonic() + min(record["expires"] - time.time(), TICKET_SECONDS)
            ticket = self._tickets.setdefault(id, Ticket(id, expires, record["for_pairing"]))
            ticket.is_used |= record["used_by"] is not None

    async def _keep_in_home(self, token: str, earlier: str, shared: dict[str, Any]) -> None:
        """Writes the token where the command line looks for it, and notes that the earlier ones are revoked."""
        for revoked in (earlier, *shared.get("earlier", ())):
            if not await asyncio.to_thread(self._revoked.has, revoked):
                await asyncio.to_thread(self._revoked.add, revoked)
        await asyncio.to_thread(self._revoked.discard, token)
        if self._settings.token:
            log.warning("The token has been replaced on another machine. MOORAGE_TOKEN here no longer signs in.")
            return
        try:
            await asyncio.to_thread(home.save_token, self._settings.home, token)
        except StartupError as error:
            log.warning("%s", error)


def _with_token(record: dict[str, Any], sealed: str, keep: Device | None = None) -> dict[str, Any]:
    earlier = record.get("earlier", []) + [digest(record["sealed"])] * (record["sealed"] != sealed)
    return record | {"sealed": sealed, "kept": keep and keep.id, "earlier": earlier[-MAX_EARLIER:]}
