from functools import partial

import pytest

from tests.support.browser import browser, context, own_site, site
from tools.web.options import WebOptions
from tools.web.tool import web_tools

__all__ = ["browser", "context", "own_site", "site"]


@pytest.fixture
def calls(browser, context):
    """`calls(**options)` gives a function for each of the tools that are offered with them."""
    return lambda **options: [partial(context.run, tool) for tool in web_tools(WebOptions(**options), browser)]


@pytest.fixture
def web(calls, site):
    site.visits.clear()
    [web] = calls()
    return web
