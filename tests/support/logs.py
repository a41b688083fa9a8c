"""Writes sessions straight into a store, the way the broker does."""

import itertools
from datetime import UTC, datetime, timedelta

from broker.protocol import events as e
from broker.protocol.blocks import TextBlock
from broker.state.reducer import fold
from broker.state.session import State

_clock = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(milliseconds=1001 * tick) for tick in itertools.count())


def answer(text, **fields):
    return e.AssistantMessage(model="test/model", blocks=(TextBlock(text=text),), stop="end", **fields)


def said(text):
    return e.UserMessage(text=text)


class Log:
    """One session. Unless told otherwise, each event is a second later than any before it."""

    def __init__(self, store, id):
        self.store = store
        self.id = id
        self.state = State(id, machine="local")
        self.entries = []

    @classmethod
    async def create(cls, store, id, *events, workspace="/work", at=None):
        log = cls(store, id)
        await log.add(e.SessionCreated(workspace=workspace), *events, at=at)
        return log

    def prepare(self, *events, at=None):
        """The arguments of `append` for these events."""
        entries = [e.LogEntry(seq, at or next(_clock), event) for seq, event in enumerate(events, self.state.seq + 1)]
        return fold(self.state, entries), entries

    async def add(self, *events, at=None, command=None):
        state, entries = self.prepare(*events, at=at)
        await self.store.append(state, entries, command=command)
        self.state = state
        self.entries += entries
