"""Runs the agent's JavaScript in a page, as the DevTools console does."""

import asyncio
import json
from pathlib import Path
from typing import Any

from tools.browser.actions import named_secrets
from tools.browser.execution.page_action import PageAction
from tools.browser.page.devtools import DevTools, Event
from tools.common.text import clip
from tools.errors import ToolError

RUN_SECONDS = 20.0
RESULT_CHARACTERS = 15_000
ERROR_CHARACTERS = 2000
OBJECT_GROUP = "evaluate"
STRAY_RETURN = "SyntaxError: Illegal return statement"
TO_DATA = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


async def evaluate(action: PageAction, code: str) -> None:
    """JavaScript, run in the page. Gives the last expression as JSON. `await` works, and a function is called."""
    action.expects_change = False
    try:
        answer = await asyncio.wait_for(_run(action, code.strip()), RUN_SECONDS + 1)
    except TimeoutError:
        raise ToolError(f"The code had not finished after {RUN_SECONDS:g} s. It may still take effect.") from None
    credentials = await action.credentials()
    if failure := answer.get("exceptionDetails"):
        thrown = failure.get("exception", {})
        reason = str(thrown.get("description") or thrown.get("value") or failure["text"])[: 4 * ERROR_CHARACTERS]
        action.fail("The code threw:")
        action.add_page_text(clip(credentials.mask(reason), ERROR_CHARACTERS))
        return
    result = answer["result"]
    data: Any = await asyncio.to_thread(credentials.mask_data, result.get("value"))
    text = json.dumps(data, ensure_ascii=False)
    if "value" not in result:
        text = result.get("unserializableValue", "undefined")
    action.add_page_text(clip(text, RESULT_CHARACTERS))
    if len(text) > RESULT_CHARACTERS:
        action.add_text("That is only the start of the value. Ask for less of it.")
    else:
        action.details["value"] = data


async def _run(action: PageAction, code: str) -> Event:
    """Returns DevTools' answer, with an object's data in place of the object."""
    from playwright.async_api import Error

    options = {"awaitPromise": True, "userGesture": True, "objectGroup": OBJECT_GROUP}
    devtools = action.state.devtools
    source: Event = {"replMode": True, "timeout": RUN_SECONDS * 1000, **await named_secrets.script_context(action)}
    try:
        await devtools.send("Runtime.releaseObjectGroup", {"objectGroup": OBJECT_GROUP})
        source["expression"] = f"({code})" if await _is_object(devtools, code) else code
        answer = await devtools.send("Runtime.evaluate", source | options)
        if "exceptionDetails" in answer and answer["result"].get("description") == STRAY_RETURN:  # Nothing has run.
            source["expression"] = f"async () => {{{code}\n}}"
            answer = await devtools.send("Runtime.evaluate", source | options)
        if "exceptionDetails" in answer or not (id := answer["result"].get("objectId")):
            return answer
        call = {"objectId": id, "functionDeclaration": TO_DATA, "returnByValue": True}
        return await devtools.send("Runtime.callFunctionOn", call | options)
    except Error as error:
        if "terminated" in error.message or "Internal error" in error.message:
            raise ToolError(f"The code was stopped after {RUN_SECONDS:g} s.") from None
        if "context" in error.message or "navigated" in error.message:
            raise ToolError("The code has run, but the page was left before it gave a value.") from None
        raise


async def _is_object(devtools: DevTools, code: str) -> bool:
    """Returns whether the code is an object literal, which JavaScript would take for a block."""
    if not (code.startswith("{") and code.endswith("}")):
        return False
    script = {"expression": f"async () => ({code})", "sourceURL": "", "persistScript": False}
    return "exceptionDetails" not in await devtools.send("Runtime.compileScript", script)
