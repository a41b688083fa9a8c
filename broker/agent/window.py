"""Estimates how much of a model's context window a conversation takes."""

import json
from collections.abc import Sequence

from broker import events as e
from broker.agent import context
from broker.agent.history import Conversation
from broker.blocks import ToolCall
from broker.models.model import Model

BYTES_PER_TOKEN = 3  # Prose has about four; code, numbers and CJK have fewer. Too high an estimate is the safe error.
PICTURE_TOKENS = 1600
MESSAGE_TOKENS = 30


def room(model: Model) -> int:
    """How large a request may be and still leave space for the answer."""
    return model.context_window - min(model.max_tokens, model.context_window // 4)


def tokens(conversation: Conversation, model: Model) -> int:
    """The provider's own count as far as there is one for this very past, and an estimate of the rest."""
    entries = conversation.entries
    for index in reversed(range(len(entries))):
        seq, event = entries[index].seq, entries[index].event
        if seq < conversation.changed_at:
            break
        if (
            isinstance(event, e.AssistantMessage)
            and event.model == model.ref
            and event.usage.total > event.usage.output
        ):
            return event.usage.total + entry_tokens(entries[index + 1 :], model)
    return estimate(conversation, model)


def estimate(conversation: Conversation, model: Model) -> int:
    summary = text_tokens(context.summary_text(conversation.summary)) if conversation.summary else 0
    return prefix_tokens(conversation.prefix) + summary + entry_tokens(conversation.entries, model)


def prefix_tokens(prefix: e.PrefixSet) -> int:
    return text_tokens(prefix.model_dump_json())


def entry_tokens(entries: Sequence[e.Entry], model: Model) -> int:
    pictures = sum(len(context.pictures_in(entry.event)) for entry in entries) if model.vision else 0
    texts = sum(MESSAGE_TOKENS + text_tokens(_text(entry.event, model)) for entry in entries)
    return texts + min(pictures, context.MAX_PICTURES) * PICTURE_TOKENS


def text_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN


def _text(event: e.Stored, model: Model) -> str:
    match event:
        case e.AssistantMessage():
            return "".join(
                json.dumps(block.arguments, ensure_ascii=False) if isinstance(block, ToolCall) else block.text
                for block in event.blocks
            )
        case e.ToolResult():
            return context.result_text(event, model)
        case e.UserMessage():
            return context.message_text(event)
        case e.Notice():
            return event.text
    return ""
