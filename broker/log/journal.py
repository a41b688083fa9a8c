"""Appends to a session's log. Every event is decided from the state, committed, and only then published."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from broker.errors import NotFoundError, OtherMachineError, StoreUnavailableError
from broker.log.feed import Feed
from broker.log.in_flight import InFlight
from broker.protocol import events as e
from broker.protocol.events.base import log_time
from broker.secrets.events import masked
from broker.secrets.named import NamedSecrets
from broker.state.reducer import fold
from broker.state.session import State
from broker.store import LogConflictError, Store
from tools.common.masking import Masker

STORE_RETRY_SECONDS = 0.5

Decision = Callable[[State], Sequence[e.StoredEvent]]


@dataclass
class _Write:
    """One append, kept across the attempts that it takes."""

    decide: Decision
    command: str | None = None
    entries: Sequence[e.LogEntry] = ()
    is_committed: bool = False


class Journal:
    def __init__(
        self, state: State, store: Store, feed: Feed, secrets: NamedSecrets, on_change: Callable[[e.LogEntry], None]
    ) -> None:
        self.state = state
        self.is_lost = False
        """Whether another machine has been found to have taken the session."""
        self.in_flight = InFlight(lambda event: feed.publish(state.id, masked(event, self.masker)))
        self._secrets = secrets
        self._store = store
        self._feed = feed
        self._on_change = on_change
        self._lock = asyncio.Lock()
        self._changed = asyncio.Event()
        self._unconfirmed: _Write | None = None
        self._closed = False

    @property
    def masker(self) -> Masker:
        """What masks every event before it is stored or published."""
        return self._secrets.masker

    @property
    def is_closed(self) -> bool:
        return self._closed

    async def commit(self, decide: Decision, *, command: str | None = None) -> None:
        """Appends the events that `decide` returns for the state, atomically. A repeated command does nothing."""
        await self._attempt(_Write(decide, command))

    async def record(self, decide: Decision) -> None:
        """Commits the agent's own progress. Unlike `commit`, it retries for as long as the store is unavailable."""
        write, waited = _Write(decide), False
        try:
            while True:
                try:
                    return await self._attempt(write)
                except LogConflictError:
                    raise
                except StoreUnavailableError as error:
                    waited = True
                    self.in_flight.show(e.Activity(kind="storage", reason=error.message))
                    await asyncio.sleep(STORE_RETRY_SECONDS)
        finally:
            if waited:
                self.in_flight.show(None)

    async def append(self, *events: e.StoredEvent) -> None:
        """Records events that do not depend on the state."""
        await self.record(lambda _: events)

    async def require_own(self) -> None:
        """Raises RequestError if another machine has taken the session. It waits while the store is unavailable.

        A commit finds that out by itself, so this is for what acts without one.
        """
        while True:
            try:
                return await self._check_owner()
            except StoreUnavailableError:
                await asyncio.sleep(STORE_RETRY_SECONDS)

    async def until(self, condition: Callable[[State], object]) -> State:
        """Waits until the state meets a condition, and returns it."""
        while not condition(self.state):
            await self._changed.wait()
        return self.state

    async def replace_state(self, rewrite: Callable[[], Awaitable[State | None]]) -> None:
        """Runs a purge's rewrite of the log while nothing is appended, and takes the state that it returns."""
        async with self._lock:
            self.state = await rewrite() or self.state
            self.in_flight.forget_output()

    async def close(self, condition: Callable[[], Awaitable[bool]] | None = None) -> bool:
        """Waits for the writes under way, then refuses later ones if the condition holds. Returns whether it did."""
        async with self._lock:
            self._closed = self._closed or condition is None or await condition()
            self._wake_waiters()
            return self._closed

    async def _attempt(self, write: _Write) -> None:
        writing = asyncio.create_task(self._commit(write))
        try:
            await asyncio.shield(writing)
        finally:
            # A cancelled caller waits until the write is published, or the session could be unloaded in between.
            if not writing.done():
                await asyncio.wait([writing])
                writing.exception()  # Nobody is left to tell of a failure, and asyncio would log it as a bug.

    async def _commit(self, write: _Write) -> None:
        async with self._lock:
            command = write.command
            if self._closed:
                raise NotFoundError("This session has been deleted.")
            if self._unconfirmed and await self._catch_up(self._unconfirmed) and command is None:
                raise LogConflictError
            if write.is_committed or (command is not None and await self._store.knows_command(self.state.id, command)):
                return
            at = log_time()
            events = tuple(write.decide(self.state))
            if events and self.masker:
                events = await asyncio.to_thread(masked, events, self.masker)
            entries = [e.LogEntry(seq, at, event) for seq, event in enumerate(events, self.state.seq + 1)]
            if entries or command is not None:
                write.entries, self._unconfirmed = entries, write
                await self._store.append(fold(self.state, entries), entries, command=command)
                self._unconfirmed = None
                self._publish(entries)

    async def _catch_up(self, unconfirmed: _Write) -> bool:
        """Finds out whether a write was committed whose connection dropped before the confirmation came.

        Returns whether the log held something else, which outdates what the agent was about to append.
        """
        known = self.state.seq
        await self._check_owner()
        while stored := await self._store.entries(self.state.id, after=self.state.seq, limit=100):
            await self._check_owner()  # Or this machine would take up the new owner's calls and jobs as its own.
            unconfirmed.is_committed |= any(entry.frame == stored[0].frame for entry in unconfirmed.entries)
            self._publish(stored)
        self._unconfirmed = None
        return self.state.seq > known and not unconfirmed.is_committed

    async def _check_owner(self) -> None:
        if not (self._store.is_shared and self.state.seq):
            return
        session = await self._store.session(self.state.id)
        if session is None or session.machine != self._store.machine:
            self.is_lost = True
            raise OtherMachineError(session.machine) if session else NotFoundError("This session has been deleted.")

    def _publish(self, entries: Sequence[e.LogEntry]) -> None:
        before = self.state
        for entry in entries:
            self.in_flight.drop_replaced(entry.event)
            self.state = fold(self.state, [entry])
            self._feed.publish(self.state.id, entry, self.state)
        if _list_row(before) != _list_row(self.state):
            self._feed.announce(self.state.session)
        self._feed.count_questions(self.state)
        self._wake_waiters()
        for entry in entries:
            self._on_change(entry)

    def _wake_waiters(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _list_row(state: State) -> object:
    """Returns what the session list shows of a session, except tokens and cost, which change too often."""
    marks = (state.unread, state.pinned, state.archived, len(state.running_jobs), len(state.running_children))
    return (state.title, state.status, state.active_at, state.model, marks)
