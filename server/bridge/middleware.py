"""Sends a request that has passed this machine's checks on to the machine that it is for."""

from collections import deque
from contextlib import ExitStack, suppress

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broker.cluster.cluster import Cluster
from broker.cluster.streams import Stream, Streams
from broker.errors import MachineAwayError
from server.auth import credentials
from server.bridge import relay
from server.bridge.callers import REQUESTS, Caller
from server.bridge.routing import Addressee, Router
from server.dependencies import AppState
from server.middleware.limits import TooManyGuestsError, allow_upload
from server.middleware.security import is_bridged
from tools.common import json_text

CREDENTIALS = (b"authorization", b"proxy-authorization", b"cookie", credentials.HEADER.encode())
MAX_UNAUTHENTICATED = 500
NO_LIMIT = 2**63


class BridgeMiddleware:
    def __init__(self, app: ASGIApp, state: AppState, cluster: Cluster, streams: Streams, router: Router) -> None:
        self._app = app
        self._state = state
        self._cluster = cluster
        self._streams = streams
        self._router = router
        self._unauthenticated = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if is_bridged(scope):  # It goes no further, even if its session has moved meanwhile.
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        is_signed_in = hasattr(connection.state, "signed_out")
        addressee = await self._router.addressee(connection, is_signed_in=is_signed_in)
        if (scope.get("method"), scope["path"]) == ("POST", "/api/sessions"):
            machine, receive = await _machine_in_body(receive)
            addressee = Addressee(machine, is_named=True) if machine else addressee
        if addressee is None or addressee.machine == self._cluster.name:
            await self._app(scope, receive, send)
            return
        if not is_signed_in and self._unauthenticated >= MAX_UNAUTHENTICATED:  # They must leave the person room.
            raise TooManyGuestsError
        self._unauthenticated += not is_signed_in
        try:
            is_answered = await self._forward(connection, addressee, receive, send)
        finally:
            self._unauthenticated -= not is_signed_in
        if not is_answered:
            await self._app(scope, receive, send)

    async def _forward(self, connection: HTTPConnection, to: Addressee, receive: Receive, send: Send) -> bool:
        """Passes a request on. Returns False if this machine should answer as well as it can. Raises RequestError."""
        if (stream := await self._open(to)) is None:
            return False
        scope, caller = connection.scope, Caller.of(connection, self._state)
        headers = [(name, value) for name, value in scope["headers"] if name not in CREDENTIALS]
        allow_upload(connection, NO_LIMIT)  # The other machine knows the route, and so its limit.
        with ExitStack() as stack:
            signed_out = None
            if scope["type"] == "websocket":
                watched = to.share and stack.enter_context(self._state.broker.shares.watch(to.share))
                signed_out = watched or getattr(connection.state, "signed_out", None)
            try:
                await relay.carry(stream, {**scope, "headers": headers}, caller.model_dump(), receive, send, signed_out)
            except relay.NoAnswerError:
                if scope.get("method") in ("GET", "HEAD") and not to.is_named:
                    return False
                message = f"The machine {to.machine} went out of reach before it answered. It may have done that."
                raise MachineAwayError(message) from None
        return True

    async def _open(self, to: Addressee) -> Stream | None:
        if to.is_named:
            return await self._streams.open(to.machine, REQUESTS)
        if self._cluster.is_reachable(to.machine):
            with suppress(MachineAwayError):
                return await self._streams.open(to.machine, REQUESTS)
        return None


async def _machine_in_body(receive: Receive) -> tuple[str | None, Receive]:
    """Reads a new session's fields. Returns its machine, and a `receive` that gives the body again."""
    messages = deque([await receive()])
    while messages[-1].get("more_body"):
        messages.append(await receive())
    if messages[-1]["type"] != "http.request":
        raise ClientDisconnect

    async def receive_again() -> Message:
        return messages.popleft() if messages else await receive()

    try:
        machine = json_text.parse(b"".join(it.get("body", b"") for it in messages))["machine"]
    except (ValueError, LookupError, TypeError):
        machine = None  # The route says what is wrong.
    return machine if isinstance(machine, str) else None, receive_again
