"""Waits for a page to take in an action, and tells briefly what came of it."""

import asyncio
import mimetypes
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from tools.browser.page import inside
from tools.browser.page.outline import differences, in_parts, indented
from tools.browser.page.step import Step, View

if TYPE_CHECKING:
    from playwright.async_api import Download

NAVIGATION_SECONDS = 20
SETTLE_SECONDS = 3.0
STILL_MS = 40
LONGEST_STIR_MS = 400
ARRIVAL_SECONDS = 3
DOWNLOAD_SECONDS = 10.0
CHANGE_CHARACTERS = 3000
NEW_PAGE_CHARACTERS = 5000


async def settle(step: Step) -> None:
    """Until the requests that the action caused have ended and the document stands still, or for a few seconds."""
    from playwright.async_api import Error

    signals, since = step.view.signals, step.started
    await signals.until(lambda: not signals.is_navigating(since), since + NAVIGATION_SECONDS - time.monotonic())
    with suppress(TimeoutError):
        async with asyncio.timeout(SETTLE_SECONDS):
            while not step.page.is_closed():
                await signals.until(lambda: not signals.is_fetching(since), SETTLE_SECONDS)
                with suppress(Error):  # The document was replaced meanwhile.
                    await step.page.wait_for_load_state("domcontentloaded")
                    await inside.on_document(step.page.main_frame, "stillness", [STILL_MS, LONGEST_STIR_MS])
                    if not signals.is_fetching(since):
                        break
    if not step.page.is_closed() and (await _has_opened_a_tab(step.view) or signals.expects_download):
        await signals.until(lambda: signals.popups or signals.downloads, ARRIVAL_SECONDS)
    signals.expects_download = False


async def tell_changes(step: Step) -> None:
    view = step.view
    if step.page.is_closed():
        step.say("The tab has closed.")
        return
    if view.signals.is_navigating(step.started):
        step.say("The next page is still loading. Use `wait`.")
        return
    before, now = view.told, await view.snapshots.take()
    is_new = before is None or before.document != now.document
    if before is None or is_new:
        rows, room = indented(now.lines), NEW_PAGE_CHARACTERS
    else:
        rows, room = await asyncio.to_thread(differences, before.lines, now.lines), CHANGE_CHARACTERS
    shown, *rest = in_parts(rows, room)
    if is_new or step.page.url != view.told_address:
        step.quote(await step.heading())
    if shown:
        step.quote(shown)
    elif not is_new:
        step.say("Nothing on the page changed.")
    if rest:
        step.say(f"{len(rows) - shown.count(chr(10)) - 1:,} more lines: use `snapshot`, `find` or `scrape`.")
    step.remember(now)


async def tell_news(step: Step, views: Iterable[View]) -> None:
    """What has happened in the session's tabs since its last action."""
    views = list(views)
    for view in views:
        while view.signals.popups:
            popup = view.signals.popups.popleft()
            for tab in (each.tab for each in views if each.tab.page is popup and not popup.is_closed()):
                step.say(f"Tab {tab.id} has opened. To work in it, use `activate_tab`.")
                step.quote(step.clean(view.secrets.blank(popup.url), 500))
        waiting, view.signals.downloads = view.signals.downloads, []
        saved = await asyncio.gather(*(_save(step, download) for download in waiting))
        view.signals.downloads += [download for download, done in zip(waiting, saved, strict=True) if not done]
    if step.is_own and (count := step.view.signals.untold_problems):
        step.say(f"New in `console`: {count:,} error{'s' * (count > 1)}.")
        step.view.signals.untold_problems = 0


async def _has_opened_a_tab(view: View) -> bool:
    """Playwright tells of a new tab only once its site has answered. The browser knows at once."""
    link = view.tab.link
    own, found = await asyncio.gather(link.target_of(view.tab.page), link.cdp.send("Target.getTargets"))
    known = view.opened
    view.opened = {each["targetId"] for each in found["targetInfos"] if each.get("openerId") == own}
    return bool(view.opened - known)


async def _save(step: Step, download: "Download") -> bool:
    """False if it is still running."""
    from playwright.async_api import Error

    name = step.clean(download.suggested_filename, 200)
    try:
        failure = await asyncio.wait_for(download.failure(), DOWNLOAD_SECONDS)
    except TimeoutError:
        step.say("A download is still running. A later result will give its path; use `wait`.")
        step.quote(name)
        return False
    except Error:
        failure = "its tab was closed"
    if failure is None:
        kind = (await asyncio.to_thread(mimetypes.guess_type, name))[0] or "application/octet-stream"
        # The empty file only takes a name: the content goes from disk to disk.
        artifact = await step.context.save_artifact(name, b"", kind)
        path = step.context.locate(artifact)
        try:
            await download.save_as(path)
        except Error:
            await asyncio.to_thread(path.unlink, missing_ok=True)
            failure = "the file could not be fetched from the browser, which may be on another machine"
        else:
            step.show(artifact)
            step.say("Downloaded to:")
            step.quote(str(path))
            with suppress(Error):
                await download.delete()
            return True
    step.say("A download failed:")
    step.quote(f"{name}: {failure}")
    return True
