"""Estimates how much of a model's context window a conversation takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from broker.agent import messages
from broker.agent.history import Conversation
from broker.models.meter import BYTES_PER_TOKEN, PICTURE_TOKENS
from broker.models.model import Model
from broker.protocol import events as e
from tools.common.text import shorten

MESSAGE_TOKENS = 30
MIN_RESULT_BYTES = 400


def room(model: Model) -> int:
    """Returns how many tokens a request may have and still leave space for the answer."""
    return model.context_window - min(model.max_tokens, model.context_window // 4)


def with_results_cut(conversation: Conversation, model: Model) -> Conversation:
    """Shortens the results of each answer to half of the free room, so that a summary can always make space."""
    half = (room(model) - prefix_tokens(conversation.prefix)) // 2 * BYTES_PER_TOKEN
    if conversation.most_result_bytes <= half:
        return conversation
    results: defaultdict[int, list[tuple[int, e.LogEntry, e.ToolResult]]] = defaultdict(list)
    for entry in conversation.entries:
        if isinstance(result := entry.event, e.ToolResult):
            results[result.asked_in].append((len(result.text.encode()), entry, result))
    cut = {}
    for siblings in results.values():
        left = half
        # The small ones go first, and leave what they don't need to the others.
        for place, (size, entry, result) in enumerate(sorted(siblings, key=lambda each: each[0])):
            share = max(MIN_RESULT_BYTES, left // (len(siblings) - place))
            left -= min(size, share)
            if size > share:
                text = shorten(result.text, share * len(result.text) // size)
                view = result.view and result.view.model_copy(update={"lines": 0})
                cut[entry.seq] = replace(entry, event=result.model_copy(update={"text": text, "view": view}))
    return replace(conversation, entries=[cut.get(entry.seq, entry) for entry in conversation.entries])


def tokens(conversation: Conversation, model: Model) -> int:
    """Returns the conversation's size: the provider's last count if it still holds, plus an estimate of the rest."""
    entries = conversation.entries
    for index in reversed(range(len(entries))):
        seq, event = entries[index].seq, entries[index].event
        if seq < conversation.changed_at:
            break
        if (
            isinstance(event, e.AssistantMessage)
            and event.model == model.ref
            and event.usage.total > event.usage.output
            and event.whole
            and not event.estimated
        ):
            return event.usage.total + entry_tokens(entries[index + 1 :], model)
    return estimate(conversation, model)


def estimate(conversation: Conversation, model: Model) -> int:
    summary = text_tokens(messages.summary_text(conversation.summary)) if conversation.summary else 0
    return prefix_tokens(conversation.prefix) + summary + entry_tokens(conversation.entries, model)


def prefix_tokens(prefix: e.PrefixSet) -> int:
    return prefix.size // BYTES_PER_TOKEN


def entry_tokens(entries: Sequence[e.LogEntry], model: Model) -> int:
    pictures = sum(len(messages.pictures_in(entry.event)) for entry in entries) if model.vision else 0
    texts = sum(MESSAGE_TOKENS + text_tokens(entry.event.model_text) for entry in entries)
    return texts + min(pictures, model.max_pictures) * PICTURE_TOKENS


def text_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN
