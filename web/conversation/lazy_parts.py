"""Renders what the page fetches only when the person asks to see it."""

import asyncio

from markupsafe import Markup, escape

from broker.errors import NotFoundError
from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from web.conversation import calls, messages, origins, rows, status
from web.conversation.lookups import LogLookup, with_progress
from web.conversation.presenter import ShownCall
from web.links import SessionLinks
from web.templating import macro
from web.text import markdown


async def part(history: LogLookup, links: SessionLinks, seq: int, index: int, result: int | None) -> Markup:
    """Renders an event's long part. In an answer, `index` picks a block, and `result` is the seq of a call's result."""
    match event := await history.event(seq):
        case e.UserMessage():
            words, enclosed = messages.without_enclosure(event)
            return messages.enclosure(enclosed) if index else escape(words)
        case e.Compacted():
            return await asyncio.to_thread(messages.prose, links, event.summary)
        case e.Notice(label=str()):
            return await asyncio.to_thread(origins.aside_body, links, event)
        case e.JobEnded():
            return await asyncio.to_thread(rows.job_body, links, await history.job_start(event.job, seq), event)
        case e.AssistantMessage() if index < len(event.blocks):
            block = event.blocks[index]
            if isinstance(block, ToolCall):
                return await _call_body(history, links, ShownCall(seq, event, block), result)
            if isinstance(block, TextBlock):
                return await asyncio.to_thread(markdown.render, block.text, links)
            return await asyncio.to_thread(messages.prose, links, block.text)
    raise NotFoundError("That event has no such part.")


async def text(history: LogLookup, seq: int) -> str:
    """Returns a message's text, for copying."""
    event = await history.event(seq)
    if not isinstance(event, e.AssistantMessage | e.UserMessage):
        raise NotFoundError("That event is not a message.")
    return event.text.strip()


def editor(history: LogLookup, message: str) -> Markup:
    for waiting in history.state.queue:
        if waiting.id == message:
            return macro(status.TEMPLATE, "editor")(waiting)
    raise NotFoundError("That message is no longer waiting: it was sent or withdrawn.")


async def _call_body(history: LogLookup, links: SessionLinks, call: ShownCall, result: int | None) -> Markup:
    if result is not None:
        call = with_progress(call, await history.queries.entry(history.state.id, result))
    return await asyncio.to_thread(calls.body, links, call)
