"""Sends events to subscribed clients. Publishing never waits for a client."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterable
from itertools import chain

from broker.log.counters import Counters
from broker.protocol.events import (
    Delta,
    InboxChanged,
    LogEntry,
    Session,
    SessionDeleted,
    SessionsChanged,
    Synced,
    TransientEvent,
)
from broker.state.session import State
from broker.store import Store
from tools.common.text import MB

BACKLOG_EVENTS = 10_000
BACKLOG_CHARACTERS = 16 * MB
CATCH_UP_PAGE = 500
ANNOUNCED_AT_ONCE = 300
"""How many frames of session changes go to all clients together in each ANNOUNCE_SECONDS."""
ANNOUNCE_SECONDS = 1

FeedItem = LogEntry | TransientEvent


class Subscription:
    """Yields one client's events: the stored ones that it missed, then `synced`, then all that happens.

    Iteration ends when the client has fallen too far behind. It then subscribes again from its last `seq`.
    """

    def __init__(
        self,
        store: Store,
        state: State | None,
        after: int,
        in_flight: Iterable[TransientEvent] = (),
        *,
        questions: int = 0,
    ) -> None:
        self.state = state
        """The session as of the latest event given out; while catching up, as of `synced`."""
        self.dropped = asyncio.Event()
        self.diverts: Callable[[FeedItem], bool] | None = None
        """Says whether it takes an item that is offered, to `add` it later."""
        self._store = store
        self._after = after
        self._backlog: deque[tuple[FeedItem, State | None]] = deque()
        self._characters = 0
        self._has_items = asyncio.Event()
        self.offer(Synced(seq=state.seq if state else 0, status=state.status if state else "idle", questions=questions))
        for event in in_flight:
            self.offer(event)

    def offer(self, item: FeedItem, state: State | None = None) -> None:
        if not (self.diverts and self.diverts(item)):
            self.add(item, state)

    def add(self, item: FeedItem, state: State | None = None) -> None:
        if len(self._backlog) >= BACKLOG_EVENTS or self._characters >= BACKLOG_CHARACTERS:
            self.drop()
        if not self.dropped.is_set():
            self._backlog.append((item, state))
            self._characters += _size(item)
            self._has_items.set()

    def drop(self) -> None:
        self._backlog.clear()
        self.dropped.set()
        self._has_items.set()

    async def __aiter__(self) -> AsyncIterator[FeedItem]:
        async for entry in self._missed():
            yield entry
        while not self.dropped.is_set():
            if not self._backlog:
                self._has_items.clear()
                await self._has_items.wait()
                continue
            item, state = self._take()
            if isinstance(item, Delta):
                item = self._with_waiting_deltas(item)
            if isinstance(item, LogEntry) and state and self.state and state.seq != self.state.seq + 1:
                return  # A write that seemed to fail was committed; subscribing again fetches it.
            self.state = state or self.state
            yield item

    def _take(self) -> tuple[FeedItem, State | None]:
        item, state = self._backlog.popleft()
        self._characters -= _size(item)
        return item, state

    def _with_waiting_deltas(self, first: Delta) -> Delta:
        """Joins the deltas that wait into one, so that a client which has fallen behind costs less, not more."""
        texts = [first.text]
        while self._backlog and isinstance(following := self._backlog[0][0], Delta) and following.kind == first.kind:
            texts.append(following.text)
            self._take()
        return Delta(kind=first.kind, text="".join(texts)) if texts[1:] else first

    async def _missed(self) -> AsyncIterator[LogEntry]:
        after = self._after
        while self.state and after < self.state.seq and not self.dropped.is_set():
            page = await self._store.entries(self.state.id, after=after, before=self.state.seq + 1, limit=CATCH_UP_PAGE)
            after = page[-1].seq if page else self.state.seq
            for entry in page:
                yield entry


def _size(item: FeedItem) -> int:
    return len(item.data if isinstance(item, LogEntry) else item.frame)


class Feed:
    def __init__(self) -> None:
        self._subscriptions: defaultdict[str | None, set[Subscription]] = defaultdict(set)
        self._unannounced: dict[str, Session] = {}
        self._announced = 0
        self.questions: dict[str, tuple[str, ...]] = {}
        """The ids of the open questions, by session."""
        self.questions_elsewhere = 0
        """How many are open on other machines. It is kept up only while tabs are connected."""
        self.on_news: Callable[[str], None] = lambda session: None
        """Called when a session's row in the list or its questions have changed, and when it is deleted."""
        self.counters = Counters()

    @property
    def clients(self) -> int:
        return sum(map(len, self._subscriptions.values()))

    def add(self, session: str | None, subscription: Subscription) -> None:
        self._subscriptions[session].add(subscription)

    def remove(self, session: str | None, subscription: Subscription) -> None:
        self._subscriptions[session].discard(subscription)
        if not self._subscriptions[session]:
            del self._subscriptions[session]

    def publish(self, session: str, item: FeedItem, state: State | None = None) -> None:
        if isinstance(item, LogEntry):
            self.counters.count(session, item.event)
        for subscription in self._subscriptions.get(session, ()):
            subscription.offer(item, state)

    def announce(self, session: Session) -> None:
        """Tells every client that a session's row in the list has changed.

        That costs sessions times clients, so it is rate-limited. A session's own clients never wait, and the others
        then get the latest changes of all sessions in one event.
        """
        if session.parent is None:  # Children are not in the list.
            self._unannounced[session.id] = session
            self.on_news(session.id)
        if session.parent is None and self._announced < ANNOUNCED_AT_ONCE:
            self._broadcast_changes()
        else:
            self.publish(session.id, SessionsChanged(sessions=(session,)))

    @property
    def open_questions(self) -> int:
        return sum(map(len, self.questions.values())) + self.questions_elsewhere

    def count_questions(self, state: State) -> None:
        """Notes a session's open questions, and tells every client if they have changed."""
        ids = tuple(each.question for each in state.turn.questions) if state.turn else ()
        if ids != self.questions.get(state.id, ()):
            self.questions[state.id] = ids
            if not ids:
                del self.questions[state.id]
            self.on_news(state.id)
            self._broadcast(InboxChanged(questions=self.open_questions))

    def announce_deletion(self, session: str) -> None:
        self.count_questions(State(session))
        self._unannounced.pop(session, None)
        self.on_news(session)
        self._broadcast(SessionDeleted(id=session))

    def let_go(self, session: str) -> None:
        """Forgets a session that another machine has taken. Its clients subscribe again, and so find it there."""
        self.count_questions(State(session))
        self._unannounced.pop(session, None)
        for subscription in self._subscriptions.get(session, ()):
            subscription.drop()

    def _broadcast_changes(self) -> None:
        changed, self._unannounced = tuple(self._unannounced.values()), {}
        if changed and self._subscriptions:
            if not self._announced:
                asyncio.get_running_loop().call_later(ANNOUNCE_SECONDS, self._reset_limit)
            self._announced += self.clients
            self._broadcast(SessionsChanged(sessions=changed))

    def _reset_limit(self) -> None:
        self._announced = 0
        self._broadcast_changes()

    def _broadcast(self, event: TransientEvent) -> None:
        for subscription in chain.from_iterable(self._subscriptions.values()):
            subscription.offer(event)
