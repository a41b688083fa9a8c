"""Finds the one element that an action is meant for."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from tools.browser.execution.page_action import PageAction
from tools.browser.page.outline import OutlineLine
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Locator

APPEAR_SECONDS = 2.0
FRAME_SECONDS = 2
POLL_SECONDS = 0.1
SHOWN_MATCHES = 8
WHOLE_PAGE = ("body", "html")
CONTEXT_CHARACTERS = 200
EDITORS = "[contenteditable]:read-write:not(:read-write *)"
TARGET_RULE = "a target is exactly one of ref, role with name, target_text, selector"
STALE = "That ref is stale: its element is gone, or is in another tab. Take a snapshot for fresh refs."


class ElementTarget(BaseModel, defer_build=True):
    model_config = ConfigDict(frozen=True, extra="forbid")

    ref: str | None = None
    role: str | None = None
    name: str | None = None
    target_text: str | None = None
    selector: str | None = None

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        kinds = sum(map(bool, (self.ref, self.role, self.target_text, self.selector)))
        if kinds != 1 or (self.name and not self.role):
            raise PydanticCustomError("target", TARGET_RULE)
        return self


async def element(action: PageAction, target: ElementTarget, *, hidden_too: bool = False) -> "ElementHandle":
    """Returns the target's element. Raises ToolError unless there is exactly one."""
    if target.ref:
        found = await action.state.snapshots.element(target.ref)
        if found is None:
            raise ToolError(STALE)
        seen = action.state.last_seen.lines if action.state.last_seen else []
        if line := next((each for each in seen if each.ref == target.ref), None):
            action.details.setdefault("element", line.label)
        return found
    if target.selector in WHOLE_PAGE:  # Each frame has one too, and that of an application often has no height.
        return await _only_handle(action.page.locator(target.selector).first)
    deadline, has_looked = time.monotonic() + APPEAR_SECONDS, False
    while not (matches := await matching(action, target, hidden_too=hidden_too)):
        if target.role and not has_looked and (found := await _as_in_outline(action, target)):
            return found
        has_looked = True
        if time.monotonic() > deadline:
            raise ToolError("No visible element matches that target. `find` and `snapshot` show what there is.")
        await asyncio.sleep(POLL_SECONDS)
    if (count := sum(count for _, count in matches)) > 1:
        _refuse_to_choose(action, count, await _lines_of(action, matches, SHOWN_MATCHES))
    return await _only_handle(matches[0][0])


async def _only_handle(locator: "Locator") -> "ElementHandle":
    handles = await locator.element_handles()
    if len(handles) != 1:
        raise ToolError("The page changed just then. Try again.")
    return handles[0]


async def _as_in_outline(action: PageAction, target: ElementTarget) -> "ElementHandle | None":
    """Finds an element by a role or a name that only the outline gives it, such as `canvas`."""
    lines = (await action.state.snapshots.take()).lines
    role = (target.role or "").lower()
    fitting = [line for line in lines if line.ref and line.role == role and (target.name or line.name) == line.name]
    if len(fitting) > 1:
        _refuse_to_choose(action, len(fitting), fitting[:SHOWN_MATCHES])
    return await action.state.snapshots.element(fitting[0].ref or "") if fitting else None


def _refuse_to_choose(action: PageAction, count: int, lines: list[OutlineLine]) -> NoReturn:
    action.add_text(f"{count:,} elements match that target." + f" The first {len(lines)}:" * (len(lines) < count))
    action.add_page_text("\n".join(line.shown for line in lines))
    raise ToolError("Choose one by its ref.")


async def matching(
    action: PageAction, target: ElementTarget, *, hidden_too: bool = False
) -> list[tuple["Locator", int]]:
    """Returns a locator and a count for each frame with matches. Exact matches win over partial ones."""
    from playwright.async_api import Error

    async def in_frame(frame: "Frame", exact: bool) -> tuple["Locator", int]:
        found = _query(frame, target, exact)
        found = found if hidden_too else found.filter(visible=True)
        if frame.parent_frame is None:
            return found, await found.count()
        with suppress(Error, TimeoutError):
            return found, await asyncio.wait_for(found.count(), FRAME_SECONDS)
        return found, 0

    for exact in (True, False) if target.name or target.target_text else (True,):
        counted = await asyncio.gather(*(in_frame(frame, exact) for frame in action.page.frames if frame.url))
        if matches := [each for each in counted if each[1]]:
            return matches
    return []


async def describe(action: PageAction, target: ElementTarget, limit: int) -> list[OutlineLine]:
    """Returns the outline's lines for the elements that match, even partly."""
    if target.selector:
        return await _lines_of(action, await matching(action, target), limit)
    sought = " ".join((target.target_text or "").lower().split())
    return list(_matching_lines((await action.state.snapshots.take(sought)).lines, target))[:limit]


async def _lines_of(action: PageAction, matches: list[tuple["Locator", int]], limit: int) -> list[OutlineLine]:
    scopes = [found.nth(index) for found, count in matches for index in range(min(count, limit))]
    handles = [handle for scope in scopes[:limit] for handle in await scope.element_handles()]
    return [line for handle in handles for line in (await action.state.snapshots.take_of(handle))[:1]]


def _matching_lines(lines: list[OutlineLine], target: ElementTarget) -> Iterator[OutlineLine]:
    wanted = " ".join((target.name or target.target_text or "").casefold().split())
    refs: list[str | None] = []
    for line in lines:
        refs[line.depth :] = [line.ref]
        words = f"{line.name} {line.hint} {'' if target.role else line.overflow or line.text}"
        words = " ".join(words.casefold().split())
        if (target.role or line.role).lower() == line.role and (target.ref or line.ref) == line.ref and wanted in words:
            if target.target_text and line.overflow and wanted not in line.shown.casefold():
                at = max(line.overflow.casefold().find(wanted) - CONTEXT_CHARACTERS, 0)
                text = f"…{line.overflow[at : at + len(wanted) + 2 * CONTEXT_CHARACTERS]}…"
                line = replace(line, text=text, shown=line.shown.removesuffix(line.text) + text)
            ancestor = None if line.ref else next(filter(None, reversed(refs)), None)
            yield replace(line, ref=ancestor, shown=f"{line.shown} [in ref={ancestor}]") if ancestor else line


def _query(frame: "Frame", target: ElementTarget, exact: bool) -> "Locator":
    if target.role:
        found = frame.get_by_role(cast(Any, target.role.lower()), name=target.name or None, exact=exact)
        return found.or_(frame.locator(EDITORS)) if target.role.lower() == "textbox" and not target.name else found
    if target.target_text:
        return frame.get_by_text(target.target_text, exact=exact)
    return frame.locator(target.selector or "")
