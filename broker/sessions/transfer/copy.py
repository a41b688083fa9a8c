"""Builds a valid log with no unfinished work out of any stream of events, from another session or from a file.

Only the fields that an event's traits name as `copied` come along. So queues, questions, approvals, checkpoints and the
system prompt stay behind.
"""

import math
import re
from array import array
from bisect import bisect_left
from datetime import UTC, datetime
from typing import Any

from broker.agent import ending, inbox
from broker.agent.jobs import MAX_RUNNING_JOBS
from broker.models.meter import BYTES_PER_TOKEN
from broker.protocol import events as e
from broker.protocol.blocks import Block, ToolCall, Usage
from broker.protocol.events.base import log_time
from broker.sessions.transfer.source import imported_note
from broker.state.folder import new_call_id
from broker.state.reducer import fold
from broker.state.session import EPOCH, State
from tools.common.text import one_line

OWN_ID = re.compile("[a-z0-9]{9}")
BATCH_ENTRIES = 500
MAX_CALLS = 500
MAX_TOKENS = 10**10
MAX_COST = 10**6
TITLE_LENGTH = 200
NO_RESULT = "No result was recorded."
LEFT_BEHIND = "not taken along"


class LogCopy:
    """Builds the new log. `add` takes the source's events in order, and `take` returns the entries made so far."""

    def __init__(self, id: str, created: e.SessionCreated, at: datetime) -> None:
        self.state = State(id)
        self.size = 0
        """The characters of the entries that have not been taken yet."""
        self._created = created
        self._created_at = self._at = _plausible(at)
        self._entries: list[e.LogEntry] = []
        self._position = 0
        self._positions, self._sizes = array("q"), array("q", [0])
        """For each entry: its place in the source, and the size of the log up to it."""
        self._used_ids: set[str] = set()
        self._calls: dict[str, list[str]] = {}
        """The calls that have no result yet, by their id in the source, where ids may repeat."""
        self._starts: dict[str, e.JobStarted] = {}
        self._jobs: dict[str, str] = {}

    @property
    def model(self) -> str | None:
        return self.state.model if self.state.seq else self._created.model

    def add(self, position: int, at: datetime, event: e.StoredEvent) -> None:
        """Copies one event. `position` is its seq or line in the source, and must not go down."""
        if not (fields := event.traits.copied):
            return
        self._position, self._at = position, _plausible(at)
        event = type(event).model_construct(**{name: getattr(event, name) for name in fields})
        if isinstance(event, e.Consulted | e.AssistantMessage):
            event = event.model_copy(update=_plausible_charge(event))
        if isinstance(event, e.AssistantMessage) and event.turn_total and not _is_plausible(event.turn_total):
            event = event.model_copy(update={"turn_total": None})
        self._copy_event(event)

    def finish(self, *last: e.StoredEvent) -> None:
        """Closes what is open, and adds events that happen now."""
        self._end_turn()
        for job in list(self._starts):
            self._end_job(e.JobEnded(job=job, outcome=LEFT_BEHIND, output="", stopped=True))
        if self.state.has_news:
            self._emit_job_notices()
        self._at = _plausible(datetime.now(UTC))
        for event in last:
            self._emit(event)

    def take(self) -> list[e.LogEntry]:
        entries, self._entries, self.size = self._entries, [], 0
        return entries

    def awaits_result(self, call: str) -> bool:
        return bool(self._calls.get(call))

    def _copy_event(self, event: e.StoredEvent) -> None:
        turn = self.state.turn
        match event:
            case e.Configured():
                self._configure(event)
            case e.Titled() if title := one_line(event.title, TITLE_LENGTH):
                self._emit(event, title=title)
            case e.TurnStarted():
                self._end_turn()
                self._emit(event)
            case e.Corrected():
                self._prepare_for_message(continues=True)
                self._emit(event)
            case e.UserMessage():
                self._prepare_for_message(continues=False)
                self._emit(event)
            case e.AssistantMessage():
                self._prepare_for_message(continues=True)
                self._emit(event, blocks=self._blocks(event))
            case e.ToolStarted() if turn and self.awaits_result(event.call):
                self._emit(event, call=self._calls[event.call][0], asked_in=turn.asked_in)
            case e.SkillLoaded() if self.awaits_result(event.call):
                self._emit(event, call=self._calls[event.call][0])
            case e.ToolResult() if turn and self.awaits_result(event.call):
                self._emit(event, call=self._calls[event.call].pop(0), asked_in=turn.asked_in)
            case e.TurnEnded():
                self._end_turn(event)
            case e.Compacted():
                self._compact(event)
            case e.JobStarted() if len(self._starts) < MAX_RUNNING_JOBS:
                self._starts[event.job] = event
            case e.JobEnded() if event.job in self._starts:
                self._end_job(event)
            case e.Notice(job=None):
                self._emit(event)
            case e.Notice(job=str(job)) if own := self._jobs.pop(job, None):
                for notice in inbox.notices(self.state):
                    if isinstance(notice, e.Notice) and notice.job == own:
                        self._emit(notice)
            case e.MessageBlocked():
                self._emit(event, sent_in=self._seq_of(event.sent_in))
            case e.Rewound():
                self._rewind(event)
            case e.Reverted():  # Without its checkpoints, all that is left is what the model was told.
                self._emit(imported_note("A file was reverted", event.model_text))
            case (
                e.Titled()
                | e.ToolStarted()
                | e.SkillLoaded()
                | e.ToolResult()
                | e.JobStarted()
                | e.JobEnded()
                | e.Notice()
            ):
                pass  # It does not fit where it stands.
            case _:
                self._emit(event)

    def _emit(self, event: e.StoredEvent, **changes: Any) -> None:
        if not self.state.seq and event is not self._created:
            self._emit(self._created)
        at = self._at if self.state.seq else self._created_at
        entry = e.LogEntry(self.state.seq + 1, at, event.model_copy(update=changes) if changes else event)
        self._positions.append(self._position if self.state.seq else 0)
        self._sizes.append(self._sizes[-1] + len(entry.data))
        self._entries.append(entry)
        self.size += len(entry.data)
        self.state = fold(self.state, [entry])

    def _seq_of(self, position: int) -> int:
        """Returns the seq of the first entry at or after a position in the source. It is never 1."""
        return max(bisect_left(self._positions, position) + 1, 2)

    def _own_id(self, id: str) -> str:
        """Returns a unique id for a call or a job. Moorage's own ids are kept, since paths in the text hold them."""
        while id in self._used_ids or not OWN_ID.fullmatch(id):
            id = new_call_id()
        self._used_ids.add(id)
        return id

    def _configure(self, event: e.Configured) -> None:
        current = self.state if self.state.seq else self._created
        changes = {name: value for name, value in event.settings.items() if value != getattr(current, name)}
        if changes and self.state.seq:
            self._emit(e.Configured(**{name: getattr(event, name) for name in changes}))
        elif changes:
            self._created = self._created.model_copy(update=changes)

    def _blocks(self, answer: e.AssistantMessage) -> tuple[Block, ...]:
        """Copies an answer's blocks without signatures, which hold only in the original, or calls that never ran."""
        blocks: list[Block] = []
        room = MAX_CALLS if answer.whole else 0
        for block in answer.blocks:
            if not isinstance(block, ToolCall):
                blocks.append(block.model_copy(update={"echo": None}))
            elif (room := room - 1) >= 0:
                self._calls.setdefault(block.id, []).append(id := self._own_id(block.id))
                blocks.append(block.model_copy(update={"echo": None, "id": id}))
        return tuple(blocks)

    def _prepare_for_message(self, *, continues: bool) -> None:
        """Closes open calls, and starts a turn if none runs: a message must not come between a call and its result."""
        self._close_calls()
        if self.state.turn is None:
            self._emit(e.TurnStarted(continues=continues))

    def _close_calls(self) -> None:
        self._calls.clear()
        if turn := self.state.turn:
            for call in turn.calls:
                details = {"outcome": "no result"}
                self._emit(
                    e.ToolResult(call=call.id, asked_in=turn.asked_in, text=NO_RESULT, is_error=True, details=details)
                )

    def _end_turn(self, end: e.TurnEnded | None = None) -> None:
        if turn := self.state.turn:
            self._close_calls()
            self._emit(end or (e.TurnEnded(reason="aborted") if turn.needs_reply else ending.DONE))

    def _compact(self, event: e.Compacted) -> None:
        kept_from = self._seq_of(event.kept_from)
        kept = self._sizes[-1] - self._sizes[min(kept_from - 1, self.state.seq)]
        after = event.tokens_after or (len(event.summary) + kept) // BYTES_PER_TOKEN
        self._emit(event, kept_from=kept_from, tokens_before=_count(event.tokens_before), tokens_after=_count(after))

    def _end_job(self, end: e.JobEnded) -> None:
        """Emits a job's start together with its end, so that no part of the copy has a command to run."""
        if sum(bool(job.untold) for job in self.state.jobs) >= MAX_RUNNING_JOBS:
            self._emit_job_notices()
        start = self._starts.pop(end.job)
        self._jobs[end.job] = id = end.job if self._is_named_after_its_call(start) else self._own_id(end.job)
        self._emit(start, job=id)
        self._emit(end, job=id)

    def _is_named_after_its_call(self, start: e.JobStarted) -> bool:
        is_free = all(job.start.job != start.job for job in self.state.jobs)
        return start.by == "agent" and start.job in self._used_ids and is_free

    def _emit_job_notices(self) -> None:
        self._jobs.clear()
        for notice in inbox.notices(self.state):
            self._emit(notice)

    def _rewind(self, event: e.Rewound) -> None:
        self._end_turn()
        abandoned: list[tuple[int, int]] = []
        for first, last in sorted(event.abandoned):
            start = max(self._seq_of(first), abandoned[-1][1] + 1 if abandoned else 0)
            if start <= (end := self._seq_of(last + 1) - 1):
                abandoned.append((start, end))
        if self.state.seq:
            self._emit(
                event,
                to=min(self._seq_of(event.to), self.state.seq),
                abandoned=tuple(abandoned),
                context_from=self._seq_of(event.context_from) if event.context_from else 0,
                context_tokens=_count(event.context_tokens),
                title=event.title and one_line(event.title, TITLE_LENGTH),
            )


def _plausible(at: datetime) -> datetime:
    """Returns a time in whole milliseconds and not in the future, where it would stay at the top of the list."""
    at = min(max(at if at.tzinfo else at.replace(tzinfo=UTC), EPOCH), datetime.now(UTC)).astimezone(UTC)
    return log_time(at)


def _plausible_charge(charge: e.Charge) -> dict[str, Any]:
    """Clamps a charge's numbers. They are added up, and a sum that JSON cannot hold would break the session list."""
    is_known = charge.cost is not None and math.isfinite(charge.cost) and 0 <= charge.cost <= MAX_COST
    usage = Usage(**{name: _count(tokens) for name, tokens in charge.usage})
    return {"usage": usage, "cost": charge.cost if is_known else None}


def _is_plausible(total: e.Spending) -> bool:
    counts = (*dict(total.usage).values(), total.requests, total.unpriced, total.estimated, total.on_plan)
    return 0 <= total.cost <= MAX_COST and all(count == _count(count) for count in counts)


def _count(tokens: int) -> int:
    return min(max(tokens, 0), MAX_TOKENS)
