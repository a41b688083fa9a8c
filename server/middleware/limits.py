"""Limits the size of a request's body, the number of open sockets, and the work that guests cause."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive

from broker.errors import RequestError
from tools.common import json_text
from tools.common.text import KB, MB, human_size

MAX_BODY_BYTES = 8 * MB  # A prompt of 1 MB takes up to six when JSON escapes it.
MAX_UNAUTHENTICATED_BODY_BYTES = 64 * KB
MAX_PAYLOAD_BYTES = 1 * MB
MAX_SOCKETS = 2000
MAX_LIVE_VIEWS = 100
GUEST_FOLDER = "/shared/"
MAX_GUESTS = 100
MAX_GUESTS_PER_LINK = 25
MAX_WAITING_PER_LINK = 64


def allow_upload(connection: HTTPConnection, limit: int) -> None:
    """Raises the limit on a request's body for a file. Call it before reading any of the body."""
    connection.state.upload_limit = limit


def limit_body(connection: HTTPConnection, receive: Receive, usual_limit: int) -> Receive:
    """Returns a `receive` that raises HTTPException as soon as the body is known to be past a limit."""
    declared, received = int(connection.headers.get("content-length", 0)), 0
    is_json = "json" in connection.headers.get("content-type", "").lower()
    body = bytearray()

    async def receive_within_limits() -> Message:
        nonlocal received
        upload_limit = getattr(connection.state, "upload_limit", None)
        _check_size(declared, upload_limit or usual_limit)
        message = await receive()
        received += len(chunk := message.get("body", b""))
        _check_size(received, upload_limit or usual_limit)
        if is_json and not upload_limit:
            body.extend(chunk)
            if not message.get("more_body"):
                _check_shape(body)
                body.clear()
        return message

    return receive_within_limits


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"That is too large: the limit is {human_size(limit)}.")


def _check_shape(body: bytearray) -> None:
    try:
        json_text.check(body)
    except json_text.JsonTooComplexError as error:
        raise HTTPException(400, f"The body {error}.") from None


class TooManySocketsError(RequestError):
    def __init__(self, limit: int, kind: str) -> None:
        super().__init__("too_many_sockets", f"{limit:,} {kind} are open, which is the limit. Close some tabs.")


class SocketLimit:
    """Counts open sockets. Live views and guests are counted apart, so that they never keep a tab from its session."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    @contextmanager
    def reserve(self, path: str) -> Iterator[None]:
        """Counts a socket as open for the length of the block. Raises TooManySocketsError."""
        is_live_view = "/screens/" in path or "/terminals/" in path
        limit, kind = (MAX_LIVE_VIEWS, "live views") if is_live_view else (MAX_SOCKETS, "sockets")
        if path.startswith(GUEST_FOLDER):
            limit, kind = MAX_GUESTS, "shared views"
        if self._open[kind] >= limit:
            raise TooManySocketsError(limit, kind)
        self._open[kind] += 1
        try:
            yield
        finally:
            self._open[kind] -= 1


class TooManyGuestsError(HTTPException):
    def __init__(self) -> None:
        super().__init__(429, "This link is busy. Try again in a moment.", {"Retry-After": "1"})


class GuestWork:
    """Serves one guest at a time, so that guests together can occupy only one thread."""

    def __init__(self) -> None:
        self._waiting: Counter[str] = Counter()
        self._serving = asyncio.Lock()

    @asynccontextmanager
    async def turn(self, link: str) -> AsyncIterator[None]:
        """Waits for the guests who came before. Raises TooManyGuestsError."""
        if self._waiting[link] >= MAX_WAITING_PER_LINK:
            raise TooManyGuestsError
        self._waiting[link] += 1
        try:
            async with self._serving:
                yield
        finally:
            self._waiting -= Counter([link])


guest_work = GuestWork()
