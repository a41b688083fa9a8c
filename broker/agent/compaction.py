"""Replaces the older conversation by a summary, for the model alone. The log keeps everything."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from broker.agent import context_window, summary
from broker.agent.history import Conversation, History
from broker.agent.model_client import ModelClient
from broker.errors import RequestError, StoreUnavailableError
from broker.log.journal import Journal
from broker.models.exchange import ModelError
from broker.models.meter import BYTES_PER_TOKEN
from broker.models.model import Model
from broker.protocol import events as e
from tools.common.text import shorten
from tools.skills.active import ActiveSkill

MAX_KEPT_TOKENS = 20_000
MAX_SUMMARY_TOKENS = 4000
MAX_FILES = 50


@dataclass
class Compaction:
    journal: Journal
    history: History
    models: ModelClient
    objection: Callable[[], Awaitable[str | None]]
    """Is asked before each summary, and returns why none may be made, if so."""

    async def on_request(self) -> None:
        """Compacts because the person asked. If that fails, a running turn goes on."""
        try:
            model = await self.models.model()
            if not await self.models.is_allowed(model):
                return
            conversation = context_window.with_results_cut(await self.history.conversation(self.journal.state), model)
            outcome = await self._summarise(conversation, model, context_window.room(model))
        except StoreUnavailableError:
            raise
        except RequestError as error:
            outcome = ModelError("request", error.message)
        if outcome is None or isinstance(outcome, ModelError):
            message = outcome.message if outcome else "There is nothing to summarise yet."
            await self.journal.append(e.CompactionFailed(message=message))
        else:
            await self.journal.append(outcome)

    async def make_room(self, conversation: Conversation, model: Model, room: int) -> ModelError | None:
        """Shrinks the conversation to fit into `room` tokens, or leaves it as it is and says why."""
        outcome = await self._summarise(conversation, model, room)
        if isinstance(outcome, ModelError):
            return outcome
        if outcome is None or outcome.tokens_after > room:
            return does_not_fit(model)
        await self.journal.append(outcome)
        return None

    async def _summarise(self, conversation: Conversation, model: Model, room: int) -> e.Compacted | ModelError | None:
        state, entries, earlier = self.journal.state, conversation.entries, conversation.summary
        free = room - context_window.prefix_tokens(conversation.prefix)
        keep = min(MAX_KEPT_TOKENS, free // 4, context_window.entry_tokens(entries, model) // 2)
        tokens = min(MAX_SUMMARY_TOKENS, max(200, room // 10))
        needs_reply = bool(state.turn and state.turn.needs_reply)
        # A model that is denied the results it has just asked for asks again, for ever.
        unseen = _unseen(entries) if needs_reply else ()
        size = context_window.entry_tokens(unseen, model)
        if len(unseen) < len(entries) and size <= min(free * 2 // 3, free - 2 * tokens):
            keep = max(keep, size)
        cut = _cut(entries, model, keep, needs_reply=needs_reply)
        older, kept = entries[:cut], entries[cut:]
        if not older:
            return None
        left = free - context_window.entry_tokens(kept, model)
        if left < 0:
            return does_not_fit(model)
        if objection := await self.objection():
            return ModelError("request", objection)
        self.journal.in_flight.show(e.Activity(kind="compacting"))
        try:
            wish = state.compaction_keep if state.compaction_requested else ""
            notes = await summary.write(
                self.models, earlier.summary if earlier else "", older, keep=wish, fits=room * 3 // 4, tokens=tokens
            )
        finally:
            self.journal.in_flight.show(None)
        if isinstance(notes, ModelError):
            return notes
        tasks = [entry.event.instructions for entry in older if isinstance(entry.event, e.UserMessage)]
        spare = min(free // 3, left - 2 * tokens) * BYTES_PER_TOKEN
        agenda = state.agenda.for_summary(spare // 2 if state.skills else spare)
        compacted = e.Compacted(
            summary=notes.text,
            kept_from=kept[0].seq if kept else older[-1].seq + 1,
            tokens_before=context_window.tokens(conversation, model),
            tokens_after=0,
            task=shorten(tasks[-1] if tasks else earlier.task if earlier else "", tokens * 2),
            files=_files(earlier.files if earlier else (), older),
            skills=_skills(self.journal.state.skills, kept, spare - len(agenda.encode())),
            agenda=agenda,
            gap=_gap(earlier.gap if earlier else None, notes.left_out),
        )
        after = replace(conversation, summary=compacted, entries=kept)
        return compacted.model_copy(update={"tokens_after": context_window.estimate(after, model)})


def does_not_fit(model: Model) -> ModelError:
    return ModelError(
        "request",
        f"The request does not fit the context window of {model.name} ({model.context_window:,} tokens), and a summary "
        "would not free enough. Nothing was lost. Send a shorter message, shorten the instruction files, or choose a "
        f"model with a larger window. {model.window_advice}".strip(),
    )


def _unseen(entries: Sequence[e.LogEntry]) -> Sequence[e.LogEntry]:
    """Returns the entries since the last whole answer, with that answer if it made calls."""
    for index in reversed(range(len(entries))):
        if isinstance(answer := entries[index].event, e.AssistantMessage) and answer.whole:
            return entries[index if answer.calls else index + 1 :]
    return entries


def _cut(entries: Sequence[e.LogEntry], model: Model, keep: int, *, needs_reply: bool) -> int:
    """Returns the index of the first entry to keep. A call stays with its results, and an unanswered message stays."""
    cut, size, asked_in = len(entries), 0, math.inf
    for index in reversed(range(len(entries))):
        size += context_window.entry_tokens(entries[index : index + 1], model)
        unanswered = needs_reply and index == len(entries) - 1 and isinstance(entries[index].event, e.UserMessage)
        if size > keep and not unanswered:
            break
        if isinstance(event := entries[index].event, e.ToolResult):
            asked_in = event.asked_in
        # What a hook said may stand between a call and its result.
        elif entries[index].seq <= asked_in and not isinstance(event, e.PlanReviewed):
            cut = index
    return cut


def _gap(earlier: e.SummaryGap | None, left_out: Sequence[e.LogEntry]) -> e.SummaryGap | None:
    """Adds to what earlier summaries have left out, since a later one does not bring that back."""
    if not left_out:
        return earlier
    events, since = (earlier.events, earlier.since) if earlier else (0, left_out[0].at)
    return e.SummaryGap(events=events + len(left_out), since=since, until=left_out[-1].at)


def _skills(skills: Sequence[ActiveSkill], kept: Sequence[e.LogEntry], size: int) -> tuple[ActiveSkill, ...]:
    """Returns the active skills whose instructions the summary would replace, shortened to `size` bytes in all."""
    events = [entry.event for entry in kept]
    run = [event.skill for event in events if isinstance(event, e.UserMessage)]
    results = {event.text for event in events if isinstance(event, e.ToolResult)}
    lost = [skill for skill in skills if skill not in run and skill.instructions not in results]
    return tuple(skill.cut_to(max(0, size) // len(lost)) for skill in lost)


def _files(earlier: Sequence[str], entries: Sequence[e.LogEntry]) -> tuple[str, ...]:
    answers = [entry.event for entry in entries if isinstance(entry.event, e.AssistantMessage)]
    paths = [call.arguments.get("path") for answer in answers for call in answer.calls]
    latest_first = dict.fromkeys(
        path for path in reversed([*earlier, *paths]) if isinstance(path, str) and len(path) < 200
    )
    return tuple(reversed(list(latest_first)[:MAX_FILES]))
