"""Puts a named secret into a field on one of its hosts, and keeps the agent's scripts off those hosts."""

from typing import TYPE_CHECKING

from tools.browser.execution.page_action import ACTIONABLE_MS, PageAction
from tools.browser.page import page_script
from tools.common.masking import PLACEHOLDER, placeholder
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle


def is_named_in(action: PageAction, text: str) -> bool:
    return bool(action.context.secrets.masker.names_in(text))


async def enter(action: PageAction, element: "ElementHandle", text: str) -> None:
    """Fills a field with the secret that `text` names. No key is pressed, since another frame could take the focus."""
    found = PLACEHOLDER.fullmatch(text.strip())
    if not found or found[0] != placeholder(found["name"]):
        raise ToolError("Not done: a secret must be a field's whole text, written as [secret:NAME].")
    await element.wait_for_element_state("visible", timeout=ACTIONABLE_MS)
    await element.wait_for_element_state("enabled", timeout=ACTIONABLE_MS)
    frame = await element.owner_frame()
    value = action.context.secrets.for_address(found["name"], frame.url if frame else "")
    action.state.secrets.learn([value])
    if "\n" in value or not await page_script.on_element(element, "enterSecret", value):
        raise ToolError("Not done: a secret goes only into a field of one line, and must be one line itself.")


async def script_context(action: PageAction) -> dict[str, str]:
    """Returns the DevTools parameter that ties a script to the present document. Raises ToolError on a secret's host.

    A script there could read a secret and encode it past masking, or lie in wait for one. A restart or another
    session's tab would defeat a record of where secrets were typed, so this goes by the host alone.
    """
    secrets = action.context.secrets
    if not secrets.masker:
        return {}
    origin, id = await action.state.devtools.main_context()
    # A blank page has the rights of the page that opened it, which only the origin tells.
    own = await action.state.devtools.send("Runtime.evaluate", {"expression": "origin", "uniqueContextId": id})
    for address in (origin, str(own["result"].get("value"))):
        if names := secrets.bound_to(address):
            raise ToolError(f"Refused: {names[0]} is used on this site, so no script of yours may run here.")
    return {"uniqueContextId": id}
