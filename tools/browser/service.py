"""The browser service, which all sessions share. It builds the parts, and decides when a browser ends."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tools.base.screen import Screen
from tools.base.service import Records, ToolService
from tools.browser import chromium
from tools.browser.connections.base import REPLY_SECONDS, BrowserConnection
from tools.browser.connections.local import PROFILE, LocalConnection, end_leftovers
from tools.browser.connections.pool import ConnectionPool
from tools.browser.connections.remote import RemoteConnection
from tools.browser.connections.steel import Steel, SteelConnection
from tools.browser.execution.runner import ActionRunner
from tools.browser.live_view.screen import BrowserScreen
from tools.browser.live_view.screencast import Screencasts
from tools.browser.options import BrowserOptions, Lifetime
from tools.browser.preferences import BrowserPreferenceStore, Kind
from tools.browser.tabs.registry import TabRegistry
from tools.browser.tabs.session import SessionTabs, connection_key
from tools.browser.tool import BrowserTool
from tools.common.addresses import AddressPolicy
from tools.common.background import BackgroundTasks

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Page

KEEP_INPUT_SECONDS = 86_400


class BrowserService(ToolService):
    def __init__(
        self, options: BrowserOptions, home: Path, records: Records, environment: Callable[[], dict[str, str]]
    ) -> None:
        self.options = options
        self.addresses = AddressPolicy(options.own_addresses)
        self.preferences = BrowserPreferenceStore(options, records)
        self.registry = TabRegistry(records)
        self.pool = ConnectionPool(
            self._make_connection,
            idle_seconds=options.idle_seconds,
            must_stay_open=self._must_stay_open,
            on_end=self.registry.put_to_sleep,
        )
        self.screencasts = Screencasts()
        self._profile = options.profile or home / PROFILE
        self._environment = environment
        self._steel = Steel(options.steel, records)
        self._background = BackgroundTasks()
        self._runner = ActionRunner(self.tabs_of, self.registry, self.preferences)
        self.browser_tool = BrowserTool(self.tabs_of, self._runner, options.steel.lifetime)
        self.tools = (self.browser_tool.tool,)

    async def choose(self, **changes: Kind | bool) -> None:
        """Changes the preferences. After a change of browser, tabs reopen in the new one when they are needed."""
        before = await self.preferences.update(**changes)
        if self.preferences.kind != before:
            await asyncio.gather(*(self.pool.end(key) for key in list(self.pool.running) if key.startswith(before)))

    async def find_chromium(self) -> str:
        """Returns the path of this machine's Chromium. Raises ToolError if there is none."""
        return await asyncio.to_thread(chromium.find_chromium, self.options.chromium)

    def tabs_of(self, session: str) -> SessionTabs:
        """Returns a session's tabs, in the browser that is chosen right now."""
        return SessionTabs(session, self.preferences.kind, self.registry, self.pool, self.addresses)

    @asynccontextmanager
    async def scratch_page(self) -> AsyncIterator["Page"]:
        """Yields a page in the shared profile that belongs to no session. Dialogs and popups are closed.

        It is always in this machine's Chromium, whichever browser is chosen, so it can show local files.
        """

        async def dismiss(dialog: "Dialog") -> None:
            with suppress(Exception):
                await dialog.dismiss()

        async with self.pool.use("chromium") as connection:
            opening = asyncio.create_task(connection.new_page())
            try:
                page = await asyncio.shield(opening)
                page.on("dialog", dismiss)
                page.on("popup", lambda popup: self._close_popup(connection, popup))
                yield page
            finally:
                with suppress(Exception):
                    await asyncio.shield(self._background.start(connection.close_page(await opening)))

    @asynccontextmanager
    async def profile_kept_unused(self, profile: Path) -> AsyncIterator[bool]:
        """Yields whether no Chromium uses a profile. If so, none of this server's does until the block ends."""
        async with self.pool.kept_closed("chromium") as is_closed:
            yield is_closed and await asyncio.to_thread(end_leftovers, profile)

    def screen(self, session: str) -> Screen:
        return BrowserScreen(lambda: self.tabs_of(session), self.screencasts)

    def describe_refs(self, session: str, arguments: Mapping[str, Any]) -> list[str]:
        return self._runner.describe_refs(arguments)

    async def open(self) -> None:
        await self.preferences.load()
        await self.registry.load()
        if self.options.steel.is_set:
            self._background.start(self._steel.release_leftovers())

    async def close(self) -> None:
        await self.registry.close()
        await self.pool.close()
        await self._background.done()

    def on_calls_done(self, session: str, *, is_taken_over: bool = False) -> None:
        if not is_taken_over:
            self._end_lifetime(session, "turn")

    def on_turn_ended(self, session: str, *, is_taken_over: bool = False) -> None:
        if not is_taken_over:
            self._end_lifetime(session, "turn", "agent")
        if (
            isinstance(connection := self.pool.running.get("chromium"), LocalConnection)
            and self.tabs_of(session).open_tabs()
        ):
            self._background.start(asyncio.wait_for(connection.save_cookies(), REPLY_SECONDS))

    async def close_session(self, session: str) -> None:
        await self.tabs_of(session).release(close_opened=True)
        self.registry.drop(session)

    def _end_lifetime(self, session: str, *lifetimes: Lifetime) -> None:
        """Ends the session's Steel browser if it has one of these lifetimes and is not pinned."""
        strip = self.registry.strips.get(session)
        if self.options.steel.lifetime in lifetimes and not (strip and strip.pinned):
            self.pool.end_soon(connection_key("steel", session))

    def _make_connection(self, key: str) -> BrowserConnection:
        if key == "chromium":
            return LocalConnection(self.addresses, self.options.chromium, self._profile, self._environment)
        if key == "cdp" and self.options.cdp_url:
            return RemoteConnection(self.addresses, self.options.cdp_url, self._is_agent_page)
        return SteelConnection(self.addresses, self._steel)

    def _is_agent_page(self, page: "Page") -> bool:
        return bool((tab := self.registry.tab_of(page)) and tab.session)

    def _must_stay_open(self, connection: BrowserConnection) -> bool:
        """Returns whether an idle browser is pinned, or holds a half-filled form that would be lost."""
        for tab in self.registry.tabs.values():
            if tab.connection is connection and tab.session and (saved := self.registry.saved_of(tab)):
                has_recent_input = saved.has_input and time.time() - saved.used_at < KEEP_INPUT_SECONDS
                if has_recent_input or self.registry.strips[tab.session].pinned:
                    return True
        return False

    def _close_popup(self, connection: BrowserConnection, popup: "Page") -> None:
        popup.on("popup", lambda further: self._close_popup(connection, further))
        self._background.start(connection.close_page(popup))
