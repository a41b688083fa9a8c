"""Reads a session's log for people: a page of messages at a time, at a cost that doesn't grow with the log."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

from broker import events as e
from broker.errors import NotFound
from broker.state import State
from broker.store import Store

BATCH = 500
MESSAGES = (e.UserMessage, e.AssistantMessage)


@dataclass(frozen=True)
class Page:
    entries: list[e.Entry]
    older: int | None
    """The `before` of the previous page, or None at the start."""


async def read(
    store: Store,
    state: State,
    *,
    after: int = 0,
    before: int | None = None,
    types: Collection[type[e.Stored]] | None = None,
) -> AsyncIterator[e.Entry]:
    """The entries between two places, and none that are newer than the state."""
    end = min(before or state.seq + 1, state.seq + 1)
    while after + 1 < end and (
        batch := await store.entries(state.id, after=after, before=end, limit=BATCH, types=types)
    ):
        after = batch[-1].seq
        for entry in batch:
            yield entry


async def page(store: Store, state: State, *, limit: int, before: int | None = None) -> Page:
    """The last `limit` messages before a place, with all that follows each. Calls and their results stay together."""
    end = min(before or state.seq + 1, state.seq + 1)
    messages = await store.entries(state.id, before=end, limit=limit, types=MESSAGES, newest=True)
    start = messages[0].seq if messages else 1
    if not await store.entries(state.id, before=start, limit=1, types=MESSAGES, newest=True):
        start = 1
    entries = [entry async for entry in read(store, state, after=start - 1, before=end)]
    return Page(entries, older=start if start > 1 else None)


async def entry_at(store: Store, session: str, seq: int) -> e.Entry:
    found = await store.entries(session, after=seq - 1, before=seq + 1, limit=1)
    if not found:
        raise NotFound("There is no such event.")
    return found[0]
