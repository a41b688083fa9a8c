"""Tests wait for conditions, never for time. The deadlines are generous, since only a failure reaches them."""

import asyncio
import inspect
import time

SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.1


def wait(condition, seconds=30):
    """The first true value that the condition gives."""
    began = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() < began + seconds, f"not true after {seconds} s: {_name(condition)}"
        time.sleep(_pause(began))
    return value


async def eventually(condition, seconds=30):
    """The same without blocking the loop. The condition may be async."""
    began = time.monotonic()
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < began + seconds, f"not true after {seconds} s: {_name(condition)}"
        await asyncio.sleep(_pause(began))


def _pause(began):
    """Looking takes time from what is waited for, so a long wait looks less often."""
    return min(max(SHORTEST_PAUSE, (time.monotonic() - began) / 5), LONGEST_PAUSE)


def _name(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else repr(condition)
