"""Checks the host, origin, credentials and size of every request and socket, and sets the security headers."""

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broker.models.settings.authorizations import CALLBACK_PATH
from server.auth import credentials
from server.auth.origins import Origins
from server.auth.signin import CHALLENGE, SignIn
from server.auth.throttle import ThrottledError
from server.middleware.errors import ErrorReport, report_error, wants_json
from server.middleware.limits import (
    GUEST_FOLDER,
    MAX_BODY_BYTES,
    MAX_UNAUTHENTICATED_BODY_BYTES,
    SocketLimit,
    limit_body,
)
from web.site import Site

SIGN_IN_PATHS = frozenset({"/signin", "/signin/device", "/signout"})
PUBLIC_PATHS = frozenset({"/healthz", "/manifest.webmanifest", CALLBACK_PATH})  # The callback checks its `state`.
PUBLIC_FOLDERS = ("/static/", "/preview/")  # A preview's address holds a grant, which its route checks.
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

# A route that sets one of these itself keeps its own.
DEFAULT_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # With `no-referrer`, a form's Origin would be `null`.
    "x-content-type-options": "nosniff",
}
GUEST_HEADERS = {"referrer-policy": "no-referrer", "x-robots-tag": "noindex, nofollow, noarchive"}
NO_CREDENTIALS = ErrorReport(
    401, "unauthorized", "Sign in, or send the token as `Authorization: Bearer TOKEN`.", CHALLENGE
)


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, site: Site, origins: Origins, signin: SignIn) -> None:
        self._app = app
        self._site = site
        self._origins = origins
        self._signin = signin
        self._sockets = SocketLimit()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        site: Site = connection.state.bridged.site if is_bridged(scope) else self._site
        has_answered = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if message["type"] == "http.response.start":
                _add_default_headers(MutableHeaders(scope=message))
                if scope["path"].startswith(GUEST_FOLDER):
                    MutableHeaders(scope=message).update(GUEST_HEADERS)
            elif message["type"] == "websocket.accept":
                credentials.choose_protocol(scope, message)
            await send(message)

        try:
            if not is_bridged(scope) and (answer := await self._intercept(connection)):
                await answer(scope, receive, send_with_headers)
            elif scope["type"] == "http":
                await self._app(scope, limit_body(connection, receive, connection.state.body_limit), send_with_headers)
            else:
                with self._sockets.reserve(scope["path"]):
                    await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if has_answered:
                raise
            await report_error(error).response(connection, site)(scope, receive, send_with_headers)

    async def _intercept(self, connection: HTTPConnection) -> Response | None:
        """Returns the response to a request that must not reach the routes, or else None."""
        _strip_base(connection.scope, self._site.base)
        if connection.scope.get("method") == "POST" and connection.scope["path"].startswith("/hooks/"):
            # Only its signature counts, which no browser adds by itself. So any tunnel may bring it, under any name.
            connection.state.body_limit = MAX_UNAUTHENTICATED_BODY_BYTES
            return None
        if error := self._check_host_and_origin(connection):
            return error.response(connection, self._site)
        credentials.identify(connection, self._signin.authenticator, self._site.base)
        connection.state.body_limit = MAX_UNAUTHENTICATED_BODY_BYTES
        path: str = connection.scope["path"]
        if path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS):
            return None
        if path.startswith(GUEST_FOLDER):  # Its routes check the link's secret.
            return None
        is_authenticated = await self._authenticate(connection)
        is_page_request = connection.scope.get("method") in ("GET", "HEAD") and not wants_json(connection)
        if is_page_request and "token" in connection.query_params:
            return await self._signin.follow_link(connection, is_authenticated=is_authenticated)
        if is_authenticated:
            connection.state.body_limit = MAX_BODY_BYTES
            return None
        if _is_navigation(connection):
            return self._signin.loader(is_api=wants_json(connection))
        if path in SIGN_IN_PATHS:
            return None
        if is_page_request:
            return self._signin.redirect_to_form(connection)
        return NO_CREDENTIALS.response(connection, self._site)

    def _check_host_and_origin(self, connection: HTTPConnection) -> ErrorReport | None:
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        remedy = "If that is your own proxy or tunnel, set MOORAGE_PUBLIC_URL to its address"
        if not self._origins.knows_host(host):
            return ErrorReport(403, "foreign_host", f"Moorage does not answer to the name {host[:100]!r}. {remedy}.")
        if origin is None or connection.scope.get("method") in SAFE_METHODS or self._origins.knows_origin(origin, host):
            return None
        message = f"Moorage takes no requests from {origin[:100]!r}. {remedy}, or add it to MOORAGE_ALLOWED_ORIGINS."
        return ErrorReport(403, "foreign_origin", message)

    async def _authenticate(self, connection: HTTPConnection) -> bool:
        """Checks the credentials, and stores the event that is set when they are revoked. Raises ThrottledError."""
        authenticator = self._signin.authenticator
        # The device comes first, since a proxy may add an Authorization of its own.
        if device := credentials.device_of(connection):
            connection.state.signed_out = device.signed_out
            return True
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        try:
            is_authenticated = authenticator.is_anonymous or (
                scheme.lower() == "bearer" and await self._signin.is_token(connection, token)
            )
        except ThrottledError:
            # A signed-in browser cannot prove that yet, and other guesses from its address must not lock it out.
            if _is_navigation(connection) or connection.scope["path"] in SIGN_IN_PATHS:
                return False
            raise
        connection.state.signed_out = authenticator.token_replaced
        return is_authenticated


def is_bridged(scope: Scope) -> bool:
    """Says whether another machine has checked this request and passed it on. No client can set that."""
    return "bridged" in scope.get("state", ())


def _strip_base(scope: Scope, base: str) -> None:
    """Removes the sub-path from the request's path, unless the proxy has done so."""
    if base and f"{scope['path']}/".startswith(f"{base}/"):
        scope["path"] = scope["path"].removeprefix(base) or "/"


def _add_default_headers(headers: MutableHeaders) -> None:
    # The loader shows an answer as its own content only if that would have run under the same policy anyway.
    if "content-security-policy" not in headers and headers.get("content-type", "").startswith("text/html"):
        headers["moorage-page"] = "1"
    for name, value in DEFAULT_HEADERS.items():
        headers.setdefault(name, value)


def _is_navigation(connection: HTTPConnection) -> bool:
    """Says whether a browser is opening this address in a tab. Plain HTTP has no `Sec-Fetch-Mode` to go by."""
    headers = connection.headers
    is_from_a_script = credentials.HEADER in headers or "hx-request" in headers
    return connection.scope.get("method") == "GET" and "text/html" in headers.get("accept", "") and not is_from_a_script
