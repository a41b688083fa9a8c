"""The choices that the person makes in /settings: which browser, and whether the raw keyboard is allowed."""

import asyncio
from typing import Literal

from pydantic import BaseModel

from tools.base.service import Records
from tools.browser.options import BrowserOptions

Kind = Literal["chromium", "cdp", "steel"]
RECORD = ("browser", "choices")


class BrowserPreferences(BaseModel, frozen=True, defer_build=True):
    browser: Kind | None = None
    raw_keyboard: bool = False


def available(options: BrowserOptions) -> list[Kind]:
    """Returns the browsers that the settings allow, with the default first."""
    kinds: list[Kind] = ["cdp", "chromium"] if options.cdp_url else ["chromium"]
    return [*kinds, "steel"] if options.steel.is_set else kinds


class BrowserPreferenceStore:
    """Holds the current preferences, and saves them in the database."""

    def __init__(self, options: BrowserOptions, records: Records) -> None:
        self._available = available(options)
        self._records = records
        self._current = BrowserPreferences()
        self._lock = asyncio.Lock()

    @property
    def kind(self) -> Kind:
        """Returns the chosen browser, or the default if the settings no longer offer that one."""
        return self._current.browser if self._current.browser in self._available else self._available[0]

    @property
    def raw_keyboard(self) -> bool:
        return self._current.raw_keyboard

    async def load(self) -> None:
        kind, key = RECORD
        self._current = BrowserPreferences.model_validate((await self._records.records(kind)).get(key, {}))

    async def update(self, **changes: Kind | bool) -> Kind:
        """Saves the changes, and returns the browser that was in use before them."""
        async with self._lock:
            updated = BrowserPreferences.model_validate(self._current.model_dump() | changes)
            await self._records.put_record(*RECORD, updated.model_dump())
            before, self._current = self.kind, updated
        return before
