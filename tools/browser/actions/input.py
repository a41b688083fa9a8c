"""Actions that put something into a page: text, keys, choices and files."""

import asyncio
import mimetypes
import os
import re
from typing import TYPE_CHECKING

from tools.browser.actions import focus, named_secrets, targets
from tools.browser.actions.targets import ElementTarget
from tools.browser.context import BrowserCall
from tools.browser.execution.page_action import ACTIONABLE_MS, PageAction
from tools.browser.page import page_script
from tools.browser.page.page_script import ElementTraits
from tools.common.text import MB, human_size
from tools.errors import ToolError
from tools.files.disk import open_regular, path_errors
from tools.files.names import printable

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, FilePayload

UPLOAD_BYTES = 50 * MB
KEY_NAMES = (
    "Control Alt Shift Meta Enter Escape Tab Space Backspace Delete Insert Home End PageUp PageDown "
    "ArrowUp ArrowDown ArrowLeft ArrowRight"
)
KEYS = {name.lower(): name for name in KEY_NAMES.split() + [f"F{number}" for number in range(1, 13)]} | {
    "ctrl": "Control",
    "cmd": "Meta",
    "option": "Alt",
    "esc": "Escape",
    "return": "Enter",
    "del": "Delete",
    **{side.lower(): f"Arrow{side}" for side in ("Up", "Down", "Left", "Right")},
}
FORMATS = {
    "date": "2031-12-24",
    "time": "18:30",
    "datetime-local": "2031-12-24T18:30",
    "month": "2031-12",
    "week": "2031-W52",
}
CHECKED_VALUES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class FormField(ElementTarget):
    value: str


async def type(
    action: PageAction, target: ElementTarget, text: str, submit: bool = False, slowly: bool = False
) -> None:
    """Replaces what a field holds. submit then presses Enter; slowly sends each key."""
    element = await targets.element(action, target)
    traits = await page_script.traits(element)
    await _write(action, element, traits, text, slowly=slowly and traits.kind not in FORMATS)
    action.responds_late = not submit and (slowly or traits.kind in ("search", "combobox"))
    if submit:
        await focus.require(action, element, "The text was typed, but Enter was not pressed")
        await action.page.keyboard.press("Enter")


async def press(action: PageAction, target: ElementTarget, keys: str) -> None:
    """Keys or chords with spaces between them, such as "ctrl+a Delete". For the whole page, selector="body"."""
    pressed = chords(keys)
    await focus.press(action, await targets.element(action, target), pressed)


async def keyboard(action: PageAction, text: str = "", keys: str = "") -> None:
    """Types text and then presses keys wherever the focus is, for canvas editors."""
    if not action.preferences.raw_keyboard:
        raise ToolError(
            "Refused: raw keyboard input is off until the person turns it on in /settings. "
            "`type` and `press` work on an element."
        )
    if not (text or keys):
        raise ToolError("Give `text`, `keys` or both.")
    if named_secrets.is_named_in(action, text):
        raise ToolError("A secret goes only into a field, by `type` or `fill_form`.")
    pressed = chords(keys) if keys else []
    await action.page.keyboard.type(text)
    for chord in pressed:
        await action.page.keyboard.press(chord)


async def select(action: PageAction, target: ElementTarget, values: list[str]) -> None:
    """Chooses options of a <select> by label or value. Other lists are clicked."""
    await _select_options(action, await targets.element(action, target), values)


async def check(action: PageAction, target: ElementTarget, checked: bool = True) -> None:
    element = await targets.element(action, target)
    await _set_checked(action, element, await page_script.traits(element), checked)


async def fill_form(action: PageAction, fields: list[FormField]) -> None:
    """Each field is a target with a `value`: text, an option, or true or false for a checkbox."""
    filled = 0
    try:
        for field in fields:
            await _fill(action, await targets.element(action, field), field.value)
            filled += 1
    finally:
        action.details.pop("element", None)
        action.add_text(f"Filled {filled} of {len(fields)} fields.")


async def upload(action: PageAction, target: ElementTarget, paths: list[str]) -> None:
    """The target is a file field, or what opens the file chooser."""
    files = await asyncio.to_thread(_read_files, action.context, paths)
    element = await targets.element(action, target, hidden_too=bool(target.selector))
    if (await page_script.traits(element)).kind == "file":
        await element.set_input_files(files, timeout=ACTIONABLE_MS)
    else:
        async with action.page.expect_file_chooser(timeout=ACTIONABLE_MS) as chooser:
            await element.click(timeout=ACTIONABLE_MS)
        await (await chooser.value).set_files(files, timeout=ACTIONABLE_MS)
    action.add_text(f"Gave the page {len(files)} file{'s' * (len(files) > 1)}.")


def chords(keys: str) -> list[str]:
    """Returns key chords in Playwright's spelling. Raises ToolError for an unknown key."""

    def spelled(key: str, in_chord: bool) -> str:
        if len(key) == 1 and key.isascii():
            return key.lower() if in_chord else key  # ctrl+A is not meant to hold Shift.
        if key.lower() not in KEYS:
            raise ToolError(f"{key[:30]!r} is not a key. Use a character, F1 to F12, or one of: {KEY_NAMES}.")
        return KEYS[key.lower()]

    split = [re.split(r"(?<=[^+])\+", chord) for chord in keys.split() or ["Space"]]
    return ["+".join(spelled(key, len(chord) > 1) for key in chord) for chord in split]


async def _fill(action: PageAction, element: "ElementHandle", value: str) -> None:
    traits = await page_script.traits(element)
    if traits.kind == "select":
        await _select_options(action, element, [value])
    elif traits.kind in ("checkbox", "radio", "switch"):
        if value.lower() not in CHECKED_VALUES:
            raise ToolError("The value of a checkbox or a radio button is true or false.")
        await _set_checked(action, element, traits, CHECKED_VALUES[value.lower()])
    else:
        await _write(action, element, traits, value)


async def _write(
    action: PageAction, element: "ElementHandle", traits: ElementTraits, text: str, *, slowly: bool = False
) -> None:
    if named_secrets.is_named_in(action, text):
        await named_secrets.enter(action, element, text)
        return
    if traits.is_secret:
        action.state.secrets.learn([text])
    if traits.is_read_only:  # Some become writable when they get the focus, to keep autofill away.
        await page_script.on_element(element, "takeFocus")
        if (await page_script.traits(element)).is_read_only:
            raise ToolError("Not done: that field is read-only. A click on it may open a picker.")
    # Such a field would drop what it holds, and say nothing.
    if traits.kind in FORMATS and text and not await page_script.on_element(element, "accepts", text.strip()):
        raise ToolError(f"That field takes a value such as {FORMATS[traits.kind]}.")
    await focus.fill(action, element, "" if slowly else text)
    if slowly:
        await focus.type(action, element, text)


async def _set_checked(action: PageAction, element: "ElementHandle", traits: ElementTraits, checked: bool) -> None:
    if traits.is_unseen and await element.is_checked() != checked:
        await focus.press(action, element, ["Space"])
    await element.set_checked(checked, timeout=ACTIONABLE_MS)  # It does nothing if that has worked.


async def _select_options(action: PageAction, element: "ElementHandle", values: list[str]) -> None:
    """Selects options, and checks first that they exist: Playwright would wait for a missing one until it times out."""
    options = await page_script.on_element(element, "options")
    if options and not set(values) <= {word for option in options for word in option}:
        action.add_text("There is no such option. These are:")
        action.add_page_text(action.sanitize(", ".join(label for label, _ in options), 2000))
        raise ToolError("Choose among them.")
    await element.select_option(values, timeout=ACTIONABLE_MS)


def _read_files(context: BrowserCall, paths: list[str]) -> list["FilePayload"]:
    """Reads the files to upload. Given a path, Chromium would read it later, when it may have become a link."""
    files: list[FilePayload] = []
    room = UPLOAD_BYTES
    for path in paths:
        with path_errors(path):
            location = context.check_path(path, "read")
            if not (os.path.isfile(location) and os.access(location, os.R_OK)):
                raise ToolError(f"{path} is not a file that can be read.")
            with open_regular(location) as file:
                if os.fstat(file.fileno()).st_size > room:
                    raise ToolError(f"An upload takes at most {human_size(UPLOAD_BYTES)}.")
                data = file.read(room)
        room -= len(data)
        media_type = mimetypes.guess_type(location)[0] or "application/octet-stream"
        files.append({"name": printable(location.name), "mimeType": media_type, "buffer": data})
    return files
