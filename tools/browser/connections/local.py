"""Chromium on this machine, with the profile that all sessions share."""

import asyncio
import json
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tools.browser.chromium import find_chromium
from tools.browser.connections.base import REPLY_SECONDS, VIEWPORT, BrowserConnection, error_summary
from tools.common import durable
from tools.common.addresses import AddressPolicy
from tools.common.text import MB
from tools.errors import ToolError

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Playwright

log = logging.getLogger(__name__)

SANDBOX_FAILURES = ("sandboxing failed", "No usable sandbox", "SUID sandbox", "Failed to move to new namespace")
QUIET_SWITCHES = ("--disable-sync", "--disable-quic")
PROFILE = "chromium"
"""The profile's folder in the home."""
CACHE_SWITCH = f"--disk-cache-size={100 * MB}"
CACHES = ("*ShaderCache", "*DawnCache", "GPU*Cache", "BrowserMetrics", "*_crx_cache", "Default/*Cache")
"""The parts of a profile that Chromium makes anew, and that hold no site's data."""
SAVE_SECONDS = 1
OWNER_SWITCH = "--moorage-server"
"""Chromium ignores this switch, which names the process that started it."""
SESSION_COOKIES = "moorage-session-cookies.json"
# Even with no window, Chromium preloads its address bar's popups, which takes more CPU than all the rest of its start.
# `--disable-features` would replace Playwright's own list, but what chrome://flags stores is added to that.
FLAGS_OFF = ("webui-omnibox-popup", "webui-omnibox-aim-popup")


class LocalConnection(BrowserConnection):
    name = "Chromium"
    draws_every_tab = True

    def __init__(
        self, addresses: AddressPolicy, program: str | None, profile: Path, environment: Callable[[], dict[str, str]]
    ) -> None:
        super().__init__(addresses)
        self._program = program
        self._profile = profile
        self._environment = environment
        self._saving = asyncio.Lock()
        self._saved: bytes | None = None
        self._is_save_due = False

    async def save_cookies(self) -> None:
        """Saves the cookies that Chromium could lose, since many a sign-in is one of them.

        It never stores those that have no expiry, and stores the others only every half minute and when it closes.
        """
        async with self._saving:
            cookies = await self.shared_context.cookies()
            data = json.dumps([each for each in cookies if not self.ended or each.get("expires", -1) < 0]).encode()
            if data != self._saved:
                await asyncio.to_thread(durable.write, self._profile / SESSION_COOKIES, data)
                self._saved = data

    def _save_cookies_soon(self) -> None:
        async def save() -> None:
            await asyncio.sleep(SAVE_SECONDS)
            self._is_save_due = False
            await asyncio.wait_for(self.save_cookies(), REPLY_SECONDS)

        if not (self._is_save_due or self.ended):
            self._is_save_due = True
            self.background.start(save())

    async def _connect(self, playwright: "Playwright") -> "BrowserContext":
        from playwright.async_api import Error

        program = await asyncio.to_thread(find_chromium, self._program)
        rules = await asyncio.to_thread(self.blocker.resolver_rules)
        await asyncio.to_thread(self._claim_profile)
        self._exit_stack.push_async_callback(asyncio.to_thread, end_leftovers, self._profile)

        async def launch(sandbox: bool) -> "BrowserContext":
            return await playwright.chromium.launch_persistent_context(
                self._profile,
                executable_path=program,
                args=[*QUIET_SWITCHES, CACHE_SWITCH, f"--host-resolver-rules={rules}", f"{OWNER_SWITCH}={os.getpid()}"],
                env={**self._environment()},
                viewport=VIEWPORT,
                chromium_sandbox=sandbox,
                handle_sigint=False,
            )

        try:
            context = await launch(sandbox=os.geteuid() != 0)
        except Error as error:
            if not any(sign in error.message for sign in SANDBOX_FAILURES):
                raise
            log.warning("Chromium's own sandbox cannot run on this machine, so it runs without.")
            context = await launch(sandbox=False)
        self._exit_stack.push_async_callback(lambda: asyncio.wait_for(context.close(), REPLY_SECONDS))
        self._exit_stack.push_async_callback(lambda: asyncio.wait_for(self.save_cookies(), REPLY_SECONDS))
        # Its first, blank page stays open: with its last page Chromium would drop the cookies that have no expiry.
        with suppress(OSError, ValueError, Error):
            cookies: Any = json.loads(await asyncio.to_thread((self._profile / SESSION_COOKIES).read_bytes))
            await context.add_cookies(cookies)
        context.on("response", lambda _: self._save_cookies_soon())
        return context

    def _explain(self, error: BaseException) -> str:
        if "ProcessSingleton" in str(error) or "already in use" in str(error):
            return f"another browser has the profile {self._profile} open. Close it, or set MOORAGE_CHROMIUM_PROFILE."
        if missing := re.search(r"error while loading shared libraries: (\S+):", str(error)):
            return f"it needs the library {missing[1]}. Install Chromium with your package manager."
        return error_summary(error)

    def _claim_profile(self) -> None:
        try:
            self._profile.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ToolError(f"Chromium's profile {self._profile} cannot be made: {error.strerror}.") from None
        if end_leftovers(self._profile):
            turn_flags_off(self._profile)


def turn_flags_off(profile: Path) -> None:
    """Disables `FLAGS_OFF` in a profile, except those that the person has set. A browser ignores unknown flags."""
    path = profile / "Local State"
    with suppress(OSError, ValueError, AttributeError, TypeError):  # Chromium deals with a damaged file.
        state = json.loads(path.read_bytes()) if path.exists() else {}
        chosen = state.setdefault("browser", {}).setdefault("enabled_labs_experiments", [])
        if unset := [flag for flag in FLAGS_OFF if not any(each.partition("@")[0] == flag for each in chosen)]:
            chosen += [f"{flag}@2" for flag in unset]  # The choices are Default, Enabled and Disabled.
            durable.write(path, json.dumps(state).encode())


def end_leftovers(profile: Path) -> bool:
    """Kills a hung Chromium that still holds the profile, and removes its lock. Returns whether the profile is free.

    Normally Chromium ends by itself, when the pipe to its driver closes.
    """
    lock = profile / "SingletonLock"
    if not lock.is_symlink():
        return True
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        line = " ".join(process.info["cmdline"] or ()) + " "  # Chromium makes one word of its arguments.
        server = re.search(rf"{OWNER_SWITCH}=(\d+)", line)
        if f"--user-data-dir={profile} " not in line or "--type=" in line:
            continue
        with suppress(psutil.Error):
            if not server or any(parent.pid == int(server[1]) != os.getpid() for parent in process.parents()):
                return False  # The person's own, or that of another Moorage that is running.
            tree = [process, *process.children(recursive=True)]
            for member in tree:
                with suppress(psutil.Error):
                    member.kill()
    # Chromium honours a dead one's lock if it names another host, as it does in a container that was made anew.
    lock.unlink(missing_ok=True)
    return True
