"""How a browser trades the token for a cookie: by a link, or on the sign-in page."""

import re
import zlib
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Form, Request
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response

from server.access import Device, Visitor
from server.dependencies import SiteDep, parts_of
from server.throttle import Throttled
from tools.text import valid
from web.templating import render

COOKIE_SECONDS = 400 * 24 * 3600  # The most that browsers allow.
LINK_SECRETS = ("token", "ticket")
BAD_TOKEN = "That is not the token. On the server, “moorage token” prints a sign-in link."
BAD_LINK = "That link is no longer valid. Enter the token, or get a new link with “moorage token” on the server."

router = APIRouter(include_in_schema=False)


@router.get("/signin")
async def show_form(request: Request, site: SiteDep, next: str = "", expired: bool = False) -> Response:
    if parts_of(request).access.is_anonymous or device_of(request):
        return RedirectResponse(_own_address(request, next), 303)
    error = BAD_LINK if expired else None
    return HTMLResponse(render("signin.html", site, error=error, next=_own_address(request, next)))


@router.post("/signin")
async def sign_in(
    request: Request, site: SiteDep, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = ""
) -> Response:
    address = _own_address(request, next)
    try:
        if await is_token(request, token):
            return await _admit(request, address)
    except Throttled as refusal:
        return HTMLResponse(render("signin.html", site, error=refusal.detail, next=address), 429, refusal.headers)
    return HTMLResponse(render("signin.html", site, error=BAD_TOKEN, next=address), 401)


@router.post("/signout")
async def sign_out(request: Request, site: SiteDep) -> Response:
    if device := device_of(request):
        await revoke(request, device)
    response = RedirectResponse(f"{site.base}/signin", 303)
    set_cookie(request, response, "")
    return response


async def revoke(connection: HTTPConnection, device: Device) -> None:
    """The addresses of previews that it has seen would let it go on reading files, so they end too."""
    parts = parts_of(connection)
    await parts.access.sign_out(device)
    parts.passes.withdraw()


def device_of(connection: HTTPConnection) -> Device | None:
    secret = connection.cookies.get(_cookie_name(connection))
    return parts_of(connection).access.device(secret) if secret else None


def visitor_of(connection: HTTPConnection) -> Visitor:
    """Uvicorn takes the address from X-Forwarded-For if a proxy on this machine sent that."""
    address = connection.client.host.removeprefix("::ffff:") if connection.client else ""
    return Visitor(valid(connection.headers.get("user-agent", "")[:300]), valid(address[:60]))


async def is_token(connection: HTTPConnection, text: str) -> bool:
    """Raises Throttled."""
    parts = parts_of(connection)
    return await parts.throttle.check(visitor_of(connection).address, text, parts.access.is_token)


def is_https(connection: HTTPConnection) -> bool:
    return (
        connection.scope["scheme"] == "https"
        or connection.headers.get("origin", "").startswith("https:")
        or parts_of(connection).origins.is_https(connection.headers.get("host", ""))
    )


def is_link(connection: HTTPConnection) -> bool:
    return any(name in connection.query_params for name in LINK_SECRETS)


async def follow_link(connection: HTTPConnection) -> Response:
    """Any page's address signs a browser in when it carries the token or a ticket."""
    access, query = parts_of(connection).access, connection.query_params
    if access.redeem(query.get("ticket", "")) or ("token" in query and await is_token(connection, query["token"])):
        return await _admit(connection, _clean_address(connection))
    return to_form(connection, expired="1")


def to_form(connection: HTTPConnection, **query: str) -> Response:
    query["next"] = _clean_address(connection)
    return RedirectResponse(f"{parts_of(connection).site.base}/signin?{urlencode(query)}", 303)


def set_cookie(connection: HTTPConnection, response: Response, secret: str) -> None:
    response.set_cookie(
        _cookie_name(connection),
        secret,
        max_age=COOKIE_SECONDS if secret else 0,
        path=parts_of(connection).site.base or "/",
        httponly=True,
        samesite="lax",  # With `strict`, a link in a notification or a mail would open signed out.
        secure=is_https(connection),
    )


async def _admit(connection: HTTPConnection, address: str) -> Response:
    response = RedirectResponse(address, 303)
    if not device_of(connection):
        secret = await parts_of(connection).access.sign_in(visitor_of(connection))
        set_cookie(connection, response, secret)
    return response


def _clean_address(connection: HTTPConnection) -> str:
    query = urlencode([pair for pair in connection.query_params.multi_items() if pair[0] not in LINK_SECRETS])
    path = parts_of(connection).site.base + quote(connection.scope["path"])
    return _own_address(connection, f"{path}?{query}" if query else path)


def _own_address(connection: HTTPConnection, address: str) -> str:
    """The address if it surely leads to this Moorage, else the first page. Browsers read `//` and `/\\` as a host."""
    start = f"{parts_of(connection).site.base}/"
    is_own = re.fullmatch(re.escape(start) + r"(?![/.])[!-\[\]-~]{0,2000}", address)
    return address if is_own else start


def _cookie_name(connection: HTTPConnection) -> str:
    """Browsers share cookies between the ports of a host, so each address has a name of its own."""
    address = connection.headers.get("host", "").lower() + parts_of(connection).site.base
    return f"moorage-{zlib.crc32(address.encode()):08x}"
