"""Turns any log into messages that one model accepts: it pairs calls with results, and fits thinking and pictures."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from broker.agent import call_forms, pictures
from broker.agent.history import Conversation
from broker.models.exchange import Image, Message, ModelOutput, ToolReturn, UserInput
from broker.models.model import Model
from broker.protocol import events as e
from broker.protocol.blocks import Block, TextBlock, ThinkingBlock, ToolCall
from broker.state.folder import SessionFolder
from tools.base.result import Artifact

CUT_OFF = {
    "interrupted": "Your answer was cut off here by a fault. Go on from where it stopped, without repeating yourself.",
    "error": "Your answer was cut off here by a fault.",
    "aborted": "The person stopped your answer here.",
}


@dataclass(frozen=True)
class _Converted:
    basis: object
    """All that the messages depend on, apart from the entries."""
    entries: list[e.LogEntry]
    messages: list[Message]


class MessageBuilder:
    """Builds the messages of a session's requests. It keeps those before the latest answer for the next request."""

    def __init__(self, folder: SessionFolder) -> None:
        self._folder = folder
        self._kept = _Converted(None, [], [])

    def build(self, conversation: Conversation, model: Model) -> list[Message]:
        """Returns a request's messages. It reads pictures from the disk."""
        entries, kept = conversation.entries, self._kept
        converter = _Converter(conversation, model, self._folder)
        if kept.basis != converter.basis or kept.entries != entries[: len(kept.entries)]:
            opening: list[Message] = [_notice(summary_text(conversation.summary))] if conversation.summary else []
            kept = _Converted(converter.basis, [], opening)
        start = len(kept.entries)
        new = entries[start:]
        results = {entry.event.call: entry for entry in new if isinstance(entry.event, e.ToolResult)}
        # The latest answer may still get results.
        latest = max((at for at, entry in enumerate(new) if isinstance(entry.event, e.AssistantMessage)), default=0)
        earlier = [*kept.messages, *converter.messages(new[:latest], results)]
        self._kept = _Converted(converter.basis, entries[: start + latest], earlier)
        return _well_formed([*earlier, *converter.messages(new[latest:], results)])


def _well_formed(messages: list[Message]) -> list[Message]:
    """Joins the user's messages that follow each other. The list starts with one, and does not end with an answer."""
    merged: list[Message] = []
    for message in messages:
        if isinstance(message, UserInput) and merged and isinstance(last := merged[-1], UserInput):
            merged[-1] = UserInput(f"{last.text}\n\n{message.text}", (*last.images, *message.images))
        else:
            merged.append(message)
    if not merged or isinstance(merged[-1], ModelOutput):
        merged.append(_notice("Go on."))
    return merged if isinstance(merged[0], UserInput) else [_notice("The conversation goes on."), *merged]


def pictures_in(event: e.StoredEvent) -> Sequence[Artifact]:
    if isinstance(event, e.ToolResult):
        return event.pictures
    return [it for it in event.attachments if it.is_picture] if isinstance(event, e.UserMessage) else ()


def _is_about_pictures(event: e.StoredEvent) -> bool:
    kind = type(event)  # This runs for each event in each step, and `isinstance` is slow on pydantic's classes.
    return kind is e.PicturesRefused or (kind is not e.AssistantMessage and bool(pictures_in(event)))


def pictures_refused_at(entries: Sequence[e.LogEntry]) -> int:
    """Returns the seq before which the provider has refused the pictures, or 0."""
    return max((entry.seq for entry in entries if isinstance(entry.event, e.PicturesRefused)), default=0)


def summary_text(summary: e.Compacted) -> str:
    parts = ["The earlier conversation was replaced by this summary.", summary.text]
    if summary.files:
        parts.append("Files touched: " + ", ".join(summary.files))
    if summary.agenda:
        parts.append(summary.agenda)
    if summary.task:
        parts.append(f"The person's last message in it was:\n{summary.task}")
    return "\n\n".join([*parts, *(skill.instructions for skill in summary.skills)])


def _notice(text: str) -> UserInput:
    return UserInput(f"<notice>\n{text}\n</notice>")


class _Converter:
    def __init__(self, conversation: Conversation, model: Model, folder: SessionFolder) -> None:
        self._conversation = conversation
        self._model = model
        self._folder = folder
        entries = [it for it in conversation.entries if _is_about_pictures(it.event)]

        # Old pictures go in batches, because each time some go the prefix changes, with its cache and its thinking.
        refused_at, limit, batch = pictures_refused_at(entries), model.max_pictures, max(model.max_pictures // 2, 1)
        showing = (it for it in entries if it.seq > refused_at)
        places = [(it.seq, index) for it in showing for index in range(len(pictures_in(it.event)))]
        dropped = math.ceil(max(len(places) - limit, 0) / batch) * batch if model.vision else 0
        self._kept_pictures = set(places[dropped:])
        dropped_at = places[dropped - batch + limit][0] if dropped else 0
        self._stable_after = max(conversation.changed_at, refused_at, dropped_at)
        self.basis = (model, conversation.prefix, conversation.summary, self._stable_after, refused_at, dropped)

    def messages(self, entries: Sequence[e.LogEntry], results: Mapping[str, e.LogEntry]) -> Iterator[Message]:
        for entry in entries:
            match event := entry.event:
                case e.UserMessage():
                    paths = [f"[Attached: {self._folder.artifacts / each.name}]" for each in event.attachments]
                    yield UserInput(*self._with_pictures([event.model_text, *paths], entry))
                case e.AssistantMessage():
                    yield from self._answer(entry.seq, event, results)
                case e.ToolResult():
                    pass  # It follows the answer that made its call.
                case _:
                    yield _notice(event.model_text)

    def _answer(self, seq: int, answer: e.AssistantMessage, results: Mapping[str, e.LogEntry]) -> Iterator[Message]:
        own = answer.model == self._model.ref and answer.whole and seq > self._stable_after
        prefix = self._conversation.prefix
        sent = (
            call_forms.for_model(it, prefix, is_own=own) if isinstance(it, ToolCall) else it for it in answer.blocks
        )
        blocks = [fitted for block in sent if (fitted := _fit(block, own))]
        if all(isinstance(block, ThinkingBlock) for block in blocks):
            return
        yield ModelOutput(blocks)
        for call in (block for block in blocks if isinstance(block, ToolCall)):
            if (entry := results.get(call.id)) and isinstance(result := entry.event, e.ToolResult):
                text, images = self._with_pictures([result.text], entry)
                yield ToolReturn(call.id, call.name, text, result.is_error, images)
            else:
                yield ToolReturn(call.id, call.name, "No result was recorded.", is_error=True)
        if not answer.whole:
            yield _notice(CUT_OFF[answer.stop])

    def _with_pictures(self, lines: list[str], entry: e.LogEntry) -> tuple[str, list[Image]]:
        images = []
        for index, picture in enumerate(pictures_in(entry.event)):
            if not self._model.vision:
                lines.append("[A picture is left out: this model reads text only.]")
            elif (entry.seq, index) not in self._kept_pictures:
                lines.append(f"[An older picture is left out. It is at {self._folder.artifacts / picture.name}]")
            elif image := pictures.for_model(self._folder, picture):
                images.append(image)
            else:
                lines.append("[A picture is left out: it cannot be read.]")
        return "\n".join(line for line in lines if line.strip()) or "(empty)", images


def _fit(block: Block, own: bool) -> Block | None:
    """Returns a block as it can be sent, if at all. Thinking and signatures go only to the model that made them."""
    if isinstance(block, ThinkingBlock):
        return block if own and (block.text.strip() or block.echo) else None
    if isinstance(block, TextBlock) and not block.text.strip():
        return None
    if isinstance(block, ToolCall) and not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", block.name, re.ASCII):
        block = block.model_copy(update={"name": "invalid_tool_name"})
    return block if own or block.echo is None else block.model_copy(update={"echo": None})
