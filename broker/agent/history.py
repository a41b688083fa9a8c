"""Caches the part of a session's log that goes to the model."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from broker.log import transcript
from broker.protocol import events as e
from broker.state.session import State
from broker.store import Store
from tools.base.result import FileView

TO_MODEL = tuple(kind for kind in e.STORED.values() if kind.traits.to_model)


@dataclass(frozen=True)
class Conversation:
    prefix: e.PrefixSet
    summary: e.Compacted | None
    entries: list[e.LogEntry]
    """Messages, notices and results since the summary."""
    changed_at: int
    """The seq of the latest new prefix, summary or purge. Earlier thinking is bound to another past."""
    summarised_at: int = 0
    most_result_bytes: float = math.inf
    """No answer's results are together larger than this."""

    def with_entries(self, entries: list[e.LogEntry]) -> "Conversation":
        return replace(self, entries=entries, most_result_bytes=math.inf)


@dataclass
class _Index:
    """What each step has to know of the entries. It is added to, so that a step does not go through them all."""

    entries: list[e.LogEntry] = field(default_factory=list)
    summaries: dict[int, e.Compacted] = field(default_factory=dict)
    has_blocked: bool = False
    result_bytes: Counter[int] = field(default_factory=Counter)
    """By the seq of the answer that made the calls."""

    def add(self, entry: e.LogEntry) -> None:
        self.entries.append(entry)
        match event := entry.event:
            case e.ToolResult():
                self.result_bytes[event.asked_in] += len(event.text.encode())
            case e.Compacted():
                self.summaries[entry.seq] = event
            case e.MessageBlocked():
                self.has_blocked = True


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.forget()

    def forget(self) -> None:
        """Empties the cache, after the log has been rewritten."""
        self._prefix: e.LogEntry | None = None
        self._entries: list[e.LogEntry] = []
        self._index = _Index()
        self._read_to = 0
        self._abandoned: tuple[tuple[int, int], ...] = ()
        self._summarised_views: dict[tuple[object, ...], list[FileView]] = {}

    def on_commit(self, entry: e.LogEntry) -> None:
        """Adds an entry that has just been committed, which saves reading it back."""
        if isinstance(entry.event, e.PrefixSet):
            self._prefix = entry
        if entry.seq == self._read_to + 1:
            self._read_to = entry.seq
            if isinstance(entry.event, TO_MODEL):
                self._entries.append(entry)

    async def prefix(self, state: State) -> e.PrefixSet | None:
        if state.prefix_at and (self._prefix is None or self._prefix.seq != state.prefix_at):
            self._prefix = await transcript.entry_at(self._store, state.id, state.prefix_at)
        return self._prefix.event if self._prefix and isinstance(self._prefix.event, e.PrefixSet) else None

    async def conversation(self, state: State) -> Conversation:
        if state.abandoned != self._abandoned:
            self._entries, self._read_to, self._abandoned = [], 0, state.abandoned
        after = max(self._read_to, state.context_from - 1)
        known = self._entries.copy()  # A commit or another read may add to them meanwhile.
        newer = [entry async for entry in transcript.read(self._store, state, after=after, types=TO_MODEL)]
        self._entries = entries_after(known, state.context_from - 1) + newer
        self._read_to = state.seq
        index = self._updated_index()
        summarised_at = max(index.summaries, default=0)
        entries = self._entries.copy()
        if index.summaries:
            entries = [entry for entry in entries if entry.seq not in index.summaries]
        if index.has_blocked:
            entries = without_blocked(entries)
        return Conversation(
            summary=index.summaries.get(summarised_at),
            entries=entries,
            summarised_at=summarised_at,
            most_result_bytes=max(index.result_bytes.values(), default=0),
            prefix=await self.prefix(state) or e.PrefixSet(system="", tools=()),
            changed_at=max(state.prefix_at, summarised_at, state.purged_at),
        )

    async def summarised_views(
        self, state: State, cut: Callable[[list[e.LogEntry]], list[e.LogEntry]]
    ) -> list[FileView]:
        """Returns what the model saw of files in the events that a summary has replaced.

        `cut` shortens the results of one answer as they were shortened for the model.
        """
        key = (state.context_from, state.abandoned)
        if key not in self._summarised_views:
            views: list[FileView] = []
            results: list[e.LogEntry] = []
            kinds = (e.AssistantMessage, e.ToolResult)
            async for entry in transcript.read(self._store, state, before=state.context_from or 1, types=kinds):
                if isinstance(entry.event, e.ToolResult):
                    results.append(entry)
                else:
                    views += _views_in(cut(results))
                    results = []
            self._summarised_views = {key: views + _views_in(cut(results))}
        return self._summarised_views[key]

    def _updated_index(self) -> _Index:
        if self._index.entries != self._entries[: len(self._index.entries)]:
            self._index = _Index()
        for entry in self._entries[len(self._index.entries) :]:
            self._index.add(entry)
        return self._index


def entries_after(entries: list[e.LogEntry], seq: int) -> list[e.LogEntry]:
    return entries[bisect_right(entries, seq, key=lambda entry: entry.seq) :]


def without_blocked(entries: list[e.LogEntry]) -> list[e.LogEntry]:
    """Leaves out the messages that a hook has kept from the model."""
    blocked = {entry.event.sent_in for entry in entries if isinstance(entry.event, e.MessageBlocked)}
    return [entry for entry in entries if not (entry.seq in blocked and isinstance(entry.event, e.UserMessage))]


def _views_in(entries: list[e.LogEntry]) -> list[FileView]:
    return [entry.event.view for entry in entries if isinstance(entry.event, e.ToolResult) and entry.event.view]
