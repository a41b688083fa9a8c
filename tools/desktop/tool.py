"""The `desktop` tool. The built-in skill of the same name has the details, which keeps the schema small."""

import base64
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from tools.base.result import Artifact, Result
from tools.base.tool import Arguments, Tool
from tools.base.traits import Traits
from tools.cells.cell import CELL_ACTION, run_cell
from tools.common.text import Text
from tools.desktop.context import DesktopCall
from tools.desktop.session_desktop import SessionDesktop
from tools.desktop.worker.request import WorkerReply
from tools.desktop.worker_client import WorkerFailedError, format_reply
from tools.errors import ToolError

ReadAction = Literal["list_windows", "snapshot", "find", "get", "wait", "screenshot", "hand_over"]
WriteAction = Literal[
    "launch", "close", "focus", "click", "set_value", "type", "press", "select", "toggle", "scroll", "exec"
]
PhysicalAction = Literal["double_click", "hover", "drag", "key_down", "key_up"]
Action = Literal[ReadAction, WriteAction, PhysicalAction]
State = Literal["on", "off", "enabled", "disabled", "focused", "selected", "gone"]
Use = Callable[[DesktopCall], AbstractAsyncContextManager[SessionDesktop]]

ShortText = Annotated[Text, Field(max_length=1000)]
Point = Annotated[list[int], Field(min_length=2, max_length=2)]
Pages = Annotated[list[float], Field(min_length=2, max_length=2)]

DEFAULT_SECONDS = 10
LAUNCH_SECONDS = 30
MAX_SECONDS = 120
MAX_TEXT_LENGTH = 1_000_000
MAX_PAGES = 10_000
OUTCOME_UNKNOWN = "The action was cut off; outcome unknown. Check whether it took effect before trying again."
ELEMENT = ("ref", "role", "name")
# An action needs one argument out of each group.
REQUIRED_ARGUMENTS: dict[str, tuple[tuple[str, ...], ...]] = {
    **dict.fromkeys(("get", "select", "toggle"), (ELEMENT,)),
    **dict.fromkeys(("click", "double_click", "hover"), ((*ELEMENT, "at"),)),
    **dict.fromkeys(("press", "key_down", "key_up"), (("keys",),)),
    **dict.fromkeys(("close", "focus"), (("app", *ELEMENT),)),
    **dict.fromkeys(("type", "hand_over"), (("text",),)),
    "launch": (("command",),),
    "exec": (("code",),),
    "find": (("role", "name", "text"),),
    "wait": (("app", *ELEMENT, "text"),),
    "set_value": (ELEMENT, ("text",)),
    "scroll": (("by", *ELEMENT),),
    "drag": ((*ELEMENT, "at"), ("to",)),
}


def traits(arguments: Arguments) -> Traits:
    action = arguments.get("action")
    return Traits(
        "read" if action in get_args(ReadAction) else "write",
        uses="browser",
        only_takes_steps=action == CELL_ACTION,
        screen="desktop",
    )


def desktop_tool(use: Use) -> Tool:
    in_cells: set[tuple[str, str]] = set()

    async def desktop(
        context: DesktopCall,
        action: Action,
        app: Annotated[ShortText | None, Field(description="Name, title or pid")] = None,
        ref: ShortText | None = None,
        role: ShortText | None = None,
        name: ShortText | None = None,
        text: Text | None = None,
        keys: Annotated[ShortText | None, Field(description="Such as ctrl+s")] = None,
        command: Annotated[list[Text] | None, Field(description="Program and arguments; no shell")] = None,
        depth: Annotated[int | None, Field(ge=0)] = None,
        state: State | None = None,
        by: Annotated[Pages | None, Field(description="Pages right, down")] = None,
        at: Annotated[Point | None, Field(description="x, y")] = None,
        to: Point | None = None,
        button: Literal["left", "middle", "right"] | None = None,
        force: bool | None = None,
        timeout: Annotated[float | None, Field(gt=0, le=MAX_SECONDS)] = None,
        code: Annotated[Text | None, Field(description="Python; each action is a function")] = None,
        headed: Annotated[bool, Field(description="Use the real pointer and keyboard")] = False,
    ) -> Result:
        """Works native programs through their accessibility tree. Load the desktop skill first. A target is ref,
        or app with role and name."""
        given = {"app": app, "ref": ref, "role": role, "name": name, "keys": keys, "command": command, "code": code}
        given = {key: value for key, value in given.items() if value}  # Models fill unused arguments with "".
        rest = {"text": text, "depth": depth, "state": state, "by": by, "at": at, "to": to, "button": button}
        arguments = given | {key: value for key, value in (rest | {"force": force}).items() if value is not None}
        _check(action, arguments, headed)
        call = context.session, context.call
        if action == "hand_over":
            is_done = await context.hand_over("desktop", text or "")
            return Result("The person handed the desktop back." if is_done else "The person declined.")
        if action == "exec":
            in_cells.add(call)
            try:
                return await _run_cell(context, code or "", headed)
            finally:
                in_cells.discard(call)
        async with use(context) as session_desktop:
            if action == "launch":
                reply = await session_desktop.launch(context, command or (), timeout or LAUNCH_SECONDS)
            else:
                request = {key: value for key, value in arguments.items() if key not in ("command", "code")}
                seconds = timeout or DEFAULT_SECONDS
                reply = await _request(
                    session_desktop, action, request | {"headed": headed, "timeout": seconds}, seconds
                )
        png = reply.picture and base64.b64decode(reply.picture)
        pictures = (await context.save_artifact("desktop.png", png, "image/png"),) if png else ()
        # A value can be long, and only a cell has a use for it.
        value = {"value": reply.value} if call in in_cells and reply.value is not None else {}
        return Result(format_reply(reply.text, reply.app_text), details=reply.details | value, pictures=pictures)

    return Tool(desktop, traits)


async def _request(
    session_desktop: SessionDesktop, action: str, request: Mapping[str, Any], seconds: float
) -> WorkerReply:
    try:
        return await session_desktop.request(action, request, seconds)
    except WorkerFailedError as error:
        if action in get_args(ReadAction):
            raise
        raise ToolError(f"{OUTCOME_UNKNOWN} {error}") from None


def _check(action: str, arguments: Mapping[str, Any], headed: bool) -> None:
    is_physical = action in get_args(PhysicalAction) or "at" in arguments or arguments.get("button", "left") != "left"
    if is_physical and not headed and action not in get_args(ReadAction):
        raise ToolError("Refused: that takes the real pointer or keyboard, and this call does not set headed.")
    for group in REQUIRED_ARGUMENTS.get(action, ()):
        if not any(name in arguments for name in group):
            raise ToolError(f"{action} needs {' or '.join(group)}.")
    if action == "toggle" and arguments.get("state", "on") not in ("on", "off"):
        raise ToolError("For toggle, state is on or off.")
    if any(abs(pages) > MAX_PAGES for pages in arguments.get("by", ())):
        raise ToolError(f"by is limited to {MAX_PAGES:,} pages.")
    if len(arguments.get("text", "")) > MAX_TEXT_LENGTH:
        raise ToolError(f"text is limited to {MAX_TEXT_LENGTH:,} characters. Write a file, and open that.")


async def _run_cell(context: DesktopCall, code: str, headed: bool) -> Result:
    actions = [action for action in get_args(Action) if action != "hand_over"]
    cell = await run_cell(context, "desktop", actions, code, {"headed": headed})
    acted = [step for step in cell.steps if step.action not in get_args(ReadAction) and not step.result.is_error]
    if not acted:
        return cell.result()
    return cell.result(*await _final_screenshot(context, acted[-1].result.details.get("pid")))


async def _final_screenshot(context: DesktopCall, pid: int | None) -> tuple[Artifact, ...]:
    """Returns a picture of the program's window, or of the screen if that has closed and others are open."""
    if pid and not (shot := await context.step("desktop", {"action": "screenshot", "app": str(pid)})).is_error:
        return shot.pictures
    if (await context.step("desktop", {"action": "list_windows"})).details.get("windows") == 0:
        return ()
    return (await context.step("desktop", {"action": "screenshot"})).pictures
