"""Reads a document's elements, with the scripts in this folder.

Playwright's own snapshot leaves out what has no role, such as an icon or a span with a listener, and collapses the
white space of values. The scripts run among the page's own, so what they return is untrusted.
"""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from tools.browser.page.page_script import SECRET_FIELDS
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, JSHandle

PARTS = (
    Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8")
    for name in ("roles", "controls", "changes", "tree")
)
SCRIPT = "\n".join(["() => {", SECRET_FIELDS, *PARTS, "return new Reader(); }"])

Row = dict[str, Any]
"""An element or a text: its `depth` and `role`, and perhaps its `number`, `name`, `text`, `value` and states."""


class Reading(BaseModel, defer_build=True):
    rows: list[Row]
    changes: list[Row]
    """Rows with a `change` that they do not show themselves, such as a new class."""
    secrets: list[str]
    title: str
    digest: int
    """It differs when an element has moved or has another colour."""
    has_opaque: bool
    """Whether there is something whose picture cannot be read, such as a canvas."""
    is_loading: bool


@dataclass(frozen=True)
class DocumentReader:
    """Reads one document. Once that is gone, its methods raise Playwright's Error."""

    handle: "JSHandle"

    @classmethod
    async def start(cls, frame: "Frame") -> Self:
        return cls(await frame.evaluate_handle(SCRIPT))

    async def read(self, **options: Any) -> Reading:
        text = await self.handle.evaluate("(reader, options) => reader.read(options)", options)
        try:
            return await asyncio.to_thread(lambda: Reading.model_validate(json.loads(text)))
        except (ValueError, TypeError, RecursionError):
            raise ToolError("The page's scripts keep it from being read. Take a `screenshot`.") from None

    async def element(self, number: int) -> "ElementHandle | None":
        return (await self.handle.evaluate_handle("(reader, number) => reader.element(number)", number)).as_element()
