"""The stdio and HTTP transports. Each limits a message's size and records why it failed, in `problem`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from tools.common.text import human_size
from tools.extensions.mcp.credentials import TOO_NARROW, ServerLogin
from tools.extensions.mcp.target import Endpoint, Program
from tools.shell.child_process import MESSAGE_BYTES, ChildBrokenError, ChildProcess

CONNECT_SECONDS = 15
MAX_CHALLENGE = 4000
STRAY_LINE_SECONDS = 0.001
AUTH_HINT = " Check the key in its headers."
HINTS = {401: AUTH_HINT, 403: AUTH_HINT, **dict.fromkeys((404, 405), " Check its url, which often ends in /mcp.")}


class Stdio:
    """Runs a server as a child process. The SDK's transport leaves it running after kill -9, and reports no exit."""

    def __init__(self, program: Program, on_end: Callable[[], None]) -> None:
        self.problem: str | None = None
        self._program = program
        self._on_end = on_end
        self._child: ChildProcess | None = None

    @property
    def output(self) -> str:
        return self._child.output if self._child else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        incoming, to_read = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_write, outgoing = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with incoming, suppress(anyio.BrokenResourceError):
                try:
                    while True:
                        await incoming.send(await _next_message(child))
                except ChildBrokenError as error:
                    self.problem = str(error)
                    self._on_end()

        async def write() -> None:
            async for each in outgoing:
                child.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

        with incoming, to_read, to_write, outgoing:
            child = self._child = await ChildProcess.start(
                self._program.command, self._program.folder, self._program.environment
            )
            pumps = [asyncio.create_task(read()), asyncio.create_task(write())]
            try:
                yield to_read, to_write
            finally:
                for pump in pumps:
                    pump.cancel()
                await child.stop()


async def _next_message(child: ChildProcess) -> SessionMessage:
    while True:
        line = await child.receive()
        try:
            return SessionMessage(jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False))
        except ValueError:
            # Many servers log to stdout. A flood of that must not hold up the event loop.
            child.add_output(line)
            await asyncio.sleep(STRAY_LINE_SECONDS)


class Http:
    output = ""

    def __init__(self, endpoint: Endpoint) -> None:
        self.problem: str | None = None
        self._endpoint = endpoint

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        http = await asyncio.to_thread(  # It reads the certificates.
            httpx2.AsyncClient,
            headers=self._endpoint.headers,
            auth=_BearerAuth(self._endpoint.login, self._note_status) if self._endpoint.login else None,
            timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
            event_hooks={"response": [self._inspect]},
        )
        transport = streamable_http_client(
            self._endpoint.url, http_client=http, max_sse_event_size=MESSAGE_BYTES, keep_open_on_network_error=True
        )
        async with http, transport as streams:
            yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        """Records an error status, which the SDK drops, and limits the body, which the SDK reads at any size."""
        self._note_status(response)
        if response.request.method == "POST" and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _LimitedStream(response.stream, self)

    def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        status = response.status_code
        refusal = f"It answered with HTTP status {status}.{HINTS.get(status, '')}" if response.is_error else None
        self.problem = self._note_challenge(response) or refusal

    def _note_challenge(self, response: httpx2.Response) -> str | None:
        """Tells the login if the server asks for a sign-in. Returns what to tell the person if it does."""
        login, challenge = self._endpoint.login, response.headers.get("www-authenticate", "")[:MAX_CHALLENGE]
        if login is None:
            return None
        if response.is_success and "authorization" in response.request.headers and TOO_NARROW not in login.challenge:
            login.challenge = ""
        if not (response.status_code == 401 or (response.status_code == 403 and TOO_NARROW in challenge)):
            return None
        login.challenge = challenge or "Bearer"
        may_be_a_wrong_key = self._endpoint.headers and not login.is_signed_in
        return login.problem + (
            " Or check the key in its headers, which got HTTP status 401." if may_be_a_wrong_key else ""
        )


class _BearerAuth(httpx2.Auth):
    """Sends the login's token. After a 401, which means that nothing ran, it tries once more with a new one."""

    def __init__(self, login: ServerLogin, on_no_new_token: Callable[[httpx2.Response], None]) -> None:
        self._login = login
        self._on_no_new_token = on_no_new_token

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if token := await self._login.access_token():
            request.headers["authorization"] = f"Bearer {token}"
        response = yield request
        if not (token and response.status_code == 401):
            return
        if renewed := await self._login.access_token(token):
            request.headers["authorization"] = f"Bearer {renewed}"
            yield request
        else:
            self._on_no_new_token(response)  # The login now knows why.


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, transport: Http) -> None:
        self._stream = stream
        self._transport = transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MESSAGE_BYTES:
                self._transport.problem = f"It sent a message of more than {human_size(MESSAGE_BYTES)}."
                raise httpx2.StreamError(self._transport.problem)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
