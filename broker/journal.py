"""The one way into a session's log: decide, commit, and only then tell."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from broker import events as e
from broker.errors import NotFound, StoreUnavailable
from broker.feed import Feed
from broker.live import Live
from broker.state import State, fold
from broker.store import LogConflict, Store

STORE_RETRY_SECONDS = 0.5

Rule = Callable[[State], Sequence[e.Stored]]


class Journal:
    def __init__(self, state: State, store: Store, feed: Feed, on_change: Callable[[e.Stored], None]) -> None:
        self.state = state
        self.live = Live(lambda event: feed.publish(state.id, event))
        self._store = store
        self._feed = feed
        self._on_change = on_change
        self._lock = asyncio.Lock()
        self._changed = asyncio.Event()
        self._in_doubt = False
        self._closed = False

    async def commit(self, rule: Rule, *, command: str | None = None) -> None:
        """Appends what the rule makes of the state, with nothing in between. A known command does nothing."""
        writing = asyncio.create_task(self._commit(rule, command))
        try:
            await asyncio.shield(writing)
        finally:
            # A cancelled author stays until the write is told, or the session could fall asleep in the middle of it.
            if not writing.done():
                await asyncio.wait([writing])

    async def record(self, rule: Rule) -> None:
        """Commits the agent's own progress, which has nobody to refuse to: it waits until the store takes it."""
        waited = False
        while True:
            try:
                await self.commit(rule)
            except LogConflict:
                raise
            except StoreUnavailable as fault:
                waited = True
                self.live.show(e.Activity(kind="storage", reason=fault.message))
                await asyncio.sleep(STORE_RETRY_SECONDS)
            else:
                if waited:
                    self.live.show(None)
                return

    async def append(self, *events: e.Stored) -> None:
        await self.record(lambda _: events)

    async def until(self, condition: Callable[[State], object]) -> State:
        while not condition(self.state):
            await self._changed.wait()
        return self.state

    async def close(self) -> None:
        """Lets the writes that are under way finish, and refuses all later ones."""
        async with self._lock:
            self._closed = True

    async def _commit(self, rule: Rule, command: str | None) -> None:
        async with self._lock:
            if self._closed:
                raise NotFound("This session has been deleted.")
            if self._in_doubt and await self._catch_up() and command is None:
                raise LogConflict("A write that seemed to fail had been stored after all.")
            if command is not None and await self._store.knows_command(self.state.id, command):
                return
            now = datetime.now(UTC)
            at = now.replace(microsecond=now.microsecond // 1000 * 1000)
            entries = [e.Entry(seq, at, event) for seq, event in enumerate(rule(self.state), self.state.seq + 1)]
            if entries or command is not None:
                self._in_doubt = True
                await self._store.append(fold(self.state, entries), entries, command=command)
                self._in_doubt = False
                self._tell(entries)

    async def _catch_up(self) -> bool:
        """A connection can drop between a commit and its confirmation. Says whether that had happened."""
        known = self.state.seq
        while landed := await self._store.entries(self.state.id, after=self.state.seq, limit=100):
            self._tell(landed)
        self._in_doubt = False
        return self.state.seq > known

    def _tell(self, entries: Sequence[e.Entry]) -> None:
        before = self.state
        for entry in entries:
            self.live.settle(entry.event)
            self.state = fold(self.state, [entry])
            self._feed.publish(self.state.id, entry, self.state)
        if _list_line(before) != _list_line(self.state):
            self._feed.announce(e.SessionChanged(session=self.state.session))
        self._changed.set()
        self._changed = asyncio.Event()
        for entry in entries:
            self._on_change(entry.event)


def _list_line(state: State) -> object:
    """What is worth telling every client about; tokens and cost change too often."""
    marks = (state.unread, state.pinned, state.archived, len(state.running_jobs))
    return (state.title, state.status, state.active_at, state.model, marks)
