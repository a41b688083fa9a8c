"""Tests wait for conditions, never for time. The deadlines are generous, since only a failure reaches them."""

import asyncio
import inspect
import time

PAUSE = 0.02


def wait(condition, seconds=30):
    """The first true value that the condition gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true after {seconds} s: {_name(condition)}"
        time.sleep(PAUSE)
    return value


async def eventually(condition, seconds=30):
    """The same without blocking the loop. The condition may be async."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"not true after {seconds} s: {_name(condition)}"
        await asyncio.sleep(PAUSE)


def _name(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else repr(condition)
