from tests.support.browser import browser, context, own_site, site

__all__ = ["browser", "context", "own_site", "site"]
