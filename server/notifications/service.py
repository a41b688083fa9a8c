"""Puts the parts of notifications together, for the server and its routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from broker.broker import Broker
from broker.errors import ConflictError
from broker.secrets.vault import Vault
from server.auth.authenticator import Authenticator
from server.notifications import outbox, recipients
from server.notifications.apprise_address import AppriseAddress
from server.notifications.news import News
from server.notifications.notification import DeliveryError, Notification
from server.notifications.notifier import Notifier
from server.notifications.outbox import Outbox
from server.notifications.recipients import Recipients
from server.notifications.sender import Sender
from server.notifications.web_push import WebPush
from web.site import Site


class Notifications:
    def __init__(
        self,
        broker: Broker,
        authenticator: Authenticator,
        site: Site,
        address: str,
        fixed: Sequence[AppriseAddress] = (),
        push_hosts: Sequence[str] = (),
    ) -> None:
        """Links start with `address`. `fixed` are the addresses that the environment gives."""
        vault = Vault(broker.options.home, broker.options.models.secrets_key)
        news = News(broker.queries, broker.alerts)
        self._site = site
        self._outbox = Outbox(broker.records, broker.cluster.name if broker.cluster else None)
        self.web_push = WebPush(broker.records, vault, push_hosts)
        self.recipients = Recipients(
            broker.records, vault, authenticator, fixed, site.title, is_shared=bool(broker.cluster)
        )
        self.sender = Sender(self.recipients, self._outbox, news, self.web_push, site, address)
        self._notifier = Notifier(broker, self.recipients, self._outbox, news)
        broker.records.watch_records(self.recipients.load, recipients.RECORD_KIND)
        broker.records.watch_records(self._outbox.load, outbox.RECORD_KIND)

    async def load(self) -> None:
        await self.recipients.load()
        await self._outbox.load()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Sends notifications for the length of the block."""
        await self.load()
        tasks = [asyncio.create_task(self._notifier.run()), asyncio.create_task(self.sender.run())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def test(self, id: str) -> None:
        """Sends one notification at once. Raises RequestError."""
        notification = Notification("test", time.time(), self._site.title, "Notifications work.", "/", "success")
        try:
            await self.sender.send(self.recipients.get(id), notification)
        except DeliveryError as error:
            raise ConflictError("not_delivered", f"It was not delivered: {error}.") from None
