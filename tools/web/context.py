"""What the `web` tool uses of its session and of the browser."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

from tools.base.context import Artifacts, Paths, Secrets
from tools.common.addresses import AddressPolicy

if TYPE_CHECKING:
    from playwright.async_api import Page


class WebCall(Paths, Artifacts, Secrets, Protocol):
    """Gives a call the files that it may read, and a place for pictures and long texts."""


class PageProvider(Protocol):
    """The part of `BrowserService` that lends pages."""

    addresses: AddressPolicy

    def scratch_page(self) -> AbstractAsyncContextManager["Page"]:
        """Yields a Chromium page that belongs to no session, and closes it afterwards."""
