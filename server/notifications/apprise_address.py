"""Sends a notification to an Apprise address. Apprise is loaded on first use."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Sequence

from broker.errors import StartupError
from server.notifications.notification import DeliveryError
from tools.common.threads import in_daemon_thread

TIMEOUT_SECONDS = 25
UNUSABLE = "is not one that Apprise can use. It should look like ntfys://ntfy.sh/TOPIC."


class AppriseAddress:
    def __init__(self, url: str, sender: str) -> None:
        """Parses an address, which blocks. Raises ValueError."""
        from apprise import Apprise, AppriseAsset

        logging.getLogger("apprise").propagate = False  # Its lines quote addresses, and an address is a secret.
        # With these it sends on the calling thread. Its own pool would hold up the server's exit.
        asset = AppriseAsset(app_id=sender, app_desc=sender, async_mode=False, service_timeout=0)
        try:
            service = Apprise.instantiate(url, asset)
        except Exception:  # Each service has a parser of its own, and some raise.
            service = None
        if service is None:
            raise ValueError(UNUSABLE)
        self.service = str(service.service_name)
        # The id is stored in the clear, so its hash is slow: an address may hold a weak password.
        self.id = hashlib.pbkdf2_hmac("sha256", url.encode(), b"apprise address", 50_000).hex()[:12]
        self._apprise = Apprise(service, asset)

    async def send(self, title: str, body: str, kind: str) -> None:
        """Sends a notification. Raises DeliveryError."""
        try:
            await asyncio.wait_for(in_daemon_thread(lambda: self._send(title, body, kind), "apprise"), TIMEOUT_SECONDS)
        except TimeoutError:
            raise DeliveryError(f"it did not answer in {TIMEOUT_SECONDS} s") from None

    def _send(self, title: str, body: str, kind: str) -> None:
        with self._apprise.notify(body, title, kind, body_format="text") as result:
            if not result:
                status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
                raise DeliveryError(
                    f"it answered {status[1]}" if status else "it was out of reach, too slow, or refused it"
                )


async def from_variable(urls: Sequence[str], sender: str) -> list[AppriseAddress]:
    """Parses the addresses of MOORAGE_NOTIFY_URLS. Raises StartupError."""
    addresses = []
    for number, url in enumerate(urls, 1):
        try:
            addresses.append(await asyncio.to_thread(AppriseAddress, url, sender))
        except ValueError:
            raise StartupError(f"Address {number} of MOORAGE_NOTIFY_URLS {UNUSABLE}") from None
    return addresses
