"""Chromium on this machine, with the profile that all sessions share."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tools.addresses import Addresses
from tools.browser.chromium import find_chromium
from tools.browser.link import ANSWER_SECONDS, VIEWPORT, Link

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Playwright

QUIET = ("--disable-sync", "--disable-quic")


class LocalLink(Link):
    name = "Chromium"

    def __init__(
        self, addresses: Addresses, program: str | None, profile: Path, environment: Callable[[], dict[str, str]]
    ) -> None:
        super().__init__(addresses)
        self._program = program
        self._profile = profile
        self._environment = environment

    async def _connect(self, playwright: "Playwright") -> "BrowserContext":
        program = await asyncio.to_thread(find_chromium, self._program)
        rules = await asyncio.to_thread(self.guard.resolver_rules)
        await asyncio.to_thread(self._profile.mkdir, 0o700, parents=True, exist_ok=True)
        context = await playwright.chromium.launch_persistent_context(
            self._profile,
            executable_path=program,
            args=[*QUIET, f"--host-resolver-rules={rules}"],
            env={**self._environment()},
            viewport=VIEWPORT,
            chromium_sandbox=os.geteuid() != 0,
            handle_sigint=False,
        )
        self._exits.push_async_callback(lambda: asyncio.wait_for(context.close(), ANSWER_SECONDS))
        return context
