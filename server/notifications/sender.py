"""Sends what the outbox holds, and tries again later if that fails. A slow recipient holds up no other."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from broker.errors import StoreUnavailableError
from server.notifications.news import News
from server.notifications.notification import DeliveryError, Notification, SubscriptionEndedError, tag_of
from server.notifications.outbox import Delivery, Outbox
from server.notifications.recipients import Recipient, Recipients
from server.notifications.web_push import WebPush
from web.site import Site

log = logging.getLogger(__name__)

RETRY_SECONDS = (30, 60, 300, 900, 3600, 3 * 3600, 6 * 3600)
"""The first is longer than an attempt can take."""
MAX_OPEN_TAGS = 100
"""With them and the longest texts, a push still fits its 4 KB."""


class Sender:
    def __init__(
        self, recipients: Recipients, outbox: Outbox, news: News, web_push: WebPush, site: Site, address: str
    ) -> None:
        self._recipients = recipients
        self._outbox = outbox
        self._news = news
        self._web_push = web_push
        self._site = site
        self._address = address
        self._busy: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._outbox.changed.clear()
                waits = []
                for id in {recipient.id for recipient in self._recipients.all()} - self._busy:
                    waiting, now = self._outbox.waiting(id), time.time()
                    if due := next((it for it in waiting if (it.due or 0) <= now), None):
                        self._busy.add(id)
                        tasks.create_task(self._work_on(due))
                    else:
                        waits += [(it.due or 0) - now for it in waiting]
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._outbox.changed.wait(), min(waits, default=None))

    def open_tags(self, recipient: str) -> list[str]:
        """Returns the tags of the notifications that a browser should go on showing."""
        shown = [it for it in self._outbox.unsettled() if it.recipient == recipient]
        return [tag_of(it.subject) for it in sorted(shown, key=lambda it: it.at)[-MAX_OPEN_TAGS:]]

    async def send(self, recipient: Recipient, notification: Notification) -> None:
        """Sends a notification now, and notes on the recipient how that went. Raises DeliveryError."""
        body = notification.body(with_excerpt=recipient.excerpts)
        try:
            if recipient.kind == "push":
                await self._push(recipient, notification.subject, notification.title, body, notification.path)
            else:
                address = await self._recipients.address(recipient)
                await address.send(notification.title, f"{body}\n{self._address}{notification.path}", notification.kind)
        except DeliveryError as error:
            log.warning("%s did not take a notification: %s.", recipient.label, error)
            has_ended = isinstance(error, SubscriptionEndedError)
            await self._recipients.change(recipient.id, problem=str(error), has_ended=has_ended)
            raise
        await self._recipients.change(recipient.id, problem=None, has_ended=False)

    async def _work_on(self, delivery: Delivery) -> None:
        try:
            await self._attempt(delivery)
        except StoreUnavailableError:
            await asyncio.sleep(RETRY_SECONDS[0])
        except Exception:
            log.exception("A notification could not be sent")
        finally:
            self._busy.discard(delivery.recipient)
            self._outbox.changed.set()

    async def _attempt(self, delivery: Delivery) -> None:
        # The next attempt is stored first, so that it also follows a crash in this one.
        delay = RETRY_SECONDS[delivery.attempts] if delivery.attempts < len(RETRY_SECONDS) else None
        claimed = replace(delivery, attempts=delivery.attempts + 1, due=delay and time.time() + delay)
        if not await self._outbox.swap(delivery, claimed):
            return
        try:
            outcome = replace(await self._deliver(claimed), due=None)
        except DeliveryError as error:
            wait = None if error.is_final or delay is None else max(delay, min(error.retry_after, RETRY_SECONDS[-1]))
            outcome = replace(claimed, due=wait and time.time() + wait)
        # If the subject has moved on meanwhile, its new delivery has to know what the browser shows.
        is_stored = await self._outbox.swap(claimed, outcome)
        if not is_stored and (newer := self._outbox.find(claimed.recipient, claimed.subject)):
            await self._outbox.swap(newer, replace(newer, is_shown=outcome.is_shown))

    async def _deliver(self, delivery: Delivery) -> Delivery:
        notification = await self._news.about(delivery.subject)
        recipient = self._recipients.find(delivery.recipient)
        if recipient is None or recipient.has_ended:
            return replace(delivery, is_shown=False)
        if notification and not delivery.is_dealt_with:
            if notification.at != delivery.at:  # The newer one has a grace period of its own.
                return delivery
            await self.send(recipient, notification)
            return replace(delivery, is_shown=recipient.kind == "push")
        if delivery.is_shown and (await self._recipients.subscription(recipient)).can_clear:
            await self._push(recipient, delivery.subject, self._site.title, "Dealt with.", "/", clears=True)
        return replace(delivery, is_shown=False, is_dealt_with=True)

    async def _push(
        self, recipient: Recipient, subject: str, title: str, body: str, path: str, *, clears: bool = False
    ) -> None:
        message = {"tag": tag_of(subject), "title": title, "body": body, "path": path, "clears": clears}
        context = {"sent_at": time.time(), "open": self.open_tags(recipient.id)}
        subscription = await self._recipients.subscription(recipient)
        await self._web_push.send(subscription, message | context, is_urgent=not clears)
