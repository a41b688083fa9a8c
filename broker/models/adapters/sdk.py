"""Sends a request through an official SDK and reads the raw stream, which costs half of what its typed events do."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

import httpx2
from pydantic_core import to_json

from broker.models.adapters.answer import MAX_CHARACTERS, Json, PartialAnswer
from broker.models.adapters.batching import Batching
from broker.models.adapters.connections import Response, client_settings, expect_stream
from broker.models.adapters.errors import CUT_OFF, NO_STREAM, ProviderError, error_from_response
from broker.models.adapters.omissions import without
from broker.models.exchange import Credentials, ModelReply, ModelRequest
from tools.common import json_text

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

DRAIN_SECONDS = 1
# httpx imports these during its first request, which would block the event loop. `connect()` runs in a thread.
LOADED_ON_FIRST_REQUEST = ("anyio._backends._asyncio", "httpcore2._backends.anyio", "encodings.idna")


class AnswerReader(Protocol):
    """Reads one API's stream of events into an answer."""

    ended: bool
    """Whether the last event has come."""

    def read(self, event: Json) -> None: ...

    def reply(self) -> ModelReply | None:
        """Returns the answer, or None if it is unfinished."""


@dataclass(frozen=True)
class ApiFormat:
    default_base_url: str
    path: str
    headers: Callable[[ModelRequest, str | None], Mapping[str, str]]
    body: Callable[[ModelRequest], Json]
    reader: Callable[[ModelRequest, PartialAnswer], AnswerReader]


class SdkAdapter:
    def __init__(self, client: "AsyncOpenAI | AsyncAnthropic", omit: object, format: ApiFormat) -> None:
        self._client = client
        self._format = format
        # An SDK adds headers from the environment, which are meant for its maker and not for every address.
        self._headers: dict[str, Any] = {name.lower(): omit for name in ("authorization", *client.default_headers)}
        self._headers |= {"accept": "application/json", "content-type": "application/json"}
        self._headers["user-agent"] = client.user_agent

    async def ask(self, request: ModelRequest, credentials: Credentials, answer: PartialAnswer) -> ModelReply:
        base = httpx2.URL(request.model.base_url or self._format.default_base_url)
        headers = self._headers | dict(self._format.headers(request, credentials.key))
        response = await self._client.post(
            str(base.copy_with(path=base.path.rstrip("/") + self._format.path)),
            cast_to=httpx2.Response,
            content=to_json(without(self._format.body(request), request.model.omitted_fields)),
            options={"headers": headers | {name.lower(): value for name, value in credentials.headers.items()}},
            stream=True,
        )
        async with aclosing(response):
            return await _read(response, self._format.reader(request, answer), answer)

    async def close(self) -> None:
        await self._client.close()


class HttpClient(httpx2.AsyncClient):
    def __init__(self, check: Callable[[Response], Awaitable[None]] = expect_stream) -> None:
        for module in LOADED_ON_FIRST_REQUEST:
            import_module(module)
        super().__init__(**client_settings(httpx2, check))

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Sends a request, and once more if the server closed the kept connection just then, as llama.cpp does."""
        steps: set[str] = set()

        async def trace(step: str, details: object) -> None:
            steps.add(step)

        request.extensions["trace"] = trace
        try:
            return await super().send(request, **options)
        except (httpx2.RemoteProtocolError, httpx2.NetworkError):
            if steps & {"connection.connect_tcp.started", "http11.receive_response_headers.complete"}:
                raise
        return await super().send(request, **options)


class WatchedStream(httpx2.AsyncByteStream):
    """Reports each piece of a response. Keep-alives are comments, which the parser of events drops."""

    def __init__(self, stream: httpx2.AsyncByteStream, on_data: Callable[[], None]) -> None:
        self._stream = stream
        self._on_data = on_data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with aclosing(cast(AsyncGenerator[bytes], aiter(self._stream))) as chunks:
            async for chunk in chunks:
                self._on_data()
                yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def bearer(request: ModelRequest, key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


async def _read(response: httpx2.Response, reader: AnswerReader, answer: PartialAnswer) -> ModelReply:
    labelled = "text/event-stream" in response.headers.get("content-type", "")
    response.headers["content-type"] = "text/event-stream"  # home-made servers call their streams plain text
    response.stream = WatchedStream(cast(httpx2.AsyncByteStream, response.stream), answer.reset_timeout)
    source = aiter(httpx2.EventSource(response, max_event_size=4 * MAX_CHARACTERS))
    has_events, batching = False, Batching(answer.on_pause)
    async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
        async for event in events:
            has_events = True
            if event.data == "[DONE]":
                break
            _read_event(event, reader)
            answer.reset_timeout()
            if reader.ended:
                break
            await batching.after_event()
        if (reply := reader.reply()) is None:
            raise (
                ProviderError("connection", CUT_OFF) if has_events or labelled else ProviderError("address", NO_STREAM)
            )
        # A connection can be used again only once its response has been read to the end.
        with suppress(TimeoutError, httpx2.TransportError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await anext(events, None)
                await anext(events, None)
    return reply


def _read_event(event: httpx2.ServerSentEvent, reader: AnswerReader) -> None:
    if event.event == "error":
        raise error_from_response(None, event.data)
    if not event.data:
        return
    try:
        data = json_text.parse(event.data, is_document=True)
        is_error = data.get("error") or data.get("type") == "error" or data.get("object") == "error"
        if is_error and not _is_output_limit(data):
            raise error_from_response(None, event.data)
        reader.read(data)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ProviderError("server", f"It sent an event that cannot be read: {event.data}") from None


def _is_output_limit(event: Json) -> bool:
    """Returns whether this is the error that OpenRouter adds, with the usage, to an answer that ended with "length"."""
    error = event.get("error")
    return bool(event.get("usage")) and isinstance(error, dict) and error.get("message") == "Token limit reached"
