"""Reads what is exported in chunks of a bounded size, none of which separates a call from its result."""

from collections.abc import AsyncIterator
from dataclasses import replace

from broker.protocol import events as e
from broker.secrets.events import masked
from broker.sessions.queries import MESSAGES, SessionQueries
from broker.sharing.excerpts import ExportExcerpt
from broker.state.session import State

CHUNK_CHARACTERS = 200_000


async def chunks_of(queries: SessionQueries, state: State) -> AsyncIterator[list[e.LogEntry]]:
    chunk: list[e.LogEntry] = []
    size = 0
    excerpt = ExportExcerpt(queries.folder(state.id))
    async for stored in queries.stream_live_entries(state, after=1):
        if (entry := excerpt.of(stored)) is None:
            continue
        if size >= CHUNK_CHARACTERS and isinstance(entry.event, MESSAGES):
            yield chunk
            chunk, size = [], 0
        chunk.append(replace(entry, event=masked(entry.event, queries.masker)) if queries.masker else entry)
        size += len(entry.data)
    yield chunk
