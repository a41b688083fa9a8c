"""The server's life: open the home, serve until told to stop, and say what goes on without it."""

import asyncio
import gc
import logging
import os
import re
import signal
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlencode

from broker.broker import Broker, Options
from broker.models.options import ModelOptions
from broker.permissions import PermissionOptions
from broker.running import StillRunning
from broker.state import as_title
from server import exposure, home, push
from server.access import Access
from server.app import create_app
from server.dependencies import Parts
from server.listener import Listener
from server.notifications import notifying
from server.origins import Origins, origin_of
from server.settings import Settings
from server.transport import HttpServer
from tools.browser.options import BrowserOptions, SteelOptions
from tools.desktop.equipment import DesktopOptions
from tools.skills.library import SkillOptions
from tools.skills.scan import Bounds
from tools.web.options import WebOptions
from web.site import Site


async def serve(settings: Settings, listener: Listener, workspace: Path, *, open_browser: bool) -> None:
    """Raises StartupError."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", datefmt="%H:%M:%S")
    stopping = _stop_signal()
    token = None if settings.allow_anonymous else home.known_token(settings) or home.new_token(settings.home)
    recipients = await asyncio.to_thread(push.recipients, settings.notify_urls, settings.title)
    broker = await Broker.open(_broker_options(settings, listener, workspace, token))
    try:
        access = await Access.open(broker.store, token)
        listed = [*settings.allowed_origins, *filter(None, [origin_of(settings.public_url or "")])]
        origins = Origins(listed, bind_name=settings.host, on_loopback=listener.on_loopback)
        parts = Parts(settings, Site(title=settings.title, base=settings.base), origins, access, broker)
        # Compression costs each socket memory and each frame time, and pays only across a network.
        server = HttpServer(create_app(parts), deflate=bool(listed) or not listener.on_loopback)
        stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
        with home.announced(settings.home, listener.url):
            _say_welcome(settings, listener, workspace, token)
            if open_browser:
                _open_browser(f"{listener.url}/?ticket={access.new_ticket()[0]}" if token else listener.url)
            gc.freeze()  # All that exists by now stays for good, so no collection has to walk it again.
            gc.enable()
            async with notifying(broker, recipients, settings.public_url or listener.url):
                await server.serve([listener.socket])
    finally:
        _say_what_still_runs(await broker.close())


def _broker_options(settings: Settings, listener: Listener, workspace: Path, token: str | None) -> Options:
    models = ModelOptions(
        home=settings.home,
        pi_dir=settings.pi_dir,
        default_model=settings.model,
        scoped_only=settings.restrict_models_to_scoped,
        names_only=settings.force_model_alias_labels,
        local_servers=settings.local_servers,
        litellm_url=settings.litellm_url,
        litellm_key=settings.litellm_key,
    )
    secrets = tuple(filter(None, (token, settings.litellm_key, settings.steel_api_key, settings.exa_api_key)))
    skills = SkillOptions(
        user_dir=settings.user_skills_dir,
        shared_dirs=(settings.shared_skills_dir or settings.pi_dir / "skills", Path.home() / ".pi" / "skills"),
        bounds=Bounds(
            max_files=settings.skill_max_files,
            parse_byte_budget=settings.skill_parse_byte_budget,
            file_max_bytes=settings.skill_file_max_bytes,
            max_depth=settings.skill_max_depth,
            directory_entry_limit=settings.skill_directory_entry_limit,
        ),
    )
    browser = _browser_options(settings, listener)
    desktop = DesktopOptions(settings.desktop)
    return Options(
        settings.home,
        workspace,
        models,
        settings.database_url,
        secrets,
        settings.retention_days,
        skills,
        browser,
        _permission_options(settings),
        desktop,
        checkpoints=settings.checkpoints,
        web=WebOptions(settings.exa_api_key, settings.exa_base_url, settings.searxng_url),
    )


def _permission_options(settings: Settings) -> PermissionOptions:
    database = settings.database_url or ""
    passwords = [*re.findall(r"://[^:/]*:(.+)@", database), *re.findall(r"[?&]password=([^&]+)", database)]
    return PermissionOptions(
        mode=settings.mode,
        sandbox=settings.sandbox,
        is_anonymous=settings.allow_anonymous,
        private=tuple(filter(None, [settings.chromium_profile])),
        secrets=(database, *passwords, *map(unquote, passwords)),
    )


def _browser_options(settings: Settings, listener: Listener) -> BrowserOptions:
    steel = SteelOptions(
        api_key=settings.steel_api_key,
        base_url=settings.steel_base_url,
        lifetime=settings.steel_session_mode,
        timeout_ms=settings.steel_session_timeout_ms,
        headless=settings.steel_session_headless,
        region=settings.steel_session_region,
        profile_id=settings.steel_session_profile_id,
        persist_profile=settings.steel_session_persist_profile,
        credentials=settings.steel_session_credentials,
        namespace=settings.steel_session_namespace,
        use_proxy=settings.steel_use_proxy,
        proxy_url=settings.steel_proxy_url,
        solve_captcha=settings.steel_solve_captcha,
    )
    own = (listener.url, *filter(None, [settings.public_url]), *settings.allowed_origins)
    return BrowserOptions(own, settings.chromium, settings.chromium_profile, settings.browser_cdp_url, steel)


def _stop_signal() -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    stopping = loop.create_future()

    def stop(number: signal.Signals) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # A second Ctrl-C kills, which loses nothing either.
        if not stopping.done():
            stopping.set_result(None)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Under nohup it stays ignored.
            loop.add_signal_handler(number, stop, number)
    return stopping


def _say_welcome(settings: Settings, listener: Listener, workspace: Path, token: str | None) -> None:
    query = f"?{urlencode({'token': token})}" if token else ""
    lines = [f"{settings.title} is running. Ctrl-C stops it.", f"  Open       {listener.url}/{query}"]
    if settings.public_url:
        lines.append(f"  Public     {settings.public_url}/{query}")
    lines += [f"  Workspace  {workspace}", f"  Home       {settings.home}"]
    if warning := exposure.warning(settings, on_loopback=listener.on_loopback):
        lines.append(warning)
    _say(lines)


def _say_what_still_runs(running: list[StillRunning]) -> None:
    if running:
        lines = [f"  {as_title(each.command)}  ({each.session.title}, session {each.session.id})" for each in running]
        _say(["These commands are still running, and Moorage takes them up at its next start:", *lines])


def _say(lines: list[str]) -> None:
    # A model wrote the commands and the titles, and a terminal obeys escapes.
    text = "\n".join("".join(filter(str.isprintable, line)) for line in lines)
    with suppress(OSError):  # The terminal may be gone.
        print(text, flush=True)


def _open_browser(url: str) -> None:
    # With no display, Python would start a text browser, which takes over the terminal.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
