"""Reads trees from AT-SPI. Siblings are asked all at once, and nothing is asked about what is not showing."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from enum import IntEnum

from tools.desktop.worker.backends.bus import ROOT, Address, DBusConnection
from tools.desktop.worker.model import Box, Element, ref_of
from tools.desktop.worker.outline import CHECKABLE, FIELDS, NUMERIC, is_wrapper, normalize

# By their numbers in AtspiRole. Any other is a group.
ROLE_NUMBERS = {
    "dialog": (2, 9, 16, 19, 22), "window": (23, 28, 69), "document": (82, 92, 93, 94, 95, 96), "calendar": (5,),
    "button": (43, 129), "togglebutton": (62, 130), "checkbox": (7,), "radio": (44,), "link": (88,),
    "menubar": (34,), "menu": (33, 41), "menuitem": (35,), "menuitemcheckbox": (8,), "menuitemradio": (45,),
    "textbox": (61, 79), "password": (40,), "terminal": (60,), "combobox": (11,), "spinbutton": (52,),
    "label": (1, 29, 81, 116), "heading": (83,), "paragraph": (73,), "image": (3, 26, 27), "canvas": (6, 18),
    "list": (31, 98), "listitem": (32,), "tree": (65,), "treeitem": (91,), "tablist": (38,), "tab": (37,),
    "table": (55, 66), "row": (90,), "cell": (56,), "columnheader": (10, 57), "rowheader": (47, 58),
    "slider": (15, 51), "progressbar": (42, 103), "scrollbar": (48,), "separator": (50,), "toolbar": (63,),
    "status": (54, 101, 102), "tooltip": (64,), "form": (87,),
}  # fmt: skip
ROLES = {number: role for role, numbers in ROLE_NUMBERS.items() for number in numbers}
# What is inside these is their own text once more, or a password's bullets.
LEAVES = frozenset({"password", "textbox", "terminal"})
# GTK 4 names an element that has no name after its class.
WIDGET_CLASS = re.compile(r"(Gtk|Adw)[A-Z]\w+")
GTK3, GTK4, QT = "gtk", "GTK", "Qt"
FILLER = 20
SCREEN = 0
LABELLED_BY = 2
MANY_CHILDREN = 400
MAX_DEPTH = 200
MAX_TEXT_LENGTH = 1_000_000


class AtspiState(IntEnum):
    BUSY, CHECKED, DEFUNCT, EDITABLE, EXPANDABLE, EXPANDED, FOCUSED, MODAL, PRESSED = 3, 4, 6, 7, 9, 10, 12, 16, 20
    SELECTED, SENSITIVE, SHOWING, VERTICAL, MANAGES_DESCENDANTS, INDETERMINATE = 23, 24, 25, 29, 31, 32
    VISIBLE, REQUIRED, INVALID, DEFAULT, CHECKABLE = 30, 33, 36, 39, 41


PLAIN_STATES = (
    AtspiState.FOCUSED,
    AtspiState.SELECTED,
    AtspiState.MODAL,
    AtspiState.BUSY,
    AtspiState.REQUIRED,
    AtspiState.INVALID,
    AtspiState.DEFAULT,
)


class AtspiReader:
    def __init__(self, bus: DBusConnection) -> None:
        self._bus = bus
        self._toolkits: dict[str, str | None] = {}

    def element(self, address: Address, pid: int, parent: Element | None) -> Element:
        # No bus gives a name twice, so a ref can outlast this process.
        return Element(tuple(address), ref_of(f"{self._bus.id} {address[0]} {address[1]}"), pid, parent)

    async def read(self, known: Element, depth: int | None, hidden: bool) -> Element | None:
        element = await self._fill(replace(known, children=[], unread=0), depth, hidden, level=0)
        if element and element.role in FIELDS:
            element.name = element.name or known.name  # It may have been taken from a label beside it.
        return element

    async def search_table(self, table: Element, words: str) -> AsyncIterator[list[Element]]:
        count = await self._bus.get(table.handle, "Accessible", "ChildCount") or 0
        for first in range(0, count, MANY_CHILDREN):
            cells = await self._children_at(table, range(first, min(count, first + MANY_CHILDREN)))
            names = await asyncio.gather(*(self._bus.get(cell.handle, "Accessible", "Name") for cell in cells))
            cells = [
                cell for cell, name in zip(cells, names, strict=True) if not name or normalize(words) in normalize(name)
            ]
            filled = await asyncio.gather(*(self._fill(cell, None, hidden=True, level=1) for cell in cells))
            yield [cell for cell in filled if cell]

    async def toolkit(self, element: Element) -> str | None:
        connection = element.handle[0]
        if connection not in self._toolkits:
            self._toolkits[connection] = await self._bus.get((connection, ROOT), "Application", "ToolkitName")
        return self._toolkits[connection]

    async def box(self, element: Element) -> Box | None:
        extents = await self._bus.call(element.handle, "Component", "GetExtents", "u", SCREEN)
        return Box(*extents) if extents and min(extents[2:]) > 0 and extents[0] > -100_000 else None

    async def _fill(self, element: Element, depth: int | None, hidden: bool, level: int) -> Element | None:
        call, address = self._bus.call, element.handle
        words = await call(address, "Accessible", "GetState")
        bits = words[0] | words[1] << 32 if words else 1 << AtspiState.DEFUNCT
        states = {state for state in AtspiState if bits >> state & 1}
        toolkit = await self.toolkit(element)
        element.showing = AtspiState.SHOWING in states
        if toolkit == GTK4 and element.parent:  # It calls only its windows showing, but gives no room to what is not.
            element.showing = AtspiState.VISIBLE in states and await self.box(element) is not None
        if AtspiState.DEFUNCT in states or not (element.showing or hidden or level == 0):
            return None
        # One by one, since `GetAll` crashes a Qt program.
        properties = (self._bus.get(address, "Accessible", each) for each in ("Name", "ChildCount"))
        role, name, count = await asyncio.gather(call(address, "Accessible", "GetRole"), *properties)
        if role is None or count is None:
            return None
        if toolkit == QT and not element.role:  # Qt gives the path of an element that has gone to the next new one.
            element.ref = ref_of(f"{element.ref} {role} {element.parent and element.parent.ref}")
        element.role = ROLES.get(role, "group")
        if toolkit == GTK4 and name and (role == FILLER or WIDGET_CLASS.fullmatch(name)):
            name = ""
        if not name and element.role != "group":
            name = await self._bus.get(address, "Accessible", "Description")
        element.name = (name or "").strip()
        element.states = _state_names(element.role, states)
        await self._fill_value(element)
        if depth is not None and level and not is_wrapper(element):
            depth -= 1
        if count > 0 and element.role not in LEAVES:
            if depth == 0 or level > MAX_DEPTH:
                element.unread = count
            else:
                if AtspiState.MANAGES_DESCENDANTS in states:
                    children = await self._cells(element, count, hidden)
                    element.unread = count - len(children)
                else:
                    children = self._under(element, await call(address, "Accessible", "GetChildren") or [])
                filled = await asyncio.gather(*(self._fill(child, depth, hidden, level + 1) for child in children))
                element.children = [child for child in filled if child]
                await self._name_fields(element)
        return element

    async def _fill_value(self, element: Element) -> None:
        address, role = element.handle, element.role
        if role in ("textbox", "terminal", "spinbutton") or (role in ("label", "cell") and not element.name):
            length = await self._bus.get(address, "Text", "CharacterCount")
            text = length and await self._bus.call(address, "Text", "GetText", "ii", 0, min(length, MAX_TEXT_LENGTH))
            text = (text or "").replace("\ufffc", "")  # It stands for a child.
            element.value = text if text or role == "textbox" else None
        elif role in NUMERIC and (number := await self._bus.get(address, "Value", "CurrentValue")) is not None:
            element.value = f"{number:.0f}" if role == "scrollbar" else f"{number:.15g}"
        elif role == "combobox":
            element.value = element.name if await self.toolkit(element) == QT else await self._selected_option(element)
            element.name = "" if element.name == element.value else element.name
        if role in FIELDS and not element.name:
            relations = await self._bus.call(address, "Accessible", "GetRelationSet")
            if labels := next((targets for kind, targets in relations or () if kind == LABELLED_BY), None):
                element.name = (await self._bus.get(labels[0], "Accessible", "Name") or "").strip()

    async def _selected_option(self, box: Element) -> str | None:
        """Returns a combo box's selected option. In GTK the box knows it, and in Chromium the menu inside it."""
        for container in [box.handle, *(await self._bus.call(box.handle, "Accessible", "GetChildren") or ())[:1]]:
            chosen = await self._bus.call(container, "Selection", "GetSelectedChild", "i", 0)
            if chosen and chosen[0] and (name := await self._bus.get(chosen, "Accessible", "Name")):
                return str(name)
        return None

    def _under(self, parent: Element, addresses: Iterable[Address | None]) -> list[Element]:
        return [self.element(address, parent.pid, parent) for address in addresses if address and address[0]]

    async def _cells(self, table: Element, count: int, hidden: bool) -> list[Element]:
        """Returns a large table's cells in view.

        It creates cells on demand, may claim billions, and calls all showing.
        """
        first = await self._first_in_view(table) if count > MANY_CHILDREN else 0
        headers = min(await self._bus.get(table.handle, "Table", "NColumns") or 0, first, MANY_CHILDREN)
        indexes = [*range(headers), *range(first, min(count, first + MANY_CHILDREN))]
        cells = await self._children_at(table, indexes)
        if hidden or not (view := await self.box(table)):
            return cells
        boxes = await asyncio.gather(*map(self.box, cells))
        return [cell for cell, box in zip(cells, boxes, strict=True) if box and box.overlaps(view)]

    async def _children_at(self, parent: Element, indexes: Iterable[int]) -> list[Element]:
        calls = (self._bus.call(parent.handle, "Accessible", "GetChildAtIndex", "i", index) for index in indexes)
        return self._under(parent, await asyncio.gather(*calls))

    async def _first_in_view(self, table: Element) -> int:
        box = await self.box(table)
        for down in (2, 30, 60) if box else ():
            assert box
            point = (box.x + 10, box.y + down, SCREEN)
            cell = await self._bus.call(table.handle, "Component", "GetAccessibleAtPoint", "iiu", *point)
            if cell and cell[0] and (index := await self._bus.call(cell, "Accessible", "GetIndexInParent")) is not None:
                return max(0, int(index) - MANY_CHILDREN // 10)
        return 0

    async def _name_fields(self, parent: Element) -> None:
        """Names unlabelled fields after the label to their left. Many forms link none, and list them in any order."""
        nameless = [child for child in parent.children if child.role in FIELDS and not child.name]
        labels = [child for child in parent.children if child.role == "label"]
        if not nameless or not labels:
            return
        found = await asyncio.gather(*map(self.box, parent.children))
        boxes = {child: box for child, box in zip(parent.children, found, strict=True) if box}
        if len(boxes) < len(parent.children):
            return
        parent.children.sort(key=lambda child: (boxes[child].center[1] // 8, boxes[child].x))
        for field in nameless:
            x, y, _, height = boxes[field]
            beside = [each for each in labels if boxes[each].x < x and y <= boxes[each].center[1] < y + height]
            if beside:
                field.name = max(beside, key=lambda label: boxes[label].x).name


def _state_names(role: str, states: set[AtspiState]) -> list[str]:
    words = [state.name.lower() for state in PLAIN_STATES if state in states]
    if states & {AtspiState.CHECKED, AtspiState.PRESSED}:
        words.append("checked")
    elif role in CHECKABLE or AtspiState.CHECKABLE in states:
        words.append("mixed" if AtspiState.INDETERMINATE in states else "unchecked")
    if AtspiState.EXPANDABLE in states:
        words.append("expanded" if AtspiState.EXPANDED in states else "collapsed")
    if role == "textbox" and AtspiState.EDITABLE not in states:
        words.append("readonly")
    if role == "scrollbar":
        words.append("vertical" if AtspiState.VERTICAL in states else "horizontal")
    # GTK calls no tab sensitive.
    return words if AtspiState.SENSITIVE in states or role == "tab" else [*words, "disabled"]
