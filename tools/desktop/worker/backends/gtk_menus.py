"""Finds out which menu items are checked in a GTK program that draws its own marks and reports none to AT-SPI.

Mousepad does that. But like most GTK programs it also publishes its menu bar and its actions on the session bus.
"""

import asyncio
import re
from collections.abc import Iterable
from typing import Any

from tools.desktop.worker.backends.bus import DAEMON, Address, DBusConnection
from tools.desktop.worker.model import Element

MENUS, ACTIONS = "org.gtk.Menus", "org.gtk.Actions"
MAX_DEPTH = 5

MenuPath = tuple[str, ...]
"""The labels from the menu bar down to an item."""
Item = dict[str, Any]


async def add_checked_states(session: DBusConnection, items: list[Element]) -> None:
    """Adds `checked` or `unchecked` to those of one program's menu items that are switches."""
    if not (program := await _address_of(session, items[0].pid)):
        return
    menus, states = await asyncio.gather(_menus(session, program), _states(session, program))
    published = _items(menus, (0, 0), ())
    switches = {labels: each for labels, each in published if each.get("action") in states}
    for item in items:
        if switch := switches.get(_menu_path(item)):
            state = states[switch["action"]]
            if "target" in switch or isinstance(state, bool):
                item.states.append("checked" if state == switch.get("target", True) else "unchecked")


async def _address_of(session: DBusConnection, pid: int) -> Address | None:
    names = [name for name in await session.call(DAEMON, DAEMON[0], "ListNames") or () if not name.startswith(":")]
    pids = await asyncio.gather(*map(session.pid, names))
    name = next((name for name, each in zip(names, pids, strict=True) if each == pid), None)
    return (name, "/" + name.replace(".", "/").replace("-", "_")) if name else None


async def _menus(session: DBusConnection, program: Address) -> dict[tuple[int, int], list[Item]]:
    """Returns the menus by group and number. Each submenu is in a group that must be requested."""
    bar = program[0], f"{program[1]}/menus/menubar"
    menus: dict[tuple[int, int], list[Item]] = {}
    asked: list[int] = []
    for _ in range(MAX_DEPTH):
        linked = {item[":submenu"][0] for items in menus.values() for item in items if ":submenu" in item}
        if groups := sorted({0, *linked}.difference(asked)):
            asked += groups
            for group, number, items in await session.call(bar, MENUS, "Start", "au", groups) or ():
                menus[group, number] = [{key: each.value for key, each in item.items()} for item in items]
    await session.call(bar, MENUS, "End", "au", asked)
    return menus


async def _states(session: DBusConnection, program: Address) -> dict[str, Any]:
    """Returns the actions' states. A window's actions count only if it is the program's only window."""
    name, path = program
    listing = await session.call((name, f"{path}/window"), "org.freedesktop.DBus.Introspectable", "Introspect")
    windows = re.findall(r'<node name="(\d+)"', listing or "")
    owners = {"app": path} | ({"win": f"{path}/window/{windows[0]}"} if len(windows) == 1 else {})
    states: dict[str, Any] = {}
    for prefix, owner in owners.items():
        actions = await session.call((name, owner), ACTIONS, "DescribeAll") or {}
        states |= {f"{prefix}.{action}": state[0].value for action, (_, _, state) in actions.items() if state}
    return states


def _items(
    menus: dict[tuple[int, int], list[Item]], menu: Iterable[int], above: MenuPath
) -> list[tuple[MenuPath, Item]]:
    group, number = menu
    found = []
    for item in menus.pop((group, number), ()):
        labels = (*above, re.sub("_(.)", r"\1", item.get("label", "")).strip())
        if ":section" in item:
            found += _items(menus, item[":section"], above)
        elif ":submenu" in item:
            found += _items(menus, item[":submenu"], labels)
        else:
            found.append((labels, item))
    return found


def _menu_path(item: Element) -> MenuPath:
    return *(each.name for each in item.ancestors if each.role == "menu"), item.name
