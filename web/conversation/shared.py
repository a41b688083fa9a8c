"""Renders off the loop, once for all the tabs that need the same thing at about the same time."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

KEPT_SECONDS = 1

_recent: dict[Hashable, asyncio.Future[Any]] = {}


async def once(key: Hashable, work: Callable[[], T]) -> T:
    """The key must hold all that the result depends on."""
    loop = asyncio.get_running_loop()
    key = (loop, key)
    if key not in _recent:
        _recent[key] = loop.run_in_executor(None, work)
        _recent[key].add_done_callback(lambda _: loop.call_later(KEPT_SECONDS, _recent.pop, key))
    result: T = await asyncio.shield(_recent[key])  # One tab that leaves must not cancel it for the others.
    return result
