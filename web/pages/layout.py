"""Renders the fragments that keep the sidebar and the top bar up to date."""

from collections.abc import Iterable

from markupsafe import Markup

from broker.log.feed import FeedItem
from broker.protocol.events import InboxChanged, Session, SessionDeleted, SharingChanged, Synced
from broker.state.session import State
from web.site import Site
from web.templating import macro

ROWS = "sidebar/rows.html"


def content(item: FeedItem, before: State | None, after: State | None) -> str:
    """Returns the `<hx-partial>` fragments that an item of the socket calls for, which is usually none."""
    if isinstance(item, SessionDeleted):
        return macro(ROWS, "deleted")(item.id)
    if isinstance(item, SharingChanged):
        return macro("session/state.html", "sharing_changed")(item.is_shared)
    html = Markup()
    if isinstance(item, Synced | InboxChanged):
        html += macro("inbox/cards.html", "count_changed")(item.questions)
    if after and (isinstance(item, Synced) or before is None or _shown(before) != _shown(after)):
        html += macro("session/state.html", "changed")(after)
    return html


def changed_rows(site: Site, sessions: Iterable[Session]) -> Markup:
    return macro(ROWS, "changed")(site, sessions)


def _shown(state: State) -> tuple[object, ...]:
    turn = state.turn and (state.turn.paused, state.turn.aborting, state.turn.needs_the_person)
    child_asks = any(child.status == "asking" for child in state.children)
    return (
        child_asks,
        state.is_paused,
        bool(state.running_children),
        state.title,
        state.status,
        state.last_end,
        state.unread,
        state.pinned,
        state.archived,
        turn,
        state.away,
    )
