"""How a browser trades the token for a cookie: by a link, or on the sign-in page."""

import re
import zlib
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Form, Request
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response

from server.access import Device
from server.dependencies import SiteDep, parts_of
from web.templating import render

COOKIE_SECONDS = 400 * 24 * 3600  # The most that browsers allow.
LINK_SECRETS = ("token", "ticket")
BAD_TOKEN = "That is not the token. Moorage prints a sign-in link when it starts."
BAD_LINK = "That link is no longer valid. Enter the token, or use the link that Moorage printed when it started."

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
    if parts_of(request).access.is_token(token):
        return await _admit(request, _own_address(request, next))
    return HTMLResponse(render("signin.html", site, error=BAD_TOKEN, next=_own_address(request, next)), 401)


@router.post("/signout")
async def sign_out(request: Request, site: SiteDep) -> Response:
    if device := device_of(request):
        await parts_of(request).access.sign_out(device)
    response = RedirectResponse(f"{site.base}/signin", 303)
    _set_cookie(request, response, "")
    return response


def device_of(connection: HTTPConnection) -> Device | None:
    secret = connection.cookies.get(_cookie_name(connection))
    return parts_of(connection).access.device(secret) if secret else None


def is_link(connection: HTTPConnection) -> bool:
    return any(name in connection.query_params for name in LINK_SECRETS)


async def follow_link(connection: HTTPConnection) -> Response:
    """Any page's address signs a browser in when it carries the token or a ticket."""
    access, query = parts_of(connection).access, connection.query_params
    if access.is_token(query.get("token", "")) or access.redeem(query.get("ticket", "")):
        return await _admit(connection, _clean_address(connection))
    return to_form(connection, expired="1")


def to_form(connection: HTTPConnection, **query: str) -> Response:
    query["next"] = _clean_address(connection)
    return RedirectResponse(f"{parts_of(connection).site.base}/signin?{urlencode(query)}", 303)


async def _admit(connection: HTTPConnection, address: str) -> Response:
    response = RedirectResponse(address, 303)
    if not device_of(connection):
        secret = await parts_of(connection).access.sign_in(connection.headers.get("user-agent", ""))
        _set_cookie(connection, response, secret)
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


def _set_cookie(connection: HTTPConnection, response: Response, secret: str) -> None:
    parts, headers = parts_of(connection), connection.headers
    response.set_cookie(
        _cookie_name(connection),
        secret,
        max_age=COOKIE_SECONDS if secret else 0,
        path=parts.site.base or "/",
        httponly=True,
        samesite="lax",  # With `strict`, a link in a notification or a mail would open signed out.
        secure=connection.scope["scheme"] == "https"
        or headers.get("origin", "").startswith("https:")
        or parts.origins.is_https(headers.get("host", "")),
    )
