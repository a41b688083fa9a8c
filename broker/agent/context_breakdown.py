"""Works out what fills a session's context window."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Literal

from pydantic import BaseModel, Field

from broker.agent import context_window, messages
from broker.agent.history import Conversation
from broker.models.meter import BYTES_PER_TOKEN
from broker.models.model import Model
from broker.protocol import events as e
from broker.protocol.blocks import ToolCall
from tools.common.text import one_line

LARGEST_RESULTS = 5


class ContextPart(BaseModel, frozen=True, defer_build=True):
    kind: Literal["instructions", "tools", "skills", "summary", "messages", "results"]
    name: str
    tokens: int
    seq: int | None = Field(default=None, description="The event, for one of the largest results.")
    is_shortened: bool = Field(default=False, description="Whether the model gets only a part of it.")


class ContextBreakdown(BaseModel, frozen=True, defer_build=True):
    window: int | None = Field(description="In tokens; null if the session's model is gone.")
    used: int = Field(description="The provider's last count if it still holds, plus an estimate of what came since.")
    parts: list[ContextPart] = Field(description="Estimates, which are scaled to add up to `used`.")
    left_out: tuple[e.LeftOutTool, ...] = Field(description="The tools whose schemas the model is not sent.")
    has_lookup: bool = Field(description="Whether the model can look those tools up, and call them.")


def break_down(whole: Conversation, model: Model | None) -> ContextBreakdown:
    window = model.context_window if model else None
    model = model or Model("", "", "", "scripted")
    sent = context_window.with_results_cut(whole, model)
    parts = [*_prefix_parts(sent.prefix), *_conversation_parts(sent, whole, model)]
    parts = [part for part in parts if part.tokens or part.is_shortened]
    used = context_window.tokens(sent, model)
    total = sum(part.tokens for part in parts) or 1
    # Rounding the running sum, not each part, keeps the total exact.
    ends = [end * used // total for end in accumulate((part.tokens for part in parts), initial=0)]
    sizes = [end - start for start, end in pairwise(ends)]
    return ContextBreakdown(
        window=window,
        used=used,
        parts=[part.model_copy(update={"tokens": size}) for part, size in zip(parts, sizes, strict=True)],
        left_out=sent.prefix.left_out,
        has_lookup=bool(sent.prefix.looked_up),
    )


def _prefix_parts(prefix: e.PrefixSet) -> Iterator[ContextPart]:
    rest = len(prefix.system.encode()) - sum(section.size for section in prefix.sections)
    yield ContextPart(kind="instructions", name="System prompt", tokens=rest // BYTES_PER_TOKEN)
    for section in prefix.sections:
        tokens = section.size // BYTES_PER_TOKEN
        yield ContextPart(kind=section.kind, name=section.name, tokens=tokens, is_shortened=section.is_shortened)
    for tool in prefix.tools:
        yield ContextPart(kind="tools", name=tool.name, tokens=tool.size // BYTES_PER_TOKEN)


def _conversation_parts(sent: Conversation, whole: Conversation, model: Model) -> Iterator[ContextPart]:
    if sent.summary:
        tokens = context_window.text_tokens(messages.summary_text(sent.summary))
        yield ContextPart(kind="summary", name="Summary", tokens=tokens)
    answers = [entry for entry in sent.entries if isinstance(entry.event, e.AssistantMessage)]
    results = [entry for entry in sent.entries if isinstance(entry.event, e.ToolResult)]
    others = [entry for entry in sent.entries if not isinstance(entry.event, e.AssistantMessage | e.ToolResult)]
    for name, entries in (("Your messages and notices", others), ("Answers and calls", answers)):
        yield ContextPart(kind="messages", name=name, tokens=context_window.entry_tokens(entries, model))

    calls = {call.id: call for it in answers if isinstance(it.event, e.AssistantMessage) for call in it.event.calls}
    originals = {entry.seq: entry for entry in whole.entries}
    results.sort(key=lambda entry: -context_window.entry_tokens([entry], model))
    for entry in results[:LARGEST_RESULTS]:
        assert isinstance(entry.event, e.ToolResult)
        yield ContextPart(
            kind="results",
            name=_label(calls.get(entry.event.call)),
            tokens=context_window.entry_tokens([entry], model),
            seq=entry.seq,
            is_shortened=entry is not originals[entry.seq],
        )
    rest = context_window.entry_tokens(results[LARGEST_RESULTS:], model)
    yield ContextPart(kind="results", name="Other results", tokens=rest)


def _label(call: ToolCall | None) -> str:
    if call is None:
        return "A result"
    words = (value[:80] for value in call.arguments.values() if isinstance(value, str))
    return one_line(" ".join([call.name, *words]), 80)
