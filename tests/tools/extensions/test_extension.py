import asyncio
from contextlib import suppress

from tools.extensions import extension


class Deaf(extension.Extension):
    """Misses its first cancellation."""

    address = _call = None

    async def _run(self):
        with suppress(asyncio.CancelledError):
            self._set_status("ready")
            await asyncio.Event().wait()
        await asyncio.Event().wait()


async def test_an_extension_stops_even_if_a_cancellation_is_swallowed(monkeypatch):
    monkeypatch.setattr(extension, "CANCEL_AGAIN_SECONDS", 0.01)
    deaf = Deaf("deaf", lambda: None)
    deaf.start(None)
    await deaf.wait_until_started(30)
    await asyncio.wait_for(deaf.stop(), 30)
    assert asyncio.all_tasks() == {asyncio.current_task()}
