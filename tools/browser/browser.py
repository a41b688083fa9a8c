"""The browser that all sessions share: where a page comes from, and who may do what with it."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tools.addresses import Addresses
from tools.browser.link import Link
from tools.browser.local import LocalLink
from tools.browser.options import BrowserOptions
from tools.browser.tabs import Place, Strip, Tab
from tools.context import Access, Context
from tools.equipment import Equipment, Records
from tools.result import ToolError

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Page


class Browser(Equipment):
    def __init__(
        self, options: BrowserOptions, home: Path, records: Records, environment: Callable[[], dict[str, str]]
    ) -> None:
        self.options = options
        self.addresses = Addresses(options.own_addresses)
        self.raw_keyboard = False
        self.strips: dict[str, Strip] = defaultdict(Strip)
        self._profile = options.profile or home / "chromium"
        self._environment = environment
        self._link: Link | None = None
        self._lock = asyncio.Lock()
        self._tabs: dict[str, Tab] = {}
        self._ids = (f"t{number}" for number in itertools.count(1))
        self._callbacks: list[Callable[[Tab], None]] = []

    def on_tab(self, callback: Callable[[Tab], None]) -> None:
        """The callback gets each new Tab at once, popups included, before anything is done with it."""
        self._callbacks.append(callback)

    def tabs(self, session: str) -> list[Tab]:
        """The session's open tabs, in order."""
        return [tab for tab in self._tabs.values() if tab.session == session]

    def take_notes(self, session: str) -> list[str]:
        """What the agent has yet to be told, such as that its tab was reopened. They hold nothing from a page."""
        return []

    @asynccontextmanager
    async def use(
        self, context: Context, access: Access, tab: str | None = None, *, leaving: bool = False
    ) -> AsyncIterator[Tab]:
        """The tab with that id, or the session's active one. Raises ToolError.

        `leaving` says that the caller is about to navigate, so a tab that must be reopened need not load its page.
        """
        strip = self.strips[context.session]
        if tab is None and strip.active is None:
            await self.open_tab(context.session)
        found = self._tabs.get(tab or strip.active or "")
        if found is None:
            raise ToolError("There is no such tab.")
        if access == "write" and found.session != context.session:
            raise ToolError(f"Tab {found.id} is pinned to another session. You may read it, but not act on it.")
        yield found

    @asynccontextmanager
    async def scratch_page(self) -> AsyncIterator["Page"]:
        """A page in the shared profile that belongs to no session. Its dialogs are dismissed, its popups closed."""
        page = await (await self._running()).new_page()
        try:
            yield page
        finally:
            with suppress(Exception):
                await page.close()

    async def open_tab(self, session: str) -> Tab:
        link = await self._running()
        tab = self._pin(session, link, await link.new_page())
        self.strips[session].active = tab.id
        return tab

    async def forget(self, session: str) -> None:
        for tab in self.tabs(session):
            await tab.page.close()

    async def close(self) -> None:
        if self._link:
            await self._link.close()

    async def _running(self) -> Link:
        async with self._lock:
            if self._link is None or self._link.ended:
                link = LocalLink(self.addresses, self.options.chromium, self._profile, self._environment)
                link.on_dialog = self._note_dialog
                await link.start()
                self._link = link
            return self._link

    def _note_dialog(self, dialog: "Dialog") -> None:
        for tab in self._tabs.values():
            if tab.page is dialog.page:
                tab.dialog = dialog

    def _pin(self, session: str, link: Link, page: "Page") -> Tab:
        tab = Tab(next(self._ids), page, link, session)
        place = Place(id=tab.id)
        self._tabs[tab.id] = tab
        self.strips[session].places.append(place)

        def closed(_: "Page") -> None:
            del self._tabs[tab.id]
            self.strips[session].remove(place)

        def popped_up(popup: "Page") -> None:
            self._pin(session, link, popup)

        page.on("close", closed)
        page.on("dialogclosed", lambda _: setattr(tab, "dialog", None))
        page.on("popup", popped_up)
        for callback in self._callbacks:
            callback(tab)
        return tab
