"""The accessibility tree on Linux: AT-SPI, directly over D-Bus."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable

from dbus_fast import Variant

from tools.desktop.worker import keys
from tools.desktop.worker.backends import gtk_menus
from tools.desktop.worker.backends.atspi_reader import GTK3, GTK4, QT, AtspiReader
from tools.desktop.worker.backends.bus import ATSPI, PROPERTIES, ROOT, DBusConnection
from tools.desktop.worker.model import Box, Element, StaleElementError, Window
from tools.desktop.worker.outline import walk

CLICKS = ("click", "press", "toggle", "check", "uncheck", "activate", "jump", "open", "select", "dodefault")
SCROLL_ANYWHERE = 6
# Buttons animate for 0.1 s in some programs, and drop a click that comes sooner.
QUIET_SECONDS = 0.15
MAX_SETTLE_SECONDS = 1.0


class AtspiTree:
    def __init__(self, bus: DBusConnection, session: DBusConnection, windows: Callable[[], list[Window]]) -> None:
        self._bus = bus
        self._session = session
        self._windows = windows
        self._reader = AtspiReader(bus)

    async def top_levels(self, pid: int) -> list[Element]:
        found = []
        for name in await self._bus.connections(pid):
            addresses = await self._bus.call((name, ROOT), "Accessible", "GetChildren") or ()
            tops = (self._reader.element(address, pid, None) for address in addresses)
            found += await asyncio.gather(*(self._reader.read(top, 0, hidden=False) for top in tops))
        return [top for top in found if top and top.showing]

    async def read(self, element: Element, depth: int | None = None, *, hidden: bool = False) -> Element:
        if not (fresh := await self._reader.read(element, depth, hidden)):
            raise StaleElementError
        items = [each for each in walk([fresh]) if each.role == "menuitem"]
        if items and await self._reader.toolkit(fresh) == GTK3:
            await gtk_menus.add_checked_states(self._session, items)
        return fresh

    def search_table(self, table: Element, words: str) -> AsyncIterator[list[Element]]:
        return self._reader.search_table(table, words)

    async def box(self, element: Element) -> Box | None:
        box = await self._reader.box(element)
        if box is None or await self._reader.toolkit(element) != GTK4:
            return box
        # GTK 4 counts from its window's corner, inside a margin for the shadow. In a menu its figures are wrong.
        top, title = await self._reader.box(element.top), await self._bus.get(element.top.handle, "Accessible", "Name")
        own = [each for each in self._windows() if each.pid == element.pid]
        if not (top and own) or any(each.role == "menu" for each in element.ancestors):
            return None
        x, y = next((each for each in own if each.title == title), own[0]).box.center
        return box._replace(x=box.x + x - top.center[0], y=box.y + y - top.center[1])

    async def click(self, element: Element) -> bool:
        count = await self._bus.get(element.handle, "Action", "NActions") or 0
        calls = (self._bus.call(element.handle, "Action", "GetName", "i", index) for index in range(min(count, 20)))
        names = [(name or "").lower() for name in await asyncio.gather(*calls)]
        index = next((names.index(name) for name in CLICKS if name in names), None)
        return index is not None and bool(
            await self._bus.call_detached(element.handle, "Action", "DoAction", "i", index)
        )

    async def select(self, element: Element) -> bool:
        item = element
        if element.parent and element.parent.role == "cell":
            item = element.parent
        if item.parent is None:
            return False
        index = await self._bus.call(item.handle, "Accessible", "GetIndexInParent")
        container = item.parent
        if container.role == "table":
            row = await self._bus.call(container.handle, "Table", "GetRowAtIndex", "i", index or 0)
            return row is not None and bool(
                await self._bus.call(container.handle, "Table", "AddRowSelection", "i", row)
            )
        if container.parent and container.parent.role == "combobox":
            container = container.parent
        return index is not None and bool(
            await self._bus.call_detached(container.handle, "Selection", "SelectChild", "i", index)
        )

    async def focus(self, element: Element) -> bool:
        return bool(await self._bus.call(element.handle, "Component", "GrabFocus"))

    async def scroll_into_view(self, element: Element) -> bool:
        return bool(await self._bus.call(element.handle, "Component", "ScrollTo", "u", SCROLL_ANYWHERE))

    async def set_text(self, element: Element, text: str) -> bool:
        return bool(await self._bus.call(element.handle, "EditableText", "SetTextContents", "s", text))

    async def insert_text(self, element: Element, text: str) -> bool:
        address = element.handle
        caret = max(0, await self._bus.get(address, "Text", "CaretOffset") or 0)
        # Qt counts in UTF-16, and would pad the text to a length that is too great. GTK wants the length in bytes.
        is_qt = await self._reader.toolkit(element) == QT
        characters = len(text.encode("utf-16-le")) // 2 if is_qt else len(text)
        length = characters if is_qt else len(text.encode())
        if not await self._bus.call(address, "EditableText", "InsertText", "isi", caret, text, length):
            return False
        await self._bus.call(address, "Text", "SetCaretOffset", "i", caret + characters)
        return True

    async def set_number(self, element: Element, number: float) -> bool:
        arguments = (ATSPI + "Value", "CurrentValue", Variant("d", number))
        return bool(await self._bus.call(element.handle, PROPERTIES, "Set", "ssv", *arguments))

    async def scroll_by(self, scrollbar: Element, pixels: float) -> bool:
        now = await self._bus.get(scrollbar.handle, "Value", "CurrentValue")
        return now is not None and await self.set_number(scrollbar, max(0, now + pixels))

    async def shortcut(self, element: Element) -> tuple[str, ...] | None:
        # Such as `s;<Alt>f:s;<Primary>s`: the mnemonic, the way through the menus, and the shortcut.
        binding = await self._bus.call(element.handle, "Action", "GetKeyBinding", "i", 0) or ""
        names = [keys.named(word) for word in re.findall(r"[^<>+]+", binding.rpartition(";")[2])]
        return keys.chord([name or "" for name in names]) if names and all(names) else None

    async def settle(self, pid: int) -> None:
        names = await self._bus.connections(pid)

        async def round_trip() -> None:
            await asyncio.gather(*(self._bus.call((name, ROOT), "Accessible", "GetRole") for name in names))

        await round_trip()
        began = time.monotonic()
        while True:
            last_event = max([began, *(self._bus.last_event_at.get(name, 0) for name in names)])
            await asyncio.sleep(last_event + QUIET_SECONDS - time.monotonic())
            await round_trip()  # A program that was kept from running has now had its turn.
            is_quiet = all(self._bus.last_event_at.get(name, 0) <= last_event for name in names)
            if is_quiet or time.monotonic() > began + MAX_SETTLE_SECONDS:
                return
