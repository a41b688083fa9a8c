"""Renders the cards of questions outside their own session's page."""

from collections.abc import Sequence

from markupsafe import Markup

from broker.sessions.inbox import WaitingSession
from web.conversation import status
from web.links import SessionLinks
from web.site import Site
from web.templating import macro


def cards(site: Site, waiting: Sequence[WaitingSession], *, is_embedded: bool = False) -> Markup:
    """Renders each session's cards under its title. Embedded in their parent's page, they leave out where they are."""
    groups = [
        (each, status.questions(SessionLinks(site.base, each.state.id, each.state.workspace), each.state))
        for each in waiting
    ]
    return macro("inbox/cards.html", "groups")(site, groups, is_embedded)
