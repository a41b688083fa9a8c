"""Renders the person's messages and the model's answers."""

import re
from collections.abc import Mapping

from markupsafe import Markup, escape

from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from tools.common.text import human_size, one_line
from web import formatting
from web.conversation import calls, element_ids
from web.conversation.presenter import ShownCall
from web.links import SessionLinks
from web.skills.listing import SkillUrls
from web.templating import macro
from web.text import markdown

TEMPLATE = "conversation/messages.html"
PROMPT_CHARACTERS = 2000
PROMPT_LINES = 20
PROSE_CHARACTERS = 32_000
ASIDE_CHARACTERS = 500
"""Text up to this length that leads to calls gets no footer; the calls show what its answer cost."""

ENCLOSURE = re.compile(r"\n\n[^\n]+\n\n?<untrusted_(webhook|output)>\n(.*)\n</untrusted_\1>", re.DOTALL)
"""A webhook's payload or the output of a schedule's command, with the line that introduces it to the model."""

ENDINGS = {
    "interrupted": "Interrupted",
    "aborted": "Cut short",
    "error": "Cut short by an error",
    "length": "Reached the output limit",
    "refusal": "The model declined to answer",
}


def prompt(links: SessionLinks, seq: int, message: e.UserMessage, *, is_match: bool) -> Markup:
    text, enclosed = without_enclosure(message)
    start = text if is_match else "\n".join(text[:PROMPT_CHARACTERS].split("\n")[:PROMPT_LINES])
    html = _with_skill(links, start, message) + ("" if start == text else "…" + _rest(links, seq, 0, text))
    text_from = None if start == text and not (message.skill or enclosed) else element_ids.path(links, f"texts/{seq}")
    body, source = (enclosure(enclosed), None) if is_match else (None, element_ids.path(links, f"parts/{seq}/1"))
    folded = enclosed and macro(TEMPLATE, "enclosure")(message.sender, one_line(enclosed[:200], 80), body, source)
    return macro(TEMPLATE, "prompt")(links, seq, html, message.attachments, text_from, is_match, message.sender, folded)


def without_enclosure(message: e.UserMessage) -> tuple[str, str]:
    """Returns a message's own words, and the payload or output that a webhook or a schedule has put with them."""
    text = message.text.rstrip()
    found = ENCLOSURE.search(text) if message.sender in ("webhook", "schedule") else None
    return (text[: found.start()] + text[found.end() :], found[2]) if found else (text, "")


def enclosure(text: str) -> Markup:
    return macro(TEMPLATE, "enclosed")(text)


def answer(
    links: SessionLinks, seq: int, message: e.AssistantMessage, made: Mapping[str, ShownCall], match: int | None
) -> Markup:
    is_match = match == seq
    words, actions = [], []
    for index, block in enumerate(message.blocks):
        if isinstance(block, ToolCall):
            call = made[block.id]
            is_its_result = match is not None and call.result_seq == match
            actions.append(calls.row(links, call, is_match=is_its_result, is_open=is_match))
        elif block.text.strip():
            show = _text if isinstance(block, TextBlock) else _thinking
            words.append(show(links, seq, index, block.text, is_match))
    advice = [macro(TEMPLATE, "after_refusal")()] if message.stop == "refusal" else []
    return macro(TEMPLATE, "answer")(seq, [*words, _footer(links, seq, message), *advice, *actions], is_match)


def prose(links: SessionLinks, text: str) -> Markup:
    """Renders a whole text, as the body of a toggle."""
    return macro(TEMPLATE, "prose")(markdown.render(text, links))


def _with_skill(links: SessionLinks, text: str, message: e.UserMessage) -> Markup:
    """Escapes a prompt, and links the `/name` that ran a skill to the skill's page."""
    if not (message.skill and text.strip()):
        return escape(text)
    command = text.split(maxsplit=1)[0]
    page = SkillUrls(links.workspace, session=links.session).page(message.skill.source, message.skill.name)
    return macro(TEMPLATE, "invocation")(links.base + page, command, text.partition(command)[2])


def _text(links: SessionLinks, seq: int, index: int, text: str, is_match: bool) -> Markup:
    if is_match or len(text) <= PROSE_CHARACTERS:
        return prose(links, text)
    start = markdown.render(text[:PROSE_CHARACTERS], links)
    return macro(TEMPLATE, "prose")(start + _rest(links, seq, index, text))


def _thinking(links: SessionLinks, seq: int, index: int, text: str, is_match: bool) -> Markup:
    is_small = len(text) <= calls.INLINE_CHARACTERS
    return macro(TEMPLATE, "thinking")(
        prose(links, text) if is_small or is_match else None,
        source=None if is_small else element_ids.path(links, f"parts/{seq}/{index}"),
        preview=one_line(text.lstrip()[:200].split("\n")[0].strip("*# "), 160),
        is_open=is_match,
    )


def _rest(links: SessionLinks, seq: int, index: int, text: str) -> Markup:
    size = human_size(len(text)) if len(text) > PROMPT_CHARACTERS else None
    return macro(TEMPLATE, "show_all")(element_ids.path(links, f"parts/{seq}/{index}"), size)


def _footer(links: SessionLinks, seq: int, message: e.AssistantMessage) -> Markup:
    text, ending = message.text.strip(), ENDINGS.get(message.stop)
    if message.calls and not ending and len(text) <= ASIDE_CHARACTERS:
        return Markup()
    is_long = len(text) > PROSE_CHARACTERS
    return macro(TEMPLATE, "footer")(
        links,
        seq,
        text="" if is_long else text,
        text_from=element_ids.path(links, f"texts/{seq}") if is_long else None,
        ending=ending or (None if text else "The model gave no answer"),
        facts=[message.model_name, *formatting.charge(message)],
    )
