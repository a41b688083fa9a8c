"""Notifies the Apprise addresses when a turn has ended, or waits, and nobody has looked.

A tab that is in front clears a session's unread mark within a moment. So a mark that outlasts a grace period means
that nobody saw the news, whatever sockets are open.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from broker.broker import Broker
from broker.errors import NotFoundError, StoreUnavailableError
from broker.log.feed import Subscription
from broker.protocol import events as e
from broker.sessions.queries import SessionQueries
from broker.state.session import State
from server.notifications.push import Notification, Recipient
from tools.base.service import Records
from tools.common.text import one_line

log = logging.getLogger(__name__)

GRACE_SECONDS = 5
STALE_SECONDS = 3600
RECENT_SESSIONS = 200
QUOTED_CHARACTERS = 200
RECORD_KIND, SENT_KEY = "notifications", "told"  # Both names are stored in existing homes.


@asynccontextmanager
async def notifying(broker: Broker, recipients: Sequence[Recipient], address: str) -> AsyncIterator[None]:
    """Sends notifications for the length of the block. Their links start with `address`."""
    notifier = Notifier(lambda: broker.subscribe(None), broker.queries, broker.records, recipients, address)
    task = asyncio.create_task(notifier.watch()) if recipients else None
    try:
        yield
    finally:
        if task:
            task.cancel()
            await asyncio.wait([task])


class Notifier:
    def __init__(
        self,
        subscribe: Callable[[], AbstractAsyncContextManager[Subscription]],
        queries: SessionQueries,
        records: Records,
        recipients: Sequence[Recipient],
        address: str,
    ) -> None:
        self._subscribe = subscribe
        self._queries = queries
        self._records = records
        self._recipients = recipients
        self._address = address
        self._due: dict[str, float] = {}
        """When the grace period of each session with news ends, the earliest first."""
        self._has_due = asyncio.Event()

    async def watch(self) -> None:
        await asyncio.gather(self._follow_sessions(), self._notify_when_due())

    async def _follow_sessions(self) -> None:
        while True:
            try:
                async with self._subscribe() as subscription:
                    await self._catch_up()
                    async for item in subscription:
                        for session in item.sessions if isinstance(item, e.SessionsChanged) else ():
                            self._track(session)
            except StoreUnavailableError:
                await asyncio.sleep(GRACE_SECONDS)

    async def _catch_up(self) -> None:
        """Tracks the sessions that changed just before a restart, or while the subscription was dropped."""
        recent = (await self._queries.recent(limit=RECENT_SESSIONS)).sessions
        fresh = (session for session in recent if time.time() - session.active_at.timestamp() < STALE_SECONDS)
        for session in (*fresh, *await self._queries.unfinished()):
            self._track(session)

    def _track(self, session: e.Session) -> None:
        if _is_unseen(session):
            self._schedule(session.id)
        else:
            self._due.pop(session.id, None)

    def _schedule(self, id: str) -> None:
        self._due.setdefault(id, time.monotonic() + GRACE_SECONDS)
        self._has_due.set()

    async def _notify_when_due(self) -> None:
        while await self._has_due.wait():
            self._has_due.clear()
            while self._due:
                id, due = next(iter(self._due.items()))
                if due > time.monotonic():
                    await asyncio.sleep(due - time.monotonic())
                    continue
                del self._due[id]
                try:
                    await self._notify(await self._queries.state(id))
                except NotFoundError:
                    pass
                except StoreUnavailableError:
                    self._schedule(id)
                except Exception:
                    log.exception("No notification could be made for session %s", id)

    async def _notify(self, state: State) -> None:
        if not _is_unseen(state.session):
            return
        kinds = (e.TurnEnded, e.Question)
        [entry] = await self._queries.entries(state.id, before=state.seq + 1, limit=1, types=kinds, newest=True)
        message = self._message(state)
        if message and await self._mark_as_sent(f"{state.id}:{entry.seq}", entry.at.timestamp()):
            for recipient in self._recipients:
                recipient.send(message)

    async def _mark_as_sent(self, key: str, at: float) -> bool:
        """Stores that a notification is being sent, so that no restart repeats it. Returns False if it must not be."""
        oldest = time.time() - STALE_SECONDS
        sent: dict[str, float] = (await self._records.records(RECORD_KIND)).get(SENT_KEY, {})
        if at < oldest or key in sent:
            return False
        kept = {other: then for other, then in sent.items() if then >= oldest}
        await self._records.put_record(RECORD_KIND, SENT_KEY, kept | {key: at})
        return True

    def _message(self, state: State) -> Notification | None:
        title, link = self._queries.masker.mask(state.session.title), f"{self._address}/s/{state.id}"
        if state.turn and state.turn.questions:
            question = state.turn.questions[0]
            # A command or a diff may hold a secret, and is no use in part.
            text = (
                f"Approval needed: {question.text.splitlines()[0]}"
                if question.approval
                else f"Waiting for you: {question.text}"
            )
            return Notification(title, f"{one_line(text, QUOTED_CHARACTERS)}\n{link}", "warning")
        if state.last_end and state.last_end.reason == "error":
            return Notification(
                title, f"Failed: {one_line(state.last_end.message or '', QUOTED_CHARACTERS)}\n{link}", "failure"
            )
        return Notification(title, f"Finished.\n{link}", "success") if state.last_end else None


def _is_unseen(session: e.Session) -> bool:
    """Says whether a session has stopped with unread news. A stop or a pause by the person leaves none."""
    return session.unread and session.status != "working"
