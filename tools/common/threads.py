"""Runs blocking work in a thread, where `asyncio.to_thread` would stop waiting too early or too late."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread_to_end(work: Callable[[], T]) -> T:
    """Runs work in a thread, and waits for its end even if the caller is cancelled."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


async def in_daemon_thread(work: Callable[[], T], name: str) -> T:
    """Runs work in a thread of its own, so that it holds up neither other work nor the server's exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return await asyncio.wrap_future(future)
