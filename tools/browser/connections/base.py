"""The base class of a connection to one running browser, through Playwright. A subclass starts or finds the browser."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

from tools.browser.connections.request_blocker import RequestBlocker
from tools.common import importing
from tools.common.addresses import AddressPolicy
from tools.common.background import BackgroundTasks
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, CDPSession, Page, Playwright, ViewportSize

VIEWPORT: "ViewportSize" = {"width": 1280, "height": 900}
START_SECONDS = 60
HUNG_SECONDS = 30
REPLY_SECONDS = 10
CLOSE_SECONDS = 1


def error_summary(error: BaseException) -> str:
    """Returns Playwright's message without the name of its method and its call log."""
    return re.sub(r"^\w+\.\w+: ", "", str(error).strip().partition("\n")[0])[:300] or "it did not answer in time"


def without_addresses(message: str) -> str:
    """Removes URLs from a message, since that of a remote browser may hold a key."""
    return re.sub(r"\b(?:wss?|https?)://\S+", "its address", message)


class BrowserConnection:
    is_borrowed: ClassVar[bool] = False
    """Whether a person may be using the browser too, so that its tabs outlive the connection."""
    is_exclusive: ClassVar[bool] = False
    """Whether it serves one session. It then ends with its configured lifetime, not when idle."""
    draws_every_tab: ClassVar[bool] = False
    """Whether it renders background tabs by itself, as screenshots require."""
    name: ClassVar[str]

    browser: "Browser"
    shared_context: "BrowserContext"
    cdp: "CDPSession"

    def __init__(self, addresses: AddressPolicy) -> None:
        self.blocker = RequestBlocker(addresses)
        self.background = BackgroundTasks()
        self.ended = False
        self.on_lost: Callable[[], None] = lambda: None
        self._exit_stack = AsyncExitStack()
        self._private_contexts: dict[str, BrowserContext] = {}
        self._targets: WeakKeyDictionary[Page, str] = WeakKeyDictionary()

    async def start(self) -> None:
        """Starts or reaches the browser. On failure, raises ToolError and leaves nothing running."""
        api = await importing.load("playwright.async_api")
        try:
            async with asyncio.timeout(START_SECONDS):
                playwright = await api.async_playwright().start()
                self._exit_stack.push_async_callback(playwright.stop)
                self.shared_context = await self._connect(playwright)
                assert self.shared_context.browser
                self.browser = self.shared_context.browser
                self.browser.on("disconnected", lambda _: self._mark_lost())
                self._keep_dialogs_open(self.shared_context)
                self.cdp = await self.browser.new_browser_cdp_session()
                await self.blocker.start(self.cdp)
        except BaseException as error:
            await self.close()
            if isinstance(error, api.Error | TimeoutError | OSError):
                raise ToolError(f"{self.name} could not be started: {self._explain(error)}") from None
            raise

    async def close(self) -> None:
        self.ended = True
        with suppress(Exception):  # It may be dead already, and each step runs whatever became of the others.
            await self._exit_stack.aclose()

    @asynccontextmanager
    async def with_timeout(self) -> AsyncIterator[None]:
        """Limits the time of a request to the browser, which may hang or be on a sleeping laptop."""
        from playwright.async_api import Error

        try:
            async with asyncio.timeout(HUNG_SECONDS):
                yield
        except (Error, TimeoutError):
            await self.check_alive()
            outcome = "has stopped or hangs" if self.ended else "could not do that just now"
            raise ToolError(f"{self.name} {outcome}. Try again.") from None

    async def new_page(self, private_to: str | None = None) -> "Page":
        """Opens a page in the shared context, or in the private context of the session `private_to`."""
        async with self.with_timeout():
            if private_to is None:
                return await self.shared_context.new_page()
            if private_to not in self._private_contexts:
                self._private_contexts[private_to] = await self.browser.new_context(viewport=VIEWPORT)
                self._keep_dialogs_open(self._private_contexts[private_to])
            return await self._private_contexts[private_to].new_page()

    async def drop_private(self, session: str) -> None:
        if context := self._private_contexts.pop(session, None):
            with suppress(ToolError):  # It has gone with its browser.
                async with self.with_timeout():
                    await context.close()

    async def close_page(self, page: "Page") -> None:
        """Closes a page. Chromium drops the request if a navigation commits just then, so it is repeated."""
        closing = asyncio.create_task(page.close())
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                while not (await asyncio.wait([closing], timeout=CLOSE_SECONDS))[0]:
                    with suppress(Exception):  # It has closed meanwhile.
                        await self.cdp.send("Target.closeTarget", {"targetId": await self.target_of(page)})
                await closing
        finally:
            closing.cancel()

    async def target_of(self, page: "Page") -> str:
        """Returns a page's CDP target id, which outlasts the connection."""
        if page not in self._targets:
            async with self.with_timeout():
                cdp = await page.context.new_cdp_session(page)
                self._targets[page] = (await cdp.send("Target.getTargetInfo"))["targetInfo"]["targetId"]
        return self._targets[page]

    async def targets(self, kind: str | None = None) -> list[dict[str, Any]]:
        async with self.with_timeout():
            found = await self.cdp.send("Target.getTargets", {"filter": [{"type": kind}]} if kind else {})
        return list(found["targetInfos"])

    async def titles(self, pages: Iterable["Page"]) -> dict["Page", str]:
        """Returns the pages' titles. It asks the browser, which answers even for a page that hangs."""
        titles, known = {each["targetId"]: each["title"] for each in await self.targets()}, {}
        for page in pages:
            with suppress(Exception):  # It has just closed.
                known[page] = titles[await self.target_of(page)]
        return known

    async def check_alive(self) -> None:
        """Marks the connection as lost if the browser or its driver has died or hangs. No event reports that."""
        if self.ended:
            return
        try:
            await asyncio.wait_for(self.cdp.send("Browser.getVersion"), REPLY_SECONDS)
        except Exception:
            self._mark_lost()

    async def _connect(self, playwright: "Playwright") -> "BrowserContext":
        """Returns the shared context, and pushes what ends the browser onto `_exit_stack`."""
        raise NotImplementedError

    def _explain(self, error: BaseException) -> str:
        return error_summary(error)

    def _keep_dialogs_open(self, context: "BrowserContext") -> None:
        # With no listener Playwright would dismiss every dialog, also in the person's own tabs.
        context.on("dialog", lambda _: None)

    def _mark_lost(self) -> None:
        if not self.ended:
            self.ended = True
            self.on_lost()
