"""Takes the requests for previews' origins, so that none of them reaches Moorage's routes, and decides who gets in."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from server.auth.origins import origin_of
from server.middleware.security import is_bridged
from server.preview import upstream
from server.preview.addresses import ENTER_PATH, PROBE_PATH
from server.preview.credentials import PreviewCredentials
from server.preview.registry import PortPreview, PreviewRegistry
from server.preview.rewriting import Rewriter
from server.preview.upstream import AppUnavailableError
from web.site import Site
from web.templating import render

MAX_CONNECTIONS = 500
RELOAD_SECONDS = 1
OWN_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class PreviewMiddleware:
    def __init__(self, app: ASGIApp, site: Site, registry: PreviewRegistry, credentials: PreviewCredentials) -> None:
        self._app = app
        self._site = site
        self._registry = registry
        self._credentials = credentials
        self._connections = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        host, arrived_on = connection.headers.get("host", ""), scope["server"][1]
        if is_bridged(scope):
            await self._app(scope, receive, send)
            return
        if arrived_on != self._registry.own_port:
            preview, origin = self._registry.of_gateway(arrived_on), origin_of(f"http://{host}") or ""
        elif found := self._registry.addresses.match(host):
            preview, origin = self._registry.of_port(found[0]), found[1]
        else:
            await self._app(scope, receive, send)
            return
        if answer := await self._serve(connection, preview, origin, receive, send):
            with suppress(OSError):  # The browser has left.
                await (answer(scope, receive, send) if scope["type"] == "http" else send({"type": "websocket.close"}))

    async def _serve(
        self, connection: HTTPConnection, preview: PortPreview | None, origin: str, receive: Receive, send: Send
    ) -> Response | None:
        """Passes the request to the app, or returns the response that it gets instead."""
        if preview is None or origin not in preview.moorage_urls or self._registry.is_gateway(preview.number):
            return self._notice(connection, 404, "No preview here", "Open it again from its session.")
        path, moorage_url = connection.scope["path"], preview.moorage_urls[origin]
        links = f"{moorage_url}/machines/{quote(preview.machine, safe='')}" if preview.machine else moorage_url
        if path == PROBE_PATH:
            return PlainTextResponse(preview.id, headers=OWN_HEADERS | {"access-control-allow-origin": "*"})
        if path == ENTER_PATH and (redeemed := self._credentials.redeem(connection, preview, origin)):
            return RedirectResponse(origin + redeemed[1], 303, OWN_HEADERS | {"set-cookie": redeemed[0]})
        signed_out = self._credentials.check(connection, preview, origin)
        if signed_out is None:
            wanted = "/" if path == ENTER_PATH else upstream.target_of(connection.scope).decode("latin-1")
            link = f"{links}/ports/{preview.port}/{wanted.removeprefix('/')}"
            return self._notice(connection, 401, "Sign in to this preview", "It is private.", link=link)
        if path == ENTER_PATH:
            return RedirectResponse(f"{origin}/", 303, OWN_HEADERS)
        # A browser also sends the cookie along with the requests of a page on another port, such as another preview.
        if not _is_from_own_page(connection, origin, moorage_url):
            return self._notice(connection, 403, "Not allowed", "A preview takes no requests from other origins.")
        if not connection.scope["raw_path"].startswith(b"/"):
            return self._notice(connection, 400, "Not allowed", "The address must be a path.")
        if self._connections >= MAX_CONNECTIONS:
            return self._notice(connection, 429, "Too many connections", "Close some tabs with previews.")
        self._connections += 1
        try:
            if preview.machine and (others := self._registry.others):
                work = others.forward(preview, origin, links, connection.scope, receive, send)
            else:
                work = forward(preview, Rewriter(preview.port, origin, links), connection.scope, receive, send)
            await _until(signed_out, work)
        except AppUnavailableError as error:
            is_repeatable = connection.scope.get("method") == "GET"
            return self._notice(connection, 502, "Waiting for the app", str(error), reloads=is_repeatable)
        finally:
            self._connections -= 1
        return None

    def _notice(
        self, connection: HTTPConnection, status: int, title: str, text: str, *, link: str = "", reloads: bool = False
    ) -> Response:
        if "text/html" not in connection.headers.get("accept", ""):
            return PlainTextResponse(f"{title}. {text}", status, OWN_HEADERS)
        page = render("running/notice.html", self._site, title=title, text=text, link=link, reloads=reloads)
        return HTMLResponse(page, status, OWN_HEADERS | ({"refresh": str(RELOAD_SECONDS)} if reloads else {}))


def _is_from_own_page(connection: HTTPConnection, origin: str, moorage_url: str) -> bool:
    """Checks `Origin`. A form may hide it, and Safari keeps it through the redirect that follows the sign-in."""
    given = connection.headers.get("origin", origin)
    if given in ("null", origin_of(moorage_url)):
        return connection.scope.get("method") == "GET" or connection.headers.get("sec-fetch-site") == "same-origin"
    return given == origin


async def forward(preview: PortPreview, rewriter: Rewriter, scope: Scope, receive: Receive, send: Send) -> None:
    """Passes a request or a socket to an app on this machine. Raises AppUnavailableError."""
    from server.preview import http_proxy, socket_proxy  # Their libraries load with the first preview.

    if scope["type"] == "http":
        await http_proxy.HttpExchange(preview, rewriter, scope, receive, send).run()
    else:
        await socket_proxy.relay(preview, rewriter, scope, receive, send)


async def _until(event: asyncio.Event, work: Coroutine[Any, Any, None]) -> None:
    """Runs the work, and cancels it if the event is set first."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
    finally:
        working.cancel()
        waiting.cancel()
        await asyncio.gather(working, waiting, return_exceptions=True)
