"""Passes an ASGI connection over a stream: `carry` runs where the client is, and `serve` where the application is."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broker.cluster.streams import Stream, StreamEndedError
from server.sockets.lifecycle import SIGNED_OUT, TRY_AGAIN

SCOPE_KEYS = ("type", "http_version", "method", "scheme", "path", "client", "server", "subprotocols", "headers")
SCOPE_BYTES = ("raw_path", "query_string")
PAYLOAD_KEYS = ("body", "bytes", "text")
LOST = 1006


class NoAnswerError(Exception):
    """The stream ended before an answer began. The other machine may have acted."""


async def carry(
    stream: Stream, scope: Scope, context: Any, receive: Receive, send: Send, signed_out: asyncio.Event | None = None
) -> None:
    """Returns when the answer is whole or the client has left, and closes the stream. Raises NoAnswerError.

    An answer that breaks off drops the client's connection, and a socket is closed so that its client tries again.
    """
    has_answered = False

    async def upward() -> None:
        with suppress(StreamEndedError):
            while not (message := await receive())["type"].endswith(".disconnect"):
                await stream.send(_encode(message))
            await stream.send(_encode(message))
            return
        await asyncio.Future()  # The answer may have come already, and the other direction still passes it on.

    async def downward() -> None:
        nonlocal has_answered
        while True:
            message = _decode(await stream.receive())
            has_answered = True
            await send(message)
            if _is_last(message):
                return

    async def until_signed_out() -> int:
        await (signed_out or asyncio.Event()).wait()
        return SIGNED_OUT

    tasks: list[asyncio.Task[int | None]] = []
    try:
        await stream.send(_encode(_head(scope, context)))
        tasks += [asyncio.create_task(it) for it in (upward(), downward(), until_signed_out())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        code = done.pop().result()
    except StreamEndedError:
        if not has_answered:
            raise NoAnswerError from None
        code = TRY_AGAIN
    except OSError:  # The client has left.
        code = None
    finally:
        stream.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if code and scope["type"] == "websocket":
        with suppress(OSError):
            await send({"type": "websocket.close", "code": code})


async def accept(stream: Stream) -> tuple[Scope, Any]:
    """Returns the scope and the context that `carry` was given. Raises StreamEndedError."""
    head = _decode(await stream.receive())
    context = head.pop("context")
    scope = {
        **head,
        **{key: head[key].encode("latin-1") for key in SCOPE_BYTES},
        "asgi": {"version": "3.0", "spec_version": "2.4"},  # From 2.4 on, a send to a client that has left raises.
        "extensions": {"websocket.http.response": {}},
        "root_path": "",
        "state": {},
    }
    return scope, context


async def serve(stream: Stream, app: ASGIApp, scope: Scope) -> None:
    """Runs the application. If the stream ends, the application sees a client that has left, and is not cancelled."""

    async def receive() -> Message:
        try:
            return _decode(await stream.receive())
        except StreamEndedError:
            return {"type": f"{scope['type']}.disconnect", "code": LOST}

    async def send(message: Message) -> None:
        await stream.send(_encode(message))

    await app(scope, receive, send)


def _head(scope: Scope, context: Any) -> Message:
    head = {key: scope[key] for key in SCOPE_KEYS if key in scope}
    return {**head, **{key: scope[key].decode("latin-1") for key in SCOPE_BYTES}, "context": context}


def _is_last(message: Message) -> bool:
    return message["type"] == "websocket.close" or (message["type"].endswith(".body") and not message.get("more_body"))


def _encode(message: Message) -> bytes:
    """Returns a line of JSON, and after it the message's payload as it is."""
    fields = {key: value for key, value in message.items() if key not in PAYLOAD_KEYS}
    if "headers" in fields:
        fields["headers"] = [[part.decode("latin-1") for part in pair] for pair in fields["headers"] or ()]
    key = next((key for key in PAYLOAD_KEYS if message.get(key) is not None), None)
    payload: bytes = b"" if key is None else message[key].encode() if key == "text" else message[key]
    return json.dumps([fields, key]).encode() + b"\n" + payload


def _decode(data: bytes) -> Message:
    line, _, payload = data.partition(b"\n")
    fields, key = json.loads(line)
    message: Message = fields
    if "headers" in message:
        message["headers"] = [tuple(part.encode("latin-1") for part in pair) for pair in message["headers"]]
    if key:
        message[key] = payload.decode() if key == "text" else payload
    return message
