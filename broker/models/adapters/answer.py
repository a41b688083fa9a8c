"""Collects an answer as it streams in, and limits its size and how long it may stall."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from broker.models.adapters.errors import ProviderError
from broker.models.adapters.think_tags import ThinkTagSplitter, split_thinking
from broker.models.exchange import ModelReply, OnDelta
from broker.protocol.blocks import Block, Stop, TextBlock, ThinkingBlock, ToolCall, Usage
from tools.common import json_text
from tools.common.text import valid

MAX_CHARACTERS = 4_000_000
MAX_PARTS = 2_000
FIRST_TOKEN_FACTOR = 3  # a local model may have to load, and to read a long prompt
LONGEST_WAIT_FACTOR = 12  # for a local server, and for one that sends only keep-alives

Json = dict[str, Any]
Kind = Literal["text", "thinking", "tool_call"]


@dataclass
class AnswerPart:
    """A block that is still streaming. For a tool call, the pieces are its arguments."""

    kind: Kind
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    provider_data: Json = field(default_factory=dict)
    """What the provider needs back with the block, such as a signature. It is stored as the block's `echo`."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def block(self) -> Block:
        text, provider_data = self.text, self.provider_data or None
        if self.kind == "text":
            return TextBlock(text=text, echo=provider_data)
        if self.kind == "thinking":
            return ThinkingBlock(text=text, echo=provider_data)
        arguments = json_object(text) if text.strip() else {}
        malformed = text if arguments is None else None
        return ToolCall(id=self.id, name=self.name, arguments=arguments or {}, malformed=malformed, echo=provider_data)


class PartialAnswer:
    def __init__(self, on_delta: OnDelta, deadline: asyncio.Timeout, stall_seconds: float, local: bool = False) -> None:
        self.parts: list[AnswerPart] = []
        self.usage = Usage()
        self.written_bytes = 0
        self.on_pause: Callable[[], None] = lambda: None
        """An adapter calls this before it stops reading for a moment."""
        self._on_delta = on_delta
        self._deadline = deadline
        self._stall_seconds = stall_seconds
        self._local = local
        self._size = 0
        self._grew_at = asyncio.get_running_loop().time()
        self._size_then = 0
        self._is_last_wait = False
        self._high_surrogate = ""
        self._think_tags = ThinkTagSplitter()
        self.reset_timeout()

    @property
    def has_begun(self) -> bool:
        """Returns whether the provider has accepted the request."""
        return bool(self.parts or self.usage.total)

    @property
    def timeout_seconds(self) -> float:
        return self._stall_seconds * (1 if self._size else FIRST_TOKEN_FACTOR)

    def reset_timeout(self) -> None:
        """Restarts the stall timeout. An adapter calls it whenever it hears from the provider, keep-alives included."""
        now = asyncio.get_running_loop().time()
        if self._size != self._size_then:
            self._grew_at, self._size_then = now, self._size
        latest = self._grew_at + self._stall_seconds * LONGEST_WAIT_FACTOR
        if not self._deadline.expired():
            # Ollama sends nothing while the model writes a call, and no local server does while it reads the prompt.
            self._is_last_wait = self._local or latest < now + self.timeout_seconds
            when = latest if self._is_last_wait else now + self.timeout_seconds
            # Moving a timer costs more than reading a delta, so small moves are left out.
            if abs(when - (self._deadline.when() or 0)) > self._stall_seconds / 50:
                self._deadline.reschedule(when)

    def timeout_error(self) -> ProviderError:
        """Returns the error for an expired timeout. After the longest wait, asking again would only repeat it."""
        if self._is_last_wait:
            minutes = self._stall_seconds * LONGEST_WAIT_FACTOR / 60
            return ProviderError("stalled", f"It added nothing to its answer for {minutes:g} minutes", is_final=True)
        return ProviderError("stalled", f"Nothing came for {self.timeout_seconds:g} s")

    def open(self, kind: Kind, id: str = "", name: str = "") -> AnswerPart:
        if len(self.parts) >= MAX_PARTS:
            raise ProviderError("request", f"The answer has more than {MAX_PARTS:,} parts")
        self.count(len(id) + len(name))
        self.parts.append(AnswerPart(kind, id, name))
        return self.parts[-1]

    def write(self, part: AnswerPart, text: str) -> None:
        if not text:
            return
        self.count(len(text))
        part.pieces.append(text)
        self.written_bytes += len(text.encode(errors="replace"))
        if part.kind != "tool_call":
            text, self._high_surrogate = self._high_surrogate + text, ""
            if "\ud800" <= text[-1] <= "\udbff":  # the other half of this character is in the next delta
                text, self._high_surrogate = text[:-1], text[-1]
            for kind, piece in self._think_tags.feed(text) if part.kind == "text" else [(part.kind, text)]:
                if piece:
                    self._on_delta(kind, valid(piece))

    def append(self, kind: Literal["text", "thinking"], text: str) -> AnswerPart:
        """Continues the last part if it is of this kind, and opens one if not."""
        part = self.parts[-1] if self.parts and self.parts[-1].kind == kind else self.open(kind)
        self.write(part, text)
        return part

    def count(self, characters: int) -> None:
        """Adds to the answer's size, and raises past the limit. Call it for everything that is kept."""
        self._size += characters
        if self._size > MAX_CHARACTERS:
            raise ProviderError("request", f"The answer is longer than {MAX_CHARACTERS:,} characters")

    def reply(self, stop: Stop = "end") -> ModelReply:
        """Returns the finished answer. If it holds calls, "end" becomes "tool_calls" whatever the provider said."""
        try:
            blocks = [part.block() for part in self.parts if part.pieces or part.name or _is_signed_thinking(part)]
        except (TypeError, ValueError):
            raise ProviderError("server", "It sent a call whose id, name or arguments are not text") from None
        if stop == "end" and any(isinstance(block, ToolCall) for block in blocks):
            stop = "tool_calls"
        blocks = _with_thinking_split_off(blocks)
        if stop == "end" and not any(isinstance(block, TextBlock) and block.text.strip() for block in blocks):
            raise ProviderError("unusable", "Its answer was empty")
        return ModelReply(blocks, stop, self.usage)


def _with_thinking_split_off(blocks: list[Block]) -> list[Block]:
    for index, block in enumerate(blocks):
        if isinstance(block, TextBlock):
            thinking, text = split_thinking(block.text)
            if text == block.text:
                break
            parts = (ThinkingBlock(text=thinking), block.model_copy(update={"text": text}))
            return [*blocks[:index], *(part for part in parts if part.text), *blocks[index + 1 :]]
    return blocks


def json_object(text: str) -> Json | None:
    try:
        value = json_text.parse(text, strict=False)  # small models write line breaks into strings
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def tokens(counts: Any, *names: str) -> int:
    """Returns the first of the named counts that is present and plausible, or 0."""
    found = (counts.get(name) for name in names) if isinstance(counts, dict) else ()
    return next((int(count) for count in found if isinstance(count, int | float) and 0 < count < 2**31), 0)


def _is_signed_thinking(part: AnswerPart) -> bool:
    return part.kind == "thinking" and bool(part.provider_data)
