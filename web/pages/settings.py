"""Renders /settings, and the parts and dialogs that its sections fetch."""

import asyncio
from pathlib import PurePosixPath

from broker.models.catalogue.catalogue import Catalogue
from broker.models.settings import ModelSettings
from broker.permissions.spending import Budget
from broker.sessions.queries import SessionQueries
from tools.common import addresses
from web.conversation.element_ids import key
from web.models import prices
from web.models.settings import is_listing, models
from web.site import Site
from web.templating import environment, render_in_thread

DAYS = 30
HELPERS = {"figures": prices, "key": key, "is_listing": is_listing, "origin_of": addresses.origin}


async def part(name: str, site: Site, **context: object) -> str:
    return await render_in_thread(f"settings/{name}.html", site, **HELPERS, **context)


async def context(
    catalogue: Catalogue, settings: ModelSettings, queries: SessionQueries, budget: Budget
) -> dict[str, object]:
    """Returns the context of the whole page."""
    return {
        **HELPERS,
        **await models(catalogue, settings),
        "sections": await asyncio.to_thread(_sections),
        "days": await queries.spending(DAYS),
        "caps": budget.caps,
        "backstop": budget.backstop,
    }


def _sections() -> dict[str, str]:
    """Returns the templates in settings/sections, each by its name without the number that orders it."""
    names = environment().list_templates(filter_func=lambda name: name.startswith("settings/sections/"))
    return {PurePosixPath(name).stem.partition("-")[2]: name for name in names if name.endswith(".html")}
