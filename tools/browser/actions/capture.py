"""Actions that make a picture or a PDF of a page."""

import struct
from typing import TYPE_CHECKING

from tools.browser.actions import targets
from tools.browser.actions.targets import ElementTarget
from tools.browser.execution.page_action import PageAction
from tools.browser.page.secrets import hiding_secrets
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import FloatRect

LARGEST: "FloatRect" = {"x": 0, "y": 0, "width": 4000, "height": 8000}
CAPTURE_MS = 20_000


async def screenshot(action: PageAction, target: ElementTarget | None = None, full_page: bool = False) -> None:
    """Of the window, of one element, or of the full page."""
    element = await targets.element(action, target) if target else None
    if element and (box := await element.bounding_box()) and _is_too_large(box):
        raise ToolError("That element is too large for a picture. Scroll, and take one of the window.")
    async with hiding_secrets(action.page, action.context.secrets.masker):
        # At this scale the picture's pixels are the mouse's, also on a dense display.
        if element:
            png = await element.screenshot(scale="css", timeout=CAPTURE_MS)
        else:
            png = await action.page.screenshot(scale="css", full_page=full_page, clip=LARGEST, timeout=CAPTURE_MS)
    picture = await action.context.save_artifact("screenshot.png", png, "image/png")
    action.pictures.append(picture)
    width, height = struct.unpack(">II", png[16:24])
    action.details["value"] = path = str(action.context.locate(picture))
    action.add_text(f"A picture of {width}×{height} is in {path}")
    if height == LARGEST["height"]:
        action.add_text("It shows only the top of the page.")


async def pdf(action: PageAction) -> None:
    """Prints the page to a file."""
    async with hiding_secrets(action.page, action.context.secrets.masker):
        data = await action.page.pdf(print_background=True)
    action.details["value"] = path = str(
        action.context.locate(await action.save_file("page.pdf", data, "application/pdf"))
    )
    action.add_text(f"The PDF is in {path}")


def _is_too_large(box: "FloatRect") -> bool:
    return box["width"] > LARGEST["width"] or box["height"] > LARGEST["height"]
