"""Has a fast stream read in batches, since waking up for an event takes more CPU than reading it."""

import asyncio
import time

PAUSE_SECONDS = 0.085
"""With the wait for one more event, a little less than the time for which deltas are merged anyway."""
FAST_EVENTS_A_SECOND = 100
SAMPLE_SECONDS = 0.2
"""A stream's rate is taken over so long. So a short answer never waits."""
BATCH_SECONDS = 0.003
"""So long after a pause, events are taken to be those that gathered during it."""
WAIT_SECONDS = 0.0005
"""An event that took this long to come was waited for. Only then has the reader caught up."""


class Batching:
    def __init__(self) -> None:
        self._counting_since = self._last_event_at = time.monotonic()
        self._count = 0
        self._next_decision = self._counting_since + SAMPLE_SECONDS

    async def after_event(self) -> None:
        """Pauses if the stream is fast and all that has come has been read."""
        now = time.monotonic()
        has_caught_up, self._last_event_at = now - self._last_event_at >= WAIT_SECONDS, now
        self._count += 1
        if now < self._next_decision or not has_caught_up:
            return
        is_fast = self._count > (now - self._counting_since) * FAST_EVENTS_A_SECOND
        self._counting_since, self._count = now, 0
        if is_fast:
            await asyncio.sleep(PAUSE_SECONDS)
        self._next_decision = time.monotonic() + (BATCH_SECONDS if is_fast else SAMPLE_SECONDS)
