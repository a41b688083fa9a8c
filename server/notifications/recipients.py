"""Stores who is notified: browsers that have subscribed to push, and Apprise addresses. Both are sealed."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, RequestError, require_fewer
from broker.secrets.vault import DecryptionError, Vault
from server.auth.authenticator import Authenticator
from server.notifications.apprise_address import UNUSABLE, AppriseAddress
from server.notifications.notification import DeliveryError
from server.notifications.web_push import PushSubscription
from tools.base.service import Records

MAX_RECIPIENTS = 50
RECORD_KIND = "notification_recipient"


class Recipient(BaseModel, frozen=True, defer_build=True):
    id: str
    kind: Literal["push", "apprise"]
    name: str
    excerpts: bool = Field(description="Whether it gets the start of an answer or a plan.")
    device: str | None = Field(default=None, description="The signed-in browser that has subscribed.")
    position: int | None = Field(default=None, description="Its place in MOORAGE_NOTIFY_URLS, if it is from there.")
    problem: str | None = Field(default=None, description="Why the latest delivery failed, if it did.")
    has_ended: bool = Field(default=False, description="Whether the browser has to subscribe again.")
    since: float = Field(default=0, description="Seconds since 1970. It is told nothing older.")

    @property
    def label(self) -> str:
        return f"Address {self.position} of MOORAGE_NOTIFY_URLS ({self.name})" if self.position else self.name


class Recipients:
    def __init__(
        self,
        records: Records,
        vault: Vault,
        authenticator: Authenticator,
        fixed: Sequence[AppriseAddress],
        sender: str,
        *,
        is_shared: bool = False,
    ) -> None:
        self._is_shared = is_shared
        self.added = asyncio.Event()
        self._records = records
        self._vault = vault
        self._authenticator = authenticator
        self._fixed = fixed
        self._sender = sender
        self._recipients: dict[str, Recipient] = {}
        self._sealed: dict[str, str | None] = {}
        self._lock = asyncio.Lock()

    async def load(self) -> None:
        async with self._lock:
            stored = await self._records.records(RECORD_KIND)
            await self._authenticator.load()  # A browser that has just subscribed elsewhere must be known.
            self._sealed = {id: record["sealed"] for id, record in stored.items()}
            self._recipients = {id: Recipient(**record | {"position": None}) for id, record in stored.items()}
            for position, address in enumerate(self._fixed, 1):
                new = Recipient(id=address.id, kind="apprise", name=address.service, excerpts=False)
                self._recipients[new.id] = self._recipients.get(new.id, new).model_copy(update={"position": position})
            await self._delete_invalid()
        self.added.set()

    def all(self) -> list[Recipient]:
        return sorted(filter(self._is_valid, self._recipients.values()), key=lambda it: (it.since, it.position or 0))

    def find(self, id: str) -> Recipient | None:
        recipient = self._recipients.get(id)
        return recipient if recipient and self._is_valid(recipient) else None

    def get(self, id: str) -> Recipient:
        if (recipient := self.find(id)) is None:
            raise NotFoundError("There is no such recipient.")
        return recipient

    async def add_browser(self, subscription: PushSubscription, name: str, device: str | None) -> Recipient:
        """Stores a subscription. It replaces the device's earlier one, and keeps its choice."""
        if device is None and not self._authenticator.is_anonymous:
            raise RequestError("invalid", "Only a signed-in browser can subscribe, so that revoking it ends that.")
        id = hashlib.sha256((device or subscription.endpoint).encode()).hexdigest()[:12]
        earlier = self.find(id)
        excerpts, since = (earlier.excerpts, earlier.since) if earlier else (True, time.time())
        recipient = Recipient(id=id, kind="push", name=name, excerpts=excerpts, device=device, since=since)
        return await self._add(recipient, subscription.model_dump_json())

    async def add_address(self, url: str, name: str | None, *, excerpts: bool) -> Recipient:
        try:
            address = await asyncio.to_thread(AppriseAddress, url, self._sender)
        except ValueError:
            raise RequestError("bad_address", f"url: This {UNUSABLE}") from None
        if (earlier := self.find(address.id)) and earlier.position:
            raise ConflictError("exists", "url: MOORAGE_NOTIFY_URLS has this address already.")
        name = name or address.service
        return await self._add(
            Recipient(id=address.id, kind="apprise", name=name, excerpts=excerpts, since=time.time()), url
        )

    async def change(self, id: str, **fields: Any) -> None:
        """Changes a recipient, if it is still there."""
        async with self._lock:
            if (before := self.find(id)) and (after := before.model_copy(update=fields)) != before:
                unstored = after.model_dump() | {"sealed": None} if before.position else None
                await self._records.update_record(RECORD_KIND, id, lambda it: it | fields if it else unstored)
                self._recipients[id] = after

    async def remove(self, id: str) -> None:
        async with self._lock:
            if self.get(id).position:
                raise ConflictError("pinned", "MOORAGE_NOTIFY_URLS sets this address. Remove it there.")
            await self._delete(id)

    async def subscription(self, recipient: Recipient) -> PushSubscription:
        """Unseals a browser's subscription. Raises DeliveryError."""
        return PushSubscription.model_validate_json(await self._unseal(recipient))

    async def address(self, recipient: Recipient) -> AppriseAddress:
        """Returns a recipient's Apprise address, unsealed if it is stored. Raises DeliveryError."""
        if recipient.position:
            return self._fixed[recipient.position - 1]
        try:
            return await asyncio.to_thread(AppriseAddress, await self._unseal(recipient), self._sender)
        except ValueError:
            raise DeliveryError("Apprise no longer takes this address", is_final=True) from None

    def _is_valid(self, recipient: Recipient) -> bool:
        """Says whether its browser is still signed in, or its address is still given."""
        if recipient.kind == "apprise":
            return bool(recipient.position or self._sealed.get(recipient.id))
        if self._authenticator.is_anonymous:
            return recipient.device is None
        return any(device.id == recipient.device for device in self._authenticator.devices)

    async def _unseal(self, recipient: Recipient) -> str:
        try:
            sealed = self._sealed.get(recipient.id) or ""
            return await asyncio.to_thread(self._vault.decrypt, sealed, purpose_of(recipient.id))
        except DecryptionError:
            raise DeliveryError("it was sealed with another secrets.key, and has to be added again") from None

    async def _add(self, recipient: Recipient, secret: str) -> Recipient:
        async with self._lock:
            await self._delete_invalid()
            if recipient.id not in self._recipients:
                require_fewer("too_many_recipients", len(self._recipients), MAX_RECIPIENTS, "recipients", "Remove one.")
            sealed = await asyncio.to_thread(self._vault.encrypt, secret, purpose_of(recipient.id))
            await self._save(recipient, sealed)
        self.added.set()
        return recipient

    async def _save(self, recipient: Recipient, sealed: str | None) -> None:
        await self._records.put_record(RECORD_KIND, recipient.id, recipient.model_dump() | {"sealed": sealed})
        self._recipients[recipient.id], self._sealed[recipient.id] = recipient, sealed

    async def _delete_invalid(self) -> None:
        for recipient in [each for each in self._recipients.values() if not self._is_valid(each)]:
            if not (self._is_shared and (recipient.kind == "apprise" or self._may_be_signed_in(recipient))):
                await self._delete(recipient.id)

    def _may_be_signed_in(self, recipient: Recipient) -> bool:
        """Says whether a browser may count on other machines, since only some of them are anonymous."""
        return self._authenticator.is_anonymous or recipient.device is None

    async def _delete(self, id: str) -> None:
        await self._records.delete_record(RECORD_KIND, id)
        del self._recipients[id]
        self._sealed.pop(id, None)


def purpose_of(id: str) -> str:
    return f"recipient {id}"
