"""Keeps the values of password and card fields out of text and screenshots."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from tools.browser.page import page_script
from tools.common.masking import Masker
from tools.common.spellings import spellings
from tools.common.text import valid
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import Frame, JSHandle, Page

MASK = "[hidden]"
MAX_SECRETS = 100
MAX_LENGTH = 500
MIN_DISTINCTIVE_LENGTH = 6
"""A shorter secret, such as a card's 123, is masked only in its field: elsewhere it means something else."""
HIDE_SECONDS = 5
LEARN_SECONDS = 1
IN_ADDRESS = re.compile(
    r"(?<=://)([^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)"
    r"|([?&][\w.%-]{0,40}?(?:pass(?:word|wd|code|phrase)?|pwd|cv[vc]2?|csc|(?:card|cc)[_-]?(?:number|num|no))=)[^&#\s)]+",
    re.IGNORECASE,
)


class SecretFields:
    """Remembers the values seen in a tab's secret fields, and masks them, also where a later page repeats them."""

    def __init__(self) -> None:
        self._spellings: dict[str, set[str]] = {}
        self._longest_first: list[str] = []

    def __contains__(self, value: str) -> bool:
        return _normalized(value) in self._spellings

    def learn(self, values: Iterable[str]) -> None:
        for value in islice(values, MAX_SECRETS):
            if plain := _normalized(value):
                self._spellings.pop(plain, None)
                self._spellings[plain] = (
                    _spellings(valid(value[:MAX_LENGTH])) if len(plain) >= MIN_DISTINCTIVE_LENGTH else set()
                )
                if len(self._spellings) > MAX_SECRETS:
                    del self._spellings[next(iter(self._spellings))]
        self._longest_first = sorted(set().union(*self._spellings.values()), key=len, reverse=True)

    async def learn_from(self, page: "Page") -> None:
        """Learns what the secret fields of every frame hold now."""

        async def learn(frame: "Frame") -> None:
            with suppress(Exception):  # The frame is busy or has gone.
                self.learn(await asyncio.wait_for(page_script.on_document(frame, "secrets"), LEARN_SECONDS))

        await asyncio.gather(*(learn(frame) for frame in page.frames if frame.url))

    def starts_with(self, text: str) -> bool:
        """Returns whether a text is the start of a secret, as a page that logs each key press shows it."""
        return len(text) >= MIN_DISTINCTIVE_LENGTH and any(each.startswith(text) for each in self._spellings)

    def mask(self, text: str) -> str:
        for spelling in self._longest_first:
            text = text.replace(spelling, MASK)
        return IN_ADDRESS.sub(lambda found: (found[1] or found[2]) + MASK, text)


@asynccontextmanager
async def hiding_secrets(page: "Page", masker: Masker) -> AsyncIterator[None]:
    """Makes the secret fields of every frame show dots during the block, for a screenshot or a PDF.

    Raises ToolError if the page shows a named secret anywhere else.
    """
    from playwright.async_api import Error

    undo_handles: list[JSHandle] = []
    shown: list[str] = []

    async def hide(frame: "Frame") -> None:
        try:
            undo_handles.append(await page_script.hide_secrets(frame))
            if masker:
                shown.append(str(await page_script.on_document(frame, "shownText")))
        except Error:
            if not frame.is_detached():
                raise

    try:
        async with asyncio.timeout(HIDE_SECONDS):
            await asyncio.gather(*(hide(frame) for frame in page.frames if frame.url))
        if shown and (text := "\n".join(shown)) != await asyncio.to_thread(masker.mask, text):
            raise ToolError("No picture was taken: the page shows a secret. Read its text instead.")
        yield
    finally:
        undone = asyncio.gather(*(each.evaluate("undo => undo()") for each in undo_handles), return_exceptions=True)
        await asyncio.wait([undone], timeout=HIDE_SECONDS)


def _normalized(value: str) -> str:
    """Returns a value as a snapshot shows it."""
    return " ".join(valid(value).replace("\u200b", "").replace("\xad", "").split())[:MAX_LENGTH]


def _spellings(value: str) -> set[str]:
    """Returns the forms in which a value may reappear: the usual ones, that of a snapshot, and bare digits."""
    digits = re.sub(r"[ -]", "", value)
    return {*spellings(value).values(), _normalized(value), digits if digits.isdigit() else value}
