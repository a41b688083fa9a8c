"""The data of tabs: an open `Tab`, the `SavedTab` that outlives its page, and a session's `TabStrip`.

The last two are stored in the database, where an alias is the field's stored name.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field, PrivateAttr

from tools.browser.connections.base import REPLY_SECONDS, BrowserConnection
from tools.browser.page.dropdown import Dropdown
from tools.browser.page.secrets import SecretFields
from tools.common.background import ignore_failure
from tools.common.text import Text

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Dialog, Page

BLANK_URL = "about:blank"
LOAD_MS = 20_000
WEB_SCHEMES = ("http://", "https://")


@dataclass(eq=False)
class Tab:
    """An open page. One that is opened again, as after a crash, is a new Tab with the same id."""

    id: str
    page: "Page"
    connection: BrowserConnection
    session: str | None
    """The session that owns it, or None for one of the person's own."""
    dialog: "Dialog | None" = None
    """The dialog that is waiting for an answer, from the agent or from the person."""
    dropdown: Dropdown | None = None
    """The `<select>` list that the person has opened."""
    is_announced: bool = False
    was_killed: bool = False
    """Whether its page crashed, or was closed by Moorage."""
    posted_to: str | None = None
    """The address of the latest document, if a POST asked for it."""
    secrets: SecretFields = field(default_factory=SecretFields)
    viewport: tuple[int, int] | None = None
    """The width and height that the agent has set."""
    _emulation: "CDPSession | None" = None

    async def resize(self, width: int, height: int) -> None:
        if self.page.viewport_size:
            await self.page.set_viewport_size({"width": width, "height": height})
        else:  # Playwright could not give a person's tab its own size back, and would resize their window.
            self._emulation = self._emulation or await self.page.context.new_cdp_session(self.page)
            metrics = {"width": width, "height": height, "deviceScaleFactor": 0, "mobile": False}
            await self._emulation.send("Emulation.setDeviceMetricsOverride", metrics)
        self.viewport = width, height

    def restore_size(self) -> None:
        """Lets a tab of the person's own browser fill its window again."""
        if self._emulation:
            self.connection.background.start(self._emulation.detach())
            self._emulation = self.viewport = None

    async def was_interrupted(self) -> bool:
        """Returns whether the page has gone in any other way than by closing itself."""
        await self.connection.check_alive()  # A browser that dies closes its pages first.
        return self.was_killed or self.connection.ended

    async def answer_dialog(self, accept: bool, text: str | None = None) -> None:
        dialog, self.dialog = self.dialog, None
        if dialog:
            await (dialog.accept(text) if accept else dialog.dismiss())

    async def load(self, address: str) -> None:
        await self.run_until_dialog(self.page.goto(address, wait_until="domcontentloaded", timeout=LOAD_MS))

    async def run_until_dialog(self, operation: Coroutine[Any, Any, Any]) -> None:
        """Waits for an operation, but returns early if a dialog opens, since that blocks until it is answered."""
        task, dialog = asyncio.create_task(operation), asyncio.Future[None]()
        ignore_failure(task)

        def opened(_: "Dialog") -> None:
            if not dialog.done():
                dialog.set_result(None)

        self.page.on("dialog", opened)
        try:
            if self.dialog is None:
                await asyncio.wait([task, dialog], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()
        finally:
            self.page.remove_listener("dialog", opened)

    @asynccontextmanager
    async def keep_rendering(self) -> AsyncIterator[None]:
        """Makes the browser draw this tab even in the background, by running a tiny screencast of it."""
        cdp = None
        if not self.connection.draws_every_tab:
            with suppress(Exception):  # If the page has gone, the action will report that.
                cdp = await asyncio.wait_for(self.page.context.new_cdp_session(self.page), REPLY_SECONDS)
        if cdp is None:
            yield
            return
        # Neither is awaited, since a page that hangs or shows a dialog answers neither.
        self.connection.background.start(
            cdp.send("Page.startScreencast", {"format": "jpeg", "maxWidth": 8, "maxHeight": 8})
        )
        try:
            yield
        finally:
            self.connection.background.start(cdp.detach())


class SavedTab(BaseModel, serialize_by_alias=True, defer_build=True):
    """What is remembered of a session's tab, whether or not its page is open."""

    id: str
    url: Text = BLANK_URL
    title: Text = ""
    group: Text | None = None
    private: bool = False
    adopted: bool = False
    opener: str | None = None
    used_at: float = Field(default_factory=time.time, alias="used")
    target: str | None = None
    """The CDP target id, to find the tab again in a browser that keeps running without Moorage."""
    state: Literal["open", "asleep", "closed"] = "open"
    """Asleep: its browser has stopped, and it reopens when needed. Closed: the agent has not been told yet."""
    expected_url: Text = Field(default=BLANK_URL, alias="left_at")
    """Its address when the agent last acted."""
    expected_at: int | None = Field(default=None, alias="known_at")
    """The session's count of interruptions when `expected_url` was recorded."""
    is_from_form: bool = False
    """Whether its page is the answer to a POST, or had a password in its address."""
    is_acting: bool = False
    """Whether an action has begun on its page and was not seen to end."""
    has_input: bool = False
    """Whether something was typed or chosen in its page, which would go with the page."""
    viewport: tuple[int, int] | None = None

    @property
    def is_lost(self) -> bool:
        """Returns whether its page has gone, and loading the address again could repeat a side effect."""
        return self.state == "asleep" and (self.is_from_form or self.is_acting)


class TabStrip(BaseModel, serialize_by_alias=True, defer_build=True):
    """One session's tabs, in order."""

    tabs: list[SavedTab] = Field(default=[], alias="places")
    active: str | None = None
    private: bool = False
    """Whether new tabs open in the session's private context."""
    pinned: bool = False
    """Whether the session keeps its browser from closing."""
    viewed: str | None = Field(default=None, exclude=True)
    """The tab that the person has switched to since the agent last acted. It does not change `active`."""
    notes: list[str] = Field(default=[], exclude=True)
    _drift_lock: asyncio.Lock = PrivateAttr(default_factory=asyncio.Lock)
    _open_lock: asyncio.Lock = PrivateAttr(default_factory=asyncio.Lock)

    @property
    def drift_lock(self) -> asyncio.Lock:
        """Keeps parallel calls from each asking the person about drift."""
        return self._drift_lock

    @property
    def open_lock(self) -> asyncio.Lock:
        """Keeps parallel calls from each opening a page."""
        return self._open_lock

    @property
    def listed(self) -> list[SavedTab]:
        return [saved for saved in self.tabs if saved.state != "closed"]

    @property
    def visible(self) -> SavedTab | None:
        """Returns the tab that the person sees."""
        return self.find_or_successor(self.viewed) or self.find_or_successor(self.active)

    def find_or_successor(self, id: str | None) -> SavedTab | None:
        """Returns the tab with that id or, if it has closed, the one that takes its place."""
        if (saved := self.find(id)) is None:
            return None
        candidates = [saved, self.find(saved.opener), *reversed(self.tabs[: self.tabs.index(saved)]), *self.tabs]
        return next((each for each in candidates if each and each.state != "closed"), None)

    def find(self, id: str | None) -> SavedTab | None:
        return next((saved for saved in self.tabs if saved.id == id), None)

    def remove(self, saved: SavedTab) -> None:
        saved.state = "closed"
        if self.active == saved.id:
            successor = self.find_or_successor(saved.id)
            self.active = successor.id if successor else None
        self.tabs = [each for each in self.tabs if each is not saved]

    def note(self, text: str) -> None:
        """Leaves a note for the agent's next result. The last ten are kept."""
        self.notes = [*self.notes[-9:], text]
