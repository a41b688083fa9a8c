"""Runs a socket's tasks side by side until one of them returns the code to close with."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from broker.errors import NotFoundError, OtherMachineError, StoreUnavailableError

TRY_AGAIN = 1013
SIGNED_OUT = 4401
NO_SUCH_SESSION = 4404

CloseCode = int | None
"""What to close with, or None if the client has left."""


async def accept_and_close(socket: WebSocket, serve: Callable[[], Awaitable[CloseCode]]) -> None:
    """Accepts a socket, serves it, and closes it with the code that `serve` returns or that its error calls for."""
    with suppress(WebSocketDisconnect):
        # Accepted first, because a browser can read a close code but not the status of a refused handshake.
        await socket.accept()
        try:
            code = await serve()
        except NotFoundError:
            code = NO_SUCH_SESSION
        except (StoreUnavailableError, OtherMachineError):
            code = TRY_AGAIN
        if code:
            await socket.close(code)


@asynccontextmanager
async def running_tasks(
    socket: WebSocket, *loops: Coroutine[Any, Any, CloseCode]
) -> AsyncIterator[list[asyncio.Task[CloseCode]]]:
    """Runs the loops as tasks for the length of the block, with one more that ends when the client is signed out."""
    tasks = [asyncio.create_task(each) for each in (*loops, close_when(socket.state.signed_out, SIGNED_OUT))]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def first_close_code(tasks: list[asyncio.Task[CloseCode]]) -> CloseCode:
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()


async def close_when(event: asyncio.Event, code: int) -> CloseCode:
    await event.wait()
    return code
