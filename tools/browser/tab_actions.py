"""The `browser` tool's actions on tabs. Each is `async def (browser, context, **arguments) -> Result`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tools.context import Access, Context
from tools.result import Result, ToolError
from tools.untrusted import fence

if TYPE_CHECKING:
    from tools.browser.browser import Browser


@dataclass(frozen=True)
class TabAction:
    function: Callable[..., Awaitable[Result]]
    """Its arguments after the first two are among `tab: str`, `tabs: list[str]`, `url: str`, `name: str` and
    `index: int`. Those without a default are required."""
    access: Access


async def list_tabs(browser: "Browser", context: Context) -> Result:
    active = browser.strips[context.session].active
    lines = [f"{tab.id}{' (active)' * (tab.id == active)} {tab.page.url}" for tab in browser.tabs(context.session)]
    return Result(fence("page", "\n".join(lines)) if lines else "No tab is open.")


async def open_tab(browser: "Browser", context: Context, url: str | None = None) -> Result:
    address = await browser.addresses.check(url) if url else None
    tab = await browser.open_tab(context.session)
    if address:
        await tab.page.goto(address, wait_until="commit")
    return Result(f"Opened tab {tab.id}, which is now the active one.")


async def activate_tab(browser: "Browser", context: Context, tab: str) -> Result:
    async with browser.use(context, "write", tab):
        browser.strips[context.session].active = tab
    return Result(f"Tab {tab} is now the active one.")


async def close_tabs(
    browser: "Browser", context: Context, tab: str | None = None, tabs: list[str] | None = None
) -> Result:
    if not (ids := [*filter(None, [tab]), *(tabs or ())]):
        raise ToolError("Say which: `tab` or `tabs`.")
    for id in ids:
        async with browser.use(context, "write", id) as found:
            await found.page.close()
    return Result(f"Closed {', '.join(ids)}.")


# To come, with the same arguments: move_tab(tab, index), group_tabs(tabs, name), ungroup_tabs(tabs), adopt(tab, tabs),
# private(url), pin(), release().
TAB_ACTIONS: dict[str, TabAction] = {
    "tabs": TabAction(list_tabs, "read"),
    "open_tab": TabAction(open_tab, "write"),
    "activate_tab": TabAction(activate_tab, "write"),
    "close_tabs": TabAction(close_tabs, "write"),
}
