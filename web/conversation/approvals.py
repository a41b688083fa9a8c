"""Renders the card that asks the person to approve a call."""

from markupsafe import Markup

from broker.protocol import events as e
from web.conversation import code_lines, element_ids
from web.conversation.presenter import TEMPLATE as CALLS
from web.templating import macro
from web.text.highlight import highlight, language_of

LANGUAGES = {"command": "bash", "arguments": "json", "text": "text"}
LINES_IN_VIEW = 8
CHARACTERS_IN_VIEW = 300


def card(question: e.Question, approval: e.Approval) -> Markup:
    """Renders the card with its whole text. If that may need scrolling, the title says how long it is."""
    title, _, body = question.text.partition("\n")
    if approval.form == "diff":
        lines = code_lines.of_diff(body, language_of(approval.path or ""))
        shown = macro(CALLS, "listing")(lines) if lines else None
        added, removed = (sum(line.kind == kind for line in lines) for kind in ("added", "removed"))
        size = f"+{added:,} \N{MINUS SIGN}{removed:,}"
    else:
        shown, count = macro(CALLS, "input")(highlight(body, LANGUAGES[approval.form])), body.count("\n") + 1
        is_wide = len(body) > CHARACTERS_IN_VIEW
        size = f"{count:,} lines" if count > LINES_IN_VIEW else f"{len(body):,} characters" if is_wide else ""
    return macro("modes/approval.html", "card")(element_ids.key(question.question), question, title, size, shown)
