"""The frame around the conversation: the fragments that keep its parts up to date."""

from functools import lru_cache

from broker.events import Session, SessionChanged, SessionDeleted, Synced
from broker.feed import Item
from broker.state import State
from web.site import Site
from web.templating import macro


def content(site: Site, item: Item, before: State | None, after: State | None) -> str:
    """The `<hx-partial>` fragments that an item of the socket calls for; mostly none."""
    if isinstance(item, SessionChanged):
        return _changed_row(site, item.session)
    if isinstance(item, SessionDeleted):
        return macro("sidebar/rows.html", "deleted")(item.id)
    if after and (isinstance(item, Synced) or before is None or _shown(before) != _shown(after)):
        return macro("session/state.html", "changed")(after)
    return ""


@lru_cache(maxsize=16)
def _changed_row(site: Site, session: Session) -> str:
    """Every tab asks for the same one."""
    return macro("sidebar/rows.html", "changed")(site, session)


def _shown(state: State) -> tuple[object, ...]:
    turn = state.turn and (state.turn.paused, state.turn.aborting, state.turn.needs_the_person)
    return state.title, state.status, state.last_end, state.unread, state.pinned, state.archived, turn
