"""Has a steady stream read in batches, since waking up for an event takes more CPU than reading it."""

import asyncio
import time
from collections.abc import Callable

PERIOD_SECONDS = 0.1
"""Deltas are merged for as long anyway, so a batch that is passed on at once reaches the clients no later."""
MIN_RATE, MAX_RATE = 25, 2000
"""Events a second. Slower ones make no batch, and faster ones come in batches by themselves."""
SAMPLE_SECONDS = 0.2
"""A stream is watched for so long before its first pause, so a short answer never waits."""


class Batching:
    def __init__(self, on_pause: Callable[[], None]) -> None:
        self._on_pause = on_pause
        self._has_waited = False
        self._begin(SAMPLE_SECONDS, time.monotonic())

    async def after_event(self) -> None:
        """Pauses if the stream is steady and all that had gathered has been read."""
        self._events += 1
        if not self._has_waited:
            return
        self._waits += 1
        now = time.monotonic()
        # The first wait after a pause brings what has gathered. The second shows that there was no more.
        if self._waits < 2 or now < self._not_before:
            self._watch_for_a_wait()
            return
        rate = self._events / (now - self._counting_since)
        if MIN_RATE <= rate <= MAX_RATE:
            self._on_pause()
            await asyncio.sleep(PERIOD_SECONDS - 0.5 / rate)  # The second wait fills the period.
            self._begin(0, now)
        else:
            self._begin(SAMPLE_SECONDS, now)

    def _begin(self, seconds: float, now: float) -> None:
        self._events, self._waits, self._counting_since, self._not_before = 0, 0, now, now + seconds
        self._watch_for_a_wait()

    def _watch_for_a_wait(self) -> None:
        """The callback can run only once the reader has to wait for the network."""
        self._has_waited = False
        asyncio.get_running_loop().call_soon(setattr, self, "_has_waited", True)
