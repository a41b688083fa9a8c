"""Runs the server: opens the home, serves until a signal comes, and reports which commands keep running."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
import threading
import webbrowser
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlencode

import uvloop
from fastapi import FastAPI

from broker.broker import Broker
from broker.errors import StartupError, StoreUnavailableError
from broker.secrets.vault import Vault
from broker.sessions.running_commands import RunningCommand
from server.app import create_app
from server.auth import signin
from server.auth.authenticator import Authenticator
from server.auth.origins import Origins, is_local, origin_of
from server.dependencies import AppState
from server.middleware.limits import MAX_SOCKETS
from server.notifications import apprise_address
from server.notifications.service import Notifications
from server.preview.credentials import PreviewCredentials
from server.preview.registry import PreviewRegistry
from server.settings import Settings
from server.startup import exposure, home, logs, options
from server.startup.listener import Listener, listen
from server.startup.shared_sign_in import SharedAuthenticator
from server.startup.transport import HttpServer
from tools.common.text import one_line
from web.site import Site

log = logging.getLogger(__name__)

OPEN_FILES = 2 * MAX_SOCKETS
GC_THRESHOLD = 2000
"""Python 3.13's. With the 700 of 3.11, many streams spend a tenth of their CPU time on looking for garbage."""


def start_server(settings: Settings, workspace: Path, *, open_browser: bool) -> None:
    """Takes the port, and serves until a signal says to stop. Raises StartupError."""
    if url := home.running_at(settings.home):
        raise StartupError(f"Moorage already runs on this home, at {url}. A second one needs its own MOORAGE_HOME.")
    listener = listen(settings)
    home.prepare(settings)
    try:
        uvloop.run(_serve(settings, listener, workspace, open_browser=open_browser))
    except (StartupError, StoreUnavailableError) as error:
        raise StartupError(settings.reword(str(error))) from None


async def _serve(settings: Settings, listener: Listener, workspace: Path, *, open_browser: bool) -> None:
    stopping = _stop_signal()
    _raise_open_file_limit()
    token = None if settings.allow_anonymous else home.ensure_token(settings)
    logs.configure(settings.log_level, settings.log_format, options.secrets(settings, token))
    notify_to = await apprise_address.from_variable(settings.notify_urls, settings.title)
    broker = await Broker.open(options.broker_options(settings, listener, workspace, token))
    try:
        if broker.cluster:
            from server.startup.resealing import reseal

            await reseal(broker.records, Vault(settings.home, settings.secrets_key))
        authenticator, token = await _authenticator(settings, broker, token)
        listed = [*settings.allowed_origins, *filter(None, [origin_of(settings.public_url or "")])]
        origins = Origins(listed, bind_name=settings.host, on_loopback=listener.on_loopback)
        site = Site(title=settings.title, base=settings.base, has_machines=broker.cluster is not None)
        sign_in = signin.SignIn(authenticator, broker.files.previews, site)
        previews = PreviewRegistry(settings, listener, broker.records, broker.overview.programs)
        address = settings.public_url or listener.url
        notifications = Notifications(broker, authenticator, site, address, notify_to, settings.push_hosts)
        state = AppState(
            settings, site, origins, sign_in, broker, previews, PreviewCredentials(authenticator), notifications
        )
        app, bridging = _application(state)
        # Compression costs each socket memory and each frame time, and pays only across a network.
        server = HttpServer(app, deflate=bool(listed) or not listener.on_loopback)
        stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
        with home.announced(settings.home, listener.url):
            _print_welcome(settings, listener, workspace, authenticator, token)
            if open_browser:
                # A sign-in holds for one origin, so it is made at the address that the person has chosen.
                url = settings.public_url if settings.public_url and is_local(settings.public_url) else listener.url
                _open_browser(signin.with_ticket(f"{url}/", authenticator.new_ticket()[0]) if token else url)
            gc.freeze()  # What exists by now is never freed, and walking it would lengthen each pause for garbage.
            gc.set_threshold(GC_THRESHOLD)
            gc.enable()
            async with (
                notifications.running(),
                previews.serving(server.serve_also),
                bridging,
            ):
                await server.serve([listener.socket])
    finally:
        _print_running_commands(settings, await broker.close())


def _application(state: AppState) -> tuple[FastAPI, AbstractAsyncContextManager[None]]:
    """Returns the application, and a context in which it also answers other machines."""
    if state.broker.cluster is None:
        return create_app(state), nullcontext()
    from server.bridge.bridge import Bridge

    bridge = Bridge(state, state.broker.cluster)
    app = create_app(state, bridge.middleware)
    return app, bridge.serving(app)


async def _authenticator(settings: Settings, broker: Broker, token: str | None) -> tuple[Authenticator, str | None]:
    """Returns the authenticator, and the token that is in force: in a cluster, the one of all machines."""
    if not (broker.cluster and token):
        return await Authenticator.open(broker.records, token), token
    shared = await SharedAuthenticator.join(broker.records, token, settings, broker.files.previews.revoke_all)
    return shared, shared.token


def _raise_open_file_limit() -> None:
    """Raises the limit on open files. With the usual 1,024, or 256 on macOS, sockets would starve the database."""
    allowed, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(OPEN_FILES, hard_limit)
    if 0 <= allowed < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))


def _stop_signal() -> asyncio.Future[None]:
    """Returns a future that is done once SIGINT, SIGTERM or SIGHUP has come."""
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


def _print_welcome(
    settings: Settings, listener: Listener, workspace: Path, authenticator: Authenticator, token: str | None
) -> None:
    warning = exposure.warning(settings, on_loopback=listener.on_loopback)
    if _is_unattended(settings):
        log.info("Moorage serves at %s. `moorage token` prints the sign-in link.", settings.public_url or listener.url)
        if warning:
            log.warning("%s", warning.removeprefix("Warning: "))
        return
    # Anything but a terminal may keep the output where other users, or a sandboxed agent, can read it.
    may_be_logged = token is not None and not os.isatty(1)
    if may_be_logged:
        path = signin.with_ticket("/", authenticator.new_ticket()[0])
    else:
        path = f"/?{urlencode({'token': token})}" if token else "/"
    lines = [f"{settings.title} is running. Ctrl-C stops it.", f"  Open       {listener.url}{path}"]
    if settings.public_url:
        lines.append(f"  Public     {settings.public_url}{path}")
    if may_be_logged:
        lines.append("             That signs in once, within two minutes. `moorage token` prints a link that lasts.")
    lines += [f"  Workspace  {workspace}", f"  Home       {settings.home}"]
    if warning:
        lines.append(warning)
    _print_lines(lines)


def _print_running_commands(settings: Settings, running: list[RunningCommand]) -> None:
    if running and _is_unattended(settings):
        log.info("Commands that still run, to be resumed at the next start: %d.", len(running))
    elif running:
        lines = [
            f"  {one_line(each.command, 80)}  ({each.session.title}, session {each.session.id})" for each in running
        ]
        _print_lines(["These commands are still running, and Moorage resumes them at its next start:", *lines])


def _is_unattended(settings: Settings) -> bool:
    """Says whether all output goes to a log, which must hold neither the token nor what a session says."""
    return settings.quiet or settings.log_format == "json"


def _print_lines(lines: list[str]) -> None:
    # A model wrote the commands and the titles, and a terminal obeys escapes.
    text = "\n".join("".join(filter(str.isprintable, line)) for line in lines)
    with suppress(OSError):  # The terminal may be gone.
        print(text, flush=True)


def _open_browser(url: str) -> None:
    # With no display, Python would start a text browser, which takes over the terminal.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
