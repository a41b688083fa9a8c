"""Posts encrypted messages to browsers' push services. web/static/js/push/worker.js receives them."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from broker.errors import RequestError
from broker.secrets.vault import DecryptionError, Vault
from server.notifications import push_crypto
from server.notifications.notification import DeliveryError, SubscriptionEndedError
from tools.base.service import Records
from tools.common import addresses, hosts
from tools.common.text import Text
from tools.errors import ToolError
from tools.web import http

APPLE = "*.push.apple.com:443"
# A browser chooses its endpoint. A list of names keeps that from leading to a private address, however DNS answers.
SERVICES = (
    APPLE,
    "fcm.googleapis.com:443",
    "jmt17.google.com:443",  # Chromium's builds
    "*.push.services.mozilla.com:443",
    "*.notify.windows.com:443",
)
KEPT_BY_THE_SERVICE_SECONDS = 24 * 3600
RECORD_KIND, KEY_NAME = "web_push", "vapid_key"


class BrowserKeys(BaseModel, frozen=True, defer_build=True):
    p256dh: Text = Field(max_length=100)
    auth: Text = Field(max_length=100, repr=False)


class PushSubscription(BaseModel, frozen=True, defer_build=True):
    """What a browser's `PushSubscription.toJSON()` gives."""

    endpoint: Text = Field(max_length=2000, repr=False)
    keys: BrowserKeys

    @property
    def can_clear(self) -> bool:
        """Says whether a push may take a notification away. Apple's devices announce every push, or unsubscribe."""
        return not hosts.admit([APPLE], self.endpoint)


class WebPush:
    def __init__(self, records: Records, vault: Vault, further_hosts: Sequence[str]) -> None:
        self._records = records
        self._vault = vault
        self._hosts = [*SERVICES, *filter(None, map(hosts.normalized, further_hosts))]

    async def public_key(self) -> str:
        """Returns the key to subscribe with. It makes one if there is none that this secrets.key opens."""
        stored = await self._records.record(RECORD_KIND, KEY_NAME)
        if await self._private_key() is None:
            key = await asyncio.to_thread(push_crypto.new_private_key)
            sealed = await asyncio.to_thread(self._vault.encrypt, key, KEY_NAME)
            await self._records.swap_record(RECORD_KIND, KEY_NAME, stored, sealed)
        return await asyncio.to_thread(push_crypto.public_key, await self._private_key() or "")

    async def check(self, subscription: PushSubscription) -> None:
        """Raises RequestError unless messages can be sent to the subscription."""
        if self._address(subscription) is None:
            origin = addresses.origin(subscription.endpoint)
            raise RequestError("bad_address", f"{origin} is no known push service. MOORAGE_PUSH_HOSTS can allow it.")
        try:
            await asyncio.to_thread(push_crypto.encrypt, b"", **dict(subscription.keys))
        except ValueError:
            raise RequestError("invalid", "keys: These are not a browser's push keys.") from None

    async def send(self, subscription: PushSubscription, message: dict[str, Any], *, is_urgent: bool) -> None:
        """Sends a message. It replaces one with the same `tag` that the service still holds. Raises DeliveryError."""
        address, key = self._address(subscription), await self._private_key()
        if address is None:
            raise DeliveryError("its push service is no longer in MOORAGE_PUSH_HOSTS", is_final=True)
        if key is None:
            raise SubscriptionEndedError
        plain = json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()
        body = await asyncio.to_thread(push_crypto.encrypt, plain, **dict(subscription.keys))
        headers = {
            "authorization": await asyncio.to_thread(push_crypto.authorization, key, addresses.origin(address)),
            "content-encoding": "aes128gcm",
            "content-type": "application/octet-stream",
            "ttl": str(KEPT_BY_THE_SERVICE_SECONDS),
            "topic": message["tag"],
            "urgency": "high" if is_urgent else "normal",
        }
        try:
            async with (
                http.connect("the push service") as client,
                client.stream("POST", address, content=body, headers=headers) as response,
            ):
                status, retry_after = response.status_code, response.headers.get("retry-after", "")
        except ToolError as error:
            raise DeliveryError(str(error).rstrip(".")) from None
        if status in (404, 410):
            raise SubscriptionEndedError
        if status >= 300:
            raise DeliveryError(
                f"the push service answered {status}",
                is_final=status < 500 and status not in (408, 429),
                retry_after=float(retry_after) if retry_after.isdecimal() else 0,
            )

    def _address(self, subscription: PushSubscription) -> str | None:
        """Returns the endpoint as it was parsed for the check, so that the HTTP client cannot read it differently."""
        url = addresses.parse(subscription.endpoint)
        return str(url) if url and not (url.username or url.password) and hosts.admit(self._hosts, str(url)) else None

    async def _private_key(self) -> str | None:
        if sealed := await self._records.record(RECORD_KIND, KEY_NAME):
            with suppress(DecryptionError):
                return await asyncio.to_thread(self._vault.decrypt, sealed, KEY_NAME)
        return None
