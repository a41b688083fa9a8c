"""Presents the `memory` tool's calls. A change also has a row of its own, with Undo."""

from collections.abc import Iterator
from urllib.parse import quote

from markupsafe import Markup

from web import formatting
from web.conversation.presenter import CallSummary, Presenter, ShownCall, line, plain_body
from web.templating import macro

TEMPLATE = "memory/events.html"


def _summary(call: ShownCall) -> CallSummary:
    subject = line(call.argument("text") or call.argument("old"))
    if call.argument("action") != "search":
        return CallSummary("Memory", "pin", call.argument("action") if call.has_succeeded else subject, is_code=False)
    found = call.detail("passages", list)
    facts = (None if found is None else formatting.count(len(found), "passage"),)
    return CallSummary("Search sessions", "search", subject, facts=facts, is_code=False)


def _body(call: ShownCall) -> Iterator[Markup]:
    # Each address is relative to the session's own, /s/ID.
    found = [
        (
            f"./{quote(str(it.get('session')), safe='')}?at={quote(str(it.get('seq')))}",
            str(it.get("title")),
            it.get("text"),
        )
        for it in call.detail("passages", list) or ()
        if isinstance(it, dict)
    ]
    yield from [macro(TEMPLATE, "passages")(found)] if found else plain_body(call)


PRESENTER = Presenter(_summary, _body)
