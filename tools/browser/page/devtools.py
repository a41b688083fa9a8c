"""A page's own DevTools session, for what Playwright does not offer: listeners, a message's stack, and a REPL."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tools.common.background import ignore_failure
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Frame, Page

EXPOSE_SECONDS = 2
EXPOSE_LISTENERS = {
    "expression": "void Object.defineProperty(window, Symbol.for('getEventListeners'), {value: getEventListeners})",
    "includeCommandLineAPI": True,
    "silent": True,
}
Event = dict[str, Any]


class DevTools:
    def __init__(self, page: "Page", listeners: Mapping[str, Callable[[Event], None]]) -> None:
        """`listeners` are by the names of events of the domain `Runtime`."""
        self._page = page
        self._listeners = listeners
        self._new_contexts: set[int] = set()
        self._contexts: dict[str, tuple[str, str]] = {}
        self._starting = asyncio.create_task(self._start())
        ignore_failure(self._starting)

    async def send(self, method: str, parameters: Event | None = None) -> Event:
        """Sends a DevTools command, and returns its result. Raises Playwright's Error."""
        if self._starting.done() and self._starting.exception():
            self._starting = asyncio.create_task(self._start())
        return await (await asyncio.shield(self._starting)).send(method, parameters)

    async def main_context(self) -> tuple[str, str]:
        """Returns the origin of the page's document, and an id that no later document has. Raises ToolError."""
        await self.send("Runtime.evaluate", {"expression": "0"})  # By its answer, the context has been announced.
        frame = (await self.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        if frame not in self._contexts:
            raise ToolError("The page is still loading. Try again.")
        return self._contexts[frame]

    async def expose_listeners(self, frame: "Frame") -> None:
        """Lets the reader of a new document list listeners. If that fails, it goes by cursors and attributes."""
        with suppress(Exception):
            async with asyncio.timeout(EXPOSE_SECONDS):
                if frame.parent_frame is None:
                    await self.send("Runtime.evaluate", EXPOSE_LISTENERS)
                    return
                await self.send("Runtime.getIsolateId")  # By its answer, the frame's context has been announced.
                contexts, self._new_contexts = self._new_contexts, set()
                exposing = (self.send("Runtime.evaluate", EXPOSE_LISTENERS | {"contextId": id}) for id in contexts)
                await asyncio.gather(*exposing, return_exceptions=True)
                own = await self._page.context.new_cdp_session(frame)  # Only a frame in another process has one.
                await own.send("Runtime.evaluate", EXPOSE_LISTENERS)
                await own.detach()

    async def _start(self) -> "CDPSession":
        cdp = await self._page.context.new_cdp_session(self._page)
        for name, listener in self._listeners.items():
            cdp.on(f"Runtime.{name}", listener)
        cdp.on("Runtime.executionContextCreated", self._on_context)
        cdp.on("Runtime.executionContextDestroyed", self._on_context_gone)
        cdp.on("Runtime.executionContextsCleared", lambda _: self._new_contexts.clear())
        cdp.on("Runtime.executionContextsCleared", lambda _: self._contexts.clear())
        await cdp.send("Runtime.enable")  # It also sends the messages that came before.
        return cdp

    def _on_context_gone(self, event: Event) -> None:
        self._new_contexts.discard(event["executionContextId"])
        gone = event.get("executionContextUniqueId")
        self._contexts = {frame: context for frame, context in self._contexts.items() if context[1] != gone}

    def _on_context(self, event: Event) -> None:
        context = event["context"]
        if context.get("auxData", {}).get("isDefault"):
            self._new_contexts.add(context["id"])
            self._contexts[context["auxData"]["frameId"]] = context["origin"], context["uniqueId"]
