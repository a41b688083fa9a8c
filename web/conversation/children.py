"""Renders sub-agents in their parent's conversation: the `task` call, a live card, and a late report."""

from markupsafe import Markup

from broker.protocol import events as e
from broker.state.session import State
from tools.common.untrusted import unfence
from web import formatting
from web.conversation import element_ids, messages
from web.conversation.swaps import swap
from web.links import SessionLinks
from web.templating import macro

TEMPLATE = "conversation/children.html"


def card(links: SessionLinks, start: e.ChildStarted, state: State) -> Markup:
    """Renders the card of one piece of work. Only a child's latest card follows its state."""
    child = state.child(start.child)
    latest = child if child and child.start.call == start.call else None
    spent = latest.spending if latest else e.Spending()
    cost = formatting.cost(spent) if spent.cost or spent.on_plan else f"{formatting.tokens(spent.usage.total)} tokens"
    return macro(TEMPLATE, "card")(links, element_ids.key(start.call), start, latest, cost if spent.requests else None)


def changed_card(links: SessionLinks, item: object, before: State | None, after: State) -> Markup:
    """Returns the swap for the card that an item of the socket changes, if it changes one."""
    event = item.event if isinstance(item, e.LogEntry) else None
    if isinstance(event, e.GitAction):
        return Markup().join(_redrawn(links, child.start, after) for child in after.children if child.is_merged)
    if not isinstance(event, e.ChildStarted | e.ChildUpdated | e.ChildEnded):
        return Markup()
    # More work gets a card of its own, and outdates the one before.
    known = before if isinstance(event, e.ChildStarted) else after
    if not (known and (child := known.child(event.child))):
        return Markup()
    return _redrawn(links, child.start, after)


def _redrawn(links: SessionLinks, start: e.ChildStarted, state: State) -> Markup:
    return swap(f"#child-{element_ids.key(start.call)}", "outerMorph", card(links, start, state))


def report(links: SessionLinks, event: e.ChildReported, *, is_match: bool) -> Markup:
    return macro(TEMPLATE, "report")(event.description, messages.prose(links, unfence(event.report)), is_match)
