"""Watches the sessions and the alerts, and puts into the outbox what nobody has looked at, or has dealt with since.

A tab that is in front clears a session's unread mark within a moment. So a mark that outlasts a grace period means
that nobody saw the news, whatever sockets are open.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import replace

from broker.broker import Broker
from broker.errors import StoreUnavailableError
from broker.log.feed import FeedItem
from broker.protocol import events as e
from server.notifications.news import ALERT, News
from server.notifications.notification import Notification
from server.notifications.outbox import KEPT_SECONDS, STALE_SECONDS, Delivery, Outbox
from server.notifications.recipients import Recipient, Recipients

log = logging.getLogger(__name__)

GRACE_SECONDS = 5
RECENT_SESSIONS = 200


class Notifier:
    def __init__(self, broker: Broker, recipients: Recipients, outbox: Outbox, news: News) -> None:
        self._broker = broker
        self._recipients = recipients
        self._outbox = outbox
        self._news = news
        self._due: dict[str, float] = {}
        """When to look at each subject that may have changed."""
        self._has_due = asyncio.Event()

    async def run(self) -> None:
        await asyncio.gather(self._follow_sessions(), self._follow_alerts(), self._review_when_due())

    async def _follow_sessions(self) -> None:
        while True:
            while not self._recipients.all():
                self._recipients.added.clear()
                await self._recipients.added.wait()
            try:
                async with self._broker.subscribe(None) as subscription:
                    await self._catch_up()
                    async for item in subscription:
                        self._schedule(self._subjects_of(item))
            except StoreUnavailableError:
                await asyncio.sleep(GRACE_SECONDS)

    async def _catch_up(self) -> None:
        """Schedules what changed just before a restart, or while the subscription was dropped."""
        recent = (await self._broker.queries.recent(limit=RECENT_SESSIONS)).sessions
        self._schedule(it.id for it in recent if it.unread and time.time() - it.active_at.timestamp() < STALE_SECONDS)
        self._schedule([*self._broker.inbox.asking, *(it.subject for it in self._outbox.unsettled())])

    def _subjects_of(self, item: FeedItem) -> list[str]:
        match item:
            case e.SessionsChanged():
                return [*(it.id for it in item.sessions if it.unread), *self._told_of({it.id for it in item.sessions})]
            case e.SessionDeleted():
                return self._told_of({item.id})
            case e.InboxChanged():  # Sub-agents are in no list of sessions.
                return [*self._broker.inbox.asking, *(it.subject for it in self._outbox.unsettled() if it.root)]
        return []

    def _told_of(self, sessions: set[str]) -> list[str]:
        return [it.subject for it in self._outbox.unsettled() if it.subject in sessions or it.root in sessions]

    async def _follow_alerts(self) -> None:
        alerts = self._broker.alerts
        while True:
            alerts.changed.clear()
            try:
                for key, alert in (await alerts.all()).items():
                    if time.time() - alert.at > KEPT_SECONDS:
                        await alerts.remove(key)
                    else:
                        self._schedule([ALERT + key])
                self._schedule(it.subject for it in self._outbox.unsettled() if it.subject.startswith(ALERT))
                await alerts.changed.wait()
            except StoreUnavailableError:
                await asyncio.sleep(GRACE_SECONDS)

    def _schedule(self, subjects: Iterable[str], seconds: float | None = None) -> None:
        for subject in subjects:
            self._due.setdefault(subject, time.monotonic() + (GRACE_SECONDS if seconds is None else seconds))
            self._has_due.set()

    async def _review_when_due(self) -> None:
        while await self._has_due.wait():
            self._has_due.clear()
            while self._due:
                await asyncio.sleep(min(self._due.values()) - time.monotonic())
                due = [subject for subject, at in self._due.items() if at <= time.monotonic()]
                try:
                    for subject in sorted(due, key=self._due.__getitem__):
                        del self._due[subject]
                        await self._review(subject)
                    await self._outbox.trim({recipient.id for recipient in self._recipients.all()})
                except StoreUnavailableError:
                    self._schedule(due)
                except Exception:
                    log.exception("A notification could not be made")

    async def _review(self, subject: str) -> None:
        machine = await self._machine_of(subject)
        if machine not in (None, self._outbox.machine):
            return
        notification = await self._news.about(subject)
        if notification and 0 <= (age := time.time() - notification.at) < GRACE_SECONDS:
            self._schedule([subject], GRACE_SECONDS - age)
            return
        for recipient in self._recipients.all():
            old = self._outbox.find(recipient.id, subject)
            new = _next_delivery(recipient, old, notification)
            if new and not await self._outbox.swap(old, replace(new, machine=machine)):
                self._schedule([subject])

    async def _machine_of(self, subject: str) -> str | None:
        """Returns the machine that tells of a subject, or None if any may."""
        if self._outbox.machine is None or subject.startswith(ALERT):
            return None
        session = await self._broker.queries.find(subject)
        return session.machine if session else None


def _next_delivery(recipient: Recipient, old: Delivery | None, news: Notification | None) -> Delivery | None:
    """Returns what a recipient is to be sent now, or None if that has not changed."""
    now = time.time()
    if news and old and news.at == old.at:
        return None
    if news and news.at >= max(recipient.since, now - STALE_SECONDS):
        return Delivery(recipient.id, news.subject, news.at, news.root, due=now, is_shown=bool(old and old.is_shown))
    if old and not (old.is_finished or old.is_dealt_with):
        return replace(old, is_dealt_with=True, due=now, attempts=0)
    return None
