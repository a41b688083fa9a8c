"""Leads a browser from the token to a signed-in device, and signs it out again.

The token, in a link or in the form, leads to a page's address with a ticket in its fragment. The loader there trades
the ticket for the device's secret, which server/auth/credentials.py then looks for in every request.
"""

import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response

from broker.workspaces.files.previews import PreviewGrants
from server.auth.authenticator import Authenticator, ClientInfo, Device
from server.auth.throttle import Throttle
from tools.common.text import valid
from web.site import Site
from web.templating import render

CHALLENGE = {"WWW-Authenticate": "Bearer"}


def client_of(connection: HTTPConnection) -> ClientInfo:
    """Returns who sent a request. Uvicorn takes the address from X-Forwarded-For if a local proxy sent that."""
    address = connection.client.host.removeprefix("::ffff:") if connection.client else ""
    return ClientInfo(valid(connection.headers.get("user-agent", "")[:300]), valid(address[:60]))


def with_ticket(address: str, ticket_secret: str) -> str:
    """Makes a page's address sign a browser in. A fragment is not sent, so no proxy can log the ticket."""
    return f"{address}#ticket={ticket_secret}"


@dataclass(frozen=True)
class SignIn:
    authenticator: Authenticator
    previews: PreviewGrants
    site: Site
    throttle: Throttle = field(default_factory=Throttle)

    async def is_token(self, connection: HTTPConnection, text: str) -> bool:
        """Checks a token, and counts a wrong one against the sender. Raises ThrottledError."""
        return await self.throttle.check(client_of(connection).address, text, self.authenticator.is_token)

    async def sign_out(self, device: Device) -> None:
        """Signs a device out, and revokes all previews, whose addresses would let it go on reading files."""
        await self.authenticator.sign_out(device)
        self.previews.revoke_all()

    async def follow_link(self, connection: HTTPConnection, *, is_authenticated: bool) -> Response:
        """Answers a page's address that holds the token. A client that is authenticated already needs no ticket."""
        if is_authenticated:
            return RedirectResponse(self._address_without_token(connection), 303)
        if await self.is_token(connection, connection.query_params["token"]):
            return await self.redirect_with_ticket(self._address_without_token(connection))
        return self.redirect_to_form(connection, expired="1")

    async def redirect_with_ticket(self, address: str) -> Response:
        secret, _ = await self.authenticator.issue_ticket()
        return RedirectResponse(with_ticket(address, secret), 303)

    def redirect_to_form(self, connection: HTTPConnection, **query: str) -> Response:
        query["next"] = self._address_without_token(connection)
        return RedirectResponse(f"{self.site.base}/signin?{urlencode(query)}", 303)

    def loader(self, *, is_api: bool) -> Response:
        """Returns an empty page whose script requests the same address again, with the device's secret."""
        page = render("loader.html", self.site, now=int(time.time()), is_api=is_api)
        # Under /api/ the status must be an error, or a download would save this page in place of the file.
        return HTMLResponse(page, 401, CHALLENGE) if is_api else HTMLResponse(page)

    def safe_redirect(self, address: str) -> str:
        """Returns the address if it surely leads to this server, and else the home page."""
        start, address = f"{self.site.base}/", address.partition("#")[0]
        # Browsers read what follows `//` or `/\` as a host.
        is_own = re.fullmatch(re.escape(start) + r"(?![/.])[!-\[\]-~]{0,2000}", address)
        return address if is_own else start

    def _address_without_token(self, connection: HTTPConnection) -> str:
        query = urlencode([pair for pair in connection.query_params.multi_items() if pair[0] != "token"])
        path = self.site.base + quote(connection.scope["path"])
        return self.safe_redirect(f"{path}?{query}" if query else path)
