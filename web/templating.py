"""Sets up the Jinja environment. Everything is escaped, and a missing name is an error."""

import asyncio
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from broker.models.model import PLAN_USAGE_URL
from tools.common.text import clip, human_size
from web import formatting
from web.site import Site

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def environment() -> "Environment":
    """Loads Jinja, which a server that shows no page does without."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    made = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update(
        ago=formatting.ago,
        date_and_time=formatting.date_and_time,
        plural=formatting.count,
        human_size=human_size,
        plan_usage_url=PLAN_USAGE_URL,
    )
    made.filters["clip"] = clip
    return made


def render(template: str, site: Site, **context: object) -> str:
    return environment().get_template(template).render(site=site, **context)


async def render_in_thread(template: str, site: Site, **context: object) -> str:
    return await asyncio.to_thread(render, template, site, **context)


@cache
def macro(template: str, name: str) -> Callable[..., Markup]:
    """Returns a macro as a function. It sees only its arguments, so pass `site` to one that builds addresses."""
    found: Callable[..., Markup] = getattr(environment().get_template(template).module, name)
    return found
