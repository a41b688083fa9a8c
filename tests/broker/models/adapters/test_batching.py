import asyncio
from types import SimpleNamespace

import pytest

from broker.models.adapters import batching


@pytest.fixture
def read(monkeypatch):
    """Gives a function that reads events which arrive at given times, on a clock of its own.

    It returns for each pause how long the oldest event of its batch had waited. `lag` is added to each wake-up.
    """

    async def read(arrivals, lag=0.0001):
        now, batch, waited = 0.0, [], []

        async def sleep(seconds):
            nonlocal now
            now += seconds + lag
            await asyncio.sleep(0)

        def on_pause():
            waited.append(now - batch[0])
            batch.clear()

        monkeypatch.setattr(batching, "time", SimpleNamespace(monotonic=lambda: now))
        monkeypatch.setattr(
            batching, "asyncio", SimpleNamespace(sleep=sleep, get_running_loop=asyncio.get_running_loop)
        )
        reader, received_until = batching.Batching(on_pause), -1
        for at in arrivals:
            if at > received_until:
                await sleep(max(at - now, 0))
                received_until = now
            batch.append(at)
            await reader.after_event()
        return waited[1:]  # Until the first pause, deltas are merged by time.

    return read


@pytest.mark.parametrize("gap", [0.005, 0.025])
async def test_a_steady_stream_is_read_ten_times_a_second_and_no_event_waits_longer_than_that(read, gap):
    waited = await read(number * gap for number in range(round(5 / gap)))
    assert 45 <= len(waited) <= 50 and max(waited) < 0.11


async def test_a_busy_server_does_not_fall_behind(read):
    waited = await read((number * 0.025 for number in range(400)), lag=0.02)
    assert len(waited) > 50 and max(waited) < 0.2


@pytest.mark.parametrize(("count", "gap"), [(35, 0.005), (100, 0.1), (5000, 0.0002)], ids=["short", "slow", "flood"])
async def test_other_streams_never_wait(read, count, gap):
    assert await read(number * gap for number in range(count)) == []
