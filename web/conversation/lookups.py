"""Looks up what an event's row needs from elsewhere in the log."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from broker.models.catalogue.catalogue import Catalogue
from broker.protocol import events as e
from broker.sessions.queries import SessionQueries
from broker.state.session import State
from web.conversation.presenter import ShownCall

JOBS_AT_ONCE = 20


@dataclass(frozen=True)
class LogLookup:
    """Reads one session's log, as of its `state`, and the names of its models."""

    queries: SessionQueries
    catalogue: Catalogue
    state: State

    async def event(self, seq: int) -> e.StoredEvent:
        return (await self.queries.entry(self.state.id, seq)).event

    async def model_name(self, ref: str | None) -> str:
        """Returns a model's name, which is all that the page shows of it."""
        if ref is None:
            return "Default model"
        if model := (await self.catalogue.inventory()).get(ref):
            return model.name
        return "A model that has been removed" if self.catalogue.options.names_only else ref

    async def can_retry(self, end: e.LogEntry) -> bool:
        if self.state.last_end != end.event:
            return False
        return not await self.queries.live_entries(self.state, after=end.seq, limit=1, types=[e.TurnStarted])

    async def is_memory_change_undone(self, seq: int) -> bool:
        undone = await self.queries.entries(self.state.id, after=seq, limit=100, types=[e.MemoryUndone])
        return any(isinstance(entry.event, e.MemoryUndone) and entry.event.change == seq for entry in undone)

    async def job_start(self, job: str, before: int) -> e.JobStarted:
        if known := next((each for each in self.state.jobs if each.start.job == job), None):
            return known.start
        while starts := await self.queries.entries(
            self.state.id, before=before, limit=JOBS_AT_ONCE, types=[e.JobStarted], newest=True
        ):
            for entry in starts:
                if isinstance(entry.event, e.JobStarted) and entry.event.job == job:
                    return entry.event
            before = starts[0].seq
        return e.JobStarted(job=job, command="", by="agent")

    async def job_end(self, job: str, after: int) -> e.LogEntry | None:
        if any(each.start.job == job for each in self.state.running_jobs):
            return None
        while ends := await self.queries.entries(
            self.state.id, after=after, before=self.state.seq + 1, limit=JOBS_AT_ONCE, types=[e.JobEnded]
        ):
            for entry in ends:
                if isinstance(entry.event, e.JobEnded) and entry.event.job == job:
                    return entry
            after = ends[-1].seq
        return None


def calls_of(seq: int, answer: e.StoredEvent) -> dict[str, ShownCall]:
    if not isinstance(answer, e.AssistantMessage):
        return {}
    return {block.id: ShownCall(seq, answer, block) for block in answer.calls}


def calls_in(entries: Iterable[e.LogEntry]) -> dict[str, ShownCall]:
    """Returns the calls among these entries, each with the progress that the entries show."""
    calls: dict[str, ShownCall] = {}
    for entry in entries:
        calls |= calls_of(entry.seq, entry.event)
        if isinstance(entry.event, e.ToolStarted | e.ToolResult) and entry.event.call in calls:
            calls[entry.event.call] = with_progress(calls[entry.event.call], entry)
    return calls


def with_progress(call: ShownCall, entry: e.LogEntry) -> ShownCall:
    """Returns the call as it is after its `tool_started` or its `tool_result`."""
    if isinstance(entry.event, e.ToolResult):
        return replace(call, result=entry.event, result_seq=entry.seq)
    return replace(call, started_at=entry.at)
